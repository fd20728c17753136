"""The vector FS-TAR survey of one level of the cascade: it finds poles and gives each a filter."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from modetrack.conditioning.cascade import KEPT, Cascade
from modetrack.modal.screening import FrozenModel, Pole, screen
from modetrack.settings import Expert
from modetrack.tracking.contest import Contest
from modetrack.tracking.fitting import make_rows
from modetrack.tracking.subspace import Subspace, choose_subspace
from modetrack.tracking.sweep import has_sine
from modetrack_sources.block import Floats

SUBSPACE_SAMPLES, REFITTED = 512, 1024  # from which a subspace is chosen, and then fitted
SUBSPACE_S = 8.0  # between reviews of the subspace, if that is more than its samples
PATIENT_REVIEWS = 6
SEARCH_EVERY = 400  # samples between searches for new poles, once the known ones are established
SINE_LASTS = 512  # samples; at a resonance the structure distorts the force for a while
HIGHEST_ANGLE, TOP_ANGLE = 0.8 * math.pi, 0.95 * math.pi  # below the halving filter's aliases


@dataclass(frozen=True, slots=True, eq=False)
class Fit:
    level: int
    subspace: Subspace
    window: float  # in samples; less than its nominal length while the stream is young
    pace: float  # the typical window of late
    taps: Floats  # (lag, response, response or force) of sum_i taps[i] z[t-i] = e[t]
    covariance: Floats  # of e, as the weighted rows have it
    power: float  # undoes that weighting
    gain: float  # the log-likelihood, on unseen samples, over that of white noise
    poles: list[Pole]
    sine: bool  # whether a measured force is a sine


class Survey:
    def __init__(
        self, cascade: Cascade, level: int, rate_hz: float, responses: int, expert: Expert
    ) -> None:
        self.rate_hz = rate_hz / 2**level
        self.done = 0  # samples surveyed
        self.fit: Fit | None = None
        self._level, self._responses, self._expert = level, responses, expert
        self._cascade = cascade
        self._samples, self._made_up = cascade.samples[level], cascade.made_up[level]
        self._model: tuple[Subspace, Contest] | None = None
        # A component stays through a lull in its mode, or every shape would be distorted.
        self._needed: deque[int] = deque(maxlen=PATIENT_REVIEWS)
        self._pace, self._searched, self._sine_until = 12.0, 0, 0
        self._absent, self._subspace_due, self._power = b"", 0, np.zeros(2)

    def run(self, count: int, longest: float, guesses: list[complex]) -> Fit | None:
        """Take in this level's samples up to `count`, and return the best fit to them.

        Windows up to `longest` are preferred. `guesses` are where the poles are expected.
        """
        absent = (self._made_up[(count - 1) % KEPT] > 0.9).tobytes()
        if count >= self._subspace_due or absent != self._absent or not self.fit:
            self._absent = absent
            self._review_subspace(count)
        start, self.done, self.fit = self.done, count, None
        if not self._model:
            return None
        subspace, contest = self._model
        if winner := contest.run(*self._rows(start, count), longest):
            model, gain = winner
            taps, covariance, window = model.taps, model.covariance, model.window
            poles = self._find_poles(model, subspace, guesses) if gain > 0 else []
            self._pace *= (window / self._pace) ** min((count - start) / 100, 1)
            power = float(self._power[0])
            if self._samples.shape[1] > self._responses and has_sine(
                self._cascade, self._responses
            ):
                self._sine_until = count + SINE_LASTS
            sine = count < self._sine_until
            self.fit = Fit(
                self._level,
                subspace,
                window,
                self._pace,
                taps,
                covariance,
                power,
                gain,
                poles,
                sine,
            )
        return self.fit

    def recent(self, samples: int) -> Floats:
        """The last `samples` that were surveyed."""
        return self._cascade.recent(self._level, samples, self.done)

    def _find_poles(
        self, model: FrozenModel, subspace: Subspace, guesses: list[complex]
    ) -> list[Pole]:
        """Only the expected poles, if they are all clear and a full search was made of late."""
        highest = HIGHEST_ANGLE if self._level else TOP_ANGLE
        setting = model, highest, self.rate_hz, subspace.lift
        if guesses and self.done - self._searched < SEARCH_EVERY:
            poles = screen(*setting, guesses)
            if sum(pole.doubt <= 1 for pole in poles) == len(guesses):
                return poles
        self._searched = self.done
        return screen(*setting, [])

    def _rows(self, start: int, stop: int) -> tuple[Floats, Floats]:
        assert self._model
        subspace, contest = self._model
        shape = subspace.responses, contest.order
        return make_rows(
            self._samples, self._made_up, start, stop, subspace.projection, *shape, self._power
        )

    def _review_subspace(self, count: int) -> None:
        """Moments belong to one subspace, so a new one is fitted afresh to the rolling window."""
        self._subspace_due = count + min(
            count // 2, max(SUBSPACE_SAMPLES, int(SUBSPACE_S * self.rate_hz))
        )
        recent = np.arange(max(0, count - SUBSPACE_SAMPLES), count) % KEPT
        window = self._samples[recent], self._made_up[recent]
        wanted = choose_subspace(*window, self._responses, max(self._needed, default=0))
        if wanted and count >= SUBSPACE_SAMPLES:
            self._needed.append(wanted.needed)
        if wanted is None or (self._model and self._model[0].serves_for(wanted)):
            return
        forces = len(wanted.projection) - wanted.responses
        contest = Contest(wanted.responses, forces, self._expert, self.rate_hz)
        if self._model:
            contest.inherit(self._model[1])
        self._model, self._power = (wanted, contest), np.zeros(2)
        contest.moments.add(*self._rows(max(0, count - REFITTED), self.done))
