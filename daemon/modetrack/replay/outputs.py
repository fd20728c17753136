"""Put results in a folder: whole or not at all, and at the cost of no one else's files."""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from modetrack_sources.errors import InputError
from modetrack_sources.files.listing import RESULTS_MARK

DRAFT_PREFIX, DRAFT_LOCK = ".partial-", "modetrack.lock"
LEDGER = RESULTS_MARK  # the size and time of each file that we last put here


def check_out(
    out: Path, outputs: list[Path], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Refuse an `--out` that is no folder, or where `outputs` replace inputs, or files unasked."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    read = {
        (status.st_dev, status.st_ino) for status in map(Path.stat, filter(Path.exists, inputs))
    }
    for existing in filter(Path.exists, outputs):
        if (existing.stat().st_dev, existing.stat().st_ino) in read:
            raise InputError(
                f"The results would replace the input {existing}. Choose another --out."
            )
        if not overwrite:
            raise InputError(f"{existing} exists. Pass --overwrite, or choose another --out.")


def check_apart(out: Path, results: Iterable[Path]) -> None:
    """Refuse to write among the results that are read, whose report would be lost."""
    if out.exists() and any(map(out.samefile, results)):
        raise InputError(f"{out} holds results that are read. Choose another --out.")


@contextmanager
def replacing(
    folder: Path, names: Collection[str] = (), spare: Collection[Path] = ()
) -> Iterator[Path]:
    """Gives a folder to write in. If the block ends well, its files move into `folder`.

    Those of `names` that get no successor are removed, since they would pass for new ones. That
    spares any that we did not write, any that has been changed since, and the inputs in `spare`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(folder)
    draft = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=folder))
    try:
        with FileLock(draft / DRAFT_LOCK):
            (files := draft / "files").mkdir()
            yield files
            written = {path.name: _mark(path) for path in files.iterdir()}
            ledger = _read_ledger(folder)
            (files / LEDGER).write_text(json.dumps(ledger | written), "utf-8")
            for name in (*written, LEDGER):
                (files / name).replace(folder / name)
            for path in filter(Path.is_file, (folder / name for name in {*names} - {*written})):
                is_input = any(other.exists() and path.samefile(other) for other in spare)
                if ledger.get(path.name) == _mark(path) and not is_input:
                    path.unlink()
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _read_ledger(folder: Path) -> dict[str, object]:
    try:
        return dict(json.loads((folder / LEDGER).read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def _mark(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _remove_abandoned_drafts(folder: Path) -> None:
    """A process that was killed has left its draft, but the system has freed its lock."""
    for lock in folder.glob(f"{DRAFT_PREFIX}*/{DRAFT_LOCK}"):
        with suppress(OSError):  # Timeout is one
            with FileLock(lock, blocking=False):
                pass
            shutil.rmtree(lock.parent)
