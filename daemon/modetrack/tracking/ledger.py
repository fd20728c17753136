"""What a track has shown in the present stretch, and how that is weighed against a long window.

The window's pole is the better estimate while the mode stays within its own width. One that moves
further is smeared there, and then its track counts for more.
"""

import math
from dataclasses import dataclass

import numpy as np

from modetrack.tracking.identifier import Pole
from modetrack.tracking.state import State
from modetrack_sources.block import Floats

SURELY = 3.0  # standard deviations by which a value must stray to widen the range
TRACK_SCATTER, POLE_SCATTER = 2.0, 2.0  # variances, over the Cramer-Rao bound
BIAS, DAMPING_BIAS = 0.06, 0.2  # a track's, as shares of its damping
ELSEWHERE = 0.02  # in ln f, beyond its width: a pole so far from a track is another mode's
BRIEF = 0.02  # of the time; so short an excursion is no part of the range
LITTLE = 100.0  # information
SMEAR = 0.012  # the pole's variance, over the square of how far the mode mostly strayed
MOST_BATCHES, MOST_VALUES = 16, 512


@dataclass(frozen=True, slots=True)
class Verdict:
    value: float
    variance: float
    damping: float
    damping_variance: float
    own_damping: float  # from the track alone
    is_calm: bool  # so that the pole counts
    information: float  # of the track
    strayed: float  # in ln f, for most of the time


class Ledger:
    """It opens at the position `start`, and keeps a sample of the settled values."""

    def __init__(self, start: int, state: State) -> None:
        self.start, self.heard, self.low, self.high = start, 0.0, math.inf, -math.inf
        self._opening = state["total"].item()
        self._values: list[Floats] = []  # each (instant, figure): value, variance, amplitude
        self._every, self._skip = 1, 0

    @property
    def power(self) -> float:
        return float(np.mean(np.concatenate(self._values)[:, 2] ** 2))

    @property
    def extent(self) -> tuple[float, float]:
        """Like `low` and `high`, but without brief excursions."""
        values, variances = np.concatenate(self._values).T[:2]
        margin = SURELY * np.sqrt(variances)
        return float(np.quantile(values + margin, BRIEF)), float(
            np.quantile(values - margin, 1 - BRIEF)
        )

    def add(self, heard: Floats, samples: float) -> None:
        if len(heard):
            margin = SURELY * np.sqrt(heard[:, 1])
            self.low = min(self.low, (heard[:, 0] + margin).min())
            self.high = max(self.high, (heard[:, 0] - margin).max())
            self.heard += samples * len(heard)
            self._values.append(heard[self._skip :: self._every].copy())
            self._skip = (self._skip - len(heard)) % self._every
        if len(self._values) > MOST_BATCHES:
            self._values = [values := np.concatenate(self._values)]
            if len(values) > MOST_VALUES:
                self._values, self._every = [values[::2]], 2 * self._every

    def pin(self, value: float) -> None:
        """The mode was at this value all along."""
        self.low, self.high = math.inf, -math.inf
        for values in self._values:
            values[:, 0] = value

    def verdict(self, state: State, pole: Pole | None) -> Verdict | None:
        information, _, damping = np.subtract(state["total"].item(), self._opening).tolist()
        if not self.heard:
            return None
        # A stretch that has told little of the damping leaves it as it was.
        information, damping = information + LITTLE, damping + LITTLE * float(state["damping"])
        values, variances = np.concatenate(self._values).T[:2]
        strays = np.sort((values - np.median(values)) ** 2 - variances)
        strayed = math.sqrt(max(strays[int(0.8 * len(strays))], 0))
        # Time counts alike for a mode that moves; for one that does not, the precise values do.
        value = float(np.average(values, weights=1 / (variances + (SURELY * strayed) ** 2)))
        damping /= information
        variance = TRACK_SCATTER / information + (BIAS * damping) ** 2
        damping_variance = TRACK_SCATTER / information + (DAMPING_BIAS * damping) ** 2
        reach = ELSEWHERE + abs(damping) + 2 * strayed
        if not pole or pole.damping < 0 or abs(pole.value - np.median(values)) > reach:
            return Verdict(
                value, variance, damping, damping_variance, damping, False, information, math.inf
            )
        smear = SMEAR * strayed**2
        value, variance, _ = _blend(
            value, variance, pole.value, POLE_SCATTER * pole.variance + smear
        )
        *blended, trust = _blend(
            damping, damping_variance, pole.damping, POLE_SCATTER * pole.variance + smear
        )
        return Verdict(
            value, variance, blended[0], blended[1], damping, trust > 0.25, information, strayed
        )


def _blend(a: float, a_variance: float, b: float, b_variance: float) -> tuple[float, float, float]:
    """Both come from the same samples, so the better one prevails and nothing is gained."""
    share = 1 / (1 + (b_variance / a_variance) ** 2)
    return a + share * (b - a), a_variance + share * (b_variance - a_variance), share
