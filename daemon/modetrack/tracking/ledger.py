"""What a track has shown in the present stretch, and how that is weighed against a long window.

The window's pole is the better estimate while the mode stays within its own width. One that moves
further is smeared there, and then its track counts for more.
"""

import math
from dataclasses import dataclass

import numpy as np

from modetrack.tracking.identifier import Pole
from modetrack.tracking.knobs import V
from modetrack.tracking.state import State
from modetrack_sources.block import Floats

SURELY = 3.0  # standard deviations by which a value must stray to widen the range


@dataclass(frozen=True, slots=True)
class Verdict:
    value: float
    variance: float
    damping: float
    damping_variance: float
    own_damping: float  # from the track alone
    trust: float  # in the pole, from 0 to 1


class Ledger:
    """It opens at the position `start`, and adds up the settled values that were heard."""

    def __init__(self, start: int, state: State) -> None:
        self.start, self.heard, self.low, self.high = start, 0.0, math.inf, -math.inf
        self._opening = state["total"].item()
        self._sums = np.zeros((2, 4))  # by time and by precision: 1, value, its square, power

    @property
    def power(self) -> float:
        return float(self._sums[0, 3] / self._sums[0, 0])

    def add(self, estimates: Floats, samples: float) -> None:
        value, variance, amplitude, _ = estimates[estimates[:, 3] == 0].T
        if len(value):
            ones, margin = np.ones(len(value)), SURELY * np.sqrt(variance)
            self._sums += np.array([ones, 1 / variance]) @ np.array([ones, value, value**2, amplitude**2]).T
            self.heard += samples * len(value)
            self.low = min(self.low, (value + margin).min())
            self.high = max(self.high, (value - margin).max())

    def verdict(self, state: State, pole: Pole | None) -> Verdict | None:
        information, _, damping = np.subtract(state["total"].item(), self._opening).tolist()
        if not (self.heard and information > 0):
            return None
        (count, total, _, _), (precision, first, second, _) = self._sums.tolist()
        value, damping = total / count, damping / information
        variance = V.T_TRACK / information + (V.T_BIAS * damping) ** 2
        damping_variance = V.T_TRACK / information + (V.T_DBIAS * damping) ** 2
        if not pole:
            return Verdict(value, variance, damping, damping_variance, damping, 0.0)
        smear = V.T_SMEAR * max(second / precision - (first / precision) ** 2 - V.T_LESS * count / precision, 0)
        value, variance, _ = _blend(value, variance, pole.value, V.T_POLE * pole.variance + smear)
        *blended, trust = _blend(damping, damping_variance, pole.damping, V.T_DPOLE * pole.variance + smear)
        return Verdict(value, variance, blended[0], blended[1], damping, trust)


def _blend(a: float, a_variance: float, b: float, b_variance: float) -> tuple[float, float, float]:
    """Both come from the same samples, so the better one prevails and nothing is gained."""
    share = 1 / (1 + (b_variance / a_variance) ** 2)
    return a + share * (b - a), a_variance + share * (b_variance - a_variance), share
