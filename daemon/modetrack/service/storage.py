"""Everything that the daemon keeps on disk, written by a thread so that samples need not wait."""

import shutil
import threading
import time
from collections.abc import Callable
from functools import partial

from modetrack.config import Service
from modetrack.results import Event
from modetrack.service.checkpoints import Checkpoints
from modetrack.service.history import History, HistoryReader
from modetrack.service.logs import log
from modetrack.service.recording import Recordings
from modetrack.service.state import CONTEXT

PERIOD_S = 1.0
# Each commit touches a page for each stream, so with many streams fewer commits cost less.
COMMIT_S_PER_STREAM, LONGEST_COMMIT_S = 0.025, 5.0
HUNG_S = 120.0
MEGABYTE = 1_000_000


class Storage:
    def __init__(self, service: Service) -> None:
        self.folder = service.state
        self.history = History(self.folder, max_bytes=round(service.history_mb * MEGABYTE))
        self.checkpoints = Checkpoints(self.folder)
        self.stations = Checkpoints(self.folder, CONTEXT)
        self.recordings = Recordings(self.folder, max_bytes=0)
        self.set_caps(service)
        self.streams = self._faults = 0
        self._written_s = self._committed_s = time.monotonic()
        self._writing, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="storage", daemon=True)
        self._thread.start()

    @property
    def is_hung(self) -> bool:
        return time.monotonic() - self._written_s > HUNG_S

    @property
    def losses(self) -> int:
        """Rises whenever something that was handed in is given up."""
        return self.history.losses + self.recordings.losses + self._faults

    def earlier_events(self, stream: str) -> list[Event]:
        try:
            return HistoryReader(self.folder).lasting_events(stream)
        except OSError:
            return []  # they only back up the checkpoint, and the writer reports the trouble

    def set_caps(self, service: Service) -> None:
        self.history.max_bytes = round(service.history_mb * MEGABYTE)
        self.recordings.max_bytes = round(service.recording_mb * MEGABYTE)

    def problems(self) -> dict[str, str | None]:
        return {
            "history": self.history.problem,
            "checkpoints": self.checkpoints.problem or self.stations.problem,
            "recording": self.recordings.problem,
        }

    def free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self.folder).free
        except OSError:
            return 0

    def write(self, *, history: bool = True, everything: bool = False) -> None:
        with self._writing:
            self._written_s = time.monotonic()
            self._try(partial(self.recordings.write, everything=everything))
            if history:
                self._write_checkpoints()
                self._try(partial(self.stations.write, lambda: None))

    def write_checkpoint(self, stream: str) -> None:
        with self._writing:
            self._write_checkpoints(stream)

    def sync(self, *, recording: bool) -> str | None:
        """Put all there is on the disk itself. Returns what keeps any of it off, if anything."""
        self.write(everything=True)
        with self._writing:
            self._try(self.history.sync)
            self._try(self.recordings.sync)
        problems = self.problems()
        return (
            problems["history"]
            or problems["checkpoints"]
            or (problems["recording"] if recording else None)
        )

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.write(everything=True)
        self.recordings.close()
        self.history.close()

    def _write_checkpoints(self, only: str | None = None) -> None:
        # After the history: a checkpoint counts samples as done, so their rows must be there.
        self._committed_s = time.monotonic()
        self._try(partial(self.checkpoints.write, partial(self._try, self.history.commit), only))

    def _try(self, write: Callable[[], None]) -> None:
        try:
            write()
        except Exception:  # one writer's fault must not stop the other two
            self._faults += 1
            log.exception("storage_failed")

    def _keep_writing(self) -> None:
        while not self._closing.wait(PERIOD_S):
            period_s = min(COMMIT_S_PER_STREAM * self.streams, LONGEST_COMMIT_S)
            self.write(history=time.monotonic() - self._committed_s >= period_s)
