"""The files that a folder or a pattern stands for, and the dates in their names."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from modetrack_sources.errors import InputError

RESULTS_MARK = ".modetrack-files.json"  # a folder with this holds results, which it lists
# What lies beside records, or is one in the making.
NOT_RECORDS = (
    *(".tdms_index", ".md5", ".sha256", ".log", ".toml", ".ini", ".json", ".xml", ".md", ".pdf"),
    *(".html", ".png", ".jpg", ".jpeg", ".py", ".tmp", ".part", ".partial", ".filepart", "~"),
    *("thumbs.db", "readme", "readme.txt"),
)
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:[-_T ./]{0,2}(\d\d)(?:[-_:.h]?(\d\d)(?:[-_:.m]?(\d\d)(?:\.?(\d{3}))?)?)?"
    r"(?:(\+)(\d\d):?(\d\d))?)?(?!\d)"
)
_UNIX_TIME = re.compile(r"(?<![\d.])(1\d{9})(\d{3})?(?!\d)")


def listed(arguments: Iterable[Path], but: Collection[Path] = ()) -> list[Path]:
    """Files stay as they are given. Those of a folder or a pattern come by name."""
    files: list[Path] = []
    for argument in arguments:
        if not is_many(argument):
            files.append(argument)
        elif found := matching(argument, but):
            files += found
        else:
            fault = "holds no files" if argument.is_dir() else "matches no file"
            raise InputError(f"{argument} {fault}. Give the path of recorded files.")
    return files


def is_many(path: Path) -> bool:
    return path.is_dir() or (not os.path.lexists(path) and bool(re.search(r"[*?\[]", str(path))))


def matching(argument: Path, but: Collection[Path] = ()) -> list[Path]:
    """What a folder, with its subfolders, or a pattern has now."""
    left_out = {os.path.abspath(path) for path in but}  # noqa: PTH100 - far quicker than Path's
    starts = [str(argument)] if argument.is_dir() else glob.glob(str(argument), recursive=True)  # noqa: PTH207
    names = {name for start in starts for name in _walk(start)}
    kept = (name for name in names if not left_out or os.path.abspath(name) not in left_out)  # noqa: PTH100
    return list(map(Path, sorted(kept, key=_natural)))


def date_in_name(path: Path) -> float | None:
    """Unix time, from the year first or from seconds. With no zone it is taken for UTC."""
    for text in (path.name, "/".join(path.parts[-4:])):
        for found in reversed(list(_DATE.finditer(text))):
            year, _, *rest, millis, _, hours, minutes = found.groups("0")
            with suppress(ValueError):
                month, day, hour, minute, second = map(int, rest)
                date = datetime(int(year), month, day, hour, minute, second, tzinfo=UTC)
                zone = timedelta(hours=int(hours), minutes=int(minutes))
                if text == path.name or "/" in found[0]:  # a folder's date alone is of many files
                    return (date - zone).timestamp() + int(millis) / 1000
        if seconds := _UNIX_TIME.search(path.name):
            return int(seconds[1]) + int(seconds[2] or 0) / 1000
    return None


def _walk(start: str) -> Iterator[str]:
    if not os.path.isdir(start):  # noqa: PTH112
        yield start
        return
    for folder, folders, names in os.walk(start):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if RESULTS_MARK not in names or folder == start:
            records = (n for n in names if n[0] != "." and not n.lower().endswith(NOT_RECORDS))
            yield from (os.path.join(folder, name) for name in records)  # noqa: PTH118


def _natural(name: str) -> str:
    """So that `run2` comes before `run10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) + name
