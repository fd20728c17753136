"""The history's tables. Rows are numbered as they arrive, so the oldest go first on any clock."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

from modetrack.series import ERROR_VALUES, LIMITS, SUMMARY, TRACK_VALUES, VALUES
from modetrack_sources.errors import InputError

FILE_NAME = "history.sqlite"
VERSION = 2

# Each width divides the next, and is so near it that no plot reads over 4,000 rows of a mode.
ROLLUP_WIDTHS_S = (5, 60, 900, 10800)


@dataclass(frozen=True, slots=True)
class Series:
    """A table of single values, and its rollups: `tracks`, `tracks_5s`, `tracks_60s` and so on."""

    name: str
    key: str
    values: tuple[str, ...]
    rolled_up: str = "true"  # which rows the rollups take

    def summary_columns(self) -> str:
        return ", ".join((self.key, *SUMMARY, *self.values))

    def summary_of_single_values(self) -> str:
        first, means = self.values[0], ", ".join(f"avg({value})" for value in self.values)
        times = "count(*), min(time_s), max(time_s)"
        return f"{self.key}, {times}, min({first}), max({first}), {means}"

    def summary_of_rollups(self) -> str:
        means = ", ".join(f"sum({v} * count) / sum(count * ({v} NOTNULL))" for v in self.values)
        times = "sum(count), min(first_s), max(last_s)"
        return f"{self.key}, {times}, min(lowest), max(highest), {means}"


def table(name: str, width_s: int) -> str:
    return f"{name}_{width_s}s" if width_s else name


TRACKS = Series("tracks", "mode", TRACK_VALUES, rolled_up="settled = 1")
ERRORS = Series("errors", "channel", ERROR_VALUES)

# These events are trimmed last. When their turn comes, their ids are lowered by this, below zero.
LASTING_KINDS, LASTING_OFFSET = ("alarm", "alarm_cleared", "relearning"), 2**62

TREND_VALUES = (*VALUES, *LIMITS)
SPECTRUM_COLUMNS = "time_s, low_hz, high_hz, peak_db, depths"
COLUMNS = {
    "tracks": f"stream, settled, time_s, issued_s, mode, {', '.join(TRACK_VALUES)}, "
    "amplitude, held",
    "errors": f"stream, time_s, issued_s, channel, {', '.join(ERROR_VALUES)}",
    "spectra": f"stream, {SPECTRUM_COLUMNS}",
    "events": "stream, time_s, issued_s, kind, detail, mode, channel, samples",
    "trend": "stream, time_s, issued_s, start_s, stop_s, file, context, mode, "
    f"{', '.join(TREND_VALUES)}",
}
TREND_ROW_BYTES = 200  # the trend is never trimmed, and comes on top of the cap

# With its index entries. These only decide which table is the largest; the cap counts real pages.
ROW_BYTES = {"tracks": 90, "errors": 100, "spectra": 280, "events": 180} | {
    table(name, width_s): size
    for name, size in (("tracks", 100), ("errors", 130), ("spectra", 280))
    for width_s in ROLLUP_WIDTHS_S
}


def creation() -> str:
    statements = [
        "CREATE TABLE streams (id INTEGER PRIMARY KEY, name TEXT UNIQUE)",
        "CREATE TABLE mode_names (stream, mode, name, PRIMARY KEY (stream, mode)) WITHOUT ROWID",
    ]
    statements += map(single_values, COLUMNS)
    statements.append("CREATE INDEX events_by_kind ON events (stream, kind, time_s)")
    for width_s in ROLLUP_WIDTHS_S:
        head = "id INTEGER PRIMARY KEY, stream, start_s"
        statements += [
            f"CREATE TABLE {table(series.name, width_s)} ({head}, {series.summary_columns()}, "
            f"UNIQUE (stream, start_s, {series.key}))"
            for series in (TRACKS, ERRORS)
        ]
        statements.append(
            f"CREATE TABLE spectra_{width_s}s "
            f"({head}, {SPECTRUM_COLUMNS}, UNIQUE (stream, start_s))"
        )
    return "; ".join(["BEGIN", *statements, f"PRAGMA user_version = {VERSION}", "COMMIT"])


def single_values(name: str) -> str:
    order = "settled, time_s" if name == "tracks" else "time_s"
    return (
        f"CREATE TABLE IF NOT EXISTS {name} (id INTEGER PRIMARY KEY, {COLUMNS[name]}); "
        f"CREATE INDEX IF NOT EXISTS {name}_by_time ON {name} (stream, {order})"
    )


def upgrade() -> str:
    """From format 1. SQLite adds a column without touching a row, so this takes no time."""
    added = (f"ALTER TABLE tracks ADD COLUMN {column}" for column in ("amplitude", "held"))
    return "; ".join(
        ["BEGIN", *added, single_values("trend"), f"PRAGMA user_version = {VERSION}", "COMMIT"]
    )


def readable_columns(connection: sqlite3.Connection, table: str) -> str:
    """All but the stream. Those that a file of an earlier format lacks read as NULL."""
    present = {name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")}
    return ", ".join(name if name in present else "NULL" for name in COLUMNS[table].split(", ")[1:])


def rollups(name: str) -> list[str]:
    """Statements that add to each rollup the named table's rows whose id exceeds `:last_id`."""
    if name == "spectra":  # a rollup keeps the first spectrum of each stretch
        return [
            f"INSERT OR IGNORE INTO spectra_{width_s}s SELECT NULL, stream, {floor(width_s)}, "
            f"{SPECTRUM_COLUMNS} FROM spectra WHERE id > :last_id"
            for width_s in ROLLUP_WIDTHS_S
        ]
    series = {"tracks": TRACKS, "errors": ERRORS}.get(name)
    if series is None:
        return []
    # The single values are grouped once, at the finest width, and every rollup takes the groups.
    fresh = f"temp.fresh_{name}"
    return [
        f"CREATE TABLE IF NOT EXISTS {fresh} (stream, {series.summary_columns()})",
        f"INSERT INTO {fresh} SELECT stream, {series.summary_of_single_values()} FROM {name} "
        f"NOT INDEXED WHERE id > :last_id AND {series.rolled_up} "
        f"GROUP BY {floor(ROLLUP_WIDTHS_S[0])}, stream, {series.key}",
        *(_merge(series, fresh, width_s) for width_s in ROLLUP_WIDTHS_S),
        f"DELETE FROM {fresh}",
    ]


