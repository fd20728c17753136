"""The blocks of a recording that comes over a wire: dated, and with gaps for what was lost."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from modetrack_sources.block import Block
from modetrack_sources.devices.count import dated
from modetrack_sources.devices.link import Link
from modetrack_sources.files.pacing import part
from modetrack_sources.files.recording import Recording


def live_blocks(recording: Recording, link: Link) -> Iterator[Block]:
    """Rows keep their own dates. Others are dated by their arrival."""
    if recording.is_dated:
        return without_garbled(recording.dated_blocks())
    blocks = without_garbled(map(dated, recording.blocks()))
    return blocks if recording.shows_gaps else _with_timed_breaks(blocks, link)


def without_garbled(blocks: Iterator[Block]) -> Iterator[Block]:
    """A line with nothing readable in it is what an overflow leaves, so it becomes a gap."""
    for block in blocks:
        readable = ~np.isnan(block.samples).all(axis=1)
        edges = np.flatnonzero(np.diff(readable, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            yield part(block, start, stop)


def _with_timed_breaks(blocks: Iterator[Block], link: Link) -> Iterator[Block]:
    """With no counter or time in the rows, the time that passed gives the length of a break."""
    breaks, lost, zero_s = link.breaks, 0, None
    for block in blocks:
        assert block.time_s is not None
        before_s, zero_s = zero_s, block.time_s - block.index / block.rate_hz
        if link.breaks > breaks and before_s is not None:
            lost += max(0, round((zero_s - before_s) * block.rate_hz))
        breaks = link.breaks
        yield replace(block, index=block.index + lost)
