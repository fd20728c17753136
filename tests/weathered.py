"""A structure outdoors: its weather, what that does to its modes, and short records of it."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from modetrack.results import Mode, Trend

DAY_S, FIRST_S = 86400, 1_790_000_000 // 86400 * 86400


@dataclass
class Year:
    """One value an hour."""

    air: np.ndarray
    load: np.ndarray
    factor: np.ndarray  # (hour, mode), of the frequencies


def year(seed, days, modes, *, first_day=None, lag_h=None):
    """Day 0 is midwinter. Warmth and load soften the modes, and ice stiffens most of them."""
    rng, hours = np.random.default_rng([seed, 1]), np.arange(24 * days)
    first_day = rng.uniform(0, 365) if first_day is None else first_day

    def wander(span_h, columns=1):
        keep = np.exp(-1 / span_h)
        noise = rng.standard_normal((len(hours) + 500, columns))
        return lfilter([(1 - keep**2) ** 0.5], [1, -keep], noise, axis=0)[500:].squeeze()

    season = 9 - 10 * np.cos(2 * np.pi * (first_day + hours / 24) / 365)
    air = season + 3 * wander(80) + (4 + wander(30)) * np.sin(2 * np.pi * (hours - 9) / 24)
    keep = np.exp(-1 / (lag_h or rng.uniform(1, 9)))
    inside = lfilter([1 - keep], [1, -keep], air - air[0]) + air[0]
    load = np.exp(0.4 * wander(6) + 0.4 * np.sin(2 * np.pi * (hours - 8) / 24))
    ice = rng.uniform(0.002, 0.012, modes) * (rng.random(modes) < 0.85)
    change = np.outer(np.clip(-inside, 0, 6), ice)
    change -= np.outer(inside - 10, rng.uniform(0.0003, 0.0015) * rng.uniform(0.6, 1.4, modes))
    change -= np.outer(np.log(load), rng.uniform(0, 0.002, modes))
    change += 0.001 * wander(48)[:, None] + 0.0003 * wander(48, modes).reshape(len(hours), modes)
    return Year(air.round(1), load, np.exp(change))


def record(rng, hz, damping, shapes, rate_hz, rows, load=1.0):
    """Accelerations under a gusty load, through noisy sensors. `shapes` is (channel, mode)."""
    slow = np.interp(np.linspace(0, 12, rows), np.arange(13), rng.standard_normal(13))
    forces = load * np.exp(0.5 * slow)[:, None] * rng.standard_normal((rows, len(hz)))
    ratio = np.fft.rfftfreq(rows, 1 / rate_hz)[:, None] / hz
    gains = 2 * damping * ratio**2 / (1 - ratio**2 + 2j * damping * ratio)  # 1 at each peak
    motion = np.fft.irfft(np.fft.rfft(forces, axis=0) * gains, rows, axis=0) @ shapes.T
    return motion + 0.03 * np.abs(shapes).max() * rng.standard_normal(motion.shape)


def trends(weather, hz, *, seed=0, every_h=3, loss=lambda day: 0.0, thermometer=lambda day: True):
    """What an ideal identifier would make of the records, with a scatter of 0.15 %."""
    rng = np.random.default_rng([seed, 2])
    for hour in range(0, len(weather.air), every_h):
        time_s, day = 3600.0 * hour, hour / 24
        values = hz * weather.factor[hour] * (1 - loss(day) + 0.0015 * rng.normal(size=len(hz)))
        modes = tuple(
            Mode(n, f, 0.0015 * f, 0.01, (1.0, 0.5), amplitude=weather.load[hour])
            for n, f in enumerate(values.tolist(), 1)
        )
        context = {"temperature": weather.air[hour] if thermometer(day) else np.nan}
        yield Trend(time_s + 90, time_s + 180, time_s, time_s + 180, modes, context)
