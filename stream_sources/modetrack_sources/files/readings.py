"""Slow readings, such as a weather station's. Each row has its own date, and they need no rate."""

from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

import numpy as np

from modetrack_sources.block import Block, Floats
from modetrack_sources.days import DAY_S
from modetrack_sources.files.dates import with_one_time
from modetrack_sources.files.formats import TEXT, format_of, reader_of
from modetrack_sources.files.recording import channel_names
from modetrack_sources.files.table import blaming
from modetrack_sources.files.timebase import (
    DAY_NUMBERS,
    MAYBE_TIME_NAME,
    SURE_COUNTER_NAME,
    TIME_NAME,
    UNIX_TIMES,
    words,
)
from modetrack_sources.limits import MIN_RATE_HZ


def slow_readings(path: Path, *, follow: bool = False) -> Iterator[Block] | None:
    """One block a row. None unless it is text, with dated rows that are slower than any stream."""
    if not path.is_file():
        return None
    with blaming(path):
        if format_of(path) != TEXT:
            return None
        table = with_one_time(reader_of(TEXT)(path, follow=follow))
        chunks = (chunk.values for chunk in table.chunks() if len(chunk.values))
        head = next(chunks, np.empty((0, len(table.names))))
    names = list(map(words, table.names))
    times = [n for n, s in enumerate(names) if TIME_NAME.search(s) or MAYBE_TIME_NAME.fullmatch(s)]
    clocks = {
        n: clock
        for n in times
        if (clock := _slow_clock(head[:, n], names_a_date="date" in names[n]))
    }
    kept = [n for n, s in enumerate(names) if not (n in clocks or SURE_COUNTER_NAME.fullmatch(s))]
    if not (clocks and kept):
        return None
    column, (unit_s, zero_s) = next(iter(clocks.items()))
    channels = channel_names([table.names[n] for n in kept])

    def blocks() -> Iterator[Block]:
        with blaming(path):
            index = count()
            for row in chain(head, chain.from_iterable(chunks)):
                if UNIX_TIMES[0] < (time_s := float(row[column]) * unit_s + zero_s) < UNIX_TIMES[1]:
                    yield Block(row[None, kept], MIN_RATE_HZ, channels, next(index), time_s=time_s)

    return blocks()


def _slow_clock(times: Floats, *, names_a_date: bool) -> tuple[float, float] | None:
    """The seconds in its unit, and the Unix time of its zero."""
    times = np.sort(times[np.isfinite(times)])
    if len(times) < 2:
        return None
    clocks = [(unit_s, 0.0) for unit_s in (1.0, 1e-3, 1e-6, 1e-9)]
    for (low, high), (_, unix_day) in DAY_NUMBERS.items():
        if names_a_date and low < times[0] < high:  # else they may be seconds since a start
            clocks.append((DAY_S, -DAY_S * unix_day))
    for unit_s, zero_s in clocks:
        is_dated = UNIX_TIMES[0] < np.median(times) * unit_s + zero_s < UNIX_TIMES[1]
        if is_dated and np.median(np.diff(times)) * unit_s * MIN_RATE_HZ > 1:
            return unit_s, zero_s
    return None
