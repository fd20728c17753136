"""Read a file of context that has its own clock."""

from pathlib import Path

import numpy as np

from modetrack.conditioning.station import Station
from modetrack_sources.errors import InputError
from modetrack_sources.files import open_recording
from modetrack_sources.files.readings import slow_readings


def read_station(path: Path, epoch_s: float | None) -> Station:
    """Its times become seconds from `epoch_s`, the date of the record's first sample."""
    blocks, station = slow_readings(path), Station()
    if not blocks and (recording := open_recording(path)).is_dated:
        blocks = recording.dated_blocks()
    if epoch_s is None or not blocks:
        raise InputError(
            f"{'The record' if epoch_s is None else path} has no dates, so --context-file cannot "
            "be laid beside it. Give both a column of dates or Unix times."
        )
    times_s, readings = [], []
    for block in blocks:
        times_s.append((block.time_s or 0.0) + np.arange(len(block.samples)) / block.rate_hz)
        readings.append(block.samples)
    station.add(np.concatenate(times_s) - epoch_s, np.concatenate(readings), block.channels)
    return station
