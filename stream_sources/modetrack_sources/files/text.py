"""Delimited text, as loggers, LabVIEW and spreadsheets save it."""

import os
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from modetrack_sources.errors import InputError
from modetrack_sources.files import labview
from modetrack_sources.files.decoding import SAMPLE_BYTES, decoder, encoding_of
from modetrack_sources.files.layout import Layout, find_layout
from modetrack_sources.files.rows import Pieces, RowParser
from modetrack_sources.files.table import FOLLOW_POLL_S, Chunk, Table
from modetrack_sources.files.wrapped import is_wrapped, unwrapped

PIECE_CHARS = 1 << 20  # also the limit on the length of a line
HEAD_LINES = 1000  # titles and settings may take up half of these
HEAD_CHARS = 1 << 22
LIVE_LINES = 20  # a live source shows its layout once it has this many rows of numbers


def read_text(path: Path, follow: bool = False) -> Table:
    return text_table(lambda: _file_pieces(path, follow))


def text_table(source: Callable[[], Pieces], *, live: bool = False) -> Table:
    """`source` is called again only if the table is read a second time.

    A `live` source is a wire: any line of it may be garbled, and that must not end the reading.
    """

    def pieces() -> Pieces:
        return labview.without_special_blocks(_whole_lines(source(), live))

    rest = pieces()
    seen, head = _head(rest)
    layout = find_layout(head)
    notes, unread = list(layout.notes), [chain(seen, rest)]
    rate, start_s, segments = layout.rate, None, None
    if layout.labview:
        header = labview.read_header(head[: layout.first_line], layout)
        rate, start_s = header.rate, header.stamp_s
        if rate.doubt and not live and layout.columns[0].name != "X_Value":
            rate = labview.finer_rate(header, _from_line(layout.first_line, pieces()), layout)
        segments = labview.Segments(header, rate, layout, notes)

    def chunks() -> Iterator[Chunk]:
        parser = RowParser(layout, notes, live)
        rows = _from_line(layout.first_line, unread.pop() if unread else pieces())
        if segments:
            yield from segments.chunks(rows, parser)
            return
        for text, fraction in rows:
            values = parser.parse(text)
            if len(values) or not text:
                yield Chunk(values, fraction)

    names, units = [c.name for c in layout.columns], [c.unit for c in layout.columns]
    table = Table(names, chunks, units, rate, start_s, notes, midnights_s=layout.dates.midnights_s)
    return unwrapped(table) if not live and _looks_wrapped(layout, head) else table


def _head(pieces: Pieces) -> tuple[list[tuple[str, float]], list[str]]:
    """The first pieces, and the lines that show the layout."""
    seen, size = [], 0
    head: list[str] = []
    for text, fraction in pieces:
        if text:
            seen.append((text, fraction))
            head += text.removesuffix("\n").split("\n", HEAD_LINES)[:HEAD_LINES]
            size += len(text)
        if len(head) >= HEAD_LINES or size > HEAD_CHARS or (not text and _has_reached_data(head)):
            break
    if not head:
        raise InputError("is empty. Check that the recording or export finished.")
    return seen, head[:HEAD_LINES]


def _looks_wrapped(layout: Layout, head: list[str]) -> bool:
    if any(column.name for column in layout.columns):
        return False
    rows = "\n".join([*head[layout.first_line :], ""])
    return is_wrapped(RowParser(layout, [], live=True).parse(rows))


def _from_line(to_skip: int, pieces: Pieces) -> Pieces:
    for text, fraction in pieces:
        if to_skip:
            *skipped, text = text.split("\n", to_skip)
            to_skip -= len(skipped)
            if skipped and not text:
                continue  # it would pass for a live source's silence
        yield text, fraction


def _has_reached_data(lines: list[str]) -> bool:
    """Whether most lines are rows of numbers, which is what finding the layout counts on."""
    rows = sum(line.lstrip(' \t,;"+-.')[:1].isdigit() for line in lines)
    return rows >= max(LIVE_LINES, len(lines) / 2) or len(lines) >= 10 * LIVE_LINES


def _whole_lines(pieces: Pieces, live: bool) -> Pieces:
    unfinished = ""
    for text, fraction in pieces:
        whole, end, unfinished = (unfinished + text).rpartition("\n")
        if len(unfinished) > PIECE_CHARS:
            raise InputError(
                f"has a line of over {PIECE_CHARS:,} characters. Save one row per sample."
            )
        if end or not text:
            yield whole + end, fraction
    if unfinished and not live:  # a wire may have been cut within a number
        yield unfinished, 1.0


def _file_pieces(path: Path, follow: bool) -> Pieces:
    with path.open("rb") as file:
        opened, decode = path.stat(), decoder(encoding_of(file.read(SAMPLE_BYTES)))
        file.seek(0)
        while (data := file.read(PIECE_CHARS)) or follow:
            position = file.tell()
            yield decode(data), position / max(1, position, os.fstat(file.fileno()).st_size)
            if not data:
                time.sleep(FOLLOW_POLL_S)
                now = path.stat()
                if now.st_ino != opened.st_ino or now.st_size < position:
                    raise InputError("was replaced or cut short while followed. Send it again.")
