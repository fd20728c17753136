"""A stream's samples between the socket and its pipeline."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from modetrack_sources.block import Block
from modetrack_sources.wire import Message

# One turn of a pipeline: long enough to spread its fixed costs, short enough for other streams.
TURN_SAMPLES = 2048
TURN_VALUES = 2**16
STAMP_AGREEMENT_S = 0.05  # blocks whose stamps differ by more must each reach the clock check
OVERHEAD_BYTES, BYTES_PER_NAME = 1000, 150  # the Python objects of a message


@dataclass(slots=True)
class Arrival:
    message: Message
    unix_s: float
    sent_s: float  # monotonic; our best estimate of when it left the sender
    size: int


class Backlog:
    """Cuts long blocks into turns and joins short ones, which leaves the results unchanged."""

    def __init__(self) -> None:
        self.size = 0  # bytes
        self.added_s = -math.inf
        self._queue: deque[Arrival] = deque()
        self._sent_s, self._end = -math.inf, 0
        self._stamp_origin_s = math.nan

    def __bool__(self) -> bool:
        return bool(self._queue)

    def add(self, message: Message, size: int, unix_s: float, between: tuple[float, float]) -> None:
        """The message reached the socket at some time `between` two monotonic times.

        ZeroMQ does not say when. A live sender keeps the pace of its samples, so within those
        bounds the estimate does too, and time spent in queues that we cannot see counts as lag.
        """
        block = message.block
        end = block.index + len(block.samples)
        paced_s = self._sent_s + max(0, end - self._end) / block.rate_hz
        self._sent_s, self._end = min(max(paced_s, between[0]), between[1]), end
        size += block.samples.nbytes + OVERHEAD_BYTES + BYTES_PER_NAME * len(block.channels)
        self._queue.append(Arrival(message, unix_s, self._sent_s, size))
        self.size, self.added_s = self.size + size, between[1]

    def take(self) -> Arrival:
        """The next turn's samples, dated by the oldest of them."""
        head = self._queue[0]
        block = head.message.block
        most = min(TURN_SAMPLES, TURN_VALUES // len(block.channels))
        if len(block.samples) > most:
            rest = replace(
                block, samples=block.samples[most:], index=block.index + most, time_s=None
            )
            part = replace(
                head.message, block=replace(block, samples=block.samples[:most]), end=False
            )
            head.message = replace(head.message, block=rest)
            return replace(head, message=part)

        last = self._pop()
        parts, length = [block.samples], len(block.samples)
        # The clock check needs two stamps after a jump, so the block that jumped goes alone.
        steady, self._stamp_origin_s = _agrees(block, self._stamp_origin_s), _origin_s(block)
        while self._queue and length and steady and not last.end:
            following = self._queue[0].message.block
            if length + len(following.samples) > most or not _follows(block, length, following):
                break
            last = self._pop()
            parts.append(following.samples)
            length += len(following.samples)
        if len(parts) > 1:
            head.message = replace(last, block=replace(block, samples=np.concatenate(parts)))
        return head

    def _pop(self) -> Message:
        arrival = self._queue.popleft()
        self.size -= arrival.size
        return arrival.message


def _follows(first: Block, length: int, block: Block) -> bool:
    return (
        (block.index, block.run, block.rate_hz) == (first.index + length, first.run, first.rate_hz)
        and (block.channels, block.file) == (first.channels, first.file)
        and _agrees(block, _origin_s(first))
    )


def _origin_s(block: Block) -> float:
    return math.nan if block.time_s is None else block.time_s - block.index / block.rate_hz


def _agrees(block: Block, origin_s: float) -> bool:
    return block.time_s is None or abs(_origin_s(block) - origin_s) <= STAMP_AGREEMENT_S
