"""Stretches of the trend as arrays, with the context as a slow structure feels it."""

from dataclasses import dataclass, fields
from math import inf, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack.stage import Checkpoint
from modetrack_sources.block import Floats
from modetrack_sources.days import DAY_S

Flags = NDArray[np.bool_]

LAGS_S = 3600 * np.array([0, 0.5, 1, 2, 3, 4, 5, 6.5, 8, 11, 16, 24])
FAR, FEWEST_READINGS = 2.0, 8  # the former in ranges of the readings so far
UNLIKELY = 0.02  # the chance of a run of equal readings, below which the sensor is stuck
SURELY_BROKEN_S, BROKEN = 6 * 3600.0, 2.5  # a pause in the context over both, in usual pauses


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """One row for each stretch. NaN marks what a stretch lacks."""

    time_s: Floats
    value: Floats  # (row, mode): ln f
    variance: Floats
    amplitude: Floats  # its logarithm
    context: Floats  # (row, channel, lag)
    unbroken_s: Floats  # (row, channel): for how long it had been read

    @classmethod
    def none(cls, modes: int, channels: int) -> "Rows":
        shapes = (), (modes,), (modes,), (), (channels, len(LAGS_S)), (channels,)
        return cls(*(np.empty((0, *shape)) for shape in shapes))

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def days(self) -> int:
        """On which there is a stretch."""
        return len(np.unique(self.time_s // DAY_S))

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(*(array[rows] for array in self.arrays().values()))

    def __add__(self, later: "Rows") -> "Rows":
        return Rows(
            *map(np.concatenate, zip(self.arrays().values(), later.arrays().values(), strict=True))
        )

    def arrays(self) -> Checkpoint:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def over(self, modes: list[int], channels: list[int]) -> "Rows":
        """These of its modes and channels. -1 is a new one."""
        value, variance = picked(self.value, modes), picked(self.variance, modes)
        context, unbroken_s = picked(self.context, channels), picked(self.unbroken_s, channels)
        return Rows(self.time_s, value, variance, self.amplitude, context, unbroken_s)


def picked(array: Floats, columns: list[int]) -> Floats:
    padding = [(0, axis == 1) for axis in range(array.ndim)]
    return np.pad(array, np.array(padding, int), constant_values=nan)[:, columns]


def plausible(readings: Floats, learned: Rows, recent: Rows) -> Floats:
    """NaN for a reading far outside all before it, as a failed sensor's -127 or -999 is.

    If that goes on until few recent readings are left, it is believed.
    """
    lately = recent.context[:, :, 0]
    seen = np.vstack([learned.context[:, :, 0], lately])
    low, high = np.fmin.reduce(seen, initial=inf), np.fmax.reduce(seen, initial=-inf)
    is_far = (high > low) & (np.maximum(low - readings, readings - high) > FAR * (high - low))
    return np.where(is_far & (np.isfinite(lately).sum(axis=0) >= FEWEST_READINGS), nan, readings)


def stuck(readings: Floats, last: Floats, learned: Rows, recent: Rows) -> tuple[Flags, Flags]:
    """Which channels have repeated their `last` reading for longer than is their habit, and
    (row, channel) the recent rows of that run. A coarse sensor or a switch repeats often.
    """
    lately, seen = recent.context[:, :, 0], learned.context[:, :, 0]
    in_run = np.logical_and.accumulate((_same(lately, readings) | np.isnan(lately))[::-1])[::-1]
    pairs = np.isfinite(seen[1:] + seen[:-1]).sum(axis=0)
    repeats = _same(seen[1:], seen[:-1])
    # The run itself may be among the learned rows, and must not pass for a habit.
    repeats &= ~np.logical_and.accumulate(_same(seen[1:], readings)[::-1])[::-1]
    chance = ((repeats.sum(axis=0) + 1) / (pairs + 2)) ** in_run.sum(axis=0)
    has_moved = (np.isfinite(seen) & ~_same(seen, readings)).sum(axis=0) >= FEWEST_READINGS
    return _same(readings, last) & has_moved & (chance < UNLIKELY), in_run


def _same(readings: Floats, others: Floats) -> Flags:
    """The means of one value over different counts differ by rounding."""
    return np.asarray(np.abs(readings - others) <= 1e-10 * np.abs(others))


class ThermalLag:
    """A first-order filter for each of LAGS_S, on readings that are joined by straight lines."""

    def __init__(self, channels: int) -> None:
        self.state = np.full((1, channels, 3 + len(LAGS_S)), nan)

    @property
    def readings(self) -> Floats:
        """The last of each channel, however old."""
        return self.state[0, :, 3]

    def advance(self, time_s: float, readings: Floats) -> tuple[Floats, Floats]:
        """(channel, lag), and for how long each channel has been read without a break."""
        for state, reading in zip(self.state[0], readings.tolist(), strict=True):
            (read_s, since_s, usual_s), lagged = state[:3].tolist(), state[3:]
            if reading != reading or (step_s := time_s - read_s) == 0:
                continue
            if not step_s > 0:
                state[:3], lagged[:] = (time_s, time_s, inf), reading
                continue
            steps = step_s / LAGS_S[1:]
            ramp = (reading - lagged[0]) * -np.expm1(-steps) / steps
            lagged[1:] = reading - ramp + (lagged[1:] - lagged[0]) * np.exp(-steps)
            lagged[0], is_break = reading, step_s > max(SURELY_BROKEN_S, BROKEN * usual_s)
            state[:3] = time_s, time_s if is_break else since_s, min(step_s, 1.5 * usual_s)
        state = np.where(np.isnan(readings)[:, None], nan, self.state[0])
        return state[:, 3:], time_s - state[:, 1]
