"""Run a predictor over windows of samples, and measure each window's error."""

from dataclasses import dataclass
from functools import cache
from math import exp, log

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats

LEAST_KNOWN = 0.25  # of a window's samples, for a channel to be scored in it


def window_length(rate_hz: float) -> int:
    """Samples to a score: a second, but enough for an RMS and few enough to hold in memory."""
    return min(max(round(rate_hz), 128), 8192)


@dataclass(frozen=True, slots=True, eq=False)
class Score:
    """Root mean squares, (..., response), NaN where too little is known. Offsets are removed."""

    error: Floats
    measured: Floats
    predicted: Floats
    spread: Floats | None  # of a committee's members


def score(
    predicted: Floats,
    measured: Floats,
    window: int,
    *,
    spread: Floats | None = None,
    lines: NDArray[np.bool_] | None = None,
) -> Score:
    """Compare arrays of shape (..., time, response), on all `lines` of a window or on these."""
    error = predicted - measured
    known = np.isfinite(error)
    count = known.sum(axis=-2)
    count = np.where(count >= LEAST_KNOWN * window, count, np.nan)
    values = np.where(known, [error, measured, predicted, *([] if spread is None else [spread])], 0)
    values[1:3] -= known * (values[1:3].sum(axis=-2) / count)[..., None, :]
    power = np.einsum("...tc,...tc->...c", values, values)
    if lines is not None:
        power[:3] = window * line_powers(values[:3])[..., lines, :].sum(axis=-2)
    rms = np.sqrt(power / count)
    return Score(rms[0], rms[1], rms[2], None if spread is None else rms[3])


def line_powers(samples: Floats) -> Floats:
    """The spectrum of each (..., time, channel) window. Its lines sum to the mean square."""
    return np.abs(np.fft.rfft(samples * _taper(samples.shape[-2]), axis=-2)) ** 2


@cache
def _taper(window: int) -> Floats:
    taper = np.hanning(window)[:, None]
    return np.asarray(taper * np.sqrt(2 / (window * np.sum(taper**2))))


class Doubt:
    """The share of a predictor's state, by energy, that stems from input it never saw.

    After a start from rest it fades to `tolerance` in `settling` samples.
    """

    def __init__(self, settling: int, tolerance: float) -> None:
        self._possible, self._tolerance = settling > 0, tolerance
        self._share, self._ringing = 1.0, 0.0
        self._fading = -log(tolerance) / max(settling - 0.5, 1)  # per sample

    def spoils(self, inputs: Floats, excess: float = 0.0) -> bool:
        """Move on by one window, and say whether its score would be unfair.

        An `excess` above 1 is an input beyond training. Its own window says so, but the error that
        rings on after it would pass for damage.
        """
        if not self._possible:
            return False
        missing = np.count_nonzero(~np.isfinite(inputs).all(axis=1))
        share = min(self._share + self._fading * missing, 1)
        spoiled = max(share, self._ringing if excess <= 1 else 0) > self._tolerance
        kept = exp(-self._fading * len(inputs))
        self._share = share * kept
        # At half the pace: after a great jolt even the weakest, slowest resonator shows.
        self._ringing = max(self._ringing * kept**0.5, max(excess - 1, 0) ** 2)
        return bool(spoiled)
