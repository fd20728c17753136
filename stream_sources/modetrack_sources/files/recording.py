"""A table read as blocks of samples, with a rate and with gaps where time jumps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, pairwise
from operator import attrgetter
from pathlib import Path

import numpy as np

from modetrack_sources.block import Block, Floats
from modetrack_sources.errors import InputError
from modetrack_sources.files.clock import rises
from modetrack_sources.files.dates import with_one_time
from modetrack_sources.files.gaps import GapFinder
from modetrack_sources.files.listing import date_in_name
from modetrack_sources.files.resampling import evened
from modetrack_sources.files.table import Chunk, Table, blaming, note_once
from modetrack_sources.files.timebase import UNIX_TIMES, find_timebase

HEAD_VALUES = 1 << 21  # the rate is measured over these (16 MB), so that no file is read twice
HEAD_ROWS = 1 << 17
FOLLOW_ROWS = 200  # a growing file must have these before its rate is measured
MAX_CHANNELS = 4096


class Recording:
    """An open time record. Time, counter and rate columns are not among its `channels`."""

    def __init__(self, path: Path, table: Table, rate_hz: float | None) -> None:
        if rate_hz is not None and not 0 < rate_hz < np.inf:
            raise InputError(f"cannot have a rate of {rate_hz}. Give --rate a positive number.")
        if len(table.names) > MAX_CHANNELS:
            raise InputError(
                f"has {len(table.names):,} columns; the limit is {MAX_CHANNELS:,}. "
                "Save it with one row per sample and one column per channel."
            )
        table = with_one_time(table)
        self.path, self._table = path, table
        rest = self._chunks()
        head = _head(rest)
        self._unread: Iterator[Chunk] | None = chain(head, rest)
        values = np.concatenate([chunk.values for chunk in head if chunk.pace == 1])
        self.head_bytes = values.nbytes  # held until they are read
        self._time = time = find_timebase(table, values, rate_hz)
        self._columns = [i for i in range(len(table.names)) if i not in time.not_channels]
        if not self._columns:
            raise InputError("has a time column but no channel. Export the measured values too.")

        self.rate_hz = time.rate_hz
        self.channels = channel_names([table.names[i] for i in self._columns])
        units = tuple(table.units[i] for i in self._columns) if table.units else ()
        self.units = units if any(units) else None
        self.notes = table.notes  # for the user; reading may add more
        self.fraction_read = 0.0
        self.count, self.midnights_s = table.count, table.midnights_s
        self.shows_gaps = time.clock is not None  # by a time or a count in each row
        self.least_gap = time.clock.least_gap if time.clock else 0.5  # samples; less is jitter
        # On the file's own clock, if it has one: the first sample, and the one after the last read.
        self.start_s = self.end_s = table.start_s
        if time.unit_s:
            row = int(np.argmax(~np.isnan(values[:, time.column])))
            self.start_s = self._seconds(values[row]) - row / self.rate_hz

    @property
    def is_dated(self) -> bool:
        """Whether `start_s` and `end_s` are Unix times."""
        return self.start_s is not None and UNIX_TIMES[0] < self.start_s < UNIX_TIMES[1]

    def date_by_name(self) -> bool:
        """If it has no date, take the one in its name. Returns whether it has one now."""
        if not self.is_dated and (date_s := date_in_name(self.path)):
            if self._time.unit_s and self.start_s is not None:
                self._time = replace(self._time, zero_s=self._time.zero_s + date_s - self.start_s)
            self.start_s = self.end_s = date_s
            self.least_gap = max(self.least_gap, self.rate_hz)  # a name has whole seconds
            self.midnights_s = None
            self.notes.append("Its date is the one in its name, as UTC unless that says otherwise.")
        return self.is_dated

    def keep_to(self, rate_hz: float) -> bool:
        """Give the samples at another record's rate, if it is near and they have their times."""
        if time := self._time.at(rate_hz):
            self._time, self.rate_hz = time, rate_hz
        return time is not None

    def blocks(self) -> Iterator[Block]:
        """The samples from the start. A jump in `index` is a gap; NaN is a missing value.

        They come at `rate_hz`, unless the format itself says that a later part has another rate.
        """
        chunks, self._unread = self._unread or self._chunks(), None
        index, elapsed_s, rate_hz = 0, 0.0, self.rate_hz
        with blaming(self.path):
            for values, fraction_read, lost_before, pace in self._unbroken(chunks):
                self.fraction_read = fraction_read
                index, elapsed_s = index + lost_before, elapsed_s + lost_before / rate_hz
                if not len(values):
                    continue
                if (rate_hz := pace * self.rate_hz) != self.rate_hz:
                    note_once(self.notes, "The rate changes", f"to {rate_hz:.7g} Hz on the way.")
                samples = values.take(self._columns, axis=1) if self._time.not_channels else values
                block = Block(samples, rate_hz, self.channels, index, units=self.units)
                index, elapsed_s = index + len(samples), elapsed_s + len(samples) / rate_hz
                if self._time.unit_s and not np.isnan(last_s := self._seconds(values[-1])):
                    self.end_s = last_s + 1 / rate_hz
                elif self.start_s is not None:
                    self.end_s = self.start_s + elapsed_s
                yield block

    def dated_blocks(self) -> Iterator[Block]:
        """The blocks of a recording that `is_dated`, each with its own date."""
        for block in self.blocks():
            assert self.end_s is not None
            time_s = self.end_s - len(block.samples) / block.rate_hz
            if not block.index or not UNIX_TIMES[0] < time_s < UNIX_TIMES[1]:
                # The first must not depend on where the block ends, and a corrupt one is no date.
                assert self.start_s is not None
                time_s = self.start_s + block.index / self.rate_hz
            yield replace(block, time_s=time_s)

    def _seconds(self, row: Floats) -> float:
        assert self._time.unit_s and self._time.column is not None
        return float(row[self._time.column]) * self._time.unit_s + self._time.zero_s

    def _chunks(self) -> Iterator[Chunk]:
        for chunk in self._table.chunks():
            if (infinite := np.isinf(chunk.values)).any():
                chunk.values[infinite] = np.nan
            yield chunk

    def _unbroken(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Evenly spaced rows, cut where the time column jumps."""
        time = self._time
        if not time.clock or time.column is None:
            yield from chunks
            return
        for pace, part in groupby(chunks, attrgetter("pace")):
            first, clock = next(part), replace(time.clock, period=time.clock.period / pace)
            yield first._replace(values=first.values[:0])  # for the pause in front of it
            marked = GapFinder(time.column, clock, self.notes).marked(chain([first], part))  # noqa: B031
            for values, fraction, lost, *_ in evened(marked, clock, time.period / pace, self.notes):
                for start, stop in pairwise(sorted({0, *lost, len(values)})):
                    yield Chunk(values[start:stop], fraction, lost.get(start, 0), pace)


def channel_names(names: Sequence[str]) -> tuple[str, ...]:
    """Number the channels that have no name, and those that share one."""
    unique: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"ch{number}"
        while name in unique:
            name = f"{name}_{number}"
        unique[name] = None
    return tuple(unique)


def _head(chunks: Iterator[Chunk]) -> list[Chunk]:
    head, rows = [], 0
    for chunk in chunks:
        if len(chunk.values):
            head.append(chunk)
            rows += len(chunk.values)
        elif head:  # a live source has no more for now; only a time column is worth waiting for
            values = np.concatenate([seen.values for seen in head])
            if rows >= FOLLOW_ROWS or not any(map(rises, values.T)):
                # In one piece if it can be, since a sender dates a block by when it got it.
                broken = any(seen.lost_before or seen.pace != 1 for seen in head)
                return head if broken else [Chunk(values, 1.0)]
        if rows >= min(HEAD_ROWS, HEAD_VALUES // chunk.values.shape[1]):
            break
    if not head:
        raise InputError("holds no samples. Check that the recording or export finished.")
    return head
