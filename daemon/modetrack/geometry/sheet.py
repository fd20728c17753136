"""A geometry as someone types it in a spreadsheet."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from modetrack.geometry.structure import AXES, Geometry, Sensor, Vector, along
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra
from modetrack_sources.files.decoding import decoded
from modetrack_sources.files.formats import WORKBOOK
from modetrack_sources.roles import without_unit

COLUMNS = ("channel", "point", "x", "y", "z", "direction", "joined_to")
FIXED = "fixed"
MOST_BYTES = 5_000_000
THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
FARTHEST = 1e15

Row = dict[str, str]


def read_sheet(path: Path, format_: str) -> Geometry:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"is over {MOST_BYTES // 10**6} MB, too large for a geometry table.")
    rows = _rows(_sheet_cells(path) if format_ == WORKBOOK else _text_cells(path))
    places: dict[Vector, int] = {}
    named: dict[str, int] = {}
    sensors: dict[str, Sensor] = {}
    fixed, points = [], {}
    for number, row in rows.items():
        place = tuple(_coordinate(row, axis, number) for axis in AXES)
        point = points[number] = places.setdefault(place, len(places))
        if row["channel"] in sensors:
            first = sensors[row["channel"]].row
            raise _fault(number, f"{row['channel']!r} is in row {first} too. Give it one row.")
        for name in filter(None, (row["channel"], row["point"])):
            if named.setdefault(name, point) != point:
                raise _fault(number, f"{name!r} has another position in an earlier row.")
        if row["channel"]:
            sensors[row["channel"]] = Sensor(point, _direction(row["direction"], number), number)
        elif row["direction"].lower() == FIXED:
            fixed.append(point)
        elif row["direction"]:
            raise _fault(number, f"it has a direction but no channel. For a support, put {FIXED}.")
    if not sensors:
        raise InputError("has no row with a channel. Give each sensor a row.")
    lines = {
        (min(points[number], end), max(points[number], end))
        for number, row in rows.items()
        for end in _ends(row["joined_to"], named, number)
        if end != points[number]
    }
    return Geometry(path.name, np.array([*places]), sorted(lines), sensors, fixed)


def _text_cells(path: Path) -> list[list[str]]:
    text = decoded(path.read_bytes())
    header = next((line for line in text.splitlines() if "direction" in line.lower()), "")
    delimiter = max(",;\t", key=header.count)
    lines = io.StringIO(text, newline=None)
    cells = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    for number, row in enumerate(cells if delimiter == "," else (), 1):
        if unclear := next(filter(THOUSANDS.fullmatch, row), None):
            raise _fault(number, f"{unclear} could be thousands or decimals. Leave out the comma.")
    return cells


def _sheet_cells(path: Path) -> list[list[str]]:
    calamine = import_extra("python_calamine", extra="formats")
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
        rows = workbook.get_sheet_by_index(0).to_python(skip_empty_area=False)
    return [[f"{c:.15g}" if isinstance(c, float) else str(c) for c in row] for row in rows]


def _rows(cells: list[list[str]]) -> dict[int, Row]:
    """By their numbers in the spreadsheet. A title may stand above the header."""
    stripped = ([cell.strip() for cell in row] for row in cells)
    filled = {number: row for number, row in enumerate(stripped, 1) if any(row)}
    first = next((n for n, row in filled.items() if "channel" in map(str.lower, row)), 0)
    header, filled = filled.get(first, []), {n: row for n, row in filled.items() if n > first}
    names = [without_unit(name).lower().replace(" ", "_") for name in header]
    if not ({"channel", "direction"} <= {*names} and {*AXES} & {*names}):
        raise InputError(
            f"needs a row that names its columns: {','.join(COLUMNS)}. "
            "Only channel, direction and one of x, y and z must be there."
        )
    for name in COLUMNS:
        if names.count(name) > 1:
            raise InputError(f"has two columns named {name}. Keep one.")
    for number, row in filled.items():
        if any(row[len(names) :]):
            raise _fault(number, "it has more cells than the header. Quote any with a comma.")
    absent = {axis: "0" for axis in AXES if axis not in names}
    blank = dict.fromkeys(COLUMNS, "") | absent
    return {n: blank | dict(zip(names, row, strict=False)) for n, row in filled.items()}


def _number(text: str) -> float:
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
    return value if abs(value) < FARTHEST else math.nan


def _coordinate(row: Row, axis: str, number: int) -> float:
    if math.isnan(value := _number(row[axis])):
        raise _fault(number, f"{axis} is {row[axis]!r}. Give a number.")
    return value


def _direction(text: str, number: int) -> Vector:
    plain = text.replace("\N{MINUS SIGN}", "-").removeprefix("'")
    if found := re.fullmatch(r"([+-]?)([xyz])|([xyz])([+-])", plain, re.IGNORECASE):
        return along(found[2] or found[3], reverse="-" in plain)
    parts = [_number(part) for part in plain.split()]
    if len(parts) != len(AXES) or not (length := math.hypot(*parts)) > 0:
        raise _fault(
            number, f"the direction is {text!r}. Give x, y, z, -x, -y, -z, or a vector: 1 1 0."
        )
    return tuple(part / length for part in parts)


def _ends(text: str, named: dict[str, int], number: int) -> list[int]:
    names = [text] if text in named else [name.strip() for name in re.split("[;,]", text)]
    if not all(name in named for name in names) and all(name in named for name in text.split()):
        names = text.split()
    for name in filter(None, names):
        if name not in named:
            raise _fault(number, f"it is joined to {name!r}, which no row has as point or channel.")
    return [named[name] for name in names if name]


def _fault(number: int, text: str) -> InputError:
    return InputError(f"Row {number}: {text}")
