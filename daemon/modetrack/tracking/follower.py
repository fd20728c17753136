"""Follow one mode's frequency, sample by sample, through the filter that a survey gave it."""

import math

import numpy as np

from modetrack.conditioning.cascade import KEPT, Cascade, arrival_delay
from modetrack.modal.poles import Complexes
from modetrack.modal.screening import Pole
from modetrack.tracking import bank, evidence, squelch, sweep, weighing
from modetrack.tracking.damping import PLAIN, SUMS_SHAPE, damping_ratio
from modetrack.tracking.evidence import ROWS, filtered, follow
from modetrack.tracking.smoother import smooth
from modetrack.tracking.survey import Fit
from modetrack_sources.block import Floats

BACKFILL = 2.0  # windows of history that a new follower starts from
# Windows followed again with each new filter, which has those samples inside it. Over more samples
# than the limit, the filter's own fit would hold a drifting mode back.
REVISED, MOST_REVISED = 0.4, 20
WARM_UP = 8  # samples for the whitening filters to forget the last filter
RESTLESS = 0.04  # a mode whose ln f has lately moved this far
# Neighbouring samples are not quite independent, which tells most over a long window. The filter of
# a lone channel whitens them, and a move then swells the very residual that weighs them.
TRUST, CALM_TRUST, CALM_PACE, LONE_TRUST = 0.85, 0.75, 80, 1.2
ASIDE = 0.05  # this far from its mode in ln f, a follower may take it for noise
NEVER = np.empty(0)


