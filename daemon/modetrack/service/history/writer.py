"""Writes the history, keeps it under its cap, and carries on when the disk is full."""

import json
import os
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from modetrack.results import Errors, Event, Modes, Result, Spectrum, Trend
from modetrack.service.history import resends, schema
from modetrack.web.timeline import pack
from modetrack.web.trend import trend_values

log = structlog.get_logger()

HELD_ROWS = 20_000  # of each table while writing fails; every commit tries them again
LOG_BYTES = 64_000_000  # the most of the cap that is left to SQLite's write-ahead log
PAGE_BYTES = 4096
LARGEST_INTEGER = 2**63 - 1
RELEASED_PAGES = 2000  # by each commit, while the file is over the cap
LASTING_SHARE = 0.25  # of the cap; no real alarms come near it
TRIM_ROWS = 2000  # at one go, which takes a few milliseconds

# Python takes its lock back after each statement, which can take 5 ms beside a busy thread.
ROWS_PER_STATEMENT = (256, 16, 1)

_WIDTHS = {table: columns.count(",") + 1 for table, columns in schema.COLUMNS.items()}
_KIND = schema.COLUMNS["events"].split(", ").index("kind")
_ROLLUPS = {table: schema.rollups(table) for table in schema.COLUMNS}


class History:
    """`add` only queues, so one thread may add while another commits."""

    def __init__(self, folder: Path, *, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.problem: str | None = None
        self.dropped_rows = self._lost_files = 0
        self._path = folder / schema.FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._queue: deque[Callable[[], None]] = deque()
        self._resends = resends.Resends()
        self._cells: dict[str, list[Any]] = {table: [] for table in schema.COLUMNS}
        self._names: dict[tuple[str, int], str | None] = {}  # of modes that have or had one
        self._renamed: set[tuple[str, int]] = set()
        self._stream_ids: dict[str, int] = {}
        folder.mkdir(parents=True, exist_ok=True)
        self.commit()

    @property
    def healthy(self) -> bool:
        return self.problem is None

    @property
    def losses(self) -> int:
        return self.dropped_rows + self._lost_files

    @property
    def size_bytes(self) -> int:
        size = 0
        for path in self._files():
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    def add(self, stream: str, results: Sequence[Result]) -> None:
        if results:
            self._queue.append(partial(self._tabulate, stream, results))

    def begin_run(self, stream: str, opening: resends.Opening | None) -> None:
        """If a run has had this `opening` before, times that have rows get no more from it."""
        self._queue.append(lambda: self._resends.begin(stream, opening, self._waiting()))

    def commit(self) -> None:
        """Write what was added. If that fails, hold the newest rows and say why in `problem`."""
        for _ in range(len(self._queue)):
            self._queue.popleft()()
        if self._connection and not os.path.exists(self._path):  # noqa: PTH110 - Path's can raise
            self._lost_files += 1
            self._disconnect()  # it was deleted to make room, which only closing it frees
        try:
            self._write(self._connection or self._open())
        except sqlite3.Error as error:
            self._fail(error)
        else:
            if self.problem:
                _tell(log.info, "history_resumed", dropped_rows=self.dropped_rows)
            self.problem = None

    def sync(self) -> None:
        """Make what was committed outlast a power cut."""
        if self._connection and not self.problem:
            try:
                # Only a commit that writes is flushed, and it takes the log before it along.
                self._connection.executescript(
                    f"PRAGMA synchronous = FULL; PRAGMA user_version = {schema.VERSION}"
                )
            except sqlite3.Error as error:
                self._fail(error)
            if self._connection:
                self._connection.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self.commit()
        self._disconnect()

    def _waiting(self) -> dict[str, int]:
        return {table: len(cells) // _WIDTHS[table] for table, cells in self._cells.items()}

    def _tabulate(self, stream: str, results: Sequence[Result]) -> None:
        """Lay results out as cells, row after row, in the order of `schema.COLUMNS`."""
        tracks, errors, spectra, events, trend = self._cells.values()
        for result in results:
            time_s, issued_s = result.time_s, result.issued_s
            if isinstance(result, Modes):
                settled = 1 if result.kind == "settled" else 0
                for mode in result.modes:
                    tracks += stream, settled, time_s, issued_s, mode.mode, mode.frequency_hz
                    tracks += mode.frequency_std_hz, mode.damping_ratio, mode.compensated_hz
                    tracks += mode.amplitude, 1 if mode.held else 0
                    if not settled and self._names.get(key := (stream, mode.mode)) != mode.name:
                        self._names[key] = mode.name
                        self._renamed.add(key)
            elif isinstance(result, Trend):
                read = {name: value for name, value in result.context.items() if value == value}
                stretch = result.start_s, result.stop_s, result.file, json.dumps(read)
                for mode, values in zip(result.modes, trend_values(result), strict=True):
                    trend += stream, time_s, issued_s, *stretch, mode.mode, *values
            elif isinstance(result, Errors):
                for error in result.channels:
                    errors += stream, time_s, issued_s, error.channel, error.relative_error
                    errors += error.rmse, error.expected_error, result.novelty
            elif isinstance(result, Spectrum) and (packed := pack(result)):
                spectra += stream, *packed
            elif isinstance(result, Event):
                events += stream, time_s, issued_s, result.kind, result.detail
                events += result.mode, result.channel, min(result.samples, LARGEST_INTEGER)

    def _open(self) -> sqlite3.Connection:
        # A short timeout: another program's lock is waited out by later commits.
        connection = sqlite3.connect(
            self._path, timeout=0.1, isolation_level=None, check_same_thread=False
        )
        try:
            self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        version = schema.format_of(connection, self._path)
        log_bytes = self._log_bytes() // 4  # it overshoots by one commit
        connection.executescript(
            f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; "
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY; "
            f"PRAGMA cache_size = -16000; PRAGMA journal_size_limit = {log_bytes}; "
            f"PRAGMA wal_autocheckpoint = {log_bytes // PAGE_BYTES}"
        )
        if version < schema.VERSION:
            connection.executescript(schema.upgrade() if version else schema.creation())
        connection.execute(resends.CREATION)
        named = (
            "SELECT streams.name, mode, mode_names.name FROM mode_names JOIN streams ON stream = id"
        )
        self._renamed = set(self._names)  # the file may be a new one
        self._names = {(s, mode): name for s, mode, name in connection.execute(named)} | self._names

    def _write(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        last = {table: _last_id(connection, table) for table in self._cells}
        runs, waiting = self._resends.find(connection, last), self._waiting()
        for table in filter(waiting.get, waiting):
            self._insert(connection, table)
            for resend in runs:
                stream_id = self._id(connection, resend.stream)
                resend.remove_repeats(connection, table, stream_id, last[table])
            for statement in _ROLLUPS[table]:
                connection.execute(statement, {"last_id": last[table]})
        connection.executemany(
            "REPLACE INTO mode_names VALUES (?, ?, ?)",
            [(self._id(connection, s), mode, self._names[s, mode]) for s, mode in self._renamed],
        )
        self._trim(connection, sum(waiting.values()))
        connection.execute("COMMIT")
        self._renamed.clear()
        self._resends.committed(runs)
        for cells in self._cells.values():
            cells.clear()
        if _pragma(connection, "page_count") * PAGE_BYTES > self.max_bytes - self._log_bytes():
            # The cap was lowered. Only a script runs this pragma to its end.
            connection.executescript(f"PRAGMA incremental_vacuum({RELEASED_PAGES})")

    def _insert(self, connection: sqlite3.Connection, table: str) -> None:
        cells, width = self._cells[table].copy(), _WIDTHS[table]
        ids = {stream: self._id(connection, stream) for stream in dict.fromkeys(cells[::width])}
        cells[::width] = map(ids.__getitem__, cells[::width])
        done = 0
        for rows in ROWS_PER_STATEMENT:
            marks = ",".join([f"(NULL{',?' * width})"] * rows)
            while len(cells) - done >= rows * width:
                part = cells[done : (done := done + rows * width)]
                connection.execute(f"INSERT INTO {table} VALUES {marks}", part)

    def _id(self, connection: sqlite3.Connection, stream: str) -> int:
        if stream not in self._stream_ids:
            connection.execute("INSERT OR IGNORE INTO streams (name) VALUES (?)", [stream])
            found = connection.execute("SELECT id FROM streams WHERE name = ?", [stream])
            (self._stream_ids[stream],) = found.fetchone()
        return self._stream_ids[stream]

    def _trim(self, connection: sqlite3.Connection, rows_added: int) -> None:
        """Take the oldest rows from whichever table is largest, so the coarse ones last longest."""
        allowance = 10 * (rows_added + TRIM_ROWS)  # a lowered cap is reached over many commits
        while allowance > 0 and _used_pages(connection) > self._most_pages():
            sizes = " UNION ALL ".join(
                f"SELECT '{table}' AS name, (SELECT min(id) FROM {table} WHERE id > 0) AS oldest, "
                f"(SELECT max(id) FROM {table}) AS newest, {size} AS size"
                for table, size in schema.ROW_BYTES.items()
            )
            table, oldest, rows = connection.execute(
                f"SELECT name, oldest, newest - oldest AS rows FROM ({sizes}) "
                "ORDER BY rows * size DESC LIMIT 1"
            ).fetchone()
            if not rows:
                return
            count = min(TRIM_ROWS, 1 + rows // 20)
            if table == "events":
                self._spare_alarms(connection, oldest, oldest + count)
            connection.execute(f"DELETE FROM {table} WHERE id > 0 AND id < ?", [oldest + count])
            allowance -= count

    def _spare_alarms(self, connection: sqlite3.Connection, first_id: int, end_id: int) -> None:
        """Move these events' alarms out of reach. Of too many, the stream with the most loses."""
        moved = connection.execute(
            f"UPDATE events NOT INDEXED SET id = id - {schema.LASTING_OFFSET} "
            f"WHERE id >= ? AND id < ? AND kind IN {schema.LASTING_KINDS}",
            [first_id, end_id],
        ).rowcount
        if not moved:
            return
        kept = "FROM events NOT INDEXED WHERE id < 0"
        counts = dict(connection.execute(f"SELECT stream, count(*) {kept} GROUP BY 1").fetchall())
        most = LASTING_SHARE * self._most_pages() * PAGE_BYTES / schema.ROW_BYTES["events"]
        if (excess := int(sum(counts.values()) - most)) > 0:
            connection.execute(
                "DELETE FROM events "
                f"WHERE id IN (SELECT id {kept} AND stream = ? ORDER BY id LIMIT ?)",
                [max(counts, key=counts.__getitem__), excess],
            )

    def _log_bytes(self) -> int:
        return min(LOG_BYTES, self.max_bytes // 3)

    def _most_pages(self) -> int:
        # A commit adds its rows before it trims, so it needs some room.
        return int(0.95 * (self.max_bytes - self._log_bytes()) / PAGE_BYTES)

    def _fail(self, error: sqlite3.Error) -> None:
        # The file stays open: on a full disk, readers could not make its shared memory again.
        if self._connection:
            with suppress(sqlite3.Error):
                self._connection.rollback()
        self._stream_ids.clear()
        for table, cells in self._cells.items():
            self.dropped_rows += (dropped := _drop_oldest(cells, table))
            self._resends.note_dropped(table, dropped)
        if not self.problem:
            _tell(log.error, "history_not_written", path=str(self._path), error=str(error))
        self.problem = f"The history is not being written: {error}."
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            self._set_aside()

    def _set_aside(self) -> None:
        """Keep a damaged file for `sqlite3 .recover`. The next commit starts a new one."""
        self._disconnect()
        self._lost_files += 1
        taken = {path.name.split("-")[1] for path in self._path.parent.glob("damaged-*-*")}
        number = 1 + max(map(int, filter(str.isdecimal, taken)), default=0)
        for path in self._files():
            with suppress(OSError):
                path.rename(path.with_name(f"damaged-{number}-{path.name}"))
        _tell(log.error, "history_damaged", kept_as=f"damaged-{number}-{self._path.name}")

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
        self._stream_ids.clear()
        self._resends.forget_ids()

    def _files(self) -> list[Path]:
        return [self._path.with_name(self._path.name + suffix) for suffix in ("", "-wal", "-shm")]


def _drop_oldest(cells: list[Any], table: str) -> int:
    """Keep the newest HELD_ROWS rows, and as many older alarms. Returns how many went."""
    width = _WIDTHS[table]
    excess = max(0, len(cells) // width - HELD_ROWS)
    older = (cells[row * width : (row + 1) * width] for row in range(excess * (table == "events")))
    alarms = [row for row in older if row[_KIND] in schema.LASTING_KINDS][-HELD_ROWS:]
    cells[: excess * width] = [cell for row in alarms for cell in row]
    return excess - len(alarms)


def _tell(level: Callable[..., object], event: str, **fields: object) -> None:
    with suppress(OSError):  # the log may be on the same full disk
        level(event, **fields)


def _last_id(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()[0])


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _used_pages(connection: sqlite3.Connection) -> int:
    """Less those of the trend."""
    used = _pragma(connection, "page_count") - _pragma(connection, "freelist_count")
    return used - _last_id(connection, "trend") * schema.TREND_ROW_BYTES // PAGE_BYTES
