"""Channels that each have their own rate and start, placed on one clock."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.errors import InputError
from modetrack_sources.files import table
from modetrack_sources.files.lanes import Lane, side_by_side
from modetrack_sources.files.stated import Rate
from modetrack_sources.files.table import Chunk, Table, ignored

ALIGNED = 0.1  # samples; at a quarter of the rate, that turns a shape by 9 degrees


@dataclass(frozen=True)
class Trace:
    """An unbroken run of one channel."""

    name: str
    unit: str
    rate: Rate
    start_s: float | None  # None starts with the earliest of the others
    length: int
    read: Callable[[int, int], NDArray[Any]]  # takes the first sample and the one after the last
    notes: tuple[str, ...] = ()

    @property
    def end_s(self) -> float:
        return (self.start_s or 0) + self.length / (self.rate.hz or 1)


def held(
    name: str, unit: str, rate: Rate, start_s: float | None, samples: NDArray[Any], *notes: str
) -> Trace:
    """A trace whose samples are in memory."""
    return Trace(name, unit, rate, start_s, len(samples), lambda a, b: samples[a:b], notes)


class _Placed(NamedTuple):
    trace: Trace
    first: int  # the index of its first sample
    start: int  # of those that no earlier trace of the channel gave
    stop: int


class Alignment:
    """The traces of the rate that has the most samples. Each sample is used once, in order."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        by_rate: dict[str, list[Trace]] = defaultdict(list)
        for trace in traces:
            if trace.length:
                by_rate[f"{trace.rate.hz or 0:.4g}"].append(trace)
        if not by_rate:
            raise InputError("holds no samples. Check that the recording finished.")
        used = max(by_rate.values(), key=lambda found: sum(trace.length for trace in found))
        others = (trace.name for found in by_rate.values() if found is not used for trace in found)
        self.notes = [*dict.fromkeys(note for trace in traces for note in trace.notes)]
        self.notes += ignored("Channels at another rate", others)
        self.rate = used[0].rate
        self.start_s = min((t.start_s for t in used if t.start_s is not None), default=None)
        channels = defaultdict(list)
        for trace in used:
            channels[trace.name].append(trace)
        self._lanes = {name: self._place(found) for name, found in channels.items()}
        self._remark(used)

    def table(self, chunks: Callable[[], Iterator[Chunk]] | None = None) -> Table:
        units = [lane[0].trace.unit for lane in self._lanes.values()]
        names, chunks = list(self._lanes), chunks or self.chunks
        return Table(names, chunks, units, self.rate, self.start_s, self.notes)

    def chunks(
        self, due: int = 0, least_rows: int = 1, whole_rows: bool = False
    ) -> Iterator[Chunk]:
        """From the index `due`, reading at least `least_rows` at a time.

        With `whole_rows`, stop where the first channel ends, since the rest is yet to come.
        """
        end = (min if whole_rows else max)(lane[-1].stop for lane in self._lanes.values())
        step = max(least_rows, table.CHUNK_VALUES // len(self._lanes))
        lanes = [_read(lane, due, end, step) for lane in self._lanes.values()]
        for lost, values in side_by_side(lanes, [1] * len(lanes), due):
            due += lost + len(values)
            yield Chunk(values, due / end, lost)

    def _exact_index(self, trace: Trace) -> float:
        if trace.start_s is None or self.start_s is None:
            return 0.0
        return (trace.start_s - self.start_s) * (self.rate.hz or 0)

    def _place(self, traces: list[Trace]) -> list[_Placed]:
        placed, end = [], 0
        for trace in sorted(traces, key=self._exact_index):
            index = round(self._exact_index(trace))
            if index + trace.length > end:
                placed.append(_Placed(trace, index, max(index, end), end := index + trace.length))
        return placed

    def _remark(self, used: list[Trace]) -> None:
        lanes = self._lanes.values()
        given = sum(placed.stop - placed.start for lane in lanes for placed in lane)
        if twice := sum(trace.length for trace in used) - given:
            self.notes.append(f"{twice:,} samples cover a time that others do, and are left out.")
        starts = [self._exact_index(lane[0].trace) for lane in lanes]
        if max(starts) > 0.5 and self.rate.hz:
            apart_s = max(starts) / self.rate.hz
            self.notes.append(f"The channels start up to {apart_s:.6g} s apart, and are aligned.")
        if (worst := max(abs(start - round(start)) for start in starts)) > ALIGNED:
            self.notes.append(
                f"The channels are sampled up to {worst:.2f} periods apart, which turns the "
                "phases of the shapes but moves no frequency."
            )


def aligned(traces: Sequence[Trace]) -> Table:
    return Alignment(_told_apart(traces)).table()


def _told_apart(traces: Sequence[Trace]) -> list[Trace]:
    """Namesakes that start together but differ are two channels, in a format that names none."""
    seen: dict[tuple[str, float | None], list[Trace]] = defaultdict(list)
    named = []
    for trace in traces:
        namesakes = seen[trace.name, trace.start_s]
        number = next((i for i, other in enumerate(namesakes) if _begin_alike(trace, other)), None)
        if number is None:
            number = len(namesakes)
            namesakes.append(trace)
        name = f"{trace.name}_{number + 1}" if trace.name else f"ch{number + 1}"
        named.append(replace(trace, name=name) if number or not trace.name else trace)
    return named


def _begin_alike(one: Trace, other: Trace) -> bool:
    count = min(one.length, other.length, 1000)
    return np.array_equal(one.read(0, count), other.read(0, count), equal_nan=True)


def _read(lane: list[_Placed], due: int, end: int, step: int) -> Lane:
    for trace, index, start, stop in lane:
        start, stop = max(start, due), min(stop, end)
        while start < stop:
            edge = min(stop, (start // step + 1) * step)  # the same for every channel
            part = trace.read(start - index, edge - index)
            if len(part) != edge - start:
                raise InputError(f"has fewer samples of {trace.name!r} than it declares.")
            yield start, part[:, None]
            start = edge
