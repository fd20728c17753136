"""Remember every mode that has been found, so that one that returns gets its old identity."""

from dataclasses import dataclass

import numpy as np

from modetrack.modal.poles import Complexes
from modetrack.modal.shapes import assurance
from modetrack.stage import Checkpoint
from modetrack.tracking.subspace import Subspace

MOST_REMEMBERED = 256
SAME_SHAPE, CERTAIN_SHAPE = 0.5, 0.9  # MAC
TELLING_CHANNELS = 4  # fewer cannot always tell modes apart by shape
NEAR, FAR = 0.06, 0.25  # how far ln f may have moved unseen, without and with a telling shape
FEW_FAR = 0.17  # the same with fewer channels, for a shape unlike all other known ones


@dataclass(slots=True)
class Memory:
    value: float  # ln f
    shape: Complexes
    restlessness: float = 0.0  # how far its ln f used to stray
    witness: int = 0  # another mode that was tracked then,
    witness_value: float = 0.0  # and its ln f: modes tend to move together


class Identities:
    def __init__(self, channels: tuple[str, ...]) -> None:
        self._channels = channels
        self._memories: dict[int, Memory] = {}  # the longest unseen first
        self._next = 1

    def remember(
        self, identity: int, value: float, shape: Complexes, restlessness: float, witness: int
    ) -> None:
        self._memories.pop(identity, None)
        other = self._memories.get(witness)
        self._memories[identity] = Memory(
            value, shape, restlessness, witness, other.value if other else 0.0
        )
        if len(self._memories) > MOST_REMEMBERED:
            del self._memories[next(iter(self._memories))]

    def recognise(self, value: float, shape: Complexes, subspace: Subspace, taken: set[int]) -> int:
        """The identity, other than those `taken`, of the likeliest known mode; else a new one."""
        far = self._reach_by_shape(shape, subspace)
        best, identity = np.inf, 0
        for known, memory in self._memories.items():
            if known in taken:
                continue
            # A young fit may lack a component, and then sees only a part of the shape.
            views = memory.shape, subspace.part_of(memory.shape)
            mac = max(assurance(view, shape, subspace.scale) for view in views)
            if mac < SAME_SHAPE:
                continue
            witness = self._memories.get(memory.witness)
            shift = witness.value - memory.witness_value if witness and memory.witness_value else 0
            moved = value - memory.value
            distance = max(min(shift, 0) - moved, moved - max(shift, 0), 0)
            cost = distance + 0.1 * abs(moved) + (1 - mac) / 2
            reach = far if far and mac > CERTAIN_SHAPE else NEAR + abs(shift) / 2
            if distance < reach + memory.restlessness and cost < best:
                best, identity = cost, known
        if not identity:
            identity, self._next = self._next, self._next + 1
        return identity

    def _reach_by_shape(self, shape: Complexes, subspace: Subspace) -> float:
        """How far a mode of this very shape may have moved, or 0 if the shape cannot name it."""
        if np.isfinite(subspace.scale).sum() >= TELLING_CHANNELS:
            return FAR
        macs = [assurance(m.shape, shape, subspace.scale) for m in self._memories.values()]
        unique = len(macs) > 1 and sum(mac > SAME_SHAPE for mac in macs) == 1
        return FEW_FAR if unique else 0.0

    def checkpoint(self) -> Checkpoint:
        memories = self._memories.values()
        shapes = np.array([memory.shape for memory in memories], complex)
        return {
            "next_mode": np.array(self._next),
            "channels": np.array(self._channels),
            "modes": np.array(list(self._memories), int),
            "frequency_hz": np.exp([memory.value for memory in memories]),
            "shapes": shapes.reshape(len(memories), len(self._channels)),
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        self._next = int(checkpoint["next_mode"])
        # Channels are matched by name; one that is new has no part in the old shapes.
        shapes = checkpoint["shapes"] @ np.equal.outer(checkpoint["channels"], self._channels)
        values = np.log(checkpoint["frequency_hz"]).tolist()
        for identity, value, shape in zip(
            checkpoint["modes"].tolist(), values, shapes, strict=True
        ):
            self._memories[identity] = Memory(value, shape)
