"""Find the columns' names and units among the lines above a text table."""

import re

from modetrack_sources.errors import InputError
from modetrack_sources.files import cells
from modetrack_sources.files.cells import VALUES, split
from modetrack_sources.files.stated import TIME_UNIT, seconds_in
from modetrack_sources.files.timebase import PLAIN_TIME_NAME, words

UNIT = re.compile(
    rf"[(\[].*[)\]]|{TIME_UNIT}|units?|[mµuk]?(g|v|n|m|pa|hz)|[cm]?m/s\S*|[µu]m/m|m s\S+"
    r"|volts?|lbf?|°?[cfk]|deg ?[cf]?|%|-|[µu]?(ε|e|strain)|counts|%? ?rh",
    re.I,
)


def find_header(
    preamble: list[str], delimiter: str | None, kinds: list[str]
) -> tuple[list[str], list[str]]:
    """Each column's name and unit. Titles, group names and settings may stand around them."""
    used = [i for i, kind in enumerate(kinds) if kind in VALUES]
    lines = [line.lstrip("#% ") for line in preamble if re.search(r"[^\s,;]", line)][-8:]
    rows = [_header_cells(line, delimiter, kinds) for line in lines]

    def is_wordy(row: list[str]) -> bool:
        return not any(cells.kind(cell) in VALUES for cell in row)

    def is_numbered(row: list[str]) -> bool:
        """Sensors may be named by their number or position."""
        numbers = all(cells.kind(cell) == "number" for cell in row[1:])
        return numbers and bool(PLAIN_TIME_NAME.fullmatch(words(row[0])))

    def is_units(row: list[str]) -> bool:
        return 2 * sum(bool(UNIT.fullmatch(row[i])) for i in used) >= len(used) + (len(used) > 2)

    fitting = [
        row
        for row in rows
        if len(row) > used[-1]
        and (delimiter or len(row) == len(kinds))
        and 2 * sum(bool(row[i]) for i in used) >= len(used)
        and (is_wordy(row) or is_numbered(row))
    ]
    blank = [""] * len(kinds)
    if not fitting:
        if rows and delimiter and is_wordy(rows[-1]) and 1 < len(rows[-1]) <= used[-1]:
            raise InputError(
                f"names {len(rows[-1])} columns, but its rows have {used[-1] + 1} values. Name "
                "every column, and do not use the comma both as separator and as decimal mark."
            )
        return blank, blank
    names = max(
        reversed(fitting), key=lambda r: (not is_units(r), len({r[i] for i in used} - {""}))
    )
    below = fitting[fitting.index(names) + 1 :]
    names = names + blank[len(names) :]
    if below:
        return names, [re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit) for unit in below[0]] + blank
    inside = (re.search(r"[(\[]([^()\[\]]+)[)\]]$", name) for name in names)
    return names, [found[1] if found and UNIT.fullmatch(found[1]) else "" for found in inside]


def _header_cells(line: str, delimiter: str | None, kinds: list[str]) -> list[str]:
    if line.startswith(";") and delimiter != ";":  # a logger's comment, as in ";Headers, time, Ax"
        line = re.sub(r"^;\s*(headers?\W)?", "", line, flags=re.I)
    row, count = split(line, delimiter), len(kinds)
    if delimiter is None and kinds[:2] == ["date", "clock"] and len(row) == count - 1:
        return ["date", *row]  # one name stands over a date and its time
    if delimiter is None and len(row) != count:  # names with spaces, or units, in them
        for pattern in (r"\s{2,}|\t", r"\s+(?![(\[])", r"\s*,\s*"):
            if len(wider := re.split(pattern, line.strip())) == count:
                return wider
    return row


def labview_units(preamble: list[str], delimiter: str | None, names: list[str]) -> list[str]:
    """A channel's settings stand above it, or, if each has its own time column, also there."""
    settings = {row[0]: row for line in preamble if (row := split(line, delimiter))}
    labels = settings.get("Y_Unit_Label", []) + [""] * len(names)
    x_unit = next(filter(seconds_in, settings.get("X_Unit_Label", [])), "s")
    return [
        x_unit if name == "X_Value" else unit for name, unit in zip(names, labels, strict=False)
    ]
