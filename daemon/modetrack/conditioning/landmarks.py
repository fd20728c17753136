"""Tell samples that come a second time from new ones under old indexes."""

import zlib
from dataclasses import dataclass, field
from typing import Self

from modetrack_sources.block import Block

MOST_MARKS, NEWEST_MARKS = 192, 32
SAME_STAMP_S = 1e-4  # a time that passes through text may lose its last digits


@dataclass(slots=True)
class Landmarks:
    """Checksums of some samples of one count. They lie densest at its start and at its end."""

    first: int  # index
    first_stamp_s: float  # NaN if there was none
    end: int
    marks: dict[int, int] = field(default_factory=dict)

    def note(self, block: Block) -> None:
        """Take in a block that is being used."""
        self.marks[block.index] = zlib.crc32(block.samples[0].tobytes())
        self.end = block.index + len(block.samples)
        # A record may open with silence, so its first sample alone tells little.
        offset = 1 << (block.index - self.first).bit_length()
        while (index := self.first + offset) < self.end:
            self.marks[index] = _checksum(block, index)
            offset *= 2
        if len(self.marks) > MOST_MARKS:
            newest = list(self.marks.items())[-NEWEST_MARKS:]  # the likeliest to come again
            self.marks = self._thinned(per_octave=2) | dict(newest)

    def agree_with(self, block: Block) -> bool | None:
        """Whether the block repeats what was used. None if no mark falls in it."""
        inside = range(block.index, block.index + len(block.samples))
        found = [self.marks[i] == _checksum(block, i) for i in self.marks if i in inside]
        return all(found) if found else None

    def begin_with(self, block: Block) -> bool:
        """Whether the block is this count's beginning, sent again with the same date."""
        return (
            block.index == self.first
            and block.time_s is not None
            and abs(block.time_s - self.first_stamp_s) < SAME_STAMP_S
            and bool(self.agree_with(block))
        )

    def summary(self) -> Self:
        """Few enough marks to keep for many counts that have ended."""
        return type(self)(self.first, self.first_stamp_s, self.end, self._thinned(per_octave=0.5))

    def _thinned(self, per_octave: float) -> dict[int, int]:
        kept: dict[tuple[bool, int], int] = {}
        for index in self.marks:
            behind, ahead = index - self.first, self.end - index
            step = int((min(behind, ahead) ** 2).bit_length() * per_octave / 2)
            kept.setdefault((behind < ahead, step), index)
        return {index: self.marks[index] for index in kept.values()}


def _checksum(block: Block, index: int) -> int:
    return zlib.crc32(block.samples[index - block.index].tobytes())
