"""JSON messages as a table. A row is a list of values, or an object with a key for each."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from modetrack_sources.errors import InputError
from modetrack_sources.files import cells
from modetrack_sources.files.table import Chunk, Table, ignored, note_once
from modetrack_sources.files.text import LIVE_LINES
from modetrack_sources.files.timebase import time_name
from modetrack_sources.limits import MAX_CHANNELS

MAX_DEPTH = 8

Row = dict[str | int, Any]  # by key, or by position


def json_table(messages: Iterator[bytes | None]) -> Table:
    """The first rows decide the columns. Later, whatever cannot be read is a missing row."""
    head: list[Row] = []
    notes: list[str] = []
    while len(head) < LIVE_LINES:
        message = next(messages)
        head += _rows_or_gap(message, notes) if head else _rows(message or b"")
    keys = list(dict.fromkeys(key for row in head for key in row))
    if len(keys) > MAX_CHANNELS:
        raise InputError(f"has rows of {len(keys):,} values; the limit is {MAX_CHANNELS:,}.")
    kinds = {key: {_kind(row[key]) for row in head if key in row} for key in keys}
    used = [key for key in keys if kinds[key] & {"number", "iso"}]
    if not used:
        raise InputError("has no numbers in its JSON. Send a number for each channel.")
    notes += ignored("Keys that hold no numbers", (str(key) for key in keys if key not in used))
    timed, known = {key for key in used if "iso" in kinds[key]}, set(keys)

    def values_of(row: Row) -> list[float]:
        if 0 in row and row.keys() != known:  # its values may have moved to other places
            note_once(notes, "Rows of another length", "count as missing.")
            row = {}
        if not row.keys() <= known:
            note_once(notes, "Keys that the first rows lacked", "are ignored.")
        return [_number(row.get(key), key in timed) for key in used]

    def chunks() -> Iterator[Chunk]:
        rows = head
        for message in chain([b""], messages):
            rows += _rows_or_gap(message, notes)
            if message == b"":
                values, rows = np.array(list(map(values_of, rows))).reshape(-1, len(used)), []
                yield from (Chunk(values, 0.0), Chunk(values[:0], 0.0))  # no more for now

    names = [key if isinstance(key, str) else "" for key in used]
    names = [time_name(n) if key in timed else n for n, key in zip(names, used, strict=True)]
    return Table(names, chunks, ["s" * (key in timed) for key in used], notes=notes)


def _rows_or_gap(message: bytes | None, notes: list[str]) -> list[Row]:
    try:
        return [{}] if message is None else _rows(message)
    except InputError as error:
        note_once(notes, "A message", f"{error} Each such one counts as a missing row.")
        return [{}]


def _rows(message: bytes) -> list[Row]:
    try:
        try:
            values = [json.loads(message)]
        except ValueError:  # one value on each line
            values = [json.loads(line) for line in message.splitlines() if line.strip()]
    except (ValueError, RecursionError) as error:
        raise InputError(f"has broken JSON ({error}).") from None
    return [_flat(row) for value in values for row in _listed(value)]


def _listed(value: Any) -> list[Any]:
    """A row, a list of rows, or an object that holds one such list."""
    inside = value.values() if isinstance(value, dict) else [value]
    lists = [v for v in inside if v and isinstance(v, list) and isinstance(v[0], list | dict)]
    return lists[0] if len(lists) == 1 else [value] * (value not in ([], {}))


def _flat(row: Any, prefix: str = "", depth: int = 0) -> Row:
    if not isinstance(row, dict):
        return dict(enumerate(row if isinstance(row, list) else [row]))
    flat: Row = {}
    for key, value in row.items():
        if isinstance(value, dict) and depth < MAX_DEPTH:
            flat |= _flat(value, f"{prefix}{key}.", depth + 1)
        elif isinstance(value, list) and any(type(item) in (int, float) for item in value):
            raise InputError(
                f"has a list of numbers under {key[:40]!r}, which could be channels or samples. "
                "Send a list of rows, or one number for each key."
            )
        else:
            flat[prefix + key] = value
    return flat


def _kind(value: Any) -> str:
    if isinstance(value, str):
        return cells.kind(value)
    return "number" if type(value) in (int, float) else "missing"


def _number(value: Any, is_time: bool) -> float:
    if type(value) in (int, float, str):
        with suppress(ValueError, OverflowError):
            return cells.iso_time(str(value)) if is_time else float(value)
    return math.nan
