"""Turn the lines of a text table into rows of numbers."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from modetrack_sources.block import Floats
from modetrack_sources.days import DAY_S
from modetrack_sources.errors import InputError
from modetrack_sources.files import cells
from modetrack_sources.files.dates import TIME_OF_DAY
from modetrack_sources.files.layout import Layout
from modetrack_sources.files.table import note_once

MAX_SPOILT = 0.02  # a larger share of bad rows is a misread layout, not a few glitches
MISSING_ROW = '""'  # as pandas writes a row of one missing value
_SUMMARY = re.compile(r"\W*(totals?|sum|mean|average|min|max)\b", re.I)

# Text, and the fraction of the source that has been read. A live source gives "" when idle.
Pieces = Iterator[tuple[str, float]]


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


class RowParser:
    """Turns lines into rows: by numpy while they are clean, and cell by cell where they are not."""

    def __init__(self, layout: Layout, notes: list[str], live: bool) -> None:
        self._layout, self._notes, self._live = layout, notes, live
        self._line = layout.first_line  # lines before the text in hand
        self._rows = self._spoilt = 0
        self._clock_s: dict[int, float] = {}  # the newest time of day, with the days passed
        self._latest_s = 0.0  # the latest time of day, as written
        dated = any(c.kind == "clock" and c.unit != TIME_OF_DAY for c in layout.columns)
        midnight_s = layout.dates.midnight_s
        self._parsers: dict[str, Callable[[str], float]] = {
            "iso": cells.iso_time,
            "clock": partial(cells.time_of_day, midnight_s=midnight_s)
            if dated
            else cells.time_of_day,
            "date": lambda cell: midnight_s(cell.strip()),
        }

    def pass_over(self, lines: int) -> None:
        self._line += lines

    def parse(self, text: str) -> Floats:
        lines = lines_of(text)
        values = self._parse_clean(text, lines) if text.strip() else None
        if values is None:
            rows = (self._parse_line(line, self._line + n) for n, line in enumerate(lines, 1))
            kept = [row for row in rows if row is not None]
            if kept and not text.endswith("\n") and all(map(math.isnan, kept[-1])):
                kept.pop()  # the writer stopped within the last line
            values = np.array(kept).reshape(-1, len(self._layout.columns))
        self._line += len(lines)
        self._rows += len(values)
        if self._spoilt > 3 + MAX_SPOILT * self._rows and not self._live:
            raise InputError(
                f"has {self._spoilt:,} bad cells or rows in its first {self._line:,} lines. "
                f"{self._first_fault} Save it as plain numbers, with the same columns in each row."
            )
        self._count_days(values)
        return values

    def _parse_clean(self, text: str, lines: list[str]) -> Floats | None:
        layout, delimiter = self._layout, self._layout.delimiter
        if layout.decimal_comma:
            if delimiter == ",":
                return None
            lines = lines_of(text.replace(",", "."))
        values = self._load(lines)
        if values is None and delimiter:  # most often, some cells are empty
            empty, filled = 2 * delimiter, f"{delimiter}nan{delimiter}"
            lines = [
                f"{delimiter}{line}{delimiter}".replace(empty, filled).replace(empty, filled)[1:-1]
                for line in lines
                if line.strip(f"{delimiter} ")
            ]
            values = self._load(lines) if lines else None
        if values is None:
            return None
        # numpy passes over surplus cells, which show that a row is not what it seems.
        if delimiter:
            return values if text.count(delimiter) == len(values) * (layout.width - 1) else None
        all_read = len(layout.columns) == layout.width
        return values if all_read or len(text.split()) == len(values) * layout.width else None

    def _load(self, lines: list[str]) -> Floats | None:
        columns = self._layout.columns
        timed: dict[int | str, Callable[[str], float]] = {
            c.position: self._parsers[c.kind] for c in columns if c.kind != "number"
        }
        try:
            values: Floats = np.loadtxt(
                lines,
                delimiter=self._layout.delimiter,
                usecols=[c.position for c in columns]
                if len(columns) < self._layout.width
                else None,
                converters=timed or None,
                comments=None,
                quotechar='"',
                ndmin=2,
            )
        except ValueError:
            return None
        return values if values.shape[1] == len(columns) else None

    def _parse_line(self, line: str, number: int) -> list[float] | None:
        layout = self._layout
        row = cells.split(line, layout.delimiter)
        if line.strip() == MISSING_ROW:
            return [math.nan] * len(layout.columns)
        if not any(row):
            return None
        values = [
            self._cell(row[c.position], c.kind) for c in layout.columns if c.position < len(row)
        ]
        wordy = None in values and all(re.match(r"\D*$|[^\W\d]", cell) for cell in row)
        remark = line.startswith("#") and not cells.MISSING.fullmatch(row[0])
        if (wordy and not self._live) or remark:
            note_once(
                self._notes,
                "Lines of text",
                f"among the data, first at line {number}, are skipped.",
            )
            return None
        if None in values and _SUMMARY.match(line):
            note_once(self._notes, "A summary row", f"at line {number} is skipped.")
            return None
        if len(values) < len(layout.columns) or any(row[layout.widest :]):
            self._spoil(f"Line {number} has {len(row)} cells instead of {layout.width}.")
            return [math.nan] * len(layout.columns)
        if None in values:
            column = layout.columns[values.index(None)]
            self._spoil(
                f"Line {number} has {row[column.position][:40]!r} "
                f"in column {column.name or column.position + 1!r}."
            )
            if self._live:  # two lines may have run together, so no cell can be trusted
                return [math.nan] * len(values)
        return [math.nan if value is None else value for value in values]

    def _cell(self, cell: str, kind: str) -> float | None:
        if kind == "number":
            return cells.number(cell, self._layout.decimal_comma)
        try:
            return self._parsers[kind](cell)
        except ValueError:
            return math.nan if cells.MISSING.fullmatch(cell) else None

    def _spoil(self, fault: str) -> None:
        if not self._spoilt:
            self._first_fault = fault
            note_once(self._notes, "What cannot be read", f"counts as missing. {fault}")
        self._spoilt += 1

    def _count_days(self, values: Floats) -> None:
        """Let times of day run on past midnight, and a spreadsheet's 59:59.9 past the hour."""
        for i, column in enumerate(self._layout.columns):
            if column.unit == TIME_OF_DAY and (known := ~np.isnan(values[:, i])).any():
                times = values[known, i]
                self._latest_s = max(self._latest_s, times.max())
                period = 3600 if 3590 < self._latest_s < 3600 else DAY_S
                times = np.unwrap(np.append(self._clock_s.get(i, times[0]), times), period=period)
                values[known, i], self._clock_s[i] = times[1:], times[-1]
