"""The state folder: who owns it, and where a stream's files go."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from modetrack_sources.errors import InputError

CHECKPOINTS, CONTEXT, RECORDINGS, RELEARN = "checkpoints", "context", "recordings", "relearn"
RECENT = "recent"
WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9]")


def file_name(stream: str) -> str:
    """A name that stays in its folder and differs for each stream, on any file system."""
    reserved = sys.platform == "win32" and WINDOWS_DEVICES.fullmatch(stream)
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]*", stream) and not reserved:
        return stream
    readable = re.sub(r"[^A-Za-z0-9]", "_", stream)[:40]
    return f"{readable}+{hashlib.sha256(stream.encode()).hexdigest()[:16]}"


@contextmanager
def owning(state: Path) -> Iterator[None]:
    """Hold the folder's lock. The kernel frees it however the process ends."""
    lock = FileLock(state / "lock", blocking=False)
    try:
        state.mkdir(mode=0o750, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another daemon is using the state folder {state}. Give each its own --state."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot use {state} as the state folder: {error.strerror}. Pass --state DIR."
        ) from None
    try:
        with suppress(OSError):  # made here so that it is ours, even if root leaves a request
            (state / RELEARN).mkdir(exist_ok=True)
        yield
    finally:
        lock.release()


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a power cut, `path` holds the old content or the new."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def request_relearning(state: Path, stream: str) -> Path:
    """Leave a request, which the daemon removes once it has acted on it."""
    request = state / RELEARN / file_name(stream)
    request.touch()
    return request


def relearning_requests(state: Path) -> list[Path]:
    try:
        return list((state / RELEARN).iterdir())
    except OSError:
        return []