def floor(width_s: float, column: str = "time_s") -> str:
    """The start of a time's stretch. Not every build of SQLite has floor(), and CAST truncates."""
    quotient = f"{column} / {float(width_s)!r}"
    whole = f"CAST({quotient} AS INTEGER)"
    return f"({whole} - ({quotient} < {whole})) * {width_s!r}"


def _merge(series: Series, fresh: str, width_s: int) -> str:
    merged = {
        "count": "count + excluded.count",
        "first_s": "min(first_s, excluded.first_s)",
        "last_s": "max(last_s, excluded.last_s)",
        "lowest": "min(lowest, excluded.lowest)",
        "highest": "max(highest, excluded.highest)",
    } | {
        value: f"({value} * count + excluded.{value} * excluded.count) / (count + excluded.count)"
        for value in series.values
    }
    updates = ", ".join(
        f"{name} = coalesce({merge}, {name}, excluded.{name})" for name, merge in merged.items()
    )
    return (
        f"INSERT INTO {table(series.name, width_s)} "
        f"SELECT NULL, stream, {floor(width_s, 'first_s')}, "
        f"{series.summary_columns()} FROM {fresh} WHERE true "
        f"ON CONFLICT (stream, start_s, {series.key}) DO UPDATE SET {updates}"
    )


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """0 if the file is not set up. One that a later release wrote is refused."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {VERSION}. "
            "Upgrade modetrack, or use another state folder."
        )
    return int(version)
