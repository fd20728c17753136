"""Blocks whose index is not the one due. They are held until later ones show what they are."""

import heapq
from dataclasses import dataclass, field

from modetrack_sources.block import Block

# Blocks that come early wait for the missing ones: this many arrivals and this much signal,
# but no longer than WAIT_S on the clock.
WAIT_BLOCKS = 4
WAIT_SIGNAL_S = 0.25
WAIT_S = 1.5
MOST_HELD = 64
QUIET_S = 2.0  # a run that has brought nothing new for this long is over
GIVE_WAY_S = 5.0  # on the clock: old indexes that keep rising for this long are a new count
LIVE_PACE = 2.0  # times real time; a sender that repeats its buffer is faster


@dataclass(frozen=True, slots=True, order=True)
class Arrived:
    index: int
    message: int  # counts arrivals; the pieces of one message share it
    block: Block = field(compare=False)
    arrived_s: float = field(compare=False)


def slack(block: Block) -> float:
    """How many samples out of place a block may be through delay alone."""
    return max(QUIET_S * block.rate_hz, WAIT_BLOCKS * len(block.samples))


class Early:
    """Blocks from beyond the sample due. `blocks` is a heap: the first has the lowest index."""

    def __init__(self) -> None:
        self.blocks: list[Arrived] = []

    def add(self, arrived: Arrived) -> None:
        heapq.heappush(self.blocks, arrived)

    def pop(self) -> Arrived:
        return heapq.heappop(self.blocks)

    def pop_all(self, *, before_message: float = float("inf")) -> list[Arrived]:
        taken = sorted(each for each in self.blocks if each.message < before_message)
        self.blocks = sorted(each for each in self.blocks if each.message >= before_message)
        return taken

    @property
    def messages(self) -> int:
        return len({each.message for each in self.blocks})

    def waited_enough(self, now_s: float) -> bool:
        signal_s = sum(len(each.block.samples) / each.block.rate_hz for each in self.blocks)
        return (
            (self.messages > WAIT_BLOCKS and signal_s > WAIT_SIGNAL_S)
            or self.any_before(now_s - WAIT_S)
            or len(self.blocks) >= MOST_HELD
        )

    def any_before(self, time_s: float) -> bool:
        return any(each.arrived_s < time_s for each in self.blocks)


@dataclass(slots=True)
class Rewind:
    """Blocks with old indexes, in a row and rising: repeats, or a count that has begun again."""

    first: Arrived
    end: int = 0
    held: list[Arrived] = field(default_factory=list)
    repeats: bool = False  # some are known to have been used already
    is_new: bool = False  # some are known not to have been

    def goes_on_with(self, block: Block, *, agrees: bool | None) -> bool:
        """A new count that leaps needs new evidence, or any stray block would make one."""
        leaps = block.index > self.end and self.is_new and agrees is not False
        return block.index >= self.end and not leaps

    def is_sustained(self, newest: Arrived, *, live: bool) -> bool:
        """Whether to take it for a new count. One message alone may just have a wrong index."""
        if newest.message == self.first.message:
            return self.is_new and len(self.held) >= MOST_HELD
        passed_s = newest.arrived_s - self.first.arrived_s
        catching_up = self.repeats and not (live and self.is_unhurried(newest))
        return self.is_new or (passed_s > GIVE_WAY_S and not catching_up)

    def is_unhurried(self, newest: Arrived) -> bool:
        """Whether they have come at a live pace, as far as anything tells."""
        passed_s = newest.arrived_s - self.first.arrived_s
        signal_s = (newest.index - self.first.index) / newest.block.rate_hz
        return not newest.arrived_s or 0 < signal_s <= LIVE_PACE * passed_s