class Follower:
    """`value` is ln f at the newest sample of its `level`, and `variance` its variance."""

    def __init__(self, cascade: Cascade, rate_hz: float, fit: Fit, pole: Pole) -> None:
        self._cascade, self._rate_hz = cascade, rate_hz
        self.value: float = pole.log_hz
        self.variance: float = 0.0
        self._cursor = bank.new_bank(self.value)  # the bank that settles, and how far it has come
        self._cursor_row, self._cursor_position = 0, math.inf
        # What following changes lies in one array, so that a mark is one copy.
        noise, gathered = np.zeros(weighing.NOISE_SHAPE), np.zeros(evidence.MOMENT + 1)
        parts = self._cursor, noise, squelch.new_squelch(), gathered, sweep.new_swing().view(float)
        self._state = np.concatenate([part.ravel() for part in parts])
        views = np.split(self._state, np.cumsum([part.size for part in parts[:-1]]))
        self._bank, self._noise, self._squelch, self._gathered, swing = (
            view.reshape(part.shape) for view, part in zip(views, parts, strict=True)
        )
        self._swing = swing.view(complex)
        self._echoes, self._damping = np.zeros(evidence.ECHOES_SHAPE, complex), np.zeros(SUMS_SHAPE)
        self._tally = np.zeros(2)
        self._rows, self._count = np.zeros((ROWS, 4)), 0
        self.level = fit.level
        history = min(int(BACKFILL * fit.window), KEPT // 2)
        self._done = max(0, (cascade.count >> fit.level) - history)
        self._marks = [self._mark()]  # states from which to follow again
        self.adopt(fit, pole)

    @property
    def faded(self) -> bool:
        """Whether the filter hears only noise, so that the value is merely held."""
        return bool(self._squelch[squelch.FADED])

    @property
    def heard_from(self) -> float:
        """The position since which the mode has been heard without a fade."""
        return float(self._squelch[squelch.HEARD_FROM])

    def adopt(self, fit: Fit, pole: Pole) -> None:
        """Go on with a newer filter, and give the recent past the benefit of it."""
        count, marks, step = self._cascade.count >> fit.level, self._marks, 2**fit.level
        if fit.level != self.level:
            self.level, self._done = fit.level, count
            self._noise[:] = 0
            marks.clear()
        if self._is_stuck(pole):
            bank.restart(self._bank, pole.log_hz)
            squelch.reopen(self._squelch)
            self._gathered[:] = 0
            marks.clear()
        self.pole, self.rate_hz = pole, self._rate_hz / step
        self._window = self._cascade.samples[fit.level], self._cascade.made_up[fit.level]
        self._filter = fit.subspace.projection, pole.filter
        restless = self.steady_for(RESTLESS) < math.inf
        self._mode = (
            pole.value,
            pole.leak,
            evidence.noise_gain(pole.filter, fit.subspace.responses),
            _trust(fit, restless=restless),
            weighing.RESTLESS_BURST if restless else weighing.STEADY_BURST,
            float(self._rate_hz),
            arrival_delay(fit.level, pole.angle) + step,  # to an equation's middle sample
            step,
            fit.sine,
        )
        revised_from = count - min(REVISED * fit.window, MOST_REVISED)
        while marks and (
            marks[0][0] < count - KEPT // 2 or (marks[1:] and marks[1][0] <= revised_from)
        ):
            del marks[0]
        if marks:
            self._done, self._count, self._state[:] = marks[0]
        self._echoes.fill(0)
        # The fit has seen these samples, so they would flatter the damping and the readings.
        self._follow(min(WARM_UP, self._done), self._damping.copy(), np.zeros(2), NEVER)
        self.adopted_value = self.value
        marks.append(self._mark())

    def advance(self, instants: Floats) -> Floats:
        """Take in the new samples. Returns ln f and its variance as known at each of `instants`."""
        return self._follow(0, self._damping, self._tally, instants)

    def settle(self, instants: Floats) -> Floats:
        """ln f and its variance at past positions, each later than any asked for before."""
        self._cursor_row = max(self._cursor_row, self._count - ROWS)
        rows = self._rows.take(np.arange(self._cursor_row, self._count), axis=0, mode="wrap")
        estimates, used = smooth(self._cursor, rows, self._cursor_position, instants, self._rate_hz)
        if used:
            self._cursor_row += used
            self._cursor_position = rows[used - 1, bank.POSITION]
        return estimates

    def take_reading(self) -> tuple[float, float]:
        """ln f from the samples since the last reading alone, and its inverse variance."""
        total, information = self._tally.tolist()
        self._tally.fill(0)
        return total / information if information else self.value, information

    def damping(self, kind: int = PLAIN) -> tuple[float, float]:
        """The damping ratio and its standard error."""
        return damping_ratio(self._damping, kind, self.pole.angle)

    def range(self, samples: float) -> tuple[float, float]:
        """The lowest and highest ln f over this level's last `samples`."""
        since = self._cascade.count - samples * 2**self.level
        return evidence.extent(self._rows, self._count, self.value, float(since))

    def steady_for(self, tolerance: float) -> float:
        """For how many samples ln f has been within `tolerance` of its present value."""
        return evidence.steady_for(self._rows, self._count, self.value, tolerance, 2**self.level)

    def outputs(self, samples: int) -> Complexes:
        """The filter's outputs over this level's last `samples`."""
        count = self._cascade.count >> self.level
        return filtered(*self._window, count - samples, count, *self._filter)

    def _is_stuck(self, pole: Pole) -> bool:
        """Whether the mode is plainly at `pole`, and the follower can no longer hear it there."""
        deaf = self.faded and squelch.is_loud(self._squelch)
        return deaf and pole.doubt <= 1 and abs(pole.log_hz - self.value) > ASIDE

    def _mark(self) -> tuple[int, int, Floats]:
        return self._done, self._count, self._state.copy()

    def _follow(self, warm: int, damping: Floats, tally: Floats, instants: Floats) -> Floats:
        start, self._done = self._done - warm, self._cascade.count >> self.level
        self._count, self.value, self.variance, estimates = follow(
            filtered(*self._window, start, self._done, *self._filter),
            start,
            warm,
            self._count,
            self._mode,
            self._bank,
            self._noise,
            self._squelch,
            self._gathered,
            self._swing,
            self._echoes,
            damping,
            tally,
            self._rows,
            instants,
        )
        return estimates


def _trust(fit: Fit, *, restless: bool) -> float:
    """The share of each sample's evidence that counts."""
    if restless and fit.subspace.responses == 1:
        return LONE_TRUST
    return CALM_TRUST if fit.pace > CALM_PACE else TRUST
