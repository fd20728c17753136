"""Work out from its first lines how a text table is laid out."""

import re
from collections import Counter
from dataclasses import dataclass

from modetrack_sources.errors import InputError
from modetrack_sources.files import cells
from modetrack_sources.files.cells import VALUES, split
from modetrack_sources.files.dates import DATE, TIME_OF_DAY, Dates
from modetrack_sources.files.header import find_header, labview_units
from modetrack_sources.files.stated import RATE_NAME, Rate, rate_in_text, rate_of_setting
from modetrack_sources.files.timebase import time_name

DELIMITERS = ("\t", ";", "|", ",", None)  # None is any run of spaces
SAMPLE_CELLS = 2000
LABVIEW = "LabVIEW Measurement"
REMARKS = re.compile(r"(comment|note|remark|label|event|marker|annotation)s?", re.I)


@dataclass(frozen=True)
class Column:
    position: int
    name: str
    unit: str
    kind: str  # one of VALUES


@dataclass(frozen=True)
class Layout:
    delimiter: str | None
    decimal_comma: bool
    first_line: int  # of data, from 0
    width: int  # cells in a usual row
    widest: int  # cells that a row may fill
    columns: tuple[Column, ...]  # those that are read
    rate: Rate
    dates: Dates
    labview: bool
    notes: tuple[str, ...]


def find_layout(lines: list[str]) -> Layout:
    labview = lines[0].lstrip('"').startswith(LABVIEW)
    sample = _sample(lines, labview)
    delimiter = _delimiter(sample)
    rows = [split(line, delimiter) for line in sample]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    kinds = [_column_kind([row[i] for row in rows]) for i in range(width)]
    if "number" not in kinds:
        raise _no_table(lines)
    numbers = [row[i] for row in rows for i in range(width) if kinds[i] == "number"]
    decimal_comma = _has_decimal_comma(numbers, delimiter)

    first = _first_data_line(lines, delimiter, kinds)
    names, units = find_header(lines[:first], delimiter, kinds)
    rate = rate_in_text(lines[:first], decimal_comma)
    dates = _dates(lines[first:], delimiter, kinds)
    if labview:
        units = labview_units(lines[:first], delimiter, names)
    columns, notes = [], []
    for position, (name, unit, kind) in enumerate(zip(names, units, kinds, strict=False)):
        if RATE_NAME.fullmatch(name) and (
            constant := _constant(lines[first:], delimiter, position, decimal_comma)
        ):
            rate = rate_of_setting(name, repr(constant)) or rate
            notes.append(f"Column {name!r} states the rate.")
        elif kind == "date" and dates:
            columns.append(Column(position, name, DATE, kind))
        elif kind in ("text", "date"):
            notes.append(f"Column {name or position + 1!r} holds text and is ignored.")
        elif kind in ("iso", "clock"):
            name = time_name(name)
            dated = kind == "iso" or (bool(dates) and "date" not in kinds)
            columns.append(Column(position, name, "s" if dated else TIME_OF_DAY, kind))
        elif kind == "number" or (name and name != "X_Value" and not REMARKS.fullmatch(name)):
            columns.append(Column(position, name, unit, "number"))
    absent = (name for name in names[width:] if name and not REMARKS.fullmatch(name))
    notes += (f"Column {name!r} is absent from most rows, and is ignored." for name in absent)
    if dates.midnights_s:
        notes.append(
            f"The date {dates.first} could have the day or the month first, so the record is "
            "left undated. To date it, save its dates as YYYY-MM-DD."
        )
    shape = first, width, max(width, len(names)), tuple(columns)
    return Layout(delimiter, decimal_comma, *shape, rate, dates, labview, tuple(notes))


def _dates(lines: list[str], delimiter: str | None, kinds: list[str]) -> Dates:
    kind = next((kind for kind in ("date", "clock") if kind in kinds), None)
    if kind is None:
        return Dates(())
    column = (cell for line in lines for cell in split(line, delimiter)[kinds.index(kind) :][:1])
    return Dates(filter(None, column if kind == "date" else map(cells.date_in, column)))


def _no_table(lines: list[str]) -> InputError:
    shown = (" ".join(line.split())[:60] for line in reversed(lines))
    last = next(
        (line for line in shown if line and line.isprintable() and "\ufffd" not in line), ""
    )
    return InputError(
        f"holds no rows of numbers{f'; one line reads {last!r}' * bool(last)}. "
        "Export the samples as plain numbers, one row per sample."
    )


