"""Read a file of context that has its own clock."""

from pathlib import Path

import numpy as np

from modetrack.conditioning.station import Station
from modetrack_sources.errors import InputError
from modetrack_sources.files import open_recording


def read_station(path: Path, epoch_s: float | None) -> Station:
    """Its times become seconds from `epoch_s`, the date of the record's first sample."""
    recording, station = open_recording(path), Station()
    if epoch_s is None or not recording.is_dated:
        raise InputError(
            f"{'The record' if epoch_s is None else path} has no dates, so --context-file cannot "
            "be laid beside it. Give both a column of dates or Unix times."
        )
    times_s, readings = [], []
    for block in recording.dated_blocks():
        times_s.append((block.time_s or 0.0) + np.arange(len(block.samples)) / block.rate_hz)
        readings.append(block.samples)
    station.add(np.concatenate(times_s) - epoch_s, np.concatenate(readings), recording.channels)
    return station
