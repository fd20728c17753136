"""Find the gaps that a time column, or the stamps of successive writes, show."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError
from modetrack_sources.files.clock import LONGEST_SPAN, Clock
from modetrack_sources.files.table import Chunk, note_once

CROWD = 100  # this many gaps within twice as many rows are a slower rate, not losses


class Rows(NamedTuple):
    values: Floats
    fraction_read: float
    lost: dict[int, int]  # how many samples are missing before a row
    steps: Floats  # before each row, with the gaps taken out
    jitter: float = 0.0  # of these stamps, which get coarser as they grow


class GapFinder:
    """Rows from a suspect step on are held back until enough follow to tell whether it lasts."""

    def __init__(self, column: int, clock: Clock, notes: list[str]) -> None:
        self._column, self._clock, self._notes = column, clock, notes
        self._rows = 0  # given out so far
        self._jump_rows: list[int] = []  # the latest ones
        self._steps: Floats = np.empty(0)  # before the newest of those, less their jumps
        self._times: Floats = np.empty(0)  # of those, from the newest that has one

    def marked(self, chunks: Iterator[Chunk]) -> Iterator[Rows]:
        held = None
        for values, fraction_read, *_ in chunks:
            if held is not None:
                values = np.concatenate([held, values])
            yield (rows := self._advance(values, fraction_read, at_end=False))
            held = values[len(rows.values) :] if len(rows.values) < len(values) else None
        if held is not None:
            yield self._advance(held, 1.0, at_end=True)

    def _advance(self, values: Floats, fraction_read: float, *, at_end: bool) -> Rows:
        """The rows that can be given out."""
        times = np.concatenate([self._times, values[:, self._column]])
        steps = np.concatenate([self._steps, self._clock.steps(times)[len(self._times) :]])
        clock, start = self._clock.loosened(steps), len(self._steps)
        suspects = clock.suspects(steps[start:])
        undecided = suspects[suspects > len(values) - clock.window]
        ready = len(values) if at_end or not len(undecided) else int(undecided[0])
        found = clock.take_jumps(steps, start, start + ready)
        jumps = {row - start: size for row, size in found.items()}

        rows = np.array([*self._jump_rows, *(self._rows + row for row in jumps)])
        self._jump_rows, steps = rows[-CROWD:].tolist(), steps[: start + ready]
        if np.any(rows[CROWD:] - rows[:-CROWD] < 2 * CROWD) or not clock.keeps_rate(steps):
            raise InputError(
                f"changes its sample rate between rows {self._rows - start + 1:,} and "
                f"{self._rows + ready:,} of its data. Split the file where the rate changes."
            )
        times = times[: len(self._times) + ready]
        self._times = (
            times[len(times) - 1 - np.argmax(~np.isnan(times[::-1])) :] if ready else times
        )
        self._steps = steps[-8 * clock.window :]
        lost = self._lost(jumps)
        self._rows += ready
        return Rows(values[:ready], fraction_read, lost, steps[start:], clock.jitter)

    def _lost(self, jumps: dict[int, int]) -> dict[int, int]:
        if back := [row for row, size in jumps.items() if size < 0]:
            note_once(
                self._notes,
                "Time steps back",
                f"or repeats, first at row {self._rows + back[0] + 1:,} of the data. "
                "Each such place counts as a short gap.",
            )
        # Resampling would draw a curve across a shorter one.
        return jumps | dict.fromkeys(back, int(LONGEST_SPAN) if self._clock.is_uneven else 1)


class Pauses:
    """Tells a pause between two writes from the jitter of the host that stamped them."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._jitter = 0.0  # samples; an early stamp can be nothing else

    def lost(self, elapsed: float, rows: int, doubt: float = 0.0) -> int:
        """The samples missing after a write of `rows`, if the next began `elapsed` later."""
        late = elapsed - rows
        if late < -max(0.5 * rows, 2 * self._jitter):
            rest = "before the one in front of it ends. It follows after a gap of one sample."
            note_once(self._notes, "A part of the file starts", rest)
            return 1
        self._jitter = max(self._jitter, -late)
        return round(late) if late > 0.5 + 2 * self._jitter + doubt * rows else 0
