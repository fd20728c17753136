"""Context that comes apart from the samples and by its own clock, as a weather station's does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modetrack.stage import (
    LARGEST_READING,
    Checkpoint,
    Layout,
    Means,
    Segment,
    parts_of,
    version_of,
)
from modetrack_sources.block import Floats

VERSION = 1
FINEST_S = 60.0  # between the readings that are kept
HOLDS_S = 3 * 3600.0  # a reading stands for this long
MOST_READINGS = 2**18  # of a channel; beyond it, every other one is dropped


class Station:
    """Readings on the clock of the samples. Only those at or before a moment speak for it."""

    def __init__(self) -> None:
        # Pieces of (2, reading), the times and the values. They are merged when they are read.
        self._series: dict[str, list[Floats]] = {}

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(self._series)

    def add(self, times_s: Floats, readings: Floats, channels: Sequence[str]) -> None:
        for name, column in zip(channels, readings.T, strict=True):
            new = np.array([times_s, column])[:, np.abs(column) < LARGEST_READING]
            pieces = self._series.setdefault(name, [np.empty((2, 0))])
            new = _thinned(new)
            if new.size and not np.array_equal(new[0] // FINEST_S, pieces[-1][0, -1:] // FINEST_S):
                pieces.append(new)

    def checkpoint(self) -> Checkpoint:
        saved = {f"station.{n}": self._merged(name) for n, name in enumerate(self._series)}
        channels = np.array(self.channels, dtype=str)
        return saved | {"station.version": np.array(VERSION), "station.channels": channels}

    def restore(self, saved: Checkpoint) -> None:
        saved = parts_of(saved)["station"]
        version_of(saved, VERSION)
        names = saved["channels"].tolist()
        self._series = {name: [saved[str(n)]] for n, name in enumerate(names)}

    def added_to(self, layout: Layout) -> Layout:
        """The stream's own context channel goes before one of the same name here."""
        added = (name for name in self._series if name not in layout.context)
        return replace(layout, context=(*layout.context, *added))

    def during(self, channels: Sequence[str], start_s: float, stop_s: float) -> Floats:
        means = Means(len(channels))
        means.add(self._at(channels, np.linspace(start_s, stop_s, 16)))
        return means.values()

    def beside(self, segment: Segment, layout: Layout) -> Segment:
        """The segment with the rest of the layout's context."""
        positions = segment.start + np.arange(len(segment.context))
        added = layout.context[segment.context.shape[1] :]
        readings = self._at(added, segment.origin_s + positions / layout.rate_hz)
        return replace(segment, context=np.hstack([segment.context, readings]))

    def _merged(self, name: str) -> Floats:
        if len(pieces := self._series[name]) > 1:
            pieces[:] = [_thinned(np.hstack(pieces))]
        return pieces[0]

    def _at(self, channels: Sequence[str], times_s: Floats) -> Floats:
        readings = np.full((len(times_s), len(channels)), np.nan)
        for column, name in enumerate(channels):
            read_s, values = self._merged(name)
            if len(read_s):
                last = np.searchsorted(read_s, times_s, side="right") - 1
                holds = (last >= 0) & (times_s - read_s[last] <= HOLDS_S)
                readings[holds, column] = values[last[holds]]
        return readings


def _thinned(series: Floats) -> Floats:
    """In order of time, with the first reading that came of each FINEST_S."""
    _, firsts = np.unique(series[0] // FINEST_S, return_index=True)
    return series[:, firsts[:: 1 + len(firsts) // MOST_READINGS]]
