"""Lines of numbers on a serial port or on standard input, read like a text file."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

from modetrack_sources.devices.link import BATCH_S, Link, Tell
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra
from modetrack_sources.files.decoding import decoder
from modetrack_sources.files.recording import Recording
from modetrack_sources.files.rows import MISSING_ROW
from modetrack_sources.files.table import blaming
from modetrack_sources.files.text import PIECE_CHARS, text_table

POURED_BYTES = 4096  # so much at once is a file, which must not be slowed


def serial_link(port: str, *, baud: int, tell: Tell) -> Link:
    serial = import_extra("serial", extra="serial")

    def connect() -> Iterator[bytes]:
        try:
            line = serial.Serial(port, baud, timeout=BATCH_S, exclusive=True)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot open the serial port {port!r}: {error}. "
                "Check its name, and your permission."
            ) from None
        with line:
            yield b""
            unfinished, opening = b"", True
            while True:
                data = unfinished[-PIECE_CHARS:] + line.read(PIECE_CHARS)
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                whole, unfinished = data[:end], data[end:]
                if opening and whole:
                    whole, opening = _without_cut_line(whole), False
                yield from (whole, b"")

    return Link(f"The serial port {port}", connect, tell)


def _without_cut_line(lines: bytes) -> bytes:
    """The port may have opened in the middle of a number, but a header is worth keeping."""
    is_header = re.match(rb"(?![eE][-+\d])[A-Za-z]", lines)
    return lines if is_header else re.sub(rb"^[^\r\n]*", b"", lines)


def open_standard_input(*, rate_hz: float | None) -> Recording:
    pieces: Queue[bytes | OSError | None] = Queue(4)

    def read() -> None:  # in a thread, since Windows cannot poll a pipe
        try:
            while data := os.read(sys.stdin.fileno(), PIECE_CHARS):
                pieces.put(data)
                if len(data) < POURED_BYTES:
                    pieces.put(b"")
                    time.sleep(BATCH_S)
            pieces.put(None)
        except OSError as error:
            pieces.put(error)

    def take() -> bytes | None:
        try:
            piece = pieces.get(timeout=BATCH_S)
        except Empty:
            return b""
        if isinstance(piece, OSError):
            raise piece
        return piece

    Thread(target=read, daemon=True).start()
    return open_lines("Standard input", iter(take, None), rate_hz)


def open_lines(name: str, received: Iterable[bytes | None], rate_hz: float | None) -> Recording:
    """None marks a break, across which no rows may be joined."""
    decode = decoder("utf_8")
    pieces = ((f"{MISSING_ROW}\n" if data is None else decode(data), 0.0) for data in received)
    with blaming(name):
        return Recording(Path(name), text_table(lambda: pieces, live=True), rate_hz)
