"""The trend of a stream that is followed live: its readings, pooled over each hour."""

import math
from collections.abc import Sequence

import numpy as np

from modetrack.modal.poles import undamped
from modetrack.results import Mode, Modes, Result, Trend
from modetrack.stage import Layout, Means, Reading, Segment
from modetrack.tracking.burst import LONGEST_S, bridged_samples
from modetrack.tracking.ledger import BIAS, TRACK_SCATTER
from modetrack.tracking.table import FLEETING

VAGUE = 0.02  # the deviation of ln f at which an estimate says nothing


class Spans:
    """A stretch ends after LONGEST_S, at a pause and at `finish`."""

    _first: int | None
    _context: Means

    def __init__(self, layout: Layout) -> None:
        self._layout, self._length = layout, max(round(LONGEST_S * layout.rate_hz), 1)
        self._live: dict[int, Mode] = {}
        self._next, self._origin_s = 0, 0.0
        self._open()

    def room(self, start: int) -> int:
        """How many samples from this position on belong to one stretch."""
        if self._first is None or self.ends_before(start):
            return self._length
        return self._first + self._length - start

    def ends_before(self, start: int) -> bool:
        paused = start - self._next > bridged_samples(self._layout.rate_hz)
        return self._first is not None and (paused or start >= self._first + self._length)

    def add(self, segment: Segment, results: Sequence[Result | Reading]) -> None:
        self._first = segment.start if self._first is None else self._first
        self._next, self._origin_s = segment.start + len(segment.responses), segment.origin_s
        self._context.add(segment.context)
        for result in results:
            if isinstance(result, Modes) and result.kind == "live":
                self._live = {mode.mode: mode for mode in result.modes}
            elif isinstance(result, Reading) and (live := self._live.get(result.mode)):
                weight, seconds = result.information, result.seconds * (not live.held)
                sums = self._sums.setdefault(live.mode, [0.0] * 5)
                parts = weight, weight * result.log_hz, weight * live.damping_ratio
                for n, part in enumerate((*parts, seconds, seconds * live.amplitude**2)):
                    sums[n] += part
                self._newest[live.mode] = live

    def finish(self) -> list[Result]:
        least_s = FLEETING * max((sums[3] for sums in self._sums.values()), default=0.0)
        modes = []
        for mode, (weight, value, damping, seconds, power) in sorted(self._sums.items()):
            if seconds > least_s and weight > VAGUE**-2:
                damping /= weight
                hz = undamped(value / weight, damping)
                std_hz = hz * math.sqrt(TRACK_SCATTER / weight + (BIAS * damping) ** 2)
                shape, amplitude = self._newest[mode].shape, math.sqrt(power / seconds)
                modes.append(Mode(mode, hz, std_hz, damping, shape, amplitude=amplitude))
        positions = np.array([self._first or 0, self._next - 1])
        start_s, stop_s = (self._origin_s + positions / self._layout.rate_hz).tolist()
        context = dict(zip(self._layout.context, self._context.values().tolist(), strict=True))
        self._open()
        trend = Trend((start_s + stop_s) / 2, stop_s, start_s, stop_s, tuple(modes), context)
        return [trend] if modes else []

    def _open(self) -> None:
        self._first = None
        self._sums: dict[int, list[float]] = {}
        self._newest: dict[int, Mode] = {}
        self._context = Means(len(self._layout.context))
