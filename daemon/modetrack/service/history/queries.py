"""Ways of fetching rows that neither slow the daemon nor are slowed by it."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

PAGE_ROWS = 20_000


@dataclass(frozen=True, slots=True)
class Selection:
    """Rows that lie together in a table's index. As text, it is a query's FROM and WHERE."""

    table: str
    condition: str
    start_s: float
    end_s: float
    width_s: int = 0  # of a rollup

    @property
    def time(self) -> str:
        return "start_s" if self.width_s else "time_s"

    def __str__(self) -> str:
        within = f"{self.time} BETWEEN :start_s AND :end_s"
        return f"FROM {self.table} WHERE {self.condition} AND {within}"

    def parameters(self) -> dict[str, float]:
        return {"start_s": self.start_s, "end_s": self.end_s}


def at_once(
    connection: sqlite3.Connection, query: str, width: int, parameters: dict[str, Any] | None = None
) -> list[Any]:
    """Rows of `width` columns, to 15 digits. One by one, each would wait for Python's lock."""
    names = [f"c{i}" for i in range(width)]
    finite = ", ".join(f"nullif({name}, 9e999)" for name in names)
    (text,) = connection.execute(
        f"WITH found({', '.join(names)}) AS ({query}) "
        f"SELECT group_concat(json_array({finite}), char(10)) FROM found",
        parameters or {},
    ).fetchone()
    # Line by line, since one long call would keep the lock from the processing thread.
    return [json.loads(line) for line in text.split("\n")] if text else []


def in_pages(
    connection: sqlite3.Connection, columns: str, rows: Selection
) -> Iterator[Sequence[Any]]:
    """Exact values, in short reads: one long read would keep the write-ahead log growing."""
    query = (
        f"SELECT {rows.time}, id, {columns} {rows} AND ({rows.time} > :start_s OR id > :id) "
        f"ORDER BY {rows.time}, id LIMIT {PAGE_ROWS}"
    )
    last_id = -(2**63)
    while page := connection.execute(query, rows.parameters() | {"id": last_id}).fetchall():
        yield from (row[2:] for row in page)
        rows, last_id = replace(rows, start_s=page[-1][0]), page[-1][1]
