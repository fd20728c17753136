"""What a shaft's measured speed tells about the responses."""

from dataclasses import replace

import numpy as np

from modetrack.results import Modes, Result
from modetrack.stage import LARGEST_READING, Layout, Reading, Segment
from modetrack_sources.block import Floats


class Shaft:
    """Integrates the speed. Between readings, and across a gap, the last one stands."""

    def __init__(self, layout: Layout) -> None:
        self._column, self._per_minute = layout.context.index(layout.rpm or ""), 60 * layout.rate_hz
        self._rpm = self._turns = 0.0
        self._next = 0

    def phasors(self, segment: Segment) -> Floats:
        """The cosine and sine of its angle at each sample."""
        rpm = np.append(self._rpm, segment.context[:, self._column])
        rpm = rpm[np.maximum.accumulate(np.arange(len(rpm)) * (np.abs(rpm) < LARGEST_READING))]
        steps = rpm / self._per_minute
        steps[0] = self._turns + steps[0] * (segment.start - self._next)
        turns = steps.cumsum()
        self._rpm, self._turns, self._next = rpm[-1], turns[-1], segment.start + len(rpm) - 1
        angles = 2 * np.pi * (turns[1:] % 1)
        return np.column_stack([np.cos(angles), np.sin(angles)])


def with_speed(
    results: list[Result | Reading], segment: Segment, layout: Layout
) -> list[Result | Reading]:
    """Give each live result that lies in the segment the speed at its time."""
    if not layout.rpm:
        return results
    speeds = segment.context[:, layout.context.index(layout.rpm)]
    for n, result in enumerate(results):
        if isinstance(result, Modes) and result.kind == "live" and result.modes:
            row = round((result.time_s - segment.origin_s) * layout.rate_hz) - segment.start
            if 0 <= row < len(speeds) and abs(speeds[row]) < LARGEST_READING:
                results[n] = replace(result, rpm=float(speeds[row]))
    return results
