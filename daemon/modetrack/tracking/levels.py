"""Which level of the cascade follows a mode.

The coarsest that holds it is cheapest and hears least of other modes. But each halving delays the
samples, which a mode that moves fast cannot afford.
"""

import math

from modetrack.tracking.identifier import HIGHEST_ANGLE
from modetrack.tracking.track import Track
from modetrack_sources.errors import InputError

MOVE_DOWN, MOVE_UP = 0.66 * math.pi, 0.78 * math.pi  # angles per sample, with room between them
DELAY = 2.5  # samples of a level, by which it lags
LATE = 0.005  # in ln f: what that lag may cost
LOWEST_HZ, MOST_LEVELS = 0.05, 24  # without a band; no civil structure rings more slowly


class Levels:
    """`used` are those on which some frequency of the band may be followed."""

    def __init__(self, rate_hz: float, band_hz: tuple[float, float], pinned: int | None) -> None:
        self.rate_hz, self.band_hz = rate_hz, band_hz
        last = self._coarsest(MOVE_DOWN, band_hz[0] or min(LOWEST_HZ, band_hz[1] / 8))
        self.used = range(min(self._coarsest(MOVE_UP, band_hz[1]), last), last + 1)
        if pinned is not None:
            if band_hz[0] >= (highest_hz := rate_hz / 2 ** (pinned + 1)):
                raise InputError(
                    f"expert.level = {pinned} leaves only frequencies below {highest_hz:.4g} Hz, "
                    f"but the band starts at {band_hz[0]:g} Hz. Pin a lower level, or none."
                )
            self.used = range(pinned, pinned + 1)

    def period(self, value: float) -> float:
        """In the stream's samples."""
        return self.rate_hz * math.exp(-value)

    def angle(self, level: int, value: float) -> float:
        return 2 * math.pi * (1 << level) / self.period(value)

    def in_band(self, value: float, margin: float) -> bool:
        return (
            self.band_hz[0] <= math.exp(value + margin)
            and math.exp(value - margin) <= self.band_hz[1]
        )

    def coarsest(self, value: float) -> int:
        return self._nearest(self._coarsest(HIGHEST_ANGLE, math.exp(value)))

    def better(self, track: Track) -> int:
        angle = self.angle(track.level, track.value)
        # How far ln f moves while this level's samples are on their way.
        lag = DELAY * angle / (2 * math.pi) * math.sqrt(track.state["pace"])
        if angle > MOVE_UP or (angle > MOVE_DOWN / 2 and lag > LATE):
            return self._nearest(track.level - 1)
        if 2 * angle < MOVE_DOWN and 4 * lag < LATE and track.level + 1 in self.used:
            highest = track.extent(0)[1] + track.deviation
            return track.level + (self.angle(track.level + 1, highest) < MOVE_DOWN)
        return track.level

    def _nearest(self, level: int) -> int:
        return min(max(level, self.used[0]), self.used[-1])

    def _coarsest(self, angle: float, frequency_hz: float) -> int:
        halvings = math.log2(angle * self.rate_hz / (2 * math.pi * min(frequency_hz, self.rate_hz)))
        return min(max(int(halvings), 0), MOST_LEVELS)
