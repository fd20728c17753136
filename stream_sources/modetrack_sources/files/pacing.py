"""Hand out a recording's blocks in smaller pieces, or at the pace at which they were measured."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from modetrack_sources.block import Block

PIECE_S = 0.02  # of wall time, about what a DAQ driver buffers
LONGEST_PAUSE_S = 5.0  # nobody wants to sit through the night between two records


def part(block: Block, start: int, stop: int) -> Block:
    time_s = None if block.time_s is None else block.time_s + start / block.rate_hz
    samples = block.samples[start:stop]
    return replace(block, samples=samples, index=block.index + start, time_s=time_s)


def cut(block: Block, rows: int) -> Iterator[Block]:
    for start in range(0, len(block.samples), rows):
        yield part(block, start, start + rows)


def paced(blocks: Iterable[Block], speed: float) -> Iterator[Block]:
    """Each piece comes when its last sample is due, at `speed` times real time."""
    if speed == math.inf:
        yield from blocks
        return
    due_s, end = time.monotonic(), 0
    for block in blocks:
        rows_per_s = speed * block.rate_hz
        due_s += min((block.index - end) / rows_per_s, LONGEST_PAUSE_S)
        end = block.index + len(block.samples)
        for piece in cut(block, max(1, round(PIECE_S * rows_per_s))):
            due_s += len(piece.samples) / rows_per_s
            time.sleep(max(0.0, due_s - time.monotonic()))
            yield piece
