"""A control chart: the means over the last 3 to 512 cells, each against its own limit."""

from dataclasses import dataclass

import numpy as np

from modetrack.alarms.baseline import (
    GUESS,
    LEVEL,
    NOISE,
    ONE,
    SECONDS,
    VALUE,
    WINDOWS,
    Baseline,
    Reference,
)
from modetrack_sources.block import Floats

# A month of a few modes holds some million independent windows, most of them short. Those see only
# large shifts, which pass a wider limit a moment later.
LIMIT_SIGMAS = np.where(WINDOWS < 16, 6.3, 5.6)
CLEAR_FRACTION = 0.4  # of the limit; the gap between the two is the hysteresis
CALM_WINDOWS = 4  # to clear, be calm for this many times the window that raised the alarm
FEWEST_CELLS = 3  # one wild estimate is not a shift
LONGEST = int(WINDOWS[-1])

_CHARTED = slice(int(np.searchsorted(WINDOWS, FEWEST_CELLS)), None)
_FULL = np.searchsorted(WINDOWS, np.arange(LONGEST + 1), side="right").tolist()
_EARLIER = (np.arange(LONGEST + 1)[:, None] - WINDOWS) % (LONGEST + 1)


@dataclass(frozen=True, slots=True)
class Shift:
    size: float  # of VALUE, after compensation
    duration_s: float


class Chart:
    """`smallest` is the least shift worth an alarm; with `rises_only`, a fall is never one."""

    def __init__(self, columns: int, *, smallest: float, rises_only: bool) -> None:
        self._smallest, self._rises_only = smallest, rises_only
        self._sums = np.zeros((LONGEST + 1, columns))  # a ring of running sums
        self._newest = self._cells = 0
        self.out_of_control = False
        self.calm_cells = 0  # how many it takes to clear

    def restart(self) -> None:
        """Leave the cells so far out of every window."""
        self._cells = 0

    def push(self, row: Floats) -> Floats:
        """Take in a cell and return the mean row of each window that is full."""
        total = self._sums[self._newest] + row / row[NOISE]
        total[SECONDS] = self._sums[self._newest, SECONDS] + row[SECONDS]
        self._newest = (self._newest + 1) % len(self._sums)
        self._sums[self._newest] = total
        self._cells = min(self._cells + 1, LONGEST)
        full = _FULL[self._cells]
        sums = total - self._sums.take(_EARLIER[self._newest, :full], axis=0)
        means: Floats = sums / sums[:, ONE, None]
        means[:, SECONDS], means[:, NOISE] = sums[:, SECONDS], 1 / sums[:, ONE]
        return means

    def judge(
        self, means: Floats, baseline: Baseline, cell_s: float, *, sudden_only: bool
    ) -> Shift | None:
        """Update `out_of_control`, and return the shift at the moment when it becomes true.

        With `sudden_only`, a shift must stand out from the level of late as well.
        """
        if self._cells < FEWEST_CELLS or not (reference := baseline.reference):
            return None
        shifts = whole = means @ reference.residual
        if sudden_only:
            sudden = shifts - (means[:, LEVEL] - reference.mean[VALUE])
            lesser = sudden < shifts if self._rises_only else np.abs(sudden) < np.abs(shifts)
            shifts = np.where(lesser, sudden, shifts)
        sizes = shifts if self._rises_only else np.abs(shifts)
        if not self.out_of_control and sizes.max() <= self._smallest:
            return None
        plain = means[:, NOISE] + baseline.wander(cell_s)[: len(means)] + reference.mean_variance
        sigmas = np.sqrt(plain + _context_variance(means, reference))
        limits = self._limits(sigmas)
        beyond = (sizes > limits)[_CHARTED].any()
        if self.out_of_control:
            calm = _FULL[self.calm_cells] - 1
            if beyond:
                self.restart()
            # Doubt about the context keeps an alarm from being raised, but does not clear one.
            elif (
                calm < len(means) and sizes[calm] < CLEAR_FRACTION * self._limits(plain**0.5)[calm]
            ):
                self.out_of_control = False
                self.restart()
            return None
        if not beyond:
            return None

        # The window that stands out most is the likeliest to have begun with the shift.
        best = _CHARTED.start + int(np.argmax((sizes / sigmas * (sizes > limits))[_CHARTED]))
        relapse = 2 * self.calm_cells if self._cells < LONGEST else 0
        self.calm_cells = min(max(CALM_WINDOWS * int(WINDOWS[best]), relapse), LONGEST)
        self.out_of_control = True
        self.restart()
        return Shift(whole[best], means[best, SECONDS])

    def _limits(self, sigmas: Floats) -> Floats:
        limits: Floats = LIMIT_SIGMAS[: len(sigmas)] * sigmas
        return np.maximum(limits, self._smallest)


def _context_variance(means: Floats, reference: Reference) -> Floats | float:
    """How far off the compensation may be."""
    if not reference.explained_variance:
        return 0.0
    leverage = np.square(means @ reference.whiten).sum(axis=1)
    guessed = reference.explained_variance * means[:, GUESS] ** 2
    variance: Floats = reference.mean_variance * leverage + guessed
    return variance
