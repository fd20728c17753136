"""Adam in the eigenbasis of a matrix's past gradients, the method known as SOAP.

Neighbouring resonators move almost alike, which makes plain Adam slow. Rotating the gradient
first undoes that, and costs little at these sizes.
"""

import numpy as np

from modetrack_sources.block import Floats

MOMENTUM = 0.9
MEMORY = 0.98
ROTATE_EVERY = 10  # steps


class Optimiser:
    """For one matrix of parameters."""

    def __init__(self, rows: int, columns: int) -> None:
        self._mean, self._power = np.zeros((rows, columns)), np.zeros((rows, columns))
        self._spreads = [np.zeros((rows, rows)), np.zeros((columns, columns))]
        self._count = 0

    def direction(self, gradient: Floats) -> Floats:
        """Which way is uphill, with entries of order 1."""
        for spread, side in zip(self._spreads, (gradient, gradient.T), strict=True):
            spread *= MEMORY
            spread += side @ side.T
        if self._count % ROTATE_EVERY == 0:
            self._bases = [np.linalg.eigh(spread)[1] for spread in self._spreads]
        self._count += 1
        left, right = self._bases
        self._mean += (1 - MOMENTUM) * (gradient - self._mean)
        self._power += (1 - MEMORY) * ((left.T @ gradient @ right) ** 2 - self._power)
        mean = left.T @ self._mean @ right / (1 - MOMENTUM**self._count)
        size = np.sqrt(self._power / (1 - MEMORY**self._count)) + 1e-12
        return np.asarray(left @ np.clip(mean / size, -1, 1) @ right.T)
