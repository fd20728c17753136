"""Results with known values, for tests of what stores and shows them."""

from dataclasses import replace

import numpy as np

from modetrack.correlation.shapes import ModalTable, largest_one
from modetrack.results import (
    ChannelError,
    Errors,
    Limit,
    Mode,
    Modes,
    RejectedPole,
    Spectrum,
    TableMode,
    Trend,
)

START_S = 1_800_003_600.0  # a multiple of every rollup's width


def modes(time_s, *frequencies_hz, kind="settled", **fields):
    found = (
        Mode(i, hz, 0.01, 0.02, (1.0, 0.5), **fields) for i, hz in enumerate(frequencies_hz, 1)
    )
    return Modes(kind, time_s, time_s + (kind == "settled"), tuple(found))


def trend(time_s, *frequencies_hz, text="air", **fields):
    found = tuple(replace(m, shape=()) for m in modes(time_s, *frequencies_hz, **fields).modes)
    limits = tuple(Limit(mode.mode, mode.frequency_hz, 0.005) for mode in found)
    return Trend(
        time_s, time_s + 1, time_s - 1, time_s + 1, found, {text: time_s % 7}, text, limits
    )


def table_mode(mode, hz, name=None):
    return TableMode(mode, hz, 0.002, 0.02, 0.001, hz - 0.1, hz + 0.1, 0.8, 0.25, (1, 0.5j), name)


def modal_table(frequencies_hz, shapes, channels=None):
    shapes = largest_one(np.array(shapes, complex))
    rows = enumerate(zip(frequencies_hz, shapes.tolist(), strict=True), 1)
    found = [replace(table_mode(n, float(hz)), shape=tuple(shape)) for n, (hz, shape) in rows]
    return ModalTable("deck", channels or [f"a{n}" for n in range(shapes.shape[1])], found)


def errors(time_s, relative_error, channel="deck"):
    return Errors(time_s, time_s, (ChannelError(channel, 3.0, relative_error, 0.1),), 0.5)


def spectrum(time_s, peak_hz, low_hz=1.0, reason="too damped"):
    frequency_hz = np.geomspace(low_hz, 25, 300)
    psd = 1 / np.abs(peak_hz**2 - frequency_hz**2 + 0.04j * peak_hz * frequency_hz) ** 2
    return Spectrum(time_s, time_s, frequency_hz, psd, (RejectedPole(20.0, 0.4, reason),))
