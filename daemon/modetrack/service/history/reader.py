"""Reads the history, from any thread or process, while the daemon writes it."""

import heapq
import json
import math
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby, starmap
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from modetrack.results import ChannelError, Errors, Event, Limit, Mode, Modes, Result, Trend
from modetrack.series import SUMMARY
from modetrack.service.history import schema
from modetrack.service.history.queries import Selection, at_once, in_pages
from modetrack.service.history.schema import ERRORS, TRACKS, Series
from modetrack.web.timeline import EVENT_FIELDS, Json, PackedSpectrum, Timeline
from modetrack.web.trend import GOLDEN, STRETCHES, describe_trend

# A plot is drawn from the coarsest table that gives it FEWEST_POINTS, merged down to these.
FEWEST_POINTS = 180
TRACK_POINTS = 1000
ERROR_POINTS = 400
SPECTRA = 300
EVENTS_OF_A_KIND = 100  # the newest, so that gaps cannot crowd out an alarm
ROWS_WITHIN_A_LAG = 20_000  # of all modes together, back to the slowest one's last settled value

WIDTHS_S = (0, *schema.ROLLUP_WIDTHS_S)  # 0 stands for the single values
NEVER_S = 1e15
SLACK_S = 1e-4  # a time that passes through text may lose its last digits

EVENT_COLUMNS = schema.COLUMNS["events"].removeprefix("stream, ")

Row = Sequence[Any]
FIRST_S = itemgetter(1 + SUMMARY.index("first_s"))  # of a summary row


