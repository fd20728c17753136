"""Tell a logger that records in bursts from a stream that goes on."""

from modetrack.stage import Segment

PAUSE_S = 300.0  # a shorter one is a fault of the link
IN_A_ROW = 3  # pauses at a steady pace, each longer than the burst before it
STEADY = 1.25  # the most that one burst may outlast another


class Rhythm:
    """`stated` says that the stream is of bursts, or is not. With None, its pauses decide."""

    def __init__(self, rate_hz: float, stated: bool | None) -> None:
        self._pause, self.stated = PAUSE_S * rate_hz, stated
        self._lengths: list[int] = []  # of the last bursts in a row
        self._first: int | None = None
        self._next = 0

    def unfollowed(self, segment: Segment, *, of_file: bool) -> int:
        """How many of these samples belong to a burst. One that lasts too long is a stream."""
        rows, pause = len(segment.responses), segment.start - self._next
        if self.stated is not None or of_file:
            return 0 if self.stated is False else rows
        if self._first is None:
            self._first = segment.start
        elif pause > self._pause:
            length, self._first = self._next - self._first, segment.start
            self._lengths = [*self._lengths[1 - IN_A_ROW :], length] if pause > length else []
        self._next, lengths = segment.start + rows, self._lengths
        if len(lengths) < IN_A_ROW or sorted(lengths)[-1] > STEADY * sorted(lengths)[-2]:
            return 0
        return min(max(self._first + int(STEADY * max(lengths)) - segment.start, 0), rows)
