"""The rows of a geometry table, however a spreadsheet saved them."""

import csv
import io
import math
import re
from pathlib import Path

from modetrack.geometry.structure import AXES
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra
from modetrack_sources.files.decoding import decoded
from modetrack_sources.files.formats import WORKBOOK
from modetrack_sources.files.timebase import words
from modetrack_sources.roles import without_unit

COLUMNS = ("channel", "point", "x", "y", "z", "direction", "joined_to")
OTHER_NAMES = {
    "channel": "sensor|channel name",
    "point": "node",
    "z": "height|elevation",
    "direction": "dir",
    "joined_to": "joined|joins?( to)?|connect(s|ed)?( to)?",
}
_LENGTH = re.compile(r"\b(mm|cm|m|ft|in)$")
MOST_BYTES, TITLE_LINES = 5_000_000, 100
DELIMITERS = ",;\t"
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
FARTHEST = 1e15

Row = dict[str, str]


def read_rows(path: Path, format_: str) -> tuple[dict[int, Row], list[str]]:
    """By their numbers in the spreadsheet; and the unread columns that may be a misnamed axis."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"is over {MOST_BYTES // 10**6} MB, too large for a geometry table.")
    cells, grouping = (_sheet_cells(path), "") if format_ == WORKBOOK else _text_cells(path)
    rows, unread = _rows(cells)
    _check_thousands(rows, grouping)
    return rows, unread


def _text_cells(path: Path) -> tuple[list[list[str]], str]:
    """Also the mark that may group thousands where such a file was saved."""
    text = decoded(path.read_bytes())
    lines = text.splitlines()[:TITLE_LINES]
    headed = (d for line in lines for d in DELIMITERS if _is_header(line.split(d)))
    delimiter = next(headed, DELIMITERS[0])
    file = io.StringIO(text, newline=None)
    cells: list[list[str]] = []
    try:
        for row in csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True):
            cells.append(row)
    except csv.Error:
        raise row_fault(len(cells) + 1, "a quotation mark is out of place. Remove it.") from None
    return cells, "." if delimiter == ";" else ","


def _sheet_cells(path: Path) -> list[list[str]]:
    calamine = import_extra("python_calamine", extra="formats")
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
        rows = workbook.get_sheet_by_index(0).to_python(skip_empty_area=False)
    return [[f"{c:.15g}" if isinstance(c, float) else str(c) for c in row] for row in rows]


def _columns(header: list[str]) -> list[str]:
    """`Joined to` gives `joined_to`; `Z (m)` and `z_m` give `z`, as `Height` does with no z."""
    names = [_LENGTH.sub("", words(without_unit(cell.strip(' "')))).strip() for cell in header]
    for name, others in OTHER_NAMES.items():
        found = [n for n, plain in enumerate(names) if re.fullmatch(others, plain)]
        if found and name.replace("_", " ") not in names:
            names[found[0]] = name
    return [name.replace(" ", "_") for name in names]


def _is_header(cells: list[str]) -> bool:
    names = {*_columns(cells)}
    return {"channel", "direction"} <= names and bool({*AXES} & names)


def _rows(cells: list[list[str]]) -> tuple[dict[int, Row], list[str]]:
    stripped = ([cell.strip() for cell in row] for row in cells)
    filled = {number: row for number, row in enumerate(stripped, 1) if any(row)}
    first = next((n for n, row in filled.items() if n <= TITLE_LINES and _is_header(row)), None)
    if first is None:
        raise InputError(
            f"needs a row that names its columns: {','.join(COLUMNS)}. "
            "Only channel, direction and one of x, y and z must be there."
        )
    header, filled = filled[first], {n: row for n, row in filled.items() if n > first}
    names = _columns(header)
    for name in COLUMNS:
        if names.count(name) > 1:
            raise InputError(f"has two columns named {name}. Keep one.")
    axes = [heading for heading, name in zip(header, names, strict=True) if name in AXES]
    if len({unit[0] for heading in axes if (unit := _LENGTH.search(words(heading)))}) > 1:
        raise row_fault(first, f"{' and '.join(axes)} differ in their unit. Give them the same.")
    for number, row in filled.items():
        if any(row[len(names) :]):
            raise row_fault(number, "it has more cells than the header. Quote any that has a list.")
    blank = dict.fromkeys([*names, *{*COLUMNS} - {*AXES}], "")
    rows = {n: blank | dict(zip(names, row, strict=False)) for n, row in filled.items()}
    unread = [
        heading
        for heading, name in zip(header, names, strict=True)
        if len(axes) < len(AXES) and name not in COLUMNS
        if any(math.isfinite(as_number(row[name])) for row in rows.values())
    ]
    return rows, unread


def _check_thousands(rows: dict[int, Row], mark: str) -> None:
    cells = ((number, row.get(axis, "")) for number, row in rows.items() for axis in AXES)
    marked = [(number, cell) for number, cell in cells if mark and mark in cell]
    if marked and all(THOUSANDS.fullmatch(cell) for _, cell in marked):
        number, cell = marked[0]
        cure = f"Write {cell.replace(mark, '')} or {cell}0."
        raise row_fault(number, f"{cell} could be thousands or decimals. {cure}")


def as_number(text: str) -> float:
    try:
        value = float(text.replace(",", ".").translate(DASHES))
    except ValueError:
        return math.nan
    return value if abs(value) < FARTHEST else math.nan


def row_fault(number: int, text: str) -> InputError:
    return InputError(f"Row {number}: {text}")
