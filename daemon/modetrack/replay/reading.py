"""Read back the tables that `replay` writes."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack.correlation.shapes import MISSING, ModalTable
from modetrack.replay.modal_table import MODES, SHAPES
from modetrack.replay.tables import original_text
from modetrack.results import TableMode
from modetrack.web.table import FIGURES
from modetrack_sources.errors import InputError
from modetrack_sources.files.decoding import decoded

TEXTS = frozenset({"kind", "name", "channel", "detail", "file"})
COUNTS = frozenset({"mode", "held", "values"})
MOST_MODES, MOST_BYTES = 1000, 100_000_000


def as_records(text: str) -> NDArray[np.void]:
    """A structured array. Whole numbers become floats if one is missing, as in pandas."""
    header, *rows = csv.reader(io.StringIO(text))
    cells = zip(*rows, strict=True) if rows else ((),) * len(header)
    columns = {original_text(n): _column(n, own) for n, own in zip(header, cells, strict=True)}
    records = np.empty(len(rows), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        records[name] = column
    return records


def _column(name: str, cells: Sequence[str]) -> NDArray[Any]:
    if name in TEXTS:
        return np.array([original_text(cell) or None for cell in cells], object)
    if name == "date":
        return np.array([cell.removesuffix("Z") for cell in cells], "datetime64[s]")
    values = np.array([cell or "nan" for cell in cells], float)
    return values.astype(int) if name in COUNTS and all(cells) else values


def read_tables(folders: Sequence[Path]) -> list[ModalTable]:
    """Each is named by its folder, or by its whole path if that does not tell it from the rest."""
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder) for folder in folders]
    return [_read_table(folder, name) for folder, name in zip(folders, names, strict=True)]


def _read_table(folder: Path, name: str) -> ModalTable:
    shapes: dict[int, dict[str, complex]] = {}
    for where, row in _rows(folder / SHAPES, ("mode", "channel", "real", "imag")):
        shape = shapes.setdefault(_identity(row, where), {})
        if (channel := original_text(row["channel"])) in shape:
            raise InputError(f"{where}: the mode has {channel!r} in an earlier row too.")
        parts = (_number(row, part, where) for part in ("real", "imag"))
        shape[channel] = complex(*parts) if row["real"] or row["imag"] else MISSING
    channels = list(dict.fromkeys(channel for shape in shapes.values() for channel in shape))
    modes: dict[int, TableMode] = {}
    for where, row in _rows(folder / MODES, ("mode", "name", *FIGURES)):
        identity, figures = _identity(row, where), {n: _number(row, n, where) for n in FIGURES}
        values = tuple(shapes.get(identity, {}).get(channel, MISSING) for channel in channels)
        if identity in modes or len(modes) == MOST_MODES:
            raise InputError(f"{where}: a mode may have one row, and a table {MOST_MODES:,}.")
        if not np.nan_to_num(values).any():
            raise InputError(f"{where}: mode {identity} has no shape in {SHAPES}. Replay it again.")
        if not figures["frequency_hz"] > 0:
            raise InputError(f"{where}: frequency_hz must be above zero.")
        own_name = original_text(row["name"]) or None
        modes[identity] = TableMode(identity, **figures, shape=values, name=own_name)
    return ModalTable(name, channels, sorted(modes.values(), key=lambda m: m.frequency_hz))


def _rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    if not path.is_file():
        raise InputError(
            f"{path.parent} has no {path.name}. Give the folder that `modetrack replay` wrote "
            "for one record."
        )
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB, too large for a modal table.")
    text = decoded(path.read_bytes())
    delimiter = max(",;", key=text.partition("\n")[0].count)  # a spreadsheet may have saved it
    reader = csv.DictReader(io.StringIO(text, newline=None), restval="", delimiter=delimiter)
    try:
        if absent := [name for name in columns if name not in (reader.fieldnames or ())]:
            raise InputError(f"{path} has no column {absent[0]}. Replay the record again.")
        for row in reader:
            if any(row[name] for name in columns):
                yield f"{path}, row {reader.line_num}", row
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}.") from None


def _identity(row: dict[str, str], where: str) -> int:
    if not (number := _number(row, "mode", where)).is_integer():
        raise InputError(f"{where}: mode is {row['mode']!r}. Give a whole number.")
    return int(number)


def _number(row: dict[str, str], name: str, where: str) -> float:
    try:
        if abs(value := float(row[name].replace(",", "."))) < 1e100:
            return value
    except ValueError:
        if not row[name] and name == "amplitude":
            return math.nan
    raise InputError(f"{where}: {name} is {row[name]!r}. Give a number.")
