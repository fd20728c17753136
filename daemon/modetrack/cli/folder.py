"""Which files of an archive are complete and still to be sent."""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from modetrack_sources.errors import InputError
from modetrack_sources.files.listing import date_in_name, is_many, matching
from modetrack_sources.files.sample import open_dated

# A file is complete once it has not changed for this long: if a newer one has been begun or it is
# as large as the last, if it is the only one, and otherwise.
QUIET_S, ALONE_QUIET_S, SMALL_QUIET_S = 5.0, 15.0, 120.0
AS_LARGE = 0.98
VERSION = 1


class State(NamedTuple):
    size: int
    changed_ns: int


class Outbox:
    """A list on the disk has each file that the daemon has given a receipt for."""

    def __init__(self, sources: Sequence[Path], endpoint: str, stream: str) -> None:
        name = hashlib.sha256(f"{endpoint} {stream}".encode(errors="replace")).hexdigest()[:32]
        self.path = user_state_path("modetrack") / "sent" / f"{name}.files"
        self.skipped = 0  # files that the last look found sent already
        self._sources = [source.absolute() for source in sources]
        self._done: dict[str, State] = {}
        self._sizes: dict[float, int] = {}  # by the date of the first sample
        self._last_size = 0
        self._changing: dict[Path, tuple[State, float]] = {}  # since when, by our clock
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+", encoding="ascii", errors="replace") as lines:
            lines.seek(0)
            for line in lines:
                with suppress(ValueError, TypeError, KeyError):  # a power cut may cut one short
                    entry = json.loads(line)
                    self._note(entry["file"], State(*entry["state"]), entry["start_s"])

    def due(self, rate_hz: float | None, *, wait: bool) -> list[tuple[Path, State]]:
        """By date. With `wait`, those that may still grow are left for later."""
        states, self.skipped, newest_ns = {}, 0, 0
        for source in self._sources:
            for path in matching(source) if is_many(source) else [source]:
                with suppress(FileNotFoundError):  # it was renamed meanwhile
                    status = path.stat()
                    newest_ns = max(newest_ns, status.st_mtime_ns)
                    state = State(status.st_size, status.st_mtime_ns)
                    if state != self._done.get(str(path)):
                        states[path] = state
                    else:
                        self.skipped += 1
        before, now_s, self._changing = self._changing, time.monotonic(), {}
        ready = []
        for path, state in states.items():
            known, since_s = before.get(path, (state, -inf))
            if since_s == -inf or known != state:
                # A copy in the making may bear an old time, so each is seen twice unchanged.
                age_s = time.time() - state.changed_ns / 1e9 if since_s == -inf else 0.0
                since_s = now_s - min(max(age_s, 0.0), SMALL_QUIET_S)
            self._changing[path] = state, since_s
            quiet_s = self._quiet_s(state.size, is_newest=state.changed_ns >= newest_ns)
            if not wait or (now_s - since_s >= quiet_s and path in before):
                ready.append(path)
        return [(path, states[path]) for path in sorted(ready, key=lambda p: _date_s(p, rate_hz))]

    def has_sent(self, start_s: float, state: State) -> bool:
        """By its date, since a logger may move its old files, or use their names again."""
        return self._sizes.get(start_s, -1) >= state.size

    def mark_sent(self, path: Path, state: State, start_s: float) -> None:
        entry = {"v": VERSION, "file": str(path), "state": state, "start_s": start_s}
        with self.path.open("a", encoding="ascii") as lines:
            lines.write("\n" + json.dumps(entry))
            lines.flush()
            os.fsync(lines.fileno())
        self._note(str(path), state, start_s)

    def mark_bad(self, path: Path, state: State) -> None:
        """It is tried again if it changes, and at the next start."""
        self._done[str(path)] = state

    def _note(self, name: str, state: State, start_s: float) -> None:
        self._done[name] = state
        self._sizes[start_s] = self._last_size = state.size

    def _quiet_s(self, size: int, *, is_newest: bool) -> float:
        if not is_newest or size >= AS_LARGE * self._last_size > 0:
            return QUIET_S
        return SMALL_QUIET_S if self._last_size else ALONE_QUIET_S


def _date_s(path: Path, rate_hz: float | None) -> float:
    with suppress(InputError):  # it is reported when its turn comes
        return date_in_name(path) or open_dated(path, rate_hz).start_s or 0.0
    return 0.0
