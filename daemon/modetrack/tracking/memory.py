"""Remember every mode that has been found, so that one that returns gets its old identity."""

from dataclasses import dataclass

import numpy as np

from modetrack.modal.poles import Complexes
from modetrack.stage import Checkpoint, version_of

VERSION = 2
MOST_REMEMBERED = 256
NEAR = 0.025  # in ln f
UNKNOWN = 0.01  # for the deviation and the damping, which format 1 lacks


@dataclass(frozen=True, slots=True, eq=False)
class Memory:
    value: float  # ln f
    deviation: float
    damping: float
    shape: Complexes


class Identities:
    def __init__(self, channels: tuple[str, ...]) -> None:
        self._channels = channels
        self.memories: dict[int, Memory] = {}  # the longest unseen first
        self._next = 1

    def new(self) -> int:
        self._next += 1
        return self._next - 1

    def near(self, value: float, reach: float = NEAR) -> list[int]:
        """The known modes that lie there."""
        return [m for m, memory in self.memories.items() if abs(value - memory.value) < reach]

    def remember(self, identity: int, memory: Memory) -> None:
        self.memories.pop(identity, None)
        self.memories[identity] = memory
        if len(self.memories) > MOST_REMEMBERED:
            del self.memories[next(iter(self.memories))]

    def checkpoint(self) -> Checkpoint:
        memories = self.memories.values()
        shapes = np.array([memory.shape for memory in memories], complex)
        return {
            "version": np.array(VERSION),
            "next_mode": np.array(self._next),
            "channels": np.array(self._channels),
            "modes": np.array(list(self.memories), int),
            "frequency_hz": np.exp([memory.value for memory in memories]),
            "relative_std": np.array([memory.deviation for memory in memories]),
            "damping_ratio": np.array([memory.damping for memory in memories]),
            "shapes": shapes.reshape(len(memories), len(self._channels)),
        }

    def restore(self, saved: Checkpoint) -> None:
        if version_of(saved, VERSION) == 1:
            unknown = np.full(len(saved["modes"]), UNKNOWN)
            saved = saved | {"relative_std": unknown, "damping_ratio": unknown}
        self._next = int(saved["next_mode"])
        # Channels are matched by name; one that is new has no part in the old shapes.
        columns = {name: column for column, name in enumerate(saved["channels"].tolist())}
        shapes = np.pad(saved["shapes"], ((0, 0), (0, 1)))[
            :, [columns.get(c, -1) for c in self._channels]
        ]
        figures = np.log(saved["frequency_hz"]), saved["relative_std"], saved["damping_ratio"]
        rows = zip(saved["modes"].tolist(), np.transpose(figures).tolist(), shapes, strict=True)
        self.memories = {mode: Memory(v, s, z, shape) for mode, (v, s, z), shape in rows}
