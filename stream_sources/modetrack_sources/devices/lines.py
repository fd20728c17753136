"""Lines of numbers on a serial port or on standard input, read like a text file."""

import codecs
import io
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra
from modetrack_sources.files.recording import Recording
from modetrack_sources.files.rows import Pieces
from modetrack_sources.files.table import blaming
from modetrack_sources.files.text import PIECE_CHARS, text_table

BATCH_S = 0.02  # a port is emptied this often, so that lines are parsed many at a time


def open_serial(port: str, *, baud: int, rate_hz: float | None) -> Recording:
    serial = import_extra("serial", extra="serial")
    try:
        line = serial.Serial(port, baud, timeout=BATCH_S, exclusive=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot open the serial port {port!r}: {error}. Check its name, and your permission."
        ) from None

    def received() -> Iterator[bytes]:
        try:
            first = b""
            while not any(end in first for end in (b"\n", b"\r")):
                first = first[-PIECE_CHARS:] + line.read(1)
            # The port may have opened in the middle of a number, but a header is worth keeping.
            yield first if first[:1].isalpha() and not _is_exponent(first) else b""
            while True:
                yield line.read(PIECE_CHARS)
                yield b""
        except OSError as error:
            raise ConnectionError(f"The serial port {port} stopped: {error}") from None
        finally:
            line.close()

    return _open(f"The serial port {port}", received, rate_hz)


def _is_exponent(text: bytes) -> bool:
    return text[:1] in b"eE" and text[1:2] in b"+-0123456789"


def open_standard_input(*, rate_hz: float | None) -> Recording:
    def received() -> Iterator[bytes]:
        while True:
            if select.select([sys.stdin], [], [], 0)[0]:
                if not (data := os.read(sys.stdin.fileno(), PIECE_CHARS)):
                    return
                yield data
                if len(data) >= select.PIPE_BUF:  # a file is being poured in: do not slow it
                    select.select([sys.stdin], [], [], BATCH_S)
                    continue
            yield b""
            time.sleep(BATCH_S)

    return _open("Standard input", received, rate_hz)


def _open(name: str, received: Callable[[], Iterator[bytes]], rate_hz: float | None) -> Recording:
    def pieces() -> Pieces:
        decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        for data in received():
            yield newlines.decode(data), 0.0

    with blaming(Path(name)):
        return Recording(Path(name), text_table(pieces, live=True), rate_hz)


def without_garbled(blocks: Iterator[Block]) -> Iterator[Block]:
    """A line with nothing readable in it is what an overflow leaves, so it becomes a gap."""
    for block in blocks:
        readable = ~np.isnan(block.samples).all(axis=1)
        edges = np.flatnonzero(np.diff(readable, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            time_s = None if start else block.time_s
            samples = block.samples[start:stop]
            yield replace(block, samples=samples, index=block.index + start, time_s=time_s)
