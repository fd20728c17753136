"""Why to believe a modal table: what the samples show by another method, and what was rejected."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from modetrack.conditioning.cascade import Cascade
from modetrack.conditioning.columns import Columns
from modetrack.results import RejectedPole, Result, Spectrum, TableMode
from modetrack.stage import Layout
from modetrack.web.timeline import Json, numbers
from modetrack_sources.block import Block

SEGMENT, HOP = 1024, 512
CLEAN = 2 * int(0.2 * SEGMENT)  # above this bin a level's halving filter aliases
LOWEST_BIN = 6  # below it the cascade has taken the mean off
LEVELS, MOST_CHANNELS, CURVES = 16, 16, 3
FEWEST_SEGMENTS, BATCH = 8, 32
TAPER = np.hanning(SEGMENT)[:, None]

WIDTH = 0.02  # in ln f: of the bins in which rejected poles are counted
LEAST_SHARE, MOST_POLES = 0.03, 10


class SingularValues:
    """Of the cross-spectral matrix by Welch's method, each octave from its own halved rate."""

    def __init__(self, layout: Layout) -> None:
        count = min(len(layout.responses), MOST_CHANNELS)
        places = np.linspace(0, len(layout.responses) - 1, count).round().astype(int)
        self._channels = tuple(layout.responses[place] for place in places)
        self._rate_hz, self._cascade = layout.rate_hz, Cascade(LEVELS, count, count)
        self._sums: dict[int, np.ndarray] = {}
        self._waiting: list[list[np.ndarray]] = [[] for _ in range(LEVELS)]
        self._segments = [0] * LEVELS

    @np.errstate(all="ignore")
    def add(self, block: Block) -> None:
        if block.rate_hz != self._rate_hz:
            return
        cascade, samples = (
            self._cascade,
            Columns(self._channels, among=block.channels).of(block.samples),
        )
        while len(samples):
            wanted = np.require(samples[: HOP - cascade.count % HOP], float, ("C", "W"))
            samples = samples[cascade.push(wanted) :]
            for level in range(LEVELS):
                if cascade.count % (HOP << level) or cascade.count < SEGMENT << level:
                    break
                self._segments[level] += 1
                self._waiting[level].append(cascade.recent(level, SEGMENT) * TAPER)
                if len(self._waiting[level]) == BATCH:
                    self._sum(level)

    @np.errstate(all="ignore")
    def describe(self, band_hz: tuple[float, float] | None) -> Json | None:
        """None if the record is shorter than one segment."""
        if not self._segments[0]:
            return None
        deepest = max(sum(count >= FEWEST_SEGMENTS for count in self._segments) - 1, 0)
        grids, parts = [], []
        low, high = band_hz or (0.0, math.inf)
        for level in range(deepest, -1, -1):
            self._sum(level)
            rate_hz = self._rate_hz / 2**level
            bins = np.arange(
                LOWEST_BIN if level == deepest else CLEAN // 2, CLEAN if level else HOP
            )
            bins = bins[(bins * rate_hz / SEGMENT >= low) & (bins * rate_hz / SEGMENT <= high)]
            scale = 2 / (rate_hz * self._segments[level] * np.sum(TAPER**2))
            grids.append(bins * rate_hz / SEGMENT)
            parts.append(scale * np.linalg.eigvalsh(np.nan_to_num(self._sums[level][bins])))
        values = np.concatenate(parts)[:, ::-1][:, :CURVES]
        values[values <= 1e-12 * values[:, :1]] = np.nan  # only rounding is left
        return {
            "frequency_hz": [float(f"{hz:.5g}") for hz in np.concatenate(grids)],
            "db": numbers((10 * np.log10(values.T)).round(1)),
            "channels": len(self._channels),
        }

    def _sum(self, level: int) -> None:
        if segments := self._waiting[level]:
            spectra = np.fft.rfft(np.stack(segments, axis=2), axis=0)
            self._sums[level] = self._sums.get(level, 0) + spectra @ spectra.conj().swapaxes(1, 2)
            segments.clear()


class Rejections:
    """The poles that the tracker's looks at a record rejected, counted by frequency and reason."""

    def __init__(self) -> None:
        self._looks = 0
        self._counts: Counter[tuple[str, int]] = Counter()
        self._sums: dict[tuple[str, int], tuple[float, float]] = {}

    def add(self, results: Iterable[Result]) -> None:
        for result in results:
            if isinstance(result, Spectrum):
                self.add_look(result.rejected)

    def add_look(self, rejected: Iterable[RejectedPole]) -> None:
        self._looks += 1
        for pole in (p for p in rejected if math.isfinite(p.damping_ratio)):
            key = pole.reason, round(math.log(pole.frequency_hz) / WIDTH)
            hz, damping = self._sums.get(key, (0.0, 0.0))
            self._sums[key] = hz + pole.frequency_hz, damping + pole.damping_ratio
            self._counts[key] += 1

    def describe(self, table: Sequence[TableMode]) -> list[Json]:
        """The sharpest and most lasting, apart from those that were a mode at other times."""

        def damping_of(key: tuple[str, int]) -> float:
            return abs(self._sums[key][1] / self._counts[key])

        def interest(key: tuple[str, int]) -> float:
            return self._counts[key] / (WIDTH + damping_of(key))

        left, poles = dict(self._counts), []
        for reason, place in sorted(left, key=interest, reverse=True):
            if (reason, place) not in left:
                continue
            reach = 1 + int(min(damping_of((reason, place)), 1) / WIDTH)  # its half-power width
            keys = [k for n in range(-reach, reach + 1) if (k := (reason, place + n)) in left]
            count = sum(left.pop(key) for key in keys)
            hz, damping = np.sum([self._sums[key] for key in keys], axis=0) / count
            is_mode = any(
                m.lowest_hz * (1 - WIDTH) < hz < m.highest_hz * (1 + WIDTH) for m in table
            )
            if count >= LEAST_SHARE * self._looks and not is_mode:
                figures = {"frequency_hz": hz, "damping_ratio": damping, "reason": reason}
                poles.append(figures | {"share": min(count / self._looks, 1.0)})
        return poles[:MOST_POLES]
