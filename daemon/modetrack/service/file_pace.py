"""How often the files of an archive come, so that the wait for the next one is no silence."""

from collections import deque
from statistics import median_low

from modetrack_sources.block import Block

UNKNOWN_S = 3600.0  # until there have been two


class FilePace:
    def __init__(self) -> None:
        self._run, self._start_s = "", 0.0
        self._intervals_s: deque[float] = deque(maxlen=5)  # so that an outage does not count

    def interval_s(self, block: Block) -> float:
        """By the files' own dates. Each file is a run."""
        if block.run != self._run and block.time_s is not None:
            if self._run and block.time_s > self._start_s:
                self._intervals_s.append(block.time_s - self._start_s)
            self._run, self._start_s = block.run, block.time_s
        return median_low(self._intervals_s or [UNKNOWN_S])
