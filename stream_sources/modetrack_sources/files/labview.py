"""The segment headers and special blocks between the rows of a LabVIEW measurement file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from modetrack_sources.errors import InputError
from modetrack_sources.files import cells
from modetrack_sources.files.clock import simplest
from modetrack_sources.files.gaps import Pauses
from modetrack_sources.files.layout import Layout
from modetrack_sources.files.rows import Pieces, RowParser, lines_of
from modetrack_sources.files.stated import AGREEMENT, Rate, rate_of_interval, seconds_in
from modetrack_sources.files.table import Chunk, note_once

SEARCHED_ROWS = 1 << 18  # for the second header, whose start may give a finer rate
_HEADER_LINES = re.compile(r'\n(?:"?(?:[A-Za-z*](?!aN|nf)).*\n)+')
_SPECIAL = re.compile(r"(?m)^\"?\*\*\*(Start|End)_Special\*\*\*.*")


def without_special_blocks(pieces: Pieces) -> Pieces:
    """Their lines are left blank, so that the others keep their numbers."""
    inside = False
    for text, fraction in pieces:
        if inside or "_Special***" in text:
            kept = []
            for i, part in enumerate(_SPECIAL.split(text)):
                if i % 2:
                    inside = part == "Start"
                else:
                    kept.append("\n" * part.count("\n") if inside else part)
            text = "".join(kept)
        yield text, fraction


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    rate: Rate
    stamp_s: float | None  # Unix time of the segment's first sample
    x0_s: float

    def elapsed_s(self, before: "Header") -> float | None:
        """Writers advance X0, or the stamp, or both. X0 is exact, but starts again in a session."""
        by_stamp = self.stamp_s - before.stamp_s if self.stamp_s and before.stamp_s else 0.0
        by_x0 = self.x0_s - before.x0_s
        return by_x0 if 0 < by_x0 > by_stamp - 1 else by_stamp or None


def read_header(lines: list[str], layout: Layout) -> Header:
    rows = [cells.split(line, layout.delimiter) for line in lines]
    tags = {row[0]: [cell for cell in row[1:] if cell] for row in rows if row}

    def first(tag: str, default: str = "") -> str:
        return next(iter(tags.get(tag, ())), default)

    def number(tag: str) -> str:
        text = first(tag).replace(",", ".")
        return text if np.isfinite(cells.number(text, False) or np.nan) else "0"

    if first("X_Dimension", "Time") != "Time":
        raise InputError("holds no time record: its X_Dimension is not Time. Save the waveforms.")
    unit_s = seconds_in(first("X_Unit_Label")) or 1.0
    intervals = [cells.number(cell.replace(",", "."), False) for cell in tags.get("Delta_X", ())]
    if len({interval for interval in intervals if interval}) > 1:
        raise InputError("has channels at different rates. Export each rate to a file of its own.")
    try:
        midnight = datetime.strptime(first("Date"), "%Y/%m/%d") - cells.UNIX_EPOCH
        stamp_s = midnight.total_seconds() + cells.time_of_day(first("Time"))
    except ValueError:
        stamp_s = 0.0
    rate = rate_of_interval(number("Delta_X"), unit_s)
    names = tuple(name for name in tags.get("X_Value", ()) if name != "Comment")
    return Header(names, rate, stamp_s if stamp_s > 0 else None, float(number("X0")) * unit_s)


def _parts(pieces: Pieces, layout: Layout) -> Iterator[tuple[Header | None, int, str, float]]:
    """Runs of rows, each with the header in front of it, and the count of lines passed over."""
    lines: list[str] = []
    for text, fraction in pieces:
        text, start = f"\n{text}", 1
        for found in (*_HEADER_LINES.finditer(text), None):
            rows = text[start : found.start() + 1 if found else None]
            filled = rows.rstrip("\t,; \n")  # a row of bare separators precedes each header
            end = rows.find("\n", len(filled)) + 1 or len(rows)
            if filled or not text[1:]:
                whole = any(line.lstrip('"').startswith("Delta_X") for line in lines)
                header = read_header(lines, layout) if whole and filled else None
                yield header, len(lines) * bool(filled), rows[:end], fraction
                lines, rows = lines * (not filled), rows[end:]
            lines += lines_of(rows + (found[0][1:] if found else ""))
            start = found.end() if found else 0


def finer_rate(first: Header, pieces: Pieces, layout: Layout) -> Rate:
    """Delta_X has six decimals. The start of a segment that follows on gives more."""
    rows, (hz, doubt, _) = 0, first.rate
    for header, _, text, _ in _parts(pieces, layout):
        if hz and header and (elapsed_s := header.elapsed_s(first)):
            # A stamp in whole milliseconds was most likely rounded too.
            coarse = abs(elapsed_s - round(elapsed_s, 3)) < 1e-6 and header.x0_s == first.x0_s
            finer = (1e-3 if coarse else 1e-6) / abs(elapsed_s)
            if finer < doubt / 2 and abs(rows / elapsed_s / hz - 1) <= 2 * doubt:
                measured = rows / elapsed_s
                return Rate(hz if abs(measured / hz - 1) <= finer else simplest(measured, finer))
        rows += text.count("\n")
        if rows > SEARCHED_ROWS or not text:
            break
    return first.rate


class Segments:
    """Places each segment by its own header. A column of X values is made to run on."""

    def __init__(self, first: Header, rate: Rate, layout: Layout, notes: list[str]) -> None:
        self._first, self._rate, self._layout, self._notes = first, rate, layout, notes
        self._x = [i for i, column in enumerate(layout.columns) if column.name == "X_Value"]
        self._x_unit_s = seconds_in(layout.columns[self._x[0]].unit) or 1.0 if self._x else 1.0

    def chunks(self, pieces: Pieces, parser: RowParser) -> Iterator[Chunk]:
        now, rows, pauses = self._first, 0, Pauses(self._notes)  # the segment in hand
        shift, first_x, last_x, foreign = -now.x0_s / self._x_unit_s, 0.0, -np.inf, False
        for header, passed, text, fraction in _parts(pieces, self._layout):
            parser.pass_over(passed)
            if foreign := header.names != self._first.names if header else foreign:
                note_once(self._notes, "Segments with other channels", "are ignored.")
                parser.pass_over(text.count("\n"))
                continue
            values, lost = parser.parse(text), 0
            x = values[:, self._x[0]] if self._x else values[:0, 0]
            x = x[~np.isnan(x)]
            if header:
                elapsed_s = header.elapsed_s(now)
                if elapsed_s is not None and (hz := self._hz(now)):
                    lost = pauses.lost(elapsed_s * hz, rows, self._rate.doubt)
                    if len(x) and self._x_disagrees(x[0] + shift, first_x, last_x, elapsed_s):
                        shift = last_x + (1 + lost) / hz / self._x_unit_s - x[0]
                now, rows = header, 0
            if len(x):
                first_x, last_x = first_x if rows else x[0] + shift, x[-1] + shift
            values[:, self._x] += shift
            rows += len(values)
            if len(values) or not text:
                yield Chunk(values, fraction, lost, self._pace(now))

    def _x_disagrees(self, x: float, first_x: float, last_x: float, elapsed_s: float) -> bool:
        return x <= last_x or elapsed_s - (x - first_x) * self._x_unit_s > 1

    def _pace(self, header: Header) -> float:
        if not (header.rate.hz and self._first.rate.hz):
            return 1.0
        pace = header.rate.hz / self._first.rate.hz
        return pace if abs(pace - 1) > AGREEMENT else 1.0

    def _hz(self, header: Header) -> float | None:
        return self._rate.hz and self._rate.hz * self._pace(header)
