"""Whether a mode's shape is still what it was while it was healthy."""

from collections import deque

import numpy as np

from modetrack_sources.block import Floats

RECENT, HEALTHY = 6, 64  # shapes in each mean


class ShapeWatch:
    def __init__(self) -> None:
        self.healthy: Floats | None = None  # NaN for a channel that it lacks
        self._count = HEALTHY
        self._recent: deque[Floats] = deque(maxlen=RECENT)

    def add(self, shape: tuple[float, ...], *, learn: bool) -> None:
        """A shape is learned as it stops being recent, by when a change has shown."""
        if learn and len(self._recent) == RECENT:
            if self.healthy is None:
                self.healthy, self._count = self._recent[0], 0
            self._count = min(self._count + 1, HEALTHY)
            oldest = _along(self._recent[0], self.healthy)
            known = np.where(np.isnan(self.healthy), oldest, self.healthy)
            self.healthy = known + np.nan_to_num(oldest - known) / self._count
        own = np.array(shape)
        self._recent.append(np.where(own == 0, np.nan, own))  # a sensor that is out

    def assurance(self) -> float | None:
        """The MAC over the channels that both have. None if that is fewer than two."""
        if self.healthy is None or not self._recent:
            return None
        now = np.mean([_along(shape, self.healthy) for shape in list(self._recent)[-3:]], axis=0)
        both = np.isfinite(now * self.healthy)
        a, b = now[both], self.healthy[both]
        return float((a @ b) ** 2 / (a @ a * (b @ b) + 1e-300)) if both.sum() > 1 else None


def _along(shape: Floats, reference: Floats) -> Floats:
    """With the reference's sign and length."""
    both = np.isfinite(shape * reference)
    a, b = shape[both], reference[both]
    return shape * float(np.copysign(np.sqrt(b @ b / (a @ a)), a @ b)) if both.any() else shape