class HistoryReader:
    """Times are Unix seconds, and a range includes both ends. OSError means an unreadable file."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / schema.FILE_NAME

    @contextmanager
    def readable(self) -> Iterator["HistoryReader"]:
        """This reader, or one of a copy: SQLite cannot read where it may not put its index."""
        shared = self.path.with_name(f"{self.path.name}-shm")
        if shared.exists() or os.access(self.path.parent, os.W_OK):
            yield self
            return
        with TemporaryDirectory(prefix="modetrack-") as folder:
            for path in self.path.parent.glob(f"{self.path.name}*"):
                shutil.copyfile(path, Path(folder, path.name))
            yield HistoryReader(Path(folder))

    def around(self, stream: str, start_s: float, end_s: float) -> list[float | None]:
        """The nearest moments before and after this range of which anything is kept."""
        with self._open() as connection:
            view = _View(connection, stream, start_s, end_s)
            return [view.nearest(before=True), view.nearest(before=False)]

    def streams(self) -> list[str]:
        """Those of which anything is kept."""
        tables = [*schema.COLUMNS, *(schema.table(s.name, WIDTHS_S[-1]) for s in (TRACKS, ERRORS))]
        kept = " OR ".join(f"EXISTS (SELECT 1 FROM {t} WHERE stream = +streams.id)" for t in tables)
        with self._open() as connection:
            rows = at_once(connection, f"SELECT name FROM streams WHERE {kept} ORDER BY name", 1)
        return [name for (name,) in rows]

    def extent(self, stream: str) -> tuple[float, float] | None:
        """The first and the last moment of which anything is kept."""
        with self._open() as connection:
            return _View(connection, stream, -math.inf, math.inf).extent()

    def timeline(self, stream: str, start_s: float, end_s: float) -> Timeline:
        with self._open() as connection:
            connection.execute("BEGIN")  # every part sees the same commit
            view = _View(connection, stream, start_s, end_s)
            errors = view.summaries(ERRORS, ERROR_POINTS)
            channels = {name: key for key, name in enumerate(sorted({row[0] for row in errors}))}
            events, omitted = view.events()
            return Timeline(
                start_s=start_s,
                end_s=end_s,
                settled=np.array(view.summaries(TRACKS, TRACK_POINTS), dtype=float),
                live=np.array(view.unsettled(), dtype=float),
                names=view.names(),
                errors=np.array([[channels[name], *rest] for name, *rest in errors], dtype=float),
                channels=list(channels),
                spectra=view.spectra(),
                events=events,
                events_omitted=omitted,
            )

    def results(
        self, stream: str, start_s: float = -math.inf, end_s: float = math.inf
    ) -> Iterator[Result]:
        """Every single value kept, without shapes: live, settled, errors, events, each by time."""
        with self._open() as connection:
            view = _View(connection, stream, start_s, end_s)
            names = view.names()
            for settled in (0, 1):
                rows = view.singles("tracks", f"settled = {settled}")
                for _, time_s, issued_s, mode, *values, compensated_hz, rms, held in rows:
                    hz, std_hz, damping, rms = (
                        math.nan if v is None else v for v in (*values, rms)
                    )
                    rest = compensated_hz, names.get(mode), rms, bool(held)
                    found = Mode(mode, hz, std_hz, damping, (), *rest)
                    yield Modes("settled" if settled else "live", time_s, issued_s, (found,))
            for time_s, issued_s, channel, *values in view.singles("errors"):
                relative, rmse, expected, novelty = (math.nan if v is None else v for v in values)
                error = ChannelError(channel, rmse, relative, expected)
                yield Errors(time_s, issued_s, (error,), novelty)
            yield from (Event(*row) for row in view.singles("events"))
            yield from _trends(view.singles("trend"), names)

    def context_channels(self, stream: str, start_s: float, end_s: float) -> list[str]:
        """Those of which the trend has readings."""
        with self._open() as connection:
            rows = _View(connection, stream, start_s, end_s).singles("trend")
            texts = (text for text, _ in groupby(row[5] for row in rows))
            return list(dict.fromkeys(name for text in texts for name in json.loads(text)))

    def trend(self, stream: str, start_s: float, end_s: float) -> Json:
        with self._open() as connection:
            connection.execute("BEGIN")
            return _View(connection, stream, start_s, end_s).trend()

    def lasting_events(self, stream: str) -> list[Event]:
        """The event with the highest mode number, and the first one of each alarm that is on."""
        with self._open() as connection:
            view = _View(connection, stream, -math.inf, math.inf)
            found = view.select("events", "kind = 'mode_found'")
            query = f"SELECT {EVENT_COLUMNS} {found} ORDER BY mode DESC LIMIT 1"
            highest = connection.execute(query, found.parameters()).fetchall()
            changes = view.select("events", "kind IN ('alarm', 'alarm_cleared')")
            query = f"SELECT {EVENT_COLUMNS} {changes} ORDER BY id"
            standing: dict[tuple[int | None, str | None], Event] = {}
            for event in starmap(Event, connection.execute(query, changes.parameters())):
                standing.setdefault((event.mode, event.channel), event)
                if event.kind == "alarm_cleared":
                    del standing[event.mode, event.channel]
        return [*starmap(Event, highest), *standing.values()]

    def means(self, series: Series, stream: str, start_s: float, end_s: float) -> Iterator[Row]:
        """Summary rows, the finest there are, for the times whose single values were trimmed."""
        with self._open() as connection:
            view = _View(connection, stream, start_s, end_s)
            pieces = view.pieces(series, 0)[1:]
            rows = (in_pages(connection, series.summary_columns(), piece) for piece in pieces)
            yield from heapq.merge(*rows, key=FIRST_S)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            uri = f"{self.path.absolute().as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
                schema.format_of(connection, self.path)
                connection.execute("PRAGMA temp_store = MEMORY")
                if not connection.execute("PRAGMA table_info(trend)").fetchall():  # format 1
                    connection.execute(f"CREATE TEMP TABLE trend (id, {schema.COLUMNS['trend']})")
                yield connection
        except sqlite3.Error as error:
            raise OSError(f"The history {self.path} cannot be read: {error}.") from error


def _trends(rows: Iterable[Row], names: dict[int, str]) -> Iterator[Trend]:
    for (time_s, start_s, stop_s, file, context), own in groupby(rows, itemgetter(0, 2, 3, 4, 5)):
        modes, limits, issued_s = [], [], stop_s
        for row in own:
            mode, hz, std_hz, damping, compensated_hz, amplitude, baseline_hz, limit = row[6:]
            rest = compensated_hz, names.get(mode), amplitude
            modes.append(Mode(mode, hz, std_hz, damping, (), *rest))
            limits += [Limit(mode, baseline_hz, limit)] if baseline_hz else []
            issued_s = row[1]
        yield Trend(
            time_s, issued_s, start_s, stop_s, (*modes,), json.loads(context), file, (*limits,)
        )


class _View:
    """One stream over one range of time. No text of a user's is ever part of its queries."""

    def __init__(
        self, connection: sqlite3.Connection, stream: str, start_s: float, end_s: float
    ) -> None:
        found = connection.execute("SELECT id FROM streams WHERE name = ?", [stream]).fetchone()
        self._connection, self._whose = connection, f"stream = {found[0] if found else 0}"
        self._start_s, self._end_s = float(max(start_s, -NEVER_S)), float(min(end_s, NEVER_S))
        self._span_s = max(self._end_s - self._start_s, 1e-3)
        self._width_s = max(width for width in WIDTHS_S if width * FEWEST_POINTS <= self._span_s)

    def select(self, name: str, condition: str = "true", width_s: int = 0) -> Selection:
        table, condition = schema.table(name, width_s), f"{self._whose} AND {condition}"
        return Selection(table, condition, self._start_s - width_s, self._end_s, width_s)

    def extent(self) -> tuple[float, float] | None:
        ends = self._ends(self.select("tracks", "settled = 0"))
        ends += self._ends(self.select("spectra")) + self._ends(self.select("events"))
        ends += self._ends(self.select("trend"))
        for series in (TRACKS, ERRORS):
            ends += self._ends(self.select(series.name, width_s=WIDTHS_S[-1]))
        return (min(ends), max(ends)) if ends else None

    def nearest(self, *, before: bool) -> float | None:
        """The nearest time of a spectrum or a settled value on that side of the range."""
        side, order, end = ("<", "DESC", "last_s") if before else (">", "ASC", "first_s")
        sources = [("spectra", "time_s", "time_s")] + [
            (schema.table(name, width_s), "start_s", time)
            for name, time in (("spectra", "time_s"), ("tracks", end))
            for width_s in schema.ROLLUP_WIDTHS_S
        ]
        found = [
            time_s
            for table, indexed, time in sources
            for (time_s,) in self._connection.execute(
                f"SELECT {time} FROM {table} WHERE {self._whose} AND {indexed} {side} :edge "
                f"AND {time} {side} :edge ORDER BY {indexed} {order} LIMIT 1",
                {"edge": self._start_s if before else self._end_s},
            )
        ]
        return (max if before else min)(found, default=None)

    def pieces(self, series: Series, finest_s: int) -> list[Selection]:
        """Ever coarser selections: each has the rows whose beginning all finer ones have lost.

        That is asked row by row. The cap trims by arrival, so after a wrong clock the times that
        a table still has are no single span.
        """
        pieces, lost = [], list[str]()
        for width_s in WIDTHS_S[WIDTHS_S.index(finest_s) :]:
            table = schema.table(series.name, width_s)
            if width_s:
                within = f"last_s >= {self._start_s - SLACK_S}"
                conditions = " AND ".join([within, *lost]).replace("{row}", table)
                pieces.append(self.select(series.name, conditions, width_s))
                begins = f"start_s = {schema.floor(width_s, '{row}.first_s')}"
                begins += f" AND first_s <= {{row}}.first_s AND {series.key} = {{row}}.{series.key}"
            else:
                pieces.append(self.select(series.name, series.rolled_up))
                begins = f"{series.rolled_up} AND time_s = {{row}}.first_s"
            lost.append(f"NOT EXISTS (SELECT 1 FROM {table} WHERE {self._whose} AND {begins})")
        return pieces

    def summaries(self, series: Series, points: int) -> list[Row]:
        pieces = self.pieces(series, self._width_s)
        rows = [row for piece in pieces for row in self._grouped(series, piece, points)]
        return sorted(rows, key=FIRST_S)

    def unsettled(self) -> list[Row]:
        """Each mode's live values after its last settled one. The modes' lags differ."""
        settled = self.select("tracks", "settled = 1")
        recent = f"SELECT mode, time_s {settled} ORDER BY time_s DESC LIMIT {ROWS_WITHIN_A_LAG}"
        last = dict(self._fetch(f"SELECT mode, max(time_s) FROM ({recent}) GROUP BY 1", 2, settled))
        cases = "".join(f"WHEN mode = {mode} THEN time_s >= {last[mode]} " for mode in last)
        live = self.select("tracks", f"settled = 0 AND CASE {cases} WHEN true THEN true END")
        start_s = min(last.values(), default=self._start_s)
        return self._grouped(TRACKS, replace(live, start_s=start_s), TRACK_POINTS)

    def spectra(self) -> list[PackedSpectrum]:
        """Each stretch of the plot takes its spectrum from the finest table that has one."""
        rows: dict[float, Row] = {}
        stretch = self._stretch(self.select("spectra"), SPECTRA)
        for width_s in WIDTHS_S[WIDTHS_S.index(self._width_s) :]:
            within = f"+time_s BETWEEN {self._start_s} AND {self._end_s}"
            found = self.select("spectra", within, width_s)
            query = (
                f"SELECT {stretch}, min(time_s), low_hz, high_hz, peak_db, hex(depths) {found} "
                "GROUP BY 1"
            )
            for key, *row in self._fetch(query, 6, found):
                rows.setdefault(key, row)
        return [
            PackedSpectrum._make((*row[:4], bytes.fromhex(row[4])))
            for row in sorted(map(tuple, rows.values()))
        ]

    def events(self) -> tuple[list[Json], int]:
        """The events to show, and how many more there are."""
        events = self.select("events")
        kinds = dict(self._fetch(f"SELECT kind, count(*) {events} GROUP BY kind", 2, events))
        rows = [row for kind in kinds for row in self._newest(events, kind)]
        return sorted(rows, key=itemgetter("time_s")), sum(kinds.values()) - len(rows)

    def trend(self) -> Json:
        """Of about STRETCHES at the most, and always the newest."""
        rows = self.select("trend")
        times = f"SELECT DISTINCT time_s {rows}"
        ((count,),) = self._fetch(f"SELECT count(*) FROM ({times})", 1, rows)
        numbered = f"SELECT time_s, row_number() OVER (ORDER BY time_s) AS n FROM ({times})"
        rank = f"n * {GOLDEN!r} - CAST(n * {GOLDEN!r} AS INTEGER)"
        share = STRETCHES / max(count, 1)
        chosen = f"SELECT time_s FROM ({numbered}) WHERE n = {count} OR {rank} < {share!r}"
        columns = schema.COLUMNS["trend"].removeprefix("stream, ")
        query = f"SELECT {columns} FROM trend WHERE {self._whose} AND time_s IN ({chosen})"
        found = self._fetch(f"{query} ORDER BY time_s, id", columns.count(",") + 1, rows)
        alarms = self._newest(self.select("events"), "alarm")
        return describe_trend(_trends(found, self.names()), count) | {"alarms": alarms}

    def _newest(self, events: Selection, kind: str) -> list[Json]:
        query = (
            f"SELECT {', '.join(EVENT_FIELDS)} {events} AND kind = :kind "
            f"ORDER BY time_s DESC LIMIT {EVENTS_OF_A_KIND}"
        )
        rows = self._fetch(query, len(EVENT_FIELDS), events, kind=kind)
        return [dict(zip(EVENT_FIELDS, row, strict=True)) for row in rows]

    def names(self) -> dict[int, str]:
        query = f"SELECT mode, name FROM mode_names WHERE {self._whose} AND name NOTNULL"
        return dict(at_once(self._connection, query, 2))

    def singles(self, table: str, condition: str = "true") -> Iterator[Row]:
        columns = schema.readable_columns(self._connection, table)
        return in_pages(self._connection, columns, self.select(table, condition))

    def _grouped(self, series: Series, rows: Selection, points: int) -> list[Row]:
        columns = series.summary_of_rollups() if rows.width_s else series.summary_of_single_values()
        query = f"SELECT {columns} {rows} GROUP BY {self._stretch(rows, points)}, {series.key}"
        return self._fetch(query, 1 + len(SUMMARY) + len(series.values), rows)

    def _stretch(self, rows: Selection, points: int) -> str:
        """Whole rollup rows go into each point. The steps stand still while the range slides."""
        step_s, width_s = float(f"{self._span_s / points:.3g}"), rows.width_s
        return schema.floor(math.ceil(step_s / width_s) * width_s if width_s else step_s, rows.time)

    def _ends(self, selection: Selection) -> list[float]:
        """The first and last time, if any, whatever the range. The index finds them."""
        rows = f"FROM {selection.table} WHERE {selection.condition}"
        ends = [
            f"SELECT {end}({time}) {rows} AND start_s = (SELECT {end}(start_s) {rows})"
            if selection.width_s
            else f"SELECT {end}(time_s) {rows}"
            for end, time in (("min", "first_s"), ("max", "last_s"))
        ]
        found = self._connection.execute("SELECT ({}), ({})".format(*ends)).fetchone()
        return [time_s for time_s in found if time_s is not None]

    def _fetch(self, query: str, width: int, rows: Selection, **others: str) -> list[Any]:
        return at_once(self._connection, query, width, rows.parameters() | others)
