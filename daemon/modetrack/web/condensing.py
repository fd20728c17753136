"""Series of any length as a bounded number of summary rows."""

import numpy as np

from modetrack.series import SUMMARY, TRACK_VALUES
from modetrack_sources.block import Floats

BATCH_ROWS = 20_000


class Condenser:
    """Summary rows over stretches of time whose width doubles as the record grows."""

    def __init__(self, points: int) -> None:
        self._points = points
        self._pending: list[tuple[float, ...]] = []
        self._rows = np.empty((0, 1 + len(SUMMARY) + len(TRACK_VALUES)))

    def add(self, key_time_and_values: tuple[float, ...]) -> None:
        self._pending.append(key_time_and_values)
        if len(self._pending) >= BATCH_ROWS:
            self.rows()

    def rows(self) -> Floats:
        if self._pending:
            key, time_s, *values = np.array(self._pending).T
            self._pending = []
            single = [key, np.ones_like(key), time_s, time_s, values[0], values[0], *values]
            self._rows = self._merged(np.vstack([self._rows, np.column_stack(single)]))
        return self._rows

    def _merged(self, rows: Floats) -> Floats:
        span_s = max(np.ptp(rows[:, 2:4]), 1e-6)
        stretch = rows[:, 2] // 2 ** np.ceil(np.log2(span_s / self._points))
        order = np.lexsort((stretch, rows[:, 0]))
        rows, stretch = rows[order], stretch[order]
        starts = np.flatnonzero(np.r_[True, (np.diff(rows[:, 0]) != 0) | (np.diff(stretch) != 0)])
        key, count, first_s, last_s, lowest, highest = rows.T[:6]
        known = np.isfinite(rows[:, 6:])
        weights = known * count[:, None]
        with np.errstate(invalid="ignore"):  # a stretch with no known value has no mean
            sums = np.add.reduceat(np.where(known, rows[:, 6:], 0) * weights, starts)
            means = sums / np.add.reduceat(weights, starts)
        return np.column_stack(
            [
                key[starts],
                np.add.reduceat(count, starts),
                np.fmin.reduceat(first_s, starts),
                np.fmax.reduceat(last_s, starts),
                np.fmin.reduceat(lowest, starts),
                np.fmax.reduceat(highest, starts),
                means,
            ]
        )
