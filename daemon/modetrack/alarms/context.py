"""The newest reading of each context channel, however seldom readings come."""

from math import nan

import numpy as np

from modetrack.results import Event, EventKind
from modetrack.stage import LARGEST_READING, Layout, Segment

# A channel is overdue after this many of its longest pauses, and never within a minute.
OVERDUE_PAUSES, OVERDUE_S = 3, 60.0
SLOWEST_PACE_S = 3600.0  # assumed until a second reading; a longer pause was an outage


class Context:
    """`absent` channels are those of a baseline that the stream no longer has. They come last."""

    def __init__(self, layout: Layout, absent: tuple[str, ...] = ()) -> None:
        self.names, self._rate_hz = layout.context + absent, layout.rate_hz
        self.values = [nan] * len(self.names)  # NaN until the first reading
        self.overdue = set(absent)
        self._present = layout.context
        self._read_at = [-1] * len(self.names)  # a position in the stream
        self._pause = [0] * len(self.names)  # in samples
        self._segment: Segment | None = None
        self._taken = 0

    def stale(self) -> list[int]:
        """The channels whose value is overdue or from before a restart, or that have none."""
        pairs = enumerate(zip(self.names, self._read_at, strict=True))
        return [i for i, (name, read_at) in pairs if read_at < 0 or name in self.overdue]

    def offer(self, segment: Segment) -> None:
        """Make `segment` the one from which `advance` reads."""
        if self._segment is not None:
            self._take(self._segment, len(self._segment.context))
        self._segment, self._taken = segment, 0

    def advance(self, now_s: float) -> list[Event]:
        """Take the readings up to `now_s`, and report channels that have stopped or resumed."""
        if (segment := self._segment) is None:
            return []
        position = round((now_s - segment.origin_s) * self._rate_hz)
        self._take(segment, position + 1 - segment.start)
        events = []
        for name, read_at, pause in zip(self._present, self._read_at, self._pause, strict=False):
            silent_s = (position - read_at) / self._rate_hz
            pause_s = min(pause / self._rate_hz or SLOWEST_PACE_S, SLOWEST_PACE_S)
            overdue = read_at >= 0 and silent_s > max(OVERDUE_PAUSES * pause_s, OVERDUE_S)
            if overdue == (name in self.overdue):
                continue
            self.overdue ^= {name}
            kind: EventKind = "sensor_recovered"
            detail = f"{name} has readings again"
            if overdue:
                kind = "sensor_fault"
                detail = f"missing: no reading of {name} for {silent_s:.0f} s, so limits are wider"
            events.append(Event(now_s, now_s, kind, detail, channel=name))
        return events

    def _take(self, segment: Segment, end: int) -> None:
        if end <= self._taken:
            return
        first, self._taken = self._taken, end
        for channel, column in enumerate(segment.context[first:end].T):
            (rows,) = (np.abs(column) < LARGEST_READING).nonzero()
            if not len(rows):
                continue
            self.values[channel] = float(column[rows[-1]])
            positions = rows + (segment.start + first)
            pause = int((positions[1:] - positions[:-1]).max(initial=self._pause[channel]))
            if self._read_at[channel] >= 0:
                pause = max(pause, int(positions[0]) - self._read_at[channel])
            self._pause[channel], self._read_at[channel] = pause, int(positions[-1])
