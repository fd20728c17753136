"""National Instruments' TDMS, and the daemon's own raw recordings, through npTDMS."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from nptdms.log import log_manager

from modetrack_sources.errors import InputError
from modetrack_sources.files.gaps import Pauses
from modetrack_sources.files.stated import Rate, rate_of_interval, seconds_in
from modetrack_sources.files.table import (
    CUT_SHORT,
    FOLLOW_POLL_S,
    Chunk,
    Table,
    ignored,
    unix_seconds,
)
from modetrack_sources.files.tdms_segments import Reader, SegmentedFile
from modetrack_sources.files.timebase import time_name
from modetrack_sources.files.traces import Alignment, Trace

RECORDING_FORMAT = 1

log_manager.set_level(logging.ERROR)  # its warnings about a cut file become a note


def read_tdms(path: Path, follow: bool = False) -> Table:
    opened = _open(path)
    while follow and not any(map(len, _channels(opened))):
        time.sleep(FOLLOW_POLL_S)
        opened = _open(path)
    notes = [CUT_SHORT] if opened.is_cut and not follow else []
    alignment, unread = Alignment(_traces(opened, notes)), [opened]

    def chunks() -> Iterator[Chunk]:
        file, due = unread.pop() if unread else _open(path), 0
        while True:
            with file:
                found = alignment if file is opened else Alignment(_traces(file, []))
                for chunk in found.chunks(due, file.least_rows, follow or file.is_cut):
                    due += chunk.lost_before + len(chunk.values)
                    opened_share = file.size / max(file.size, path.stat().st_size) if follow else 1
                    yield chunk._replace(fraction_read=chunk.fraction_read * opened_share)
            if not follow:
                return
            time.sleep(file.opening_s)  # an opening reads every header: spend at most half on it
            while path.stat().st_size == file.size:
                yield Chunk(np.empty((0, len(table.names))), 1.0)
                time.sleep(FOLLOW_POLL_S)
            if path.stat().st_size < file.size:
                raise InputError("was replaced or cut short while followed. Send it again.")
            file = _open(path)

    table = alignment.table(chunks)
    table.notes[:0] = notes
    if "modetrack_format" not in opened.properties:
        return table
    first = opened[_channels(opened)[0].group_name].properties
    count = opened.properties["modetrack_count"], int(first["modetrack_index"])
    return replace(table, start_s=first["modetrack_time_s"], count=count)


def _open(path: Path) -> SegmentedFile:
    file = SegmentedFile(path)
    if file.properties.get("modetrack_format", 0) > RECORDING_FORMAT:
        raise InputError("was recorded by a newer modetrack. Upgrade modetrack to read it.")
    return file


def _channels(file: SegmentedFile) -> list[Any]:
    return [channel for group in file.groups() for channel in group.channels() if len(channel)]


def _traces(file: SegmentedFile, notes: list[str]) -> list[Trace]:
    if "modetrack_format" in file.properties:
        return [_recorded(file, channel) for channel in _channels(file)]
    by_rate, others = defaultdict(list), []
    for channel in _channels(file):
        spectrum = str(channel.properties.get("wf_xunit_string")).lower() == "hz"
        if spectrum or channel.dtype.kind not in "fiuM":
            others.append(channel.path)
        else:  # with no rate, only the channels of one group can be taken to belong together
            timed = _rate(channel.properties).hz
            by_rate["" if timed else channel.group_name].append(channel)
    used = max(by_rate.values(), key=lambda found: sum(map(len, found)), default=[])
    others += (c.path for found in by_rate.values() if found is not used for c in found)
    notes += ignored("Channels of another kind or group", others)

    runs = [(channel, _sessions(file, channel, notes)) for channel in used]
    by_name = defaultdict(list)
    for channel, traces in runs:
        by_name[channel.name, traces[0].rate.hz].append(traces)
    if not any(map(_overlap, by_name.values())):
        return [trace for _, traces in runs for trace in traces]  # a group for each run
    return [
        replace(trace, name=f"{channel.group_name}/{trace.name}")
        for channel, traces in runs
        for trace in traces
    ]


def _overlap(namesakes: list[list[Trace]]) -> bool:
    """Whether channels of one name ran at the same time, and so are different sensors."""
    traces = sorted((t for traces in namesakes for t in traces), key=lambda t: t.start_s or 0)
    return len(namesakes) > 1 and any(
        a.start_s is None or (a.end_s - (b.start_s or 0)) * (a.rate.hz or 1) > 0.5
        for a, b in pairwise(traces)
    )


def _recorded(file: SegmentedFile, channel: Any) -> Trace:
    """The daemon's recordings count their samples, which is exact whereas clocks drift."""
    group = file[channel.group_name].properties
    rate_hz = group["modetrack_rate_hz"]
    return _trace(file, channel, Rate(rate_hz), int(group["modetrack_index"]) / rate_hz)


def _trace(file: SegmentedFile, channel: Any, rate: Rate, start_s: float | None) -> Trace:
    name, unit = channel.name, str(channel.properties.get("unit_string", ""))
    if channel.dtype.kind == "M":
        name, unit = time_name(name), "s"
    return Trace(name, unit, rate, start_s, len(channel), partial(_read, file.reader(channel), 0))


def _read(reader: Reader, offset: int, start: int, stop: int) -> Any:
    return unix_seconds(reader(offset + start, stop - start))


def _sessions(file: SegmentedFile, channel: Any, notes: list[str]) -> list[Trace]:
    """A write that follows a pause, or has another rate, begins a new trace."""
    timings, pauses = file.timings(channel), Pauses(notes)
    firsts = [(0, _rate(timings[0][1]), _start_s(timings[0][1]))]
    for (before, old), (first, new) in pairwise(timings):
        began, rate, began_s = firsts[-1]
        old_s, new_s, lost = _start_s(old), _start_s(new), 0
        if rate.hz and old_s and new_s and new_s != old_s:
            lost = pauses.lost((new_s - old_s) * rate.hz, first - before, rate.doubt)
        if lost or _rate(new).hz != rate.hz:
            firsts.append(
                (first, _rate(new), (began_s or 0) + (first - began + lost) / (rate.hz or 1))
            )
    whole, reader = _trace(file, channel, Rate(), None), file.reader(channel)
    stops = [first for first, _, _ in firsts[1:]] + [len(channel)]
    return [
        replace(
            whole,
            rate=rate,
            start_s=start_s,
            length=stop - first,
            read=partial(_read, reader, first),
        )
        for (first, rate, start_s), stop in zip(firsts, stops, strict=True)
    ]


def _unit_s(properties: dict[str, Any]) -> float | None:
    return seconds_in(str(properties.get("wf_xunit_string") or "s"))


def _rate(properties: dict[str, Any]) -> Rate:
    interval, unit_s = properties.get("wf_increment", 0), _unit_s(properties)
    if interval == 1 and unit_s in (1, None):  # LabVIEW's default, not a measurement
        return Rate()
    rate = rate_of_interval(interval, unit_s or 1)
    if unit_s is None:
        unit = properties["wf_xunit_string"]
        return rate._replace(remark=f"its unit of time, {unit!r}, is taken for seconds")
    return rate


def _start_s(properties: dict[str, Any]) -> float | None:
    start = properties.get("wf_start_time")
    offset_s = float(properties.get("wf_start_offset", 0)) * (_unit_s(properties) or 1)
    if isinstance(start, np.datetime64) and unix_seconds(start) > 0:
        return float(unix_seconds(start)) + offset_s
    return offset_s or None
