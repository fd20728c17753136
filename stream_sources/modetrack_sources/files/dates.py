"""Dates as people write them, in one cell or in columns for the year, the month and the day."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import numpy as np

from modetrack_sources.block import Floats
from modetrack_sources.days import DAY_S
from modetrack_sources.files.cells import UNIX_EPOCH
from modetrack_sources.files.table import Chunk, Table

# Units that mark a text table's columns, in seconds, as parts of a time.
DATE, TIME_OF_DAY = "date", "clock s"
_PARTS = {
    "year": r"year|yr|yyyy|yy",
    "month": r"month|mon|mo|mm",
    "day": r"day|dd|dy",
    "hour": r"hours?|hr|hh|h",
    "minute": r"minutes?|min|mn|mi|mm",
    "second": r"seconds?|secs?|ss|s",
    "millisecond": r"milliseconds?|millis|msec|ms",
    "microsecond": r"microseconds?|micros|usec|[uµ]s",
}
_PART_S = {"hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3, "microsecond": 1e-6}


class Dates:
    """The dates of one table. Its `samples`, in order, show whether the day or the month leads.

    If they do not, days are counted from the first date, and `midnights_s` has its two readings.
    """

    def __init__(self, samples: Iterable[str]) -> None:
        texts = list(dict.fromkeys(samples))
        self.first = texts[0] if texts else ""
        self.midnights_s: tuple[float, float] | None = None
        self._known: dict[str, float] = {}
        self._newest = self.first
        readable = [text for text in texts if any(_midnight_s(text, lead) for lead in (0, 1))]
        orders = [lead for lead in (1, 0) if all(_midnight_s(text, lead) for text in readable)]
        if len(orders) == 2 and len(readable) > 1:  # the next day is likelier than the next month
            orders = [min(orders, key=lambda lead: _longest_step_s(readable, lead))]
        self._orders = orders if readable else []
        if len(orders) == 2 and readable:
            self._newest = self.first = readable[0]
            day_first, month_first = (_midnight_s(self.first, lead) or 0 for lead in orders)
            self.midnights_s = (day_first, month_first) if day_first != month_first else None
            self._known[self.first] = 0 if self.midnights_s else day_first

    def __bool__(self) -> bool:
        return bool(self._orders)

    def midnight_s(self, text: str) -> float:
        if text not in self._known:
            steps = [
                now - (_midnight_s(self._newest, lead) or now) if self._known else now
                for lead in self._orders
                if (now := _midnight_s(text, lead))
            ]
            if not steps:
                raise ValueError(text)
            self._known[text] = self._known.get(self._newest, 0) + min(steps, key=abs)
            self._newest = text
        return self._known[text]


def _longest_step_s(texts: list[str], day_first: int) -> float:
    midnights = [_midnight_s(text, day_first) or 0 for text in texts]
    return max(abs(later - earlier) for earlier, later in pairwise(midnights))


def _midnight_s(text: str, day_first: int) -> float | None:
    """None if the text is no date in that order."""
    from dateutil.parser import parse

    numbers = re.fullmatch(r"(\d\d?)([./-])(\d\d?)\2\d\d(\d\d)?", text)
    if numbers and numbers[2] == "." and not day_first:
        return None  # nobody who writes dots puts the month first
    if numbers and int(numbers[3 if day_first else 1]) > 12:
        return None  # dateutil would try the other order unasked
    if not numbers and len(re.findall(r"\d+|[A-Za-z]{3,}", text)) < 3:
        return None  # it would fill in the rest from today
    try:
        date = parse(text, dayfirst=bool(day_first) and not re.match(r"\d{4}", text), ignoretz=True)
    except (ValueError, OverflowError):
        return None
    return (datetime(date.year, date.month, date.day) - UNIX_EPOCH).total_seconds()


def with_one_time(table: Table) -> Table:
    """Add up the columns that each hold a part of the time. A date with no time is dropped."""
    units = list(table.units) or [""] * len(table.names)
    found = _find_parts(table, units)
    timed = TIME_OF_DAY in found or found.keys() >= {"hour", "minute", "second"}
    dated = DATE in found or found.keys() >= {"year", "month", "day"}
    if not dated and (not timed or TIME_OF_DAY in found):
        return table
    if not timed:
        found = {part: found[part] for part in found.keys() & {DATE, "year", "month", "day"}}
    others = [i for i in range(len(units)) if i not in found.values()]
    parts = ", ".join(repr(table.names[i] or i + 1) for i in sorted(found.values()))
    table.notes.append(
        f"The columns {parts} make up the time." if timed else f"The date in {parts} is not used."
    )

    def chunks() -> Iterator[Chunk]:
        for chunk in table.chunks():
            columns = {part: chunk.values[:, i] for part, i in found.items()}
            times = [_seconds(columns, dated)] if timed else []
            yield chunk._replace(values=np.column_stack([*times, chunk.values[:, others]]))

    names = ["time"] * timed + [table.names[i] for i in others]
    return replace(
        table, names=names, chunks=chunks, units=["s"] * timed + [units[i] for i in others]
    )


def _find_parts(table: Table, units: list[str]) -> dict[str, int]:
    found = {unit: units.index(unit) for unit in (DATE, TIME_OF_DAY) if unit in units}
    for i, name in enumerate(name.strip("#% ").lower() for name in table.names):
        fitting = (p for p, names in _PARTS.items() if p not in found and re.fullmatch(names, name))
        for part in fitting:
            if part != "month" or "hour" not in found or name != "mm":
                found[part] = i
                break
    if TIME_OF_DAY in found:
        return {part: i for part, i in found.items() if part not in _PART_S}
    return found


def _seconds(columns: dict[str, Floats], dated: bool) -> Floats:
    if TIME_OF_DAY in columns:
        seconds: Floats = columns[TIME_OF_DAY] % DAY_S
    else:
        seconds = np.sum([columns[p] * s for p, s in _PART_S.items() if p in columns], axis=0)
    if DATE in columns or not dated:
        return seconds + columns.get(DATE, 0)
    years = columns["year"] + 2000 * (columns["year"] < 100)
    months = 12 * (years - 1970) + columns["month"] - 1
    known = np.abs(months) < 1e4
    firsts = np.where(known, months, 0).astype("M8[M]").astype("M8[D]").astype(float)
    return np.where(known, DAY_S * (firsts + columns["day"] - 1) + seconds, np.nan)
