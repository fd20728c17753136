"""The moment of many lags, for the constant basis, at the cost of one row of it.

Block (i, j) of that moment is the sum of x[t-i] x[t-j]', which is block (0, j - i) as it stood i
samples ago. So the first row and the newest samples hold it all. Before the first, x is zero.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from modetrack.compiled import compiled
from modetrack_sources.block import Floats


def lagged_rows(series: Floats, lags: int) -> Floats:
    """A view of contiguous `series` whose rows each hold `lags` samples, the oldest first."""
    shape = len(series) - lags + 1, lags * series.shape[1]
    return as_strided(
        series, shape, (series.shape[1] * series.itemsize, series.itemsize), writeable=False
    )


class LaggedMoments:
    def __init__(self, lags: int, width: int) -> None:
        self.lags, self.count = lags, 0
        self._products = np.zeros((width, lags * width))  # of the newest sample with a row
        self._newest = np.zeros((2 * lags, width))

    def add(self, samples: Floats) -> None:
        series = np.concatenate([self._newest, samples])
        _add_products(self._products, series[self.lags + 1 :].ravel())
        self._newest, self.count = series[-2 * self.lags :].copy(), self.count + len(samples)

    def moment(self, lags: int) -> Floats:
        """The sum of the squares of the rows of `lags` samples."""
        width = len(self._products)
        moment, products = np.empty((lags * width,) * 2), self._products[:, -lags * width :].copy()
        rows = lagged_rows(self._newest, lags)[::-1]
        for back, row in enumerate(rows[:lags]):
            end = (lags - back) * width
            moment[end - width : end, :end] = products[:, -end:]
            products -= row[-width:, None] * row
        lower = np.tril(moment)
        return lower + np.tril(lower, -1).T


class CrossMoments:
    """The products of other channels with the rows that are centred on their sample."""

    def __init__(self, reach: int, width: int, others: int) -> None:
        self._products = np.zeros((others, (2 * reach + 1) * width))
        self._newest, self._waiting = np.zeros((2 * reach, width)), np.zeros((reach, others))

    def add(self, samples: Floats, others: Floats) -> None:
        series, others = np.vstack([self._newest, samples]), np.vstack([self._waiting, others])
        rows = lagged_rows(series, len(self._newest) + 1).copy()
        self._products += others[: len(samples)].T @ rows
        self._newest, self._waiting = series[len(samples) :].copy(), others[len(samples) :].copy()

    def moment(self, reach: int) -> Floats:
        """With the rows of `reach` samples on each side."""
        width = self._newest.shape[1]
        start = (len(self._waiting) - reach) * width
        return self._products[:, start : start + (2 * reach + 1) * width]


@compiled
def _add_products(products: Floats, flat: Floats) -> None:
    width, length = products.shape
    for end in range(length, len(flat) + 1, width):
        row = flat[end - length : end]
        for c in range(width):
            newest, sums = row[length - width + c], products[c]
            for n in range(length):
                sums[n] += newest * row[n]
