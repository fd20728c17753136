"""The moments of ridge FS-TAR over an exponential window, updated for ever at constant cost.

The basis is a constant and a slope. Both are closed under a shift of time, so the normal equations
need only three moments of the rows z = [regressors, targets]:

    M_r = sum_t weight(t) exp(u) u^r z z',   u = (t - now) / window,   r = 0, 1, 2
"""

import math

import numpy as np

from modetrack_sources.block import Floats

POWERS = np.arange(3)[:, None]


class ShiftedMoments:
    """The moments of rows of `width` values, over a `window` in samples."""

    def __init__(self, window: float, width: int) -> None:
        self._window, self._width = window, width
        self._moments = np.zeros((3, width * width))
        self._totals = np.zeros(3)  # the moments of z = 1 over the rows used

    def add(self, rows: Floats, weights: Floats) -> None:
        """Move `now` on to the last of `rows`. A row of weight zero only passes time."""
        passed, u = len(rows) / self._window, np.arange(1 - len(rows), 1) / self._window
        ageing, factors = math.exp(-passed) * _shift(passed), np.exp(u) * u**POWERS
        scaled = (factors * weights)[:, None] * rows.T
        self._moments = ageing @ self._moments + (scaled.reshape(-1, len(rows)) @ rows).reshape(
            3, -1
        )
        self._totals = ageing @ self._totals + factors @ (weights > 0)

    def centred(self) -> tuple[Floats, float]:
        """The moments for a time of zero mean and unit variance, and the samples that they hold."""
        total, first, second = self._totals.tolist()
        centre = first / (total + 1e-300)
        spread = math.sqrt(max(second / (total + 1e-300) - centre**2, 1e-100))
        moments = _shift(centre) / spread**POWERS @ self._moments
        return moments.reshape(3, self._width, self._width), total


def _shift(by: float) -> Floats:
    """From the powers of u to those of u - `by`."""
    return np.array([[1, 0, 0], [-by, 1, 0], [by * by, -2 * by, 1]])