def _sample(lines: list[str], labview: bool) -> list[str]:
    """Lines that are very likely data: the later ones of those with a digit."""
    likely = [line for line in lines if re.search(r"\d", line) and not re.match(r"#\s", line)]
    likely = [line for line in likely if not (labview and line[0].isalpha())]
    if not likely:
        raise _no_table(lines)
    likely = likely[len(likely) // 2 :]
    count = max(10, SAMPLE_CELLS // len(re.split(r"[\s;,|]+", likely[-1])))
    return likely[:: max(1, len(likely) // count)]


def _delimiter(sample: list[str]) -> str | None:
    if all(re.fullmatch(r"\s*-?\d+(,\d+)?([eE][+-]?\d+)?\s*", line) for line in sample) and any(
        re.search(r",0\d|^\s*-0,", line) for line in sample
    ):
        return ";"  # one column with a decimal comma: no integer is written 05 or -0

    def merit(delimiter: str | None) -> tuple[bool, float]:
        rows = [split(line, delimiter) for line in sample[-20:]]
        kinds = Counter(cells.kind(cell) for row in rows for cell in row if cell)
        readable = 1 - kinds["text"] / max(1, kinds.total())
        divides = sum(len(row) > 1 for row in rows) > len(rows) / 2
        if divides and kinds["number"] and delimiter in ("\t", ";"):
            readable += 1  # these have no other use in a row
        return divides and kinds["number"] > 0, readable

    return max(DELIMITERS, key=merit)


def _column_kind(column: list[str]) -> str:
    if column and all(map(cells.PLAIN_NUMBER.fullmatch, column)):
        return "number"
    # A column of "0.5 g" is a channel that cannot be read, not a remark to pass over.
    kinds = Counter(_meant_kind(re.sub(r"(?<=\d) [a-zµ/^²]+2?$", "", cell)) for cell in column)
    del kinds["missing"]
    return kinds.most_common(1)[0][0] if kinds else "missing"


def _has_decimal_comma(numbers: list[str], delimiter: str | None) -> bool:
    if all(map(cells.PLAIN_NUMBER.fullmatch, numbers)):
        return False
    only_comma, only_point = (
        sum(cells.number(cell, not comma) is None for cell in numbers) for comma in (True, False)
    )
    if only_comma == only_point == 0 and delimiter != ";":
        unclear = next((cell for cell in numbers if "," in cell), None)
        if unclear and not any("." in cell for cell in numbers):
            if all(re.search(r",\d{3}$", cell) for cell in numbers if cell):
                return True  # three decimals throughout
            raise InputError(
                f"has numbers such as {unclear}, where the comma could mark decimals or "
                "thousands. Save it without thousands separators."
            )
    if only_comma == only_point:
        return delimiter == ";" and any("," in cell for cell in numbers)
    return only_comma > only_point


def _first_data_line(lines: list[str], delimiter: str | None, kinds: list[str]) -> int:
    """The start of the first run of rows that look like the data."""
    needed = max(i for i, kind in enumerate(kinds) if kind in VALUES) + 1
    start, run = len(lines), 0
    for number, line in enumerate(lines):
        row = split(line, delimiter)
        if not any(row):
            continue
        pairs = [(_meant_kind(c), k) for c, k in zip(row, kinds, strict=False) if k in VALUES]
        good = sum(found == kind for found, kind in pairs)
        blank = sum(found == "missing" for found, _ in pairs)
        labelled = kinds[0] != "text" and cells.kind(row[0]) == "text" and not _is_spoilt(row[0])
        numbered = number == 0 and len(row) > 1 and [c for c in row if c] == _count(row)
        alike = 2 * good >= len(pairs) - blank and (good or "nan" in line.lower())
        if len(row) < needed or labelled or numbered or not alike:
            start, run = len(lines), 0
            continue
        start, run = min(start, number), run + 1
        if run == 3:
            break
    if start == len(lines):
        raise _no_table(lines)
    return start


def _meant_kind(cell: str) -> str:
    """(0.5) and 0.5- cannot be read, but they are meant as numbers and must not pass for text."""
    return "number" if re.fullmatch(r"\W?-?\d+([.,]\d+)?\W", cell) else cells.kind(cell)


def _is_spoilt(cell: str) -> bool:
    return bool(re.search(r"\d[.,]\d", cell)) and not cell.startswith("#") and len(cell) < 30


def _count(row: list[str]) -> list[str]:
    """The column names that pandas gives to an array."""
    return [str(number) for number in range(sum(map(bool, row)))]


def _constant(lines: list[str], delimiter: str | None, position: int, comma: bool) -> float | None:
    texts = {cell for line in lines for cell in split(line, delimiter)[position:][:1] if cell}
    value = cells.number(texts.pop(), comma) if len(texts) == 1 else None
    return value if value and value > 0 else None
