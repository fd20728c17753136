"""A stretch of results, condensed to what a plot can show. The history and the report make one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from modetrack.results import Spectrum
from modetrack.series import ERROR_VALUES, SUMMARY, TRACK_VALUES
from modetrack_sources.block import Floats

Json = dict[str, Any]

EVENT_FIELDS = ("time_s", "kind", "mode", "channel", "detail")

SPECTRUM_BINS = 200  # about one to two pixels of the plot
DEEPEST_DB = 255  # what a byte holds
_STEPS = np.linspace(0, 1, SPECTRUM_BINS)


class PackedSpectrum(NamedTuple):
    """A PSD as whole decibels below its peak, at frequencies evenly spaced in their logarithm."""

    time_s: float
    low_hz: float
    high_hz: float
    peak_db: float
    depths: bytes


def pack(spectrum: Spectrum) -> PackedSpectrum | None:
    usable = (spectrum.frequency_hz > 0) & (spectrum.psd > 0) & (spectrum.psd < np.inf)
    frequency_hz = spectrum.frequency_hz[usable]
    if len(frequency_hz) < 2:
        return None
    log_hz = np.log(frequency_hz)
    grid = log_hz[0] + (log_hz[-1] - log_hz[0]) * _STEPS
    level_db = np.interp(grid, log_hz, 10 * np.log10(spectrum.psd[usable]))
    peak_db = float(level_db.max())
    depths = np.minimum(peak_db + 0.5 - level_db, DEEPEST_DB).astype(np.uint8).tobytes()
    return PackedSpectrum(
        spectrum.time_s, float(frequency_hz[0]), float(frequency_hz[-1]), peak_db, depths
    )


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    start_s: float
    end_s: float
    settled: Floats  # summary rows of TRACK_VALUES, in order of time
    live: Floats  # the same, for the moments that are not settled yet
    names: Mapping[int, str]
    errors: Floats  # summary rows of ERROR_VALUES; the key is a position in `channels`
    channels: Sequence[str]
    spectra: Sequence[PackedSpectrum]
    events: Sequence[Json]
    events_omitted: int

    def describe(self) -> Json:
        settled, live = _by_key(self.settled, TRACK_VALUES), _by_key(self.live, TRACK_VALUES)
        return {
            "start_s": self.start_s,
            "end_s": self.end_s,
            "tracks": [
                {
                    "mode": mode,
                    "name": self.names.get(mode),
                    "settled": settled.get(mode),
                    "live": live.get(mode),
                }
                for mode in sorted({*settled, *live})
            ],
            "errors": [
                {"channel": self.channels[key], **series}
                for key, series in _by_key(self.errors, ERROR_VALUES).items()
            ],
            "spectrogram": _spectrogram(self.spectra) if self.spectra else None,
            "events": self.events,
            "events_omitted": self.events_omitted,
        }


def numbers(values: ArrayLike, *, digits: int = 5) -> list[Any]:
    """A short JSON list: the largest value keeps `digits` digits, and NaN becomes null."""
    array = np.asarray(values, dtype=float)
    finite = np.isfinite(array)
    largest = np.abs(array).max(where=finite, initial=0.0)
    if 1e-100 < largest < 1e100:
        array = array.round(digits - 1 - int(np.floor(np.log10(largest))))
    listed: list[Any] = np.ma.masked_array(array, ~finite).tolist()
    return listed


def _by_key(rows: Floats, values: Sequence[str]) -> dict[int, Json]:
    if not len(rows):
        return {}
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    keys, starts = np.unique(rows[:, 0], return_index=True)
    series = {}
    for key, part in zip(keys, np.split(rows, starts[1:]), strict=True):
        count, first_s, last_s, *others = part.T[1:]
        series[int(key)] = {
            "count": count.astype(int).tolist(),
            "first_s": first_s.round(5).tolist(),
            "last_s": last_s.round(5).tolist(),
        } | {
            name: numbers(column, digits=6)
            for name, column in zip((*SUMMARY[3:], *values), others, strict=True)
        }
    return series


def _spectrogram(spectra: Sequence[PackedSpectrum]) -> Json:
    """Put spectra, whose range widens as data accrues, on one frequency axis."""
    time_s, low_hz, high_hz, peak_db = np.array([spectrum[:4] for spectrum in spectra]).T
    depths = np.frombuffer(b"".join(spectrum.depths for spectrum in spectra), np.uint8)
    frequency_hz = np.geomspace(low_hz.min(), high_hz.max(), SPECTRUM_BINS)
    share = np.log(frequency_hz / low_hz[:, None]) / np.log(high_hz / low_hz)[:, None]
    bins = np.rint(share * (SPECTRUM_BINS - 1)).astype(int)
    inside = bins.clip(0, SPECTRUM_BINS - 1)
    level_db = np.rint(peak_db[:, None]).astype(int) - np.take_along_axis(
        depths.reshape(-1, SPECTRUM_BINS), inside, axis=1
    )
    return {
        "time_s": time_s.round(5).tolist(),
        "frequency_hz": numbers(frequency_hz, digits=7),
        "psd_db": np.ma.masked_where(bins != inside, level_db).tolist(),
    }
