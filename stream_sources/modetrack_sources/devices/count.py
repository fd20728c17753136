"""Number a device's samples, including those that an overflow took."""

import time
from dataclasses import replace

from modetrack_sources.block import Block, Floats

BLOCK_S = 0.05
BUFFER_S = 2.0  # the driver bridges a stall of this length


def dated(block: Block, waiting: int = 0) -> Block:
    """Stamp a block that has just been read. The stamps let the daemon notice a wrong rate."""
    return replace(block, time_s=time.time() - (len(block.samples) + waiting) / block.rate_hz)


class SampleCount:
    """Drivers say that samples were lost, but not how many. The time that has passed does."""

    def __init__(self, rate_hz: float, channels: tuple[str, ...], units: tuple[str, ...]) -> None:
        self._rate_hz, self._channels, self._units = rate_hz, channels, units
        self.block_rows = max(1, round(BLOCK_S * rate_hz))
        self._index = 0
        self._acquired, self._acquired_s = 0, time.monotonic()
        self._before = self._index, self._acquired, self._acquired_s

    def block(self, samples: Floats, *, waiting: int) -> Block:
        """Number samples just read. `waiting` more are still in the driver's buffer."""
        block = Block(samples, self._rate_hz, self._channels, self._index, units=self._units)
        block = dated(block, waiting)
        self._before = self._index, self._acquired, self._acquired_s
        self._index += len(samples)
        self._acquired, self._acquired_s = self._index + waiting, time.monotonic()
        return block

    def take_back(self) -> None:
        """The newest block may hold a break, so neither it nor its time counts."""
        self._index, self._acquired, self._acquired_s = self._before

    def resume(self) -> None:
        """After an overflow: the next sample is the one that is being measured now."""
        since = round((time.monotonic() - self._acquired_s) * self._rate_hz)
        self._index = self._acquired = max(self._index + 1, self._acquired + since)
        self._acquired_s = time.monotonic()
