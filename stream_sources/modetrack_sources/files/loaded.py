"""An array or a DataFrame that is in memory, read as its file would be."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from modetrack_sources.errors import InputError
from modetrack_sources.files.recording import MAX_CHANNELS, Recording
from modetrack_sources.files.table import Table, blaming, ignored, sliced, unix_seconds
from modetrack_sources.files.timebase import time_name


def recording_of(source: Any, rate_hz: float | None, columns: Sequence[str] = ()) -> Recording:
    """pandas is not imported: whatever has `to_frame` or `iloc` is taken to be of it."""
    source = source.to_frame(source.name or "") if hasattr(source, "to_frame") else source
    is_frame = hasattr(source, "iloc")
    name = Path("DataFrame" if is_frame else "Array")
    with blaming(name):
        if is_frame and columns:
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
    """A plain count for an index says nothing; any other index of numbers or dates may be time."""
    index, kind = frame.index, frame.index.dtype.kind
    labelled = [(_label(name), frame.iloc[:, n]) for n, name in enumerate(frame.columns)]
    if kind in "Mmf" or (kind in "iu" and index.name is not None):
        labelled.insert(0, (_label(index.name or ("time" if kind == "f" else "")), index))
    names, units, columns = [], [], []
    for name, column in labelled:
        if (kind := column.dtype.kind) in "Mm":
            names.append(time_name(name))
            columns.append(unix_seconds(column.to_numpy(f"{kind}8[ns]")))  # a zone becomes UTC
        elif kind in "iuf":
            names.append(name)
            columns.append(column.to_numpy(float, na_value=np.nan))
        units += ["s" if kind in "Mm" else ""] * (kind in "Mmiuf")
    if not (columns and len(frame)):
        raise InputError("holds no numbers. Give it one column of numbers for each channel.")
    others = (name for name, column in labelled if column.dtype.kind not in "Mmiuf")

    def read(start: int, stop: int) -> Any:
        return np.column_stack([column[start:stop] for column in columns])

    chunks = sliced(read, len(frame), len(columns), fresh=True)
    return Table(names, chunks, units, notes=ignored("Columns that hold no numbers", others))


def _label(name: Any) -> str:
    return "/".join(map(str, name)) if isinstance(name, tuple) else str(name)
