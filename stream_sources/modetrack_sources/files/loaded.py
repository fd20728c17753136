"""An array or a DataFrame that is in memory, read as its file would be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from modetrack_sources.errors import InputError
from modetrack_sources.files import cells
from modetrack_sources.files.clock import rises
from modetrack_sources.files.recording import MAX_CHANNELS, Recording
from modetrack_sources.files.table import Table, blaming, ignored, sliced, unix_seconds
from modetrack_sources.files.timebase import MAYBE_TIME_NAME, TIME_NAME, time_name, words

SAMPLED_CELLS = 100


def recording_of(source: Any, rate_hz: float | None, columns: Sequence[str] = ()) -> Recording:
    """pandas is not imported: whatever has `to_frame` or `iloc` is taken to be of it."""
    source = source.to_frame(source.name or "") if hasattr(source, "to_frame") else source
    is_frame = hasattr(source, "iloc")
    parts = source if isinstance(source, list | tuple) else ()
    if any(np.ndim(part) > 1 for part in parts[:1]):
        raise InputError("Only paths can be joined. Join frames or arrays first, as by `concat`.")
    if not (is_frame or parts or hasattr(source, "__array__")):
        raise InputError(f"Give paths, an array or a DataFrame, not a {type(source).__name__}.")
    name = Path("DataFrame" if is_frame else "Array")
    with blaming(name):
        if is_frame and len(columns):
            raise InputError("has its own names. To pick some, use `channels`, not `columns`.")
        return Recording(name, _frame(source) if is_frame else _array(source, columns), rate_hz)


def _array(source: Any, columns: Sequence[str]) -> Table:
    values = np.asanyarray(source)
    if values.dtype.kind not in "iuf" or values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"has shape {values.shape} and type {values.dtype}. Give real numbers as "
            "(time, channel), a DataFrame, or paths."
        )
    values = values.reshape(len(values), -1)
    rows, count = values.shape
    if count > min(rows, MAX_CHANNELS):
        raise InputError(f"has shape {values.shape}, but (time, channel) is needed. Transpose it.")
    if len(columns) not in (0, count):
        raise InputError(f"has {count} channels, but `columns` has {len(columns)} names.")

    def read(start: int, stop: int) -> Any:
        return np.ma.filled(values[start:stop].astype(float), np.nan)

    return Table([*map(str, columns)] or [""] * count, sliced(read, rows, count, fresh=True))


def _frame(frame: Any) -> Table:
    labelled = [(_label(name), frame.iloc[:, n]) for n, name in enumerate(frame.columns)]
    names, units, columns, others = [], [], [], []
    for name, column in [*_clocks(frame.index), *labelled] if len(frame) else ():
        values, is_time = _numbers(column)
        if values is None:
            others.append(name)
        else:
            names.append(time_name(name) if is_time else name)
            units.append("s" * is_time)
            columns.append(values)
    if not columns:
        raise InputError("holds no numbers. Give it one column of numbers for each channel.")

    def read(start: int, stop: int) -> Any:
        return np.column_stack([column[start:stop] for column in columns])

    chunks = sliced(read, len(frame), len(columns), fresh=True)
    return Table(names, chunks, units, notes=ignored("Columns that hold no numbers", others))


def _clocks(index: Any) -> Iterator[tuple[str, Any]]:
    """What an index may tell of the time, under names that cannot pass for a channel's."""
    for level in map(index.get_level_values, range(index.nlevels)):
        name = "" if level.name is None else _label(level.name)
        values, is_time = _numbers(level)
        if is_time:
            yield name, level
        elif values is None or not rises(values[:4096]):
            continue
        elif TIME_NAME.search(words(name)):
            yield name, level
        elif level.dtype.kind == "f" or MAYBE_TIME_NAME.fullmatch(words(name)):
            yield f"{name} time".strip(), level
        elif 0.75 < np.mean(np.diff(values) == 1) < 1:  # as `dropna` leaves it
            yield "row number", level


def _numbers(column: Any) -> tuple[Any, bool]:
    """Its values, or None if it has no numbers; and whether they are dates or durations."""
    if (kind := column.dtype.kind) in "Mm":
        return unix_seconds(column.to_numpy(f"{kind}8[ns]")), True  # a zone becomes UTC
    if kind in "iuf":
        return column.to_numpy(float, na_value=np.nan), False
    # One stray word in a file makes pandas keep its whole column as text, and dates stay so too.
    kinds = Counter(cells.kind(str(cell)) for cell in column.dropna().array[:SAMPLED_CELLS])
    usual = max(kinds, key=kinds.__getitem__, default=None)
    if usual not in ("iso", "number") or kind != "O" or column.dtype.name == "category":
        return None, False
    convert = cells.iso_time if usual == "iso" else float
    values = np.full(len(column), np.nan)
    for row, cell in enumerate(column):
        with suppress(ValueError):
            values[row] = convert(str(cell))
    return (values, usual == "iso") if np.isfinite(values).any() else (None, False)


def _label(name: Any) -> str:
    return "/".join(map(str, name)) if isinstance(name, tuple) else str(name)
