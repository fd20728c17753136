"""Send a source's blocks, and tell the user how it goes."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby

from modetrack.cli.sources import Source, open_source
from modetrack.cli.terminal import say, warn
from modetrack.stage import Layout, describe_roles
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.publisher import Publisher
from modetrack_sources.roles import Roles, choose_roles

WARNING_PERIOD_S = 10.0


def send_all(flags: Namespace) -> None:
    source = open_source(flags, inputs=len(_names(flags)) or None)
    blocks = as_asked(source.blocks, flags)
    first, interrupted = first_of(blocks), False
    publisher = publisher_for(first, flags.stream or source.name, flags, lossless=source.lossless)
    tally = Tally(source, publisher, first)
    with publisher:
        try:
            for block in chain([first], blocks):
                tally.add(block)
                publisher.send_block(block)
        except KeyboardInterrupt:
            interrupted = True
    say(str(tally))
    if interrupted and source.finite:
        raise KeyboardInterrupt


def as_asked(blocks: Iterator[Block], flags: Namespace) -> Iterator[Block]:
    if names := _names(flags):
        blocks = renamed(blocks, names)
    asked = Roles(tuple(flags.channels), tuple(flags.force), tuple(flags.context))
    return selected(blocks, asked) if any(asked) else blocks


def publisher_for(first: Block, stream: str, flags: Namespace, *, lossless: bool) -> Publisher:
    return Publisher(
        stream,
        rate_hz=first.rate_hz,
        channels=first.channels,
        units=first.units,
        endpoint=flags.to,
        lossless=lossless,
        bind=flags.bind,
        server_key=flags.server_key,
        secret_key=flags.secret_key,
    )


def _names(flags: Namespace) -> tuple[str, ...]:
    return tuple(name.strip() for name in flags.names.split(",")) if flags.names else ()


def first_of(blocks: Iterator[Block]) -> Block:
    for block in blocks:
        return block
    raise InputError("The source ended without one readable sample. Send lines of numbers.")


def renamed(blocks: Iterator[Block], names: tuple[str, ...]) -> Iterator[Block]:
    for block in blocks:
        if len(names) != len(block.channels):
            raise InputError(
                f"--names gives {len(names)} names for {len(block.channels)} channels. Name each."
            )
        yield replace(block, channels=names)


def selected(blocks: Iterator[Block], asked: Roles) -> Iterator[Block]:
    """Only the channels that `replay` would use with these flags."""
    for (channels, stated), alike in groupby(blocks, lambda block: (block.channels, block.units)):
        first, roles = next(alike), choose_roles(channels, stated, asked)
        names = tuple(chain(*roles))
        columns = [channels.index(name) for name in names]
        units = stated and tuple(stated[i] for i in columns)
        if choose_roles(names, units, Roles()) != roles:
            needed = "; ".join(describe_roles(Layout(first.rate_hz, *roles), names))
            warn(
                "Only names and units travel with the samples, and these do not show their roles. "
                f"The daemon's settings for this stream must say: {needed}."
            )
        for block in chain([first], alike):
            yield replace(block, samples=block.samples[:, columns], channels=names, units=units)


class Tally:
    """Counts what was sent and lost, and reports losses at a limited rate."""

    def __init__(self, source: Source, publisher: Publisher, first: Block) -> None:
        self._source, self._publisher = source, publisher
        self._missing, self._end, self._run = 0, first.index, first.run
        self._notes_told, self._losses_told, self._told_s = 0, 0, -WARNING_PERIOD_S
        say(
            f"Sending {', '.join(first.channels)} at {first.rate_hz:.7g} Hz "
            f"to {publisher.endpoint} as the stream {publisher.stream!r}."
        )

    def add(self, block: Block) -> None:
        self._missing += max(0, block.index - self._end) * (block.run == self._run)
        self._end, self._run = block.index + len(block.samples), block.run
        notes = self._source.notes
        for note in notes[self._notes_told :]:
            say(note)
        self._notes_told = len(notes)
        losses = self._missing + self._publisher.dropped_samples
        if losses > self._losses_told and time.monotonic() > self._told_s + WARNING_PERIOD_S:
            self._losses_told, self._told_s = losses, time.monotonic()
            warn(f"So far: {self}")

    def __str__(self) -> str:
        dropped = self._publisher.dropped_samples
        text = f"{self._publisher.offered_samples - dropped:,} samples sent"
        text += f", {self._missing:,} missing at the source" if self._missing else ""
        return text + (f", {dropped:,} dropped while no daemon took them." if dropped else ".")
