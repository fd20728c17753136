"""Play recordings one after another as a single record."""

from collections.abc import Iterator
from dataclasses import replace

from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.files.clock import RATE_TOLERANCE
from modetrack_sources.files.recording import Recording
from modetrack_sources.files.timebase import UNIX_TIMES


class Joiner:
    """Numbers each recording's samples on from the last one's. Their clocks decide the pause."""

    def __init__(self) -> None:
        self._first: Recording | None = None
        self._end, self._broken = 0, False
        self._ends_s: tuple[float, ...] = ()
        self._count: tuple[str, int] | None = None  # the last file's, and its place at our index 0

    def mark_break(self) -> None:
        """Something is missing here, so the next recording must not follow on seamlessly."""
        self._broken = True

    def blocks(self, recording: Recording) -> Iterator[Block]:
        first = self._first = self._first or recording
        if sorted(recording.channels) != sorted(first.channels):
            raise InputError(
                f"{recording.path} has the channels {list(recording.channels)}, but {first.path} "
                f"has {list(first.channels)}. Replay them without --join."
            )
        near = abs(recording.rate_hz / first.rate_hz - 1) <= RATE_TOLERANCE
        if not recording.keep_to(first.rate_hz) and not near:
            raise InputError(
                f"{recording.path} has a rate of {recording.rate_hz:g} Hz, but {first.path} has "
                f"{first.rate_hz:g} Hz. Replay them without --join."
            )
        order = [recording.channels.index(name) for name in first.channels]
        offset = self._end + self._pause(recording) if self._end else 0
        self._count = recording.count and (recording.count[0], recording.count[1] - offset)
        for block in recording.blocks():
            if block.channels != first.channels:
                block = replace(block, samples=block.samples[:, order], channels=first.channels)
            rate_hz = first.rate_hz * (block.rate_hz / recording.rate_hz)
            yield replace(block, index=offset + block.index, rate_hz=rate_hz, units=first.units)
            self._end, self._broken = offset + block.index + len(block.samples), False
            self._ends_s = _readings(recording, recording.end_s)

    def _pause(self, recording: Recording) -> int:
        """How many samples are missing before this recording."""
        least = int(self._broken)
        if self._count and recording.count and recording.count[0] == self._count[0]:
            missing = recording.count[1] - self._count[1] - self._end
            if missing >= 0:
                return missing  # exact, whereas the sender's clock drifts
        starts_s = _readings(recording, recording.start_s)
        if not starts_s or not self._ends_s:
            return least
        if (starts_s[0] > UNIX_TIMES[0]) != (self._ends_s[0] > UNIX_TIMES[0]):
            return least  # only one of the two has a date
        pauses = [(a - b) * recording.rate_hz for a, b in zip(starts_s, self._ends_s, strict=True)]
        pause = min(pauses, key=lambda pause: (pause < -recording.least_gap, abs(pause)))
        if abs(pause) <= recording.least_gap:
            return least
        if pause < 0 and starts_s[0] > UNIX_TIMES[0]:  # other clocks restart in each file
            recording.notes.append(
                f"It starts {-pause / recording.rate_hz:.6g} s before the previous file ends, and "
                "is placed after it all the same. Check their clocks."
            )
            return 1
        return max(least, round(pause))


def _readings(recording: Recording, time_s: float | None) -> tuple[float, ...]:
    """A time of the recording, with its dates read day first and month first."""
    midnights_s = recording.midnights_s or (0.0, 0.0)
    return () if time_s is None else tuple(time_s + midnight_s for midnight_s in midnights_s)
