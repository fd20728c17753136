"""When a dated record is sent again, store only the rows that its earlier tries did not."""

import sqlite3
from collections import deque
from dataclasses import dataclass
from math import inf

NEAR_S = 5.0  # a second analysis does not issue its values at the very same times
REMEMBERED = 10_000  # records, of all streams
CREATION = (
    "CREATE TABLE IF NOT EXISTS records "
    "(id INTEGER PRIMARY KEY, stream, time_s, checksum, UNIQUE (stream, time_s, checksum))"
)
_GOES_ON = f"old.time_s BETWEEN new.time_s AND new.time_s + {NEAR_S}"
_NEAR = f"old.time_s BETWEEN new.time_s - {NEAR_S} AND new.time_s + {NEAR_S}"
_COVERS = {
    "tracks": f"old.settled = new.settled AND {_GOES_ON}",
    "errors": _GOES_ON,
    "spectra": _GOES_ON,
    "trend": _NEAR,
    "events": f"{_NEAR} AND (old.kind, old.mode, old.channel, old.samples) "
    "IS (new.kind, new.mode, new.channel, new.samples)",
}

Opening = tuple[float, int]  # the time of a record's first sample, and a checksum of that sample
Ids = dict[str, int]  # by table


@dataclass(frozen=True, slots=True)
class _Run:
    stream: str
    opening: Opening | None
    rows_before: Ids  # of those that wait to be written


@dataclass(slots=True)
class Resend:
    """Its rows have the ids after `before`, up to `until` if it has ended."""

    stream: str
    before: Ids
    until: Ids | None = None

    def remove_repeats(
        self, connection: sqlite3.Connection, table: str, stream_id: int, last_id: int
    ) -> None:
        """Among its rows after `last_id`."""
        connection.execute(
            f"DELETE FROM {table} AS new NOT INDEXED "
            "WHERE id > max(:before, :last) AND id <= :until AND stream = :stream AND EXISTS "
            f"(SELECT 1 FROM {table} AS old INDEXED BY {table}_by_time "
            f"WHERE old.stream = :stream AND old.id <= :before AND {_COVERS[table]})",
            {
                "stream": stream_id,
                "before": self.before[table],
                "until": self.until[table] if self.until else inf,
                "last": last_id,
            },
        )


class Resends:
    def __init__(self) -> None:
        self._begun: deque[_Run] = deque(maxlen=REMEMBERED)  # since the last commit
        self._active: dict[str, Ids] = {}  # by stream: the last ids from before its resend

    def begin(self, stream: str, opening: Opening | None, waiting: Ids) -> None:
        self._begun.append(_Run(stream, opening, waiting))

    def note_dropped(self, table: str, rows: int) -> None:
        for run in self._begun:
            run.rows_before[table] = max(run.rows_before[table] - rows, 0)

    def find(self, connection: sqlite3.Connection, last: Ids) -> list[Resend]:
        """Those that have rows among the waiting ones, which will follow the `last` ids."""
        found = [Resend(stream, before) for stream, before in self._active.items()]
        going = {resend.stream: resend for resend in found}
        for run in self._begun:
            before = {table: last[table] + rows for table, rows in run.rows_before.items()}
            if ended := going.pop(run.stream, None):
                ended.until = before
            insert = "INSERT OR IGNORE INTO records VALUES (NULL, ?, ?, ?)"
            if run.opening and not connection.execute(insert, [run.stream, *run.opening]).rowcount:
                going[run.stream] = Resend(run.stream, before)
                found.append(going[run.stream])
        if self._begun:
            newest = "SELECT max(id) FROM records"
            connection.execute(f"DELETE FROM records WHERE id <= ({newest}) - {REMEMBERED}")
        return found

    def committed(self, found: list[Resend]) -> None:
        self._begun.clear()
        self._active = {resend.stream: resend.before for resend in found if not resend.until}

    def forget_ids(self) -> None:
        self._active.clear()
