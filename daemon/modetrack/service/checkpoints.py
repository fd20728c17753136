"""The folder of checkpoints, with one file for each stream."""

import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from modetrack.memory import UNREADABLE
from modetrack.service.checkpoint_file import pack, unpack
from modetrack.service.logs import log
from modetrack.service.state import CHECKPOINTS, file_name, write_atomically
from modetrack.stage import Checkpoint

SUFFIX = ".checkpoint"
NEXT_MODE = "pipeline.next_mode"


class Checkpoints:
    """The loop hands checkpoints in; either thread writes them. Failed writes are tried again."""

    def __init__(self, state: Path, folder: str = CHECKPOINTS) -> None:
        self._folder = state / folder
        self._unwritten: dict[str, tuple[bytes, int]] = {}  # with the next mode's number
        self._failures: dict[str, str] = {}
        self._writing = threading.Lock()

    @property
    def problem(self) -> str | None:
        causes = list(self._failures.values())
        return f"Checkpoints are not being written: {causes[0]}." if causes else None

    def saved(self) -> list[Path]:
        return sorted(self._folder.glob(f"*{SUFFIX}"))

    def path(self, stream: str) -> Path:
        return self._folder / f"{file_name(stream)}{SUFFIX}"

    def peek(self, name: str) -> tuple[str, bool]:
        """The stream whose `file_name` this is, if its file tells, and whether it is in alarm."""
        try:
            stream, saved = unpack((self._folder / f"{name}{SUFFIX}").read_bytes())
        except (FileNotFoundError, ValueError):
            return "", False
        alarms = (saved.get(f"alarms.{group}.alarm", np.empty(0)) for group in ("mode", "error"))
        return stream, any(any(texts.tolist()) for texts in alarms)

    def load(self, stream: str) -> Checkpoint:
        """Raises OSError if the file is there but the disk does not give it. That may pass."""
        with self._writing:
            if unwritten := self._unwritten.get(stream):
                return unpack(unwritten[0])[1]
        try:
            checkpoint = unpack(self.path(stream).read_bytes())[1]
        except (FileNotFoundError, NotADirectoryError):
            checkpoint = {}
        except ValueError as error:
            checkpoint = {f"file.{UNREADABLE}": np.array(str(error))}
        if used := [int(path.suffix[1:]) for path in self._markers(stream)]:
            checkpoint[NEXT_MODE] = np.array(max(*used, int(checkpoint.get(NEXT_MODE, 1))))
        return checkpoint

    def put(self, stream: str, checkpoint: Checkpoint) -> None:
        self._unwritten[stream] = pack(stream, checkpoint), int(checkpoint.get(NEXT_MODE, 1))

    def write(self, first: Callable[[], None], only: str | None = None) -> None:
        """Write those that were handed in before `first` ran, or `only` that stream's."""
        due = self._unwritten.copy()
        first()
        for stream, unwritten in due.items():
            with self._writing:
                if only in (None, stream) and self._unwritten.get(stream) is unwritten:
                    self._write(stream, *self._unwritten.pop(stream))

    def set_aside(self, stream: str, *, move: bool = False) -> None:
        """Keep the stream's file, or a copy, where no later checkpoint replaces it."""
        path = self.path(stream)
        kept = path.with_suffix(f".unusable-{time.time_ns()}")
        with self._writing, suppress(OSError):
            (Path.rename if move else shutil.copyfile)(path, kept)
            log.error("checkpoint_set_aside", path=str(path), kept_as=kept.name)

    def _write(self, stream: str, content: bytes, next_mode: int) -> None:
        try:
            write_atomically(self.path(stream), content)
        except OSError as error:
            if not self._failures:
                log.error("checkpoint_not_written", stream=stream, error=str(error))
            self._failures[stream] = error.strerror or "unknown error"
            self._unwritten.setdefault(stream, (content, next_mode))
            # A full disk still takes an empty file, whose name can hold the number.
            with suppress(OSError):
                self.path(stream).with_suffix(f".next-mode.{next_mode}").touch()
        else:
            if self._failures.pop(stream, None):
                with suppress(OSError):
                    for marker in self._markers(stream):
                        marker.unlink()
                if not self._failures:
                    log.info("checkpoints_resumed")

    def _markers(self, stream: str) -> list[Path]:
        found = self._folder.glob(f"{file_name(stream)}.next-mode.*")
        return [path for path in found if path.suffix[1:].isdecimal()]
