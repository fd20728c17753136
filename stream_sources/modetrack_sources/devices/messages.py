"""Messages as blocks. The first shows whether they are text lines, JSON or the wire format."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from modetrack_sources import wire
from modetrack_sources.block import Block
from modetrack_sources.devices.json_rows import json_table
from modetrack_sources.devices.lines import open_lines
from modetrack_sources.devices.link import Link
from modetrack_sources.devices.live import live_blocks
from modetrack_sources.errors import InputError
from modetrack_sources.files.recording import Recording
from modetrack_sources.files.table import blaming, note_once
from modetrack_sources.limits import MAX_MESSAGE_BYTES

_MSGPACK_MAP = re.compile(rb"[\x80-\x8f\xde\xdf]")
_JSON = re.compile(rb"\s*[\[{]")
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1f]")
_NUMBER_CELL = re.compile(rb'(^|[\s,;|"])[-+.]?\d')

Messages = Iterator[bytes | None]  # empty when idle, and None where something is lost


def open_messages(link: Link, rate_hz: float | None) -> tuple[Iterator[Block], list[str]]:
    """The blocks, and the notes for the user, which grow as they are read."""
    received = link.received()
    first = next(filter(None, received))
    if len(first) > MAX_MESSAGE_BYTES:
        raise InputError(f"A message has over {MAX_MESSAGE_BYTES >> 20} MiB. Send smaller ones.")
    messages: Messages = chain([first], received)
    if _MSGPACK_MAP.match(first):
        if rate_hz is not None:
            raise InputError("These messages state their own rate. Leave out --rate.")
        with blaming(link.name):
            _decoded(first)
        notes: list[str] = []
        return _own_blocks(messages, notes), notes
    # Firmware in C often sends the zero that ends its string.
    texts = (m.rstrip(b"\0") if m is not None and _fits(m) else None for m in messages)
    if _BINARY.search(first.rstrip(b"\0")):
        raise InputError(
            f"{link.name} carries binary data. Send lines of numbers, JSON or the wire format."
        )
    if _JSON.match(first):
        with blaming(link.name):
            recording = Recording(Path(link.name), json_table(texts), rate_hz)
    else:
        recording = open_lines(link.name, _lines(texts), rate_hz)
    return live_blocks(recording, link), recording.notes


def _fits(message: bytes) -> bool:
    return len(message) <= MAX_MESSAGE_BYTES


def _decoded(message: bytes) -> Block:
    return wire.decode([wire.samples_topic("mqtt"), message]).block


def _own_blocks(messages: Messages, notes: list[str]) -> Iterator[Block]:
    """Their indexes show whatever is lost."""
    for message in filter(None, messages):
        try:
            block = _decoded(message)
        except wire.MalformedMessageError as error:
            note_once(notes, "Malformed messages", f"are dropped. In the first, {error}")
        else:
            if len(block.samples):
                yield block


def _lines(messages: Messages) -> Messages:
    """A message ends its last line. It may begin with the header each time."""
    header = None
    for message in messages:
        if message:
            line, _, rest = message.partition(b"\n")
            if line == header:
                message = rest
            elif header is None and not _NUMBER_CELL.search(line):
                header = line
        yield message and message + b"\n"
