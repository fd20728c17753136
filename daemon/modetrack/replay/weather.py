"""Read a file of context that has its own clock."""

from pathlib import Path

import numpy as np

from modetrack.conditioning.station import Station
from modetrack_sources.errors import InputError
from modetrack_sources.files import open_recording
from modetrack_sources.files.readings import slow_readings

UNDATED = (
    "{} has no dates, so --context-file cannot be laid beside it. "
    "Give both a column of dates or Unix times."
)


class Weather:
    """It is read at once, so that a fault in it does not wait for a long archive."""

    def __init__(self, path: Path) -> None:
        blocks = slow_readings(path)
        if not blocks and (recording := open_recording(path)).is_dated:
            blocks = recording.dated_blocks()
        if not blocks:
            raise InputError(UNDATED.format(path))
        times_s, readings = [], []
        for block in blocks:
            times_s.append((block.time_s or 0.0) + np.arange(len(block.samples)) / block.rate_hz)
            readings.append(block.samples)
        self._times_s, self._readings = np.concatenate(times_s), np.concatenate(readings)
        self._channels = block.channels

    def station(self, epoch_s: float | None) -> Station:
        """Its times become seconds from `epoch_s`, the date of the record's first sample."""
        if epoch_s is None:
            raise InputError(UNDATED.format("The record"))
        station = Station()
        station.add(self._times_s - epoch_s, self._readings, self._channels)
        return station
