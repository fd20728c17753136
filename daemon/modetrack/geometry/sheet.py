"""A geometry as someone types it in a spreadsheet."""

import math
import re
from pathlib import Path

import numpy as np

from modetrack.geometry.rows import DASHES, Row, as_number, read_rows, row_fault
from modetrack.geometry.structure import AXES, Geometry, Sensor, Vector, along
from modetrack_sources.errors import InputError

FIXED = "fixed"


def read_sheet(path: Path, format_: str) -> Geometry:
    rows, unread = read_rows(path, format_)
    places: dict[Vector, int] = {}
    named: dict[str, int] = {}
    sensors: dict[str, Sensor] = {}
    fixed, points = [], {}
    for number, row in rows.items():
        if row["point"] in named and not any(map(row.get, AXES)):
            point = points[number] = named[row["point"]]
        else:
            place = tuple(_coordinate(row, axis, number) for axis in AXES)
            point = points[number] = places.setdefault(place, len(places))
        if row["channel"] in sensors:
            first = sensors[row["channel"]].row
            raise row_fault(number, f"{row['channel']!r} is in row {first} too. Give it one row.")
        for name in filter(None, (row["channel"], row["point"])):
            if named.setdefault(name, point) != point:
                raise row_fault(number, f"{name!r} has another position in an earlier row.")
        if row["direction"].lower() == FIXED:
            if row["channel"]:
                raise row_fault(number, "a support has no channel. Put its name under point.")
            fixed.append(point)
        elif row["channel"]:
            sensors[row["channel"]] = Sensor(point, _direction(row["direction"], number), number)
        elif row["direction"]:
            raise row_fault(
                number, f"it has a direction but no channel. For a support, put {FIXED}."
            )
    if not sensors:
        raise InputError("has no row with a channel. Give each sensor a row.")
    _check_apart(sensors, unread)
    lines = {
        (min(points[number], end), max(points[number], end))
        for number, row in rows.items()
        for end in _ends(row["joined_to"], named, number)
        if end != points[number]
    }
    return Geometry(path.name, np.array([*places]), sorted(lines), sensors, fixed)


def _check_apart(sensors: dict[str, Sensor], unread: list[str]) -> None:
    rows: dict[tuple[int, Vector], int] = {}
    for point, direction, number in sensors.values() if unread else ():
        if (first := rows.setdefault((point, direction), number)) != number:
            raise row_fault(
                number,
                f"it has the position and direction of row {first}. The column {unread[0]!r} is "
                "not read: if it is a coordinate, name it x, y or z, or else remove it.",
            )


def _coordinate(row: Row, axis: str, number: int) -> float:
    if math.isnan(value := as_number(row.get(axis, "0"))):
        raise row_fault(number, f"{axis} is {row[axis]!r}. Give a number.")
    return value


def _direction(text: str, number: int) -> Vector:
    plain = text.translate(DASHES).lstrip("'=")
    if found := re.fullmatch(r"([+-]?)([xyz])|([xyz])([+-])", plain, re.IGNORECASE):
        return along(found[2] or found[3], reverse="-" in plain)
    plain = plain.strip("()[]")
    listed = plain.split(",")  # as decimal marks, two commas would leave a part with a space in it
    is_listed = len(listed) == len(AXES) and not any(" " in part.strip() for part in listed)
    parts = [as_number(part) for part in (listed if is_listed else plain.split())]
    if len(parts) != len(AXES) or not (length := math.hypot(*parts)) > 0:
        raise row_fault(
            number, f"the direction is {text!r}. Give x, y, z, -x, -y, -z, or a vector: 1 1 0."
        )
    return tuple(part / length for part in parts)


def _ends(text: str, named: dict[str, int], number: int) -> list[int]:
    names = [text] if text in named else [name.strip() for name in re.split("[;,]", text)]
    if not all(name in named for name in names) and all(name in named for name in text.split()):
        names = text.split()
    for name in filter(None, names):
        if name not in named:
            raise row_fault(
                number, f"it is joined to {name!r}, which no row has as point or channel."
            )
    return [named[name] for name in names if name]
