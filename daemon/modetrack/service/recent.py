"""The last minutes of each stream's samples, held in case an event makes them worth recording."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import msgpack
import numpy as np

from modetrack.conditioning.continuity import Stretch
from modetrack_sources.block import Block

# In seconds of samples. A summary of shaking comes up to five minutes after its onset.
BEFORE_S, AFTER_S = 420.0, 180.0
PIECE_S, PIECE_BYTES = 30.0, 128_000
BLOCK_BYTES = 600  # what Python needs for a block, besides its samples
MEMORY_BYTES = 64_000_000  # for all streams' pieces; further ones wait on the disk

Counted = tuple[str, Stretch]  # with the name of its count of positions


@dataclass(frozen=True, slots=True)
class _Piece:
    content: bytes | Path
    size: int
    seconds: float


@dataclass(slots=True)
class _Tail:
    """One stream's samples, oldest first: those `owed` to a recording, `pieces`, then `loose`."""

    owed: deque[_Piece] = field(default_factory=deque)
    pieces: deque[_Piece] = field(default_factory=deque)
    loose: list[Counted] = field(default_factory=list)
    loose_bytes: int = 0
    loose_s: float = 0.0
    wanted_s: float = 0.0  # of the samples to come
    is_broken: bool = False  # whether samples were let go since the last that were owed


class Recent:
    def __init__(self, folder: Path) -> None:
        self.disk_bytes = self.max_disk_bytes = self._memory_bytes = 0
        self._folder, self._numbers = folder, count()
        self._tails: dict[str, _Tail] = {}
        self.clear_disk()

    def add(self, stream: str, counted: Counted) -> None:
        tail, block = self._tails.get(stream), counted[1].block
        if tail is None:
            tail = self._tails[stream] = _Tail()
        tail.loose.append(counted)
        tail.loose_bytes += block.samples.nbytes + BLOCK_BYTES
        tail.loose_s += len(block.samples) / block.rate_hz
        if tail.loose_bytes >= PIECE_BYTES or tail.loose_s >= PIECE_S:
            self._pack(tail)

    def keep(self, stream: str) -> None:
        """Owe all that is held of this stream, and its next minutes."""
        if tail := self._tails.get(stream):
            self._pack(tail)
            tail.owed += tail.pieces
            tail.pieces.clear()
            tail.wanted_s = AFTER_S

    def owed(self) -> Iterator[tuple[str, list[Counted], bool]]:
        """Hand over a piece at a time: its stream, its samples, and whether it begins an event."""
        for stream, tail in self._tails.items():
            if tail.wanted_s > 0:  # the power may fail at any moment now
                self._pack(tail)
            while tail.owed:
                piece, begins, tail.is_broken = tail.owed.popleft(), tail.is_broken, False
                try:
                    held = piece.content
                    content = held if isinstance(held, bytes) else held.read_bytes()
                finally:
                    self._release(piece)
                yield stream, _unpacked(content), begins

    def forget(self, stream: str) -> None:
        if tail := self._tails.pop(stream, None):
            for piece in (*tail.owed, *tail.pieces):
                self._release(piece)

    def clear_disk(self) -> None:
        with suppress(OSError):
            for path in self._folder.glob("*.piece"):
                path.unlink()

    def _pack(self, tail: _Tail) -> None:
        if not tail.loose:
            return
        content, seconds = _packed(tail.loose), tail.loose_s
        tail.loose, tail.loose_bytes, tail.loose_s = [], 0, 0.0
        wanted, tail.wanted_s = tail.wanted_s > 0, tail.wanted_s - seconds
        held_s = seconds + sum(piece.seconds for piece in tail.pieces)
        while tail.pieces and (
            held_s - tail.pieces[0].seconds >= BEFORE_S or not self._has_room(len(content))
        ):
            held_s -= tail.pieces[0].seconds
            self._release(tail.pieces.popleft())
            tail.is_broken = True
        if wanted or self._has_room(len(content)):
            piece = _Piece(self._stored(content), len(content), seconds)
            (tail.owed if wanted else tail.pieces).append(piece)

    def _has_room(self, size: int) -> bool:
        in_memory = self._memory_bytes + size <= MEMORY_BYTES
        return in_memory or self.disk_bytes + size <= self.max_disk_bytes

    def _stored(self, content: bytes) -> bytes | Path:
        if self._memory_bytes + len(content) <= MEMORY_BYTES:
            self._memory_bytes += len(content)
            return content
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"{next(self._numbers)}.piece"
        try:
            path.write_bytes(content)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        self.disk_bytes += len(content)
        return path

    def _release(self, piece: _Piece) -> None:
        if isinstance(piece.content, bytes):
            self._memory_bytes -= piece.size
        else:
            self.disk_bytes -= piece.size
            piece.content.unlink(missing_ok=True)


def _packed(loose: list[Counted]) -> bytes:
    """Blocks that follow each other become one."""
    runs: list[tuple[tuple[object, ...], int, float, bytearray]] = []
    end = None
    for name, stretch in loose:
        block = stretch.block
        form = name, block.run, block.rate_hz, block.channels, block.units
        if stretch.start != end or form != runs[-1][0]:
            runs.append((form, stretch.start, stretch.origin_s, bytearray()))
        runs[-1][3].extend(block.samples.astype(float, copy=False).tobytes())
        end = stretch.start + len(block.samples)
    return bytes(msgpack.packb(runs))


def _unpacked(content: bytes) -> list[Counted]:
    counted = []
    for form, start, origin_s, values in msgpack.unpackb(content, use_list=False):
        name, run, rate_hz, channels, units = form
        samples = np.frombuffer(values).reshape(-1, len(channels))
        block = Block(samples, rate_hz, channels, run=run, units=units)
        counted.append((name, Stretch(block, start, origin_s)))
    return counted
