"""Split a line of a text table into cells, and read each as a number or a time."""

import csv
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

MISSING = re.compile(r"|-+|\?|n/?a|-?nan|null|none|[+-]?inf(inity)?|#[a-z/0]+[!?]?", re.I)
PLAIN_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,'\u00a0\u202f]\d{3})+(\.\d*)?")
_TYPESET = str.maketrans("\u2212\uff0d\uff0e", "--.")  # the minus sign, and full-width marks
_SWAP_MARKS = str.maketrans(",.", ".,")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_TIME_OF_DAY = re.compile(
    r"((?:[\w./-]{1,12},?[ T]){0,4}?)(?:(\d\d?):)?(\d\d):(\d\d(?:[.,]\d+)?) ?([AP]M)?", re.I
)
_DATE = re.compile(r"\d{1,4}([./-])(\d\d?|[A-Za-z]{3})\1\d{2,4}")
UNIX_EPOCH = datetime(1970, 1, 1)
VALUES = ("number", "iso", "clock", "date")  # the kinds of cell that are read


def split(line: str, delimiter: str | None) -> list[str]:
    if '"' in line:
        line = line if delimiter else " ".join(line.split())
        with suppress(csv.Error):  # a stray quote made one huge cell
            row = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
            return [cell.strip() for cell in row]
    return [cell.strip() for cell in line.split(delimiter)]


def number(cell: str, decimal_comma: bool) -> float | None:
    """NaN for a cell that says it has no value, and None for one that is no number."""
    cell = cell.translate(_TYPESET)
    if decimal_comma:
        cell = cell.translate(_SWAP_MARKS)
    if PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    if _GROUPED.fullmatch(cell):
        return float(re.sub(r"[^\d.+-]", "", cell))
    return math.nan if MISSING.fullmatch(cell) else None


def iso_time(cell: str) -> float:
    """Unix time. With no zone it is UTC, so that the machine's own zone changes nothing."""
    moment = datetime.fromisoformat(cell.strip())
    return moment.timestamp() if moment.tzinfo else (moment - UNIX_EPOCH).total_seconds()


def date_in(cell: str) -> str:
    """What stands in front of a time of day."""
    match = _TIME_OF_DAY.fullmatch(cell.strip())
    return match[1].rstrip(", T") if match else ""


def time_of_day(cell: str, midnight_s: Callable[[str], float] = lambda _: 0.0) -> float:
    """Seconds since midnight, plus what `midnight_s` makes of the date in front."""
    if not (match := _TIME_OF_DAY.fullmatch(cell.strip())):
        raise ValueError(cell)
    date, hours, minutes, second, half = match.groups()
    hour = int(hours or 0)
    if half:
        hour = hour % 12 + 12 * (half.upper() == "PM")
    seconds = 3600 * hour + 60 * int(minutes) + float(second.replace(",", "."))
    return midnight_s(date.rstrip(", T")) + seconds


def kind(cell: str) -> str:
    """One of missing, number, iso, clock, date and text, whichever the decimal mark."""
    if MISSING.fullmatch(cell):
        return "missing"
    if number(cell, False) is not None or number(cell, True) is not None:
        return "number"
    if _ISO.match(cell):
        return "iso"
    if _DATE.fullmatch(cell):
        return "date"
    return "clock" if _TIME_OF_DAY.fullmatch(cell) else "text"
