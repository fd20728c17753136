"""gzip, bzip2, xz and zip, unpacked within limits."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO

from modetrack_sources.errors import InputError
from modetrack_sources.files.formats import PACKED, format_of

MAX_BYTES = 8 << 30
MAX_RATIO = 200  # measured samples shrink to a thirtieth at best
SURE_BYTES = 64 << 20  # allowed whatever the ratio
MAX_FILES = 4096
MAX_DEPTH = 2  # gzip files in a zip archive
_OPENERS = {b"\x1f": gzip.open, b"B": bz2.open, b"\xfd": lzma.open}


def unpack(path: Path, folder: Path) -> list[Path]:
    """The files within. Each keeps its name, which may name a channel, in a folder of its own."""
    limit = room = min(MAX_BYTES, max(SURE_BYTES, MAX_RATIO * path.stat().st_size))
    numbers = count()

    def unpacked(packed: Path, depth: int) -> Iterator[Path]:
        nonlocal room
        for name, size, source in _members(packed):
            if depth > MAX_DEPTH or (number := next(numbers)) >= MAX_FILES:
                raise InputError(
                    f"holds over {MAX_FILES:,} files, or is packed over {MAX_DEPTH} times. "
                    "Unpack it, and give the files that you want."
                )
            member = folder / str(number) / name
            member.parent.mkdir(parents=True)
            with source, member.open("wb") as file:
                while size <= room and (data := source.read(1 << 20)):
                    room, size = room - file.write(data), 0
            if size > room:
                raise InputError(
                    f"unpacks to more than {limit >> 20:,} MB. The limit is {MAX_RATIO} times "
                    f"its size, and {MAX_BYTES >> 30} GB. If it is a record, unpack it yourself."
                )
            yield from unpacked(member, depth + 1) if format_of(member) == PACKED else [member]

    if members := list(unpacked(path, 1)):
        return members
    raise InputError("is an archive with no file in it.")


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Each file's name, its size if that is stated, and its bytes."""
    with path.open("rb") as file:
        opener = _OPENERS.get(file.read(1))
    if opener:
        yield _safe(path.stem), 0, opener(path)  # type: ignore[operator]
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = PurePosixPath(member.filename).name
            if not member.is_dir() and not name.startswith("."):  # macOS adds hidden twins
                yield _safe(name), member.file_size, archive.open(member)


def _safe(name: str) -> str:
    return "".join(c if c.isalnum() or c in ".-" else "_" for c in name[-50:]).lstrip(".") or "_"
