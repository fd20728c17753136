"""Values between unevenly spaced samples, in numpy alone for the sender's sake.

Between neighbours, a Lagrange polynomial is nearly exact. Across a lost sample it would multiply
the noise, so there the weights are those of least error for the record's own spectrum (kriging).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modetrack_sources.block import Floats

SIDES = (8, 4, 2, 1)  # samples on each side of a point, in the order in which they are tried
MOST_GAIN = 4.0  # the sum of a polynomial's weights, beyond which it mostly amplifies noise
NEIGHBOURS = 1.5  # periods
ORDER = 10  # of the autoregression that gives the spectrum; it must fit between two losses
LEARNT_WINDOWS = 2048  # at most, from each piece of the record
FREQUENCIES, FINER = 1024, 16  # the covariance is tabulated at this fraction of a period


class Interpolator:
    """Positions are in the samples' usual period, and `values` is (position, channel)."""

    def __init__(self) -> None:
        self._products, self._windows = np.zeros((ORDER + 1, ORDER + 1)), 0

    def at(self, points: Floats, positions: Floats, values: Floats) -> Floats:
        """Fewer samples are used beside an end, a gap or a NaN."""
        left = np.searchsorted(positions, points, "right") - 1
        left = np.clip(left, 0, len(positions) - 2)
        wide = np.diff(positions)[left] > NEIGHBOURS
        covariance = self._covariance(positions, values) if wide.any() else None
        result = np.full((len(points), values.shape[1]), np.nan)
        todo = np.arange(len(points))
        for side in SIDES:
            rows = todo[(left[todo] >= side - 1) & (left[todo] + side < len(positions))]
            nodes = left[rows] + np.arange(1 - side, side + 1)[:, None]
            offsets = positions[nodes] - points[rows]
            weights = _polynomial_weights(offsets)
            weights[:, np.abs(weights).sum(axis=0) > MOST_GAIN] = np.nan
            if covariance is not None:
                weights[:, wide[rows]] = _kriging_weights(offsets[:, wide[rows]].T, covariance).T
            found = np.einsum("np,npc->pc", weights, values[nodes])
            result[rows] = np.where(np.isnan(result[rows]), found, result[rows])
            todo = np.flatnonzero(np.isnan(result).any(axis=1))
        return result

    def _covariance(self, positions: Floats, values: Floats) -> Floats | None:
        """Of all the channels together, learnt from the unbroken windows seen so far."""
        usable = values[:, (np.abs(values) < 1e100).all(axis=0)]
        usable = usable[:, usable.std(axis=0) > 0]
        if len(usable) > ORDER and usable.size:
            unbroken = sliding_window_view(np.diff(positions) <= NEIGHBOURS, ORDER).all(axis=1)
            starts = np.flatnonzero(unbroken)[:LEARNT_WINDOWS]
            scaled = (usable - usable.mean(axis=0)) / usable.std(axis=0)
            windows = sliding_window_view(scaled, ORDER + 1, axis=0)[starts].reshape(-1, ORDER + 1)
            self._products += windows.T @ windows
            self._windows += len(starts)
        if self._windows < 10 * ORDER:
            return None
        products = self._products + 1e-9 * self._products[0, 0] * np.eye(ORDER + 1)
        whitening = np.linalg.solve(products, np.eye(ORDER + 1)[0])
        spectrum = np.abs(np.fft.rfft(whitening, 2 * FREQUENCIES)) ** -2.0
        covariance = np.fft.irfft(spectrum, 2 * FREQUENCIES * FINER)[: FREQUENCIES * FINER]
        normalised: Floats = covariance / covariance[0]
        return normalised


def _polynomial_weights(offsets: Floats) -> Floats:
    """For each node and point, from the nodes' offsets from the point."""
    weights = np.ones_like(offsets)
    for node, offset in enumerate(offsets):
        apart = offset - offsets
        apart[node] = 1
        factors = offset / apart
        factors[node] = 1
        weights *= factors
    return weights


def _kriging_weights(offsets: Floats, covariance: Floats) -> Floats:
    """For each point and node. They sum to one, so that an offset passes unchanged."""

    def at(lags: Floats) -> Floats:
        steps = np.arange(len(covariance))
        return np.asarray(np.interp(FINER * np.abs(lags), steps, covariance, right=0))

    # The table is read along straight lines, whose error must not pass for signal.
    floor = 1e-9 + (covariance[0] - covariance[1])
    among = at(offsets[:, :, None] - offsets[:, None, :]) + floor * np.eye(offsets.shape[1])
    solved = np.linalg.solve(among, np.stack([at(offsets), np.ones_like(offsets)], axis=2))
    free, level = solved[..., 0], solved[..., 1]
    weights: Floats = free + level * ((1 - free.sum(axis=1)) / level.sum(axis=1))[:, None]
    return weights
