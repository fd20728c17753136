"""Find the sample period and the gaps in a column of times, whatever its unit.

A step is the time between two rows, in periods, less one. Jitter and rounding give long steps
that later rows make up for. A gap gives a long step that lasts. If no step is ever made up for,
the times are true and it is the sampling that is uneven.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError

WINDOW = 64  # rows on each side of a step; their median is six times steadier than one row
RATE_TOLERANCE = 0.005  # a larger doubt about the rate would show in every frequency
SECTIONS = 9  # what shows in most sections of a record is habit, not accident
_UNEVEN = "is too uneven to give a rate"
CHECK_ROWS = 512  # fewer rows cannot tell a rate that wanders from times that are nonsense
RATE_RANGE = 0.25  # resampling follows a rate that strays this far; beyond, modes would alias
LONGEST_SPAN = 3.5  # periods; across more than two lost samples, interpolation is invention
HABITUAL_LOSS = 0.02  # short losses in this share of rows leave no stretch long enough to fit
WALK_ROWS = 192  # three times the longest lag at which steps are compared


@dataclass(frozen=True)
class Clock:
    period: float  # in the column's unit
    jitter: float  # the size of a large but ordinary step
    doubt: float = 0.0  # relative uncertainty of the period
    wraps: bool = False  # a counter of 8 or more bits may start again from zero
    true_times: bool = False  # the samples are as uneven as their times
    kept: float = 1.0  # the share of the samples that is left, if short losses are a habit

    @property
    def is_uneven(self) -> bool:
        return self.true_times or self.kept < 1

    @property
    def least_gap(self) -> float:
        return max(0.5, 1.5 * self.jitter)

    @property
    def window(self) -> int:
        return max(WINDOW, int(4 * self.jitter))

    @property
    def section(self) -> int:
        """Rows whose median stamp is good to a fraction of a period."""
        return max(WINDOW, int(16 * self.jitter))

    def steps(self, times: Floats) -> Floats:
        """The step before each row. A row without a time is taken to be on time."""
        steps = np.zeros(len(times))
        steps[1:] = np.diff(times) / self.period - 1
        if np.isnan(steps).any():
            known, steps[:] = np.flatnonzero(~np.isnan(times)), 0
            steps[known[1:]] = np.diff(times[known]) / self.period - np.diff(known)
        if self.wraps and (back := steps < -128).any():
            steps[back] += 2 ** np.ceil(np.log2(-steps[back]))
        return steps

    def loosened(self, steps: Floats) -> "Clock":
        """Times with a fixed number of digits get coarser as they grow, until they repeat."""
        repeats = np.abs(steps + 1) < 1e-3
        if repeats.sum() < 8:
            return self
        edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False))
        return replace(self, jitter=max(self.jitter, float(np.max(edges[1::2] - edges[::2]))))

    def suspects(self, steps: Floats) -> NDArray[np.intp]:
        return np.flatnonzero(np.abs(steps) > self.least_gap)

    def take_jumps(self, steps: Floats, start: int, stop: int) -> dict[int, int]:
        """Remove the lasting steps from `steps[start:stop]`, and return their sizes by row."""
        rows = start + self.suspects(steps[start:stop])
        if self.jitter < 0.25 and steps.min(initial=0) > -0.25:  # nothing is made up for
            jumps = dict(zip(rows.tolist(), map(round, steps[rows].tolist()), strict=True))
            steps[rows] = 0
            return jumps
        jumps = {}
        for row in rows.tolist():
            first = max(0, row - self.window)
            lateness = np.cumsum(steps[first : row + self.window])
            shift = np.median(lateness[row - first :]) - np.median(lateness[: row - first])
            size = min(shift * np.sign(steps[row]), abs(steps[row]) + self.jitter)
            if size > self.least_gap:
                jumps[row] = round(size * np.sign(steps[row]))
                steps[row] = steps[row] - jumps[row] if self.true_times and shift > 0 else 0
        return jumps

    def keeps_rate(self, steps: Floats) -> bool:
        """Whether steps, with their jumps taken out, keep to the period."""
        rows = 4 * self.window
        drift = steps[: len(steps) // rows * rows].reshape(-1, rows).sum(axis=1)
        # One stretch may end on a late stamp, which the next makes up for; two in a row may not.
        off = np.sign(drift) * (np.abs(drift) > RATE_RANGE * rows + 2 * self.least_gap)
        return not np.any(off[1:] * off[:-1] > 0)


def rises(times: Floats) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    return bool(np.sum(steps > 0) > 2 * np.sum(steps < 0))


def counting_clock(counts: Floats) -> Clock:
    clock = Clock(1, 0, wraps=True)
    jumps = clock.take_jumps(clock.steps(counts), 0, len(counts))
    return replace(clock, kept=_kept(jumps, len(counts)))


def fit_clock(times: Floats, stated_hz: float | None = None) -> Clock:
    """The period by least squares, with an offset of its own for each stretch between jumps."""
    if not rises(times):
        raise InputError("does not rise from row to row")
    if (first_repeat := int(np.argmax(np.diff(times) == 0))) > 2 * CHECK_ROWS:
        times = times[:first_repeat]  # from here on they have too few digits
    rows = np.flatnonzero(~np.isnan(times))
    elapsed = times[rows] - times[rows[0]]
    spans = np.diff(elapsed) / np.diff(rows)
    steady = _steady_clock(spans, stated_hz)
    rough = steady or _jittery_clock(spans)
    lost = np.maximum(np.rint(spans / rough.period) - 1, 0) if steady else 0
    if _walks(spans / rough.period - lost):
        return _free_clock(spans)
    jumps = rough.take_jumps(rough.steps(times), 0, len(times))
    if len(jumps) > max(3, len(rows) // 4):
        raise InputError(_UNEVEN)

    stretch = np.searchsorted(list(jumps), rows, side="right")
    count = np.maximum(np.bincount(stretch), 1)
    x, y = (v - (np.bincount(stretch, v) / count)[stretch] for v in (rows, elapsed))
    wild = np.abs(y / rough.period - x) > len(rows) / 10 + rough.least_gap
    if steady and wild.any():  # a corrupt stamp would tilt the line
        return steady
    period = x @ y / (x @ x) if x.any() else rough.period
    # Jitter averages out within a section. What is left is the clock's wander.
    wander = max(abs(part.mean()) for part in _sections(y / period - x, 1))
    doubt = wander / count.max()
    strays = doubt > RATE_TOLERANCE or wander > rough.least_gap
    if not steady and (period <= 0 or (strays and len(rows) < CHECK_ROWS)):
        raise InputError(_UNEVEN)
    resolution = np.spacing(abs(times[rows[0]])) / period  # 0.24 µs, for Unix time in a float
    doubt = float(min(doubt + resolution / count.max(), RATE_TOLERANCE))
    return Clock(float(period), rough.jitter, doubt, kept=_kept(jumps, len(times)))


def _kept(jumps: dict[int, int], rows: int) -> float:
    short = [size for size in jumps.values() if 0 < size < LONGEST_SPAN - 1]
    return rows / (rows + sum(short)) if len(short) > max(7, HABITUAL_LOSS * rows) else 1.0


def _walks(spans: Floats) -> bool:
    """Whether lateness piles up like a random walk. `spans` are in periods."""
    if len(spans) < WALK_ROWS or np.median(spans) < 0.5:  # most rows share the stamp of a burst
        return False
    steps = np.where(np.abs(spans) < 20, spans - 1, 0)
    low, high = np.quantile(steps, [0.01, 0.99])
    usual = steps[(low <= steps) & (steps <= high)].round(3)
    if len(np.unique(usual)) <= 3 and np.count_nonzero(np.diff(usual)) > 8:
        return False  # rounding
    lateness = np.cumsum(steps)

    def spread(lag: int) -> float:
        return float(np.ptp(np.quantile(lateness[lag:] - lateness[:-lag], [0.02, 0.98])))

    # Noise in the stamps gives successive steps a correlation of -0.5, and a walk gives none.
    quick = steps - np.convolve(steps, np.full(32, 1 / 32), "same")
    noisy = quick[1:] @ quick[:-1] < -0.25 * (quick @ quick)
    short = max(spread(1), spread(7), spread(8))
    return not noisy and short > 0.05 and spread(64) > 1.8 * short  # a walk gives sqrt(8)


def _free_clock(spans: Floats) -> Clock:
    """A loop that sleeps between samples, or a converter whose rate wanders."""
    period = spans[(spans > 0) & (spans <= LONGEST_SPAN * np.median(spans))].mean()
    if np.quantile(spans, 0.1) < period / 3:  # no sampler hurries like this
        raise InputError(_UNEVEN)
    return Clock(float(period), LONGEST_SPAN - 1, RATE_TOLERANCE, true_times=True)


def _steady_clock(spans: Floats, stated_hz: float | None) -> Clock | None:
    """The clock, if nearly every span is a whole number of periods."""
    usual = np.quantile(spans[spans > 0], 0.5, method="lower")
    multiples = np.rint(spans / usual)
    stray = (multiples == 0) | (np.abs(spans / usual - multiples) > 0.35) | (multiples > 4)
    # Times in whole milliseconds at 800 Hz step by 1, 1, 1, 2: so regular a loss is rounding.
    apart = np.diff(np.flatnonzero(multiples == 2))
    rounded = (
        len(apart) >= 8
        and np.mean(np.abs(apart - np.median(apart)) <= 1) > 0.9
        and _is_power_of_ten(usual)
        and not (stated_hz and _is_power_of_ten(stated_hz))
    )
    if rounded or stray.sum() > 0.01 * len(spans) + (multiples.max() > 4):
        return None
    single = spans[multiples == 1]
    jitter = np.quantile(np.abs(single / single.mean() - 1), 0.95)
    return Clock(float(single.mean()), float(jitter))


def _is_power_of_ten(value: float) -> bool:
    return bool(abs(np.log10(value) - np.rint(np.log10(value))) < 1e-3)


def _jittery_clock(spans: Floats) -> Clock:
    """Coarse stamps, and those of a host that reads in bursts, repeat their long spans."""
    longest = np.median([part.max() for part in _sections(spans, 8)])
    elapsed = np.cumsum(np.append(0, spans[np.abs(spans) <= 2 * longest]))
    lag = max(1, len(elapsed) // 4)
    if len(elapsed) < 2 or (period := np.mean(elapsed[lag:] - elapsed[:-lag]) / lag) <= 0:
        raise InputError(_UNEVEN)
    return Clock(float(period), float(longest / period - 1))


def _sections(values: Floats, shortest: int) -> list[Floats]:
    return np.array_split(values, min(SECTIONS, max(1, len(values) // shortest)))


def simplest(value: float, doubt: float) -> float:
    """The number with the fewest digits within a relative `doubt` of `value`."""
    shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(short for short in shortened if abs(short - value) <= max(doubt, 1e-10) * value)
