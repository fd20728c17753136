"""Open one record, which may be packed, or spread over a file for each channel."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from modetrack_sources.errors import InputError
from modetrack_sources.files import formats
from modetrack_sources.files.beside import beside
from modetrack_sources.files.formats import OF_TRACES, PACKED, format_of, reader_of
from modetrack_sources.files.recording import Recording
from modetrack_sources.files.table import blaming, ignored
from modetrack_sources.files.traces import Trace, aligned

AnyPath = str | PathLike[str]


def open_recording(
    path: AnyPath | Sequence[AnyPath], *, rate_hz: float | None = None, follow: bool = False
) -> Recording:
    """Open a time record. `rate_hz` overrides the file's own rate.

    Several files must hold the channels of one record, and are aligned by their clocks.
    With `follow`, the file is still being written: `blocks` waits for more and never ends.
    """
    paths = [Path(path)] if isinstance(path, str | PathLike) else list(map(Path, path))
    if not paths:
        raise InputError("No file was given. Give the path of a recorded file.")
    found = {path: _format(path) for path in paths}
    if follow:
        with blaming(paths[0]):
            if paths[1:] or found[paths[0]] not in (formats.TEXT, formats.TDMS):
                raise InputError(
                    "cannot be followed: only one text or TDMS file can. Leave out --follow."
                )
            return Recording(paths[0], reader_of(found[paths[0]])(paths[0], follow=True), rate_hz)
    if PACKED not in found.values():
        return _open(paths[0], found, {path: path for path in paths}, rate_hz)
    folder = mkdtemp(prefix="modetrack-")
    try:
        recording = _open_unpacked(found, Path(folder), rate_hz)
    except BaseException:
        rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(recording, rmtree, folder, ignore_errors=True)
    return recording


def records(paths: Sequence[Path], rate_hz: float | None = None) -> list[tuple[Path, ...]]:
    """Files that are to be joined, as what to open in turn: each alone, or all side by side."""
    with suppress(InputError):  # it is reported when that file's turn comes
        if paths[1:] and (_hold_traces(paths) or _hold_a_channel_each(paths, rate_hz)):
            return [tuple(paths)]
    return [(path,) for path in paths]


def are_simultaneous(paths: Sequence[Path]) -> bool:
    """Whether seismic files hold different channels of the same stretch of time."""
    with suppress(InputError):
        if not _hold_traces(paths):
            return False
        names: set[str] = set()
        latest_start_s, earliest_end_s = 0.0, float("inf")
        for path in paths:
            traces = _traces({path: _format(path)}, {path: path})
            if not traces or not all(t.start_s and t.name not in names for t in traces):
                return False
            names.update(trace.name for trace in traces)
            latest_start_s = max(latest_start_s, min(trace.start_s or 0 for trace in traces))
            earliest_end_s = min(earliest_end_s, max(trace.end_s for trace in traces))
        return latest_start_s < earliest_end_s
    return False


def _format(path: Path) -> str:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a recorded file.")
    with blaming(path):
        return format_of(path)


def _hold_traces(paths: Sequence[Path]) -> bool:
    return all(_format(path) in OF_TRACES for path in paths)


def _hold_a_channel_each(paths: Sequence[Path], rate_hz: float | None) -> bool:
    names: set[str] = set()
    for path in paths:
        channels = open_recording(path, rate_hz=rate_hz).channels
        if channels[1:] or channels[0] in names:
            return False
        names.add(channels[0])
    return True


def _open(
    path: Path, found: dict[Path, str], shown: dict[Path, Path], rate_hz: float | None
) -> Recording:
    """`found` has each file's format, and `shown` the name by which the user knows it."""
    if set(found.values()) <= set(OF_TRACES):
        traces = _traces(found, shown)
        with blaming(path):
            return Recording(path, aligned(traces), rate_hz)
    if len(found) == 1:
        ((file, format_),) = found.items()
        with blaming(shown[file]):
            return Recording(path, reader_of(format_)(file), rate_hz)
    parts = [_open(shown[file], {file: found[file]}, shown, rate_hz) for file in found]
    with blaming(path):
        return Recording(path, beside(parts), None)


def _traces(found: dict[Path, str], shown: dict[Path, Path]) -> list[Trace]:
    traces: list[Trace] = []
    size = sum(file.stat().st_size for file in found)
    for file, format_ in found.items():
        with blaming(shown[file]):
            traces += reader_of(format_)(file, size)
    return traces


def _open_unpacked(found: dict[Path, str], folder: Path, rate_hz: float | None) -> Recording:
    """An archive may hold more than the record, such as a text about it."""
    from modetrack_sources.files.packed import unpack

    shown: dict[Path, Path] = {}
    for number, (path, format_) in enumerate(found.items()):
        with blaming(path):
            members = unpack(path, folder / str(number)) if format_ == PACKED else [path]
        shown |= {member: path / member.name if members[1:] else path for member in members}
    usable, problems = {}, {}
    for member, name in shown.items():
        try:
            with blaming(name):
                usable[member] = format_of(member)
            if name not in found:
                _open(name, {member: usable[member]}, shown, rate_hz)
        except InputError as problem:
            if name in found:
                raise
            usable.pop(member, None)
            problems[member] = problem
    if not usable:
        raise problems[max(problems, key=lambda member: member.stat().st_size)]
    recording = _open(next(iter(found)), usable, shown, rate_hz)
    recording.notes += ignored("Packed files that cannot be read", (m.name for m in problems))
    return recording
