"""What a shaft's measured speed tells about the responses."""

from dataclasses import replace

from modetrack.results import Modes, Result
from modetrack.stage import LARGEST_READING, Layout, Reading, Segment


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
