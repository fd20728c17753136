"""Each mode's frequency and damping against something that moves them, in bounded memory."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from modetrack.results import Mode

MOST_MODES = 200  # beyond these, the one with the fewest values goes
BACKBONE_BINS, CAMPBELL_BINS = 3, 24  # to an octave
STANDSTILL_RPM = 0.1


class Point(NamedTuple):
    """The means of the values in one bin."""

    mode: int
    at: float
    frequency_hz: float
    frequency_scatter_hz: float  # the standard deviation of the values
    damping_ratio: float
    values: int


class Curves:
    """Bins are even in the logarithm. One thread may `add` while others read."""

    def __init__(self, bins_an_octave: int, least: float = 1e-30) -> None:
        self._bins_an_octave, self._least = bins_an_octave, least
        self._sums: dict[int, dict[int, tuple[int, float, float, float, float]]] = {}

    def add(self, mode: Mode, at: float) -> None:
        hz, damping = mode.frequency_hz, mode.damping_ratio
        if mode.held or not math.isfinite(at + hz + damping):
            return
        if (bins := self._sums.get(mode.mode)) is None:
            if len(self._sums) >= MOST_MODES:
                counts = {m: sum(s[0] for s in own.values()) for m, own in self._sums.items()}
                del self._sums[min(counts, key=counts.__getitem__)]
            bins = self._sums[mode.mode] = {}
        place = math.floor(self._bins_an_octave * math.log2(max(at, self._least)))
        n, ats, hzs, squares, dampings = bins.get(place) or (0, 0.0, 0.0, 0.0, 0.0)
        bins[place] = n + 1, ats + at, hzs + hz, squares + hz * hz, dampings + damping

    def points(self, modes: Collection[int]) -> Iterator[Point]:
        for mode in modes:
            bins = self._sums.get(mode, {}).copy()
            for _, (n, ats, hzs, squares, dampings) in sorted(bins.items()):
                scatter = math.sqrt(max(squares / n - (hzs / n) ** 2, 0.0))
                yield Point(mode, ats / n, hzs / n, scatter, dampings / n, n)
