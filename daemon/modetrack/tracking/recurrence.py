"""Give the poles of one burst after another their identities.

Weather moves all modes at once, so a burst's common shift is found before its poles are paired off.
A pole becomes a mode only by coming again. If it came as an old mode went, that one has leapt.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from modetrack.modal.poles import Complexes
from modetrack.modal.shapes import assurance
from modetrack.tracking.association import Estimate, pair_off, sameness
from modetrack.tracking.identifier import Pole
from modetrack.tracking.memory import Identities, Memory
from modetrack_sources.block import Floats

CONFIRMED = 3  # bursts with the pole, less those without
MOST_SIGHTINGS = 16
OWN_MOVE = 0.01  # in ln f, beside the common shift
SHIFTS, USUAL_SHIFT = np.linspace(-0.15, 0.15, 61), 0.02
MEMORY = 4  # bursts, of a shape and a damping
LEAST_PRESENCE, USUAL = 0.05, 0.5  # the latter is also that of a new mode
FARTHEST_LEAP, SAME_SHAPE = 0.35, 0.7  # in ln f; the MAC

Sighting = tuple[int, Pole]  # a burst's number, and a pole of it


@dataclass(slots=True, eq=False)
class _Candidate:
    memory: Memory
    sightings: list[Sighting] = field(default_factory=list)
    score: int = 0


class Recurrence:
    def __init__(self, identities: Identities) -> None:
        self._identities = identities
        self._candidates: list[_Candidate] = []
        self._presence: dict[int, float] = {}  # the share of late bursts that showed each mode
        self._last_seen: dict[int, int] = {}  # a burst's number

    @property
    def oldest_needed(self) -> float:
        """The number of the first burst whose poles may yet be given an identity."""
        return min((each.sightings[0][0] for each in self._candidates), default=math.inf)

    def assign(self, number: int, poles: list[Pole], scale: Floats) -> dict[int, list[Sighting]]:
        """By identity. A new mode also has its sightings in earlier bursts."""
        memories, found = self._identities.memories, {}
        modes, known = list(memories), list(memories.values())
        presence = np.array([self._presence.get(mode, USUAL) for mode in modes])
        shift = _common_shift(poles, known, presence)
        ratios = _ratios(poles, known, shift, scale)
        # Of two identities that fit, the one that is usually there is likelier.
        favoured = np.where(ratios > 0, ratios - np.log(LEAST_PRESENCE / presence), ratios)
        pairs = pair_off(favoured.tolist())
        seen = {column: poles[row] for row, column in pairs.items()}
        for column, (mode, memory) in enumerate(zip(modes, known, strict=True)):
            share = presence[column] + ((column in seen) - presence[column]) / (2 * MEMORY)
            self._presence[mode] = max(share, LEAST_PRESENCE)
            if pole := seen.get(column):
                self._identities.remember(mode, _updated(memory, pole))
                found[mode], self._last_seen[mode] = [(number, pole)], number
            else:
                memories[mode] = replace(memory, value=memory.value + shift)
        spare = [pole for row, pole in enumerate(poles) if row not in pairs]
        spare = [p for p in spare if not any(_is_double(p, q, scale) for q in seen.values())]
        return found | self._try(number, spare, shift, scale)

    def _try(
        self, number: int, poles: list[Pole], shift: float, scale: Floats
    ) -> dict[int, list[Sighting]]:
        candidates, found = self._candidates, {}
        pairs = pair_off(_ratios(poles, [c.memory for c in candidates], shift, scale).tolist())
        for candidate in candidates:
            candidate.score -= 1
        for row, pole in enumerate(poles):
            if row not in pairs:
                first = Memory(pole.value, OWN_MOVE, pole.damping, pole.shape)
                candidates.append(_Candidate(first, score=-1))
            candidate = candidates[pairs.get(row, -1)]
            candidate.memory = _updated(candidate.memory, pole)
            candidate.sightings = [*candidate.sightings[1 - MOST_SIGHTINGS :], (number, pole)]
            candidate.score += 2
        self._candidates = [each for each in candidates if 0 < each.score < CONFIRMED]
        confirmed = [each for each in candidates if each.score >= CONFIRMED]
        confirmed.sort(key=lambda each: each.memory.value)
        modes = [mode for mode in self._last_seen if self._presence[mode] > USUAL]
        leapt = pair_off([[self._leap(each, mode, scale) for mode in modes] for each in confirmed])
        for row, candidate in enumerate(confirmed):
            mode = modes[leapt[row]] if row in leapt else self._identities.new()
            found[mode] = candidate.sightings
            self._identities.remember(mode, candidate.memory)
            self._last_seen.pop(mode, None)
        return found

    def _leap(self, candidate: _Candidate, mode: int, scale: Floats) -> float:
        """Positive if the mode may have become the candidate, and the more so the nearer it was."""
        old, new = self._identities.memories.get(mode), candidate.memory
        if not (old and 0 < candidate.sightings[0][0] - self._last_seen[mode] <= CONFIRMED):
            return 0.0
        is_alike = assurance(old.shape / scale, new.shape / scale) > SAME_SHAPE
        return is_alike * (FARTHEST_LEAP - abs(new.value - old.value))


def _common_shift(poles: list[Pole], known: list[Memory], presence: Floats) -> float:
    if not (poles and known):
        return 0.0
    apart = np.subtract.outer([pole.value for pole in poles], [memory.value for memory in known])
    fits = np.exp(-0.5 * ((apart - SHIFTS[:, None, None]) / OWN_MOVE) ** 2).max(axis=1) @ presence
    return float(SHIFTS[np.argmax(fits - 0.25 * np.log1p((SHIFTS / USUAL_SHIFT) ** 2))])


def _ratios(poles: list[Pole], known: list[Memory], shift: float, scale: Floats) -> Floats:
    """(pole, memory): the log-likelihood ratio of one mode to two."""
    theirs = [Estimate(m.value + shift, m.value + shift, OWN_MOVE, m.shape, True) for m in known]
    ours = [Estimate(pole.value, pole.value, pole.damping / 2, pole.shape) for pole in poles]
    ratios = [[sameness(a, b, scale) for b in theirs] for a in ours]
    return np.array(ratios).reshape(len(poles), len(known))


def estimate(pole: Pole) -> Estimate:
    return Estimate(pole.value, pole.value, pole.damping / 2 + 1 / pole.samples, pole.shape)


def _is_double(a: Pole, b: Pole, scale: Floats) -> bool:
    return sameness(estimate(a), estimate(b), scale) > 0


def _updated(memory: Memory, pole: Pole) -> Memory:
    damping = memory.damping + (pole.damping - memory.damping) / MEMORY
    return Memory(pole.value, OWN_MOVE, damping, _blended(memory.shape, pole.shape))


def _blended(old: Complexes, new: Complexes) -> Complexes:
    """A channel that is out keeps its old entry."""
    present = new != 0
    fitted = new * (np.vdot(new, old) / np.vdot(new, new))
    if not fitted.any():
        return new
    fitted *= np.linalg.norm(old[present]) / np.linalg.norm(fitted)
    return np.where(present, old + (fitted - old) / MEMORY, old)
