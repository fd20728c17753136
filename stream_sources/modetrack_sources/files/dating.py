"""Give a date to a file that has none, so that the daemon can place it and know it again."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from platformdirs import user_state_path

from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.files.recording import Recording

REMEMBERED = 256  # files of one stream: as many as the daemon knows again
KNOWN_BY_ROWS = 16  # fewer than a growing file has when it is first read
PAUSE_S = 10.0  # a logger's buffer is taken to hold its samples back for less than this


class GivenDates:
    """The dates that this computer gave to the files of one stream. They outlast the command."""

    def __init__(self, endpoint: str, stream: str, tell: Callable[[str], None]) -> None:
        name = hashlib.sha256(f"{endpoint} {stream}".encode(errors="replace")).hexdigest()[:32]
        self._path, self._tell = user_state_path("modetrack") / "sent" / f"{name}.json", tell
        self.end_s = 0.0  # of the newest samples that were dated
        self._starts_s: dict[str, float] = {}
        with suppress(OSError, ValueError, TypeError, KeyError):  # none yet, or damaged
            saved = json.loads(self._path.read_bytes())
            self._starts_s = {key: float(s) for key, s in dict(saved["starts_s"]).items()}
            self.end_s = float(saved["end_s"])

    def dated(
        self, path: Path, blocks: Iterator[Block], propose_s: Callable[[], float], *, anew: bool
    ) -> Iterator[Block]:
        """From the date that this file had before, or else from the proposed one, by count."""
        head: list[Block] = []
        for block in blocks:
            head.append(block)
            if sum(len(seen.samples) for seen in head) >= KNOWN_BY_ROWS:
                break
        rows = [row.tobytes() for block in head for row in block.samples[:KNOWN_BY_ROWS]]
        key = hashlib.sha256(b"".join([bytes(path.resolve()), *rows[:KNOWN_BY_ROWS]])).hexdigest()
        if anew or (start_s := self._starts_s.pop(key, None)) is None:
            start_s = propose_s()
        else:
            self._tell(
                f"{path} was sent before and keeps its date, so the daemon skips what it has. "
                "To send it as a new record, pass --now."
            )
        self._starts_s[key] = start_s
        saved = self._save()
        try:
            for block in by_count(chain(head, blocks), start_s):
                self.end_s = max(self.end_s, _end_s(block))
                yield block
        finally:
            if saved:
                self._save()

    def _save(self) -> bool:
        newest = dict(list(self._starts_s.items())[-REMEMBERED:])
        draft = self._path.with_suffix(f".{os.getpid()}")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps({"starts_s": newest, "end_s": self.end_s}))
            draft.replace(self._path)
        except OSError as error:
            self._tell(f"If it is sent again, this file will count as a new one: {error}")
            return False
        return True


def by_count(blocks: Iterator[Block], start_s: float) -> Iterator[Block]:
    index, rate_hz = 0, None
    for block in blocks:
        if rate_hz not in (None, block.rate_hz):
            start_s, index = start_s + (block.index - index) / rate_hz, block.index
        rate_hz = block.rate_hz
        yield replace(block, time_s=start_s + (block.index - index) / rate_hz)


def span_s(recording: Recording) -> float:
    """It reads the whole file. A fault in that is reported when the sending gets there."""
    end_s = 0.0
    with suppress(InputError):
        for block in by_count(recording.blocks(), 0.0):
            end_s = _end_s(block)
    return end_s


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
