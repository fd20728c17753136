"""Give a date to a file that has none, so that the daemon can place it and know it again."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from platformdirs import user_state_path

from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.files.recording import Recording

REMEMBERED = 256  # files of one stream: as many as the daemon knows again
UNSETTLED_ROWS = 128  # the last ones may change as a file grows: cut short, or resampled
PAUSE_S = 10.0  # a logger's buffer is taken to hold its samples back for less than this


class Contents(NamedTuple):
    """What a file holds. Its first `rows` have the `checksum`, and keep it as the file grows."""

    span_s: float
    rows: int
    checksum: int


class GivenDates:
    """The dates that this computer gave to the files of one stream. They outlast the command."""

    def __init__(self, endpoint: str, stream: str, tell: Callable[[str], None]) -> None:
        name = hashlib.sha256(f"{endpoint} {stream}".encode(errors="replace")).hexdigest()[:32]
        self._path, self._tell = user_state_path("modetrack") / "sent" / f"{name}.json", tell
        self.end_s = 0.0  # of the newest samples that were dated
        self._files: dict[str, tuple[float, int, int]] = {}  # the start, rows and checksum
        with suppress(OSError, ValueError, TypeError, KeyError):  # none yet, or damaged
            saved = json.loads(self._path.read_bytes())
            files = dict(saved["files"]).items()
            self._files = {key: (float(s), int(n), int(crc)) for key, (s, n, crc) in files}
            self.end_s = float(saved["end_s"])

    def start_s(
        self, recording: Recording, propose_s: Callable[[float], float], *, anew: bool
    ) -> float:
        """The date that this file had before, or else the one proposed for its span."""
        key = str(recording.path.resolve())
        start_s, rows, checksum = self._files.pop(key, (0.0, 0, -1))
        contents, found = _read_through(recording, rows)
        if anew or found != checksum:
            start_s = propose_s(contents.span_s)
        else:
            self._tell(
                f"{recording.path} was sent before and keeps its date, so the daemon skips what "
                "it has. To send it as a new record, pass --now."
            )
        self._files[key] = start_s, contents.rows, contents.checksum
        try:
            self._save()
        except OSError as error:
            self._tell(f"If it is sent again, this file will count as a new one: {error}")
        return start_s

    def dated(self, blocks: Iterator[Block], start_s: float) -> Iterator[Block]:
        try:
            for block in by_count(blocks, start_s):
                self.end_s = max(self.end_s, _end_s(block))
                yield block
        finally:
            with suppress(OSError):  # it was reported at the start
                self._save()

    def _save(self) -> None:
        newest = dict(list(self._files.items())[-REMEMBERED:])
        draft = self._path.with_suffix(f".{os.getpid()}")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps({"files": newest, "end_s": self.end_s}))
        draft.replace(self._path)


def by_count(blocks: Iterator[Block], start_s: float) -> Iterator[Block]:
    index, rate_hz = 0, None
    for block in blocks:
        if rate_hz not in (None, block.rate_hz):
            start_s, index = start_s + (block.index - index) / rate_hz, block.index
        rate_hz = block.rate_hz
        yield replace(block, time_s=start_s + (block.index - index) / rate_hz)


def _read_through(recording: Recording, known_rows: int) -> tuple[Contents, int]:
    """Also the checksum of the first `known_rows`. A fault is reported when it is sent."""
    width, span_s = 8 * len(recording.channels), 0.0
    held, done, checksum, known = b"", 0, 0, 0
    with suppress(InputError):
        for block in by_count(recording.blocks(), 0.0):
            data, span_s = block.samples.tobytes(), _end_s(block)
            known = crc32(data[: max(0, width * known_rows - done - len(held))], known)
            held += data
            ready = max(0, len(held) - 2 * width * UNSETTLED_ROWS)
            checksum, done, held = crc32(held[:ready], checksum), done + ready, held[ready:]
    ready = len(held) // width // 2 * width
    return Contents(span_s, (done + ready) // width, crc32(held[:ready], checksum)), known


def kept_up(recording: Recording, blocks: Iterator[Block]) -> Iterator[Block]:
    """Rows with no times do not show that their logger paused. The file's own time does."""
    late_s = 0.0
    for block in blocks:
        if block.index and recording.fraction_read == 1:  # the file is known by its first date
            behind_s = modified_s(recording.path) - _end_s(block) - late_s
            late_s += behind_s * (behind_s > PAUSE_S)
        yield replace(block, time_s=(block.time_s or 0.0) + late_s)


def modified_s(path: Path) -> float:
    return min(path.stat().st_mtime, time.time())


def _end_s(block: Block) -> float:
    return (block.time_s or 0.0) + len(block.samples) / block.rate_hz
