"""The track manager: it starts tracks at new poles, and confirms, moves and ends them."""

import math
from collections.abc import Callable
from itertools import combinations

from modetrack.conditioning.cascade import KEPT, Cascade
from modetrack.results import EventKind
from modetrack.tracking import imm
from modetrack.tracking.association import (
    FAR,
    Estimate,
    are_twins,
    estimate_of,
    has_leapt,
    pair_off,
    sameness,
)
from modetrack.tracking.character import (
    has_served,
    is_audible,
    is_lively,
    is_plain,
    is_shadow,
    is_steady,
    rings_down,
)
from modetrack.tracking.demodulator import Demodulators
from modetrack.tracking.filtering import CLEAR
from modetrack.tracking.identifier import FIRST_LONG, MOST_DAMPING, Identifier, Pole
from modetrack.tracking.levels import MOVE_DOWN, MOVE_UP, Levels
from modetrack.tracking.memory import Identities, Memory
from modetrack.tracking.track import CONFIRMED, SELECTION, Role, Track
from modetrack_sources.block import Floats

MOST_TRACKS = 128
LOST = -12.0  # evidence
TRIAL_S, TRIAL_SAMPLES = 4.0, 200  # until either has passed, new tracks still trade places
NEAR = 0.02  # in ln f; a mode that keeps so near keeps its shape
ADRIFT, FADE_CYCLES = 0.06, 10  # the deviation at which a held value is of no use, if that lasts
MOVED = 3.0  # widths of its peak
MOST_LEASE = 400.0  # the evidence that a long window can lend a mode
COAST_CYCLES = 250, 2000  # of the slowest mode; the longer it was heard, the longer it may coast
YOUNG_LEVEL = 64  # samples; until then the next finer level finds its modes for it

Notify = Callable[[EventKind, Track], None]


class Manager:
    def __init__(
        self,
        cascade: Cascade,
        levels: Levels,
        identifiers: dict[int, Identifier],
        identities: Identities,
        notify: Notify,
    ) -> None:
        self.tracks: list[Track] = []
        self.demodulators = Demodulators(cascade, levels, identifiers)
        self._cascade, self._levels, self._identifiers = cascade, levels, identifiers
        self._identities, self._notify = identities, notify
        self._known_since = -math.inf if identities.memories else math.inf  # the first mode's birth

    @property
    def modes(self) -> list[Track]:
        return [track for track in self.tracks if track.identity]

    def slowest_period(self) -> float:
        """In samples, or 0 with no mode. Loads come and go on the scale of the slowest mode."""
        return max([0.0, *(self._levels.period(track.value) for track in self.modes)])

    def home(self, track: Track) -> int:
        """The level whose long window judges a track: the coarsest that has samples enough."""
        level = self._levels.coarsest(track.value)
        ready = (self._cascade.count // (2 * FIRST_LONG)).bit_length() - 1
        return max(min(level, ready), level - 2, self._levels.used[0])

    def match(self, level: int, poles: list[Pole]) -> dict[Track, Pole]:
        """Pair poles with tracks, and mark each other pole that may be a track's double."""
        if not (poles := [pole for pole in poles if not pole.reason]):
            return {}
        since, scale = self._cascade.count - (2 * poles[0].samples << level), self._scale(level)
        tracks = [track for track in self.tracks if abs(track.level - level) < 3]
        theirs = [estimate_of(track, *track.extent(since)) for track in tracks]
        ours = [Estimate(p.value, p.value, abs(p.damping) + 1 / p.samples, p.shape) for p in poles]
        ratios = [[sameness(a, b, scale) for b in theirs] for a in ours]
        pairs = pair_off(ratios)
        for n, pole in enumerate(poles):
            pole.taken, pole.doubled = n in pairs, max(ratios[n], default=0) > 0
        return {tracks[column]: poles[row] for row, column in pairs.items()}

    def recall(self, level: int) -> None:
        """Listen for the dormant modes, the most recently heard first."""
        identifier, scale, poles = self._identifiers[level], self._scale(level), []
        present, tracked = [estimate_of(t) for t in self.tracks], {t.identity for t in self.tracks}
        for identity, memory in reversed(self._identities.memories.items()):
            ours = Estimate(memory.value, memory.value, memory.damping + 0.01, memory.shape)
            pole = None if identity in tracked else identifier.recalled(memory)
            if pole and not any(sameness(ours, other, scale) > 0 for other in present):
                present.append(ours)
                poles.append(pole)
        self._try(level, poles)

    def start(self, level: int, poles: list[Pole]) -> None:
        """Take in the poles of one search."""
        matched = self.match(level, poles)
        if poles and poles[0].long:
            moved = self._paths([mode for mode in self.modes if mode.state["usual_snr"] > CLEAR])
            if moved:  # the window has mixed several structures, which gives chance poles
                known = [pole for track, pole in matched.items() if track.identity]
                for pole in (pole for pole in poles if pole not in known):
                    pole.vouched = pole.driven = False
            self._anchor(level, matched, is_past=bool(moved))
        coarser, new = self._identifiers.get(level + 1), []
        lowest = MOVE_DOWN / 2.2 if coarser and coarser.age > YOUNG_LEVEL else 0.0
        for pole in poles:
            second = self._is_trace(level, pole) if pole.long else pole.doubled
            if second and not (pole.taken or pole.reason):
                pole.reason = "it is a second pole of a mode that moves"
            if not (pole.reason or pole.taken) and pole.angle > lowest:
                pole.vouched &= not pole.doubled
                if pole.long or self._identifiers[level].shows_peak(
                    pole.value, pole.shape, pole.damping / 2
                ):
                    new.append(pole)
                else:
                    pole.reason = "it makes no sharp peak"
        self._try(level, new)

    def review(self) -> None:
        self.demodulators.share()
        slowest = self.slowest_period()
        for track in list(self.tracks):
            if track in self.tracks:
                self._judge(track, slowest)
        for (a, first), (b, second) in combinations([(t, estimate_of(t)) for t in self.tracks], 2):
            if are_twins(first, second, self._scale(a.level)) and {a, b} <= {*self.tracks}:
                self.end(min((b, a), key=lambda t: (t.role is not Role.TRIAL, not t.held)))
        self.demodulators.arrange(self.tracks)

    def end(self, track: Track) -> None:
        self.tracks.remove(track)
        self._cast(track, Role.TRIAL)

    def _may_rob(self, trial: Track) -> bool:
        """Whether it may be a mode that is moving just now, whose track must be left to follow."""
        ours = estimate_of(trial, trial.value - FAR, trial.value + FAR)
        heard = (estimate_of(mode) for mode in self.modes if not mode.held)
        return any(sameness(ours, other, self._scale(trial.level)) > 0 for other in heard)

    def _is_trace(self, level: int, pole: Pole) -> bool:
        """A long window splits a mode that moved into poles along its path."""
        ours = Estimate(pole.value, pole.value, abs(pole.damping), pole.shape)
        return any(sameness(ours, path, self._scale(level)) > 0 for path in self._paths(self.modes))

    def _paths(self, modes: list[Track]) -> list[Estimate]:
        """Of the modes that have moved by much more than their width in the present stretch."""
        paths = (
            estimate_of(mode, min(mode.ledger.low, mode.value), max(mode.ledger.high, mode.value))
            for mode in modes
        )
        return [path for path in paths if path.high - path.low > MOVED * path.width]

    def _try(self, level: int, poles: list[Pole]) -> None:
        """Follow poles through the samples that they came from, and keep those that ring there.

        One that may be a double has to compete with the tracks for the samples still to come.
        """
        count, trials = self._cascade.count, {}
        for pole in poles[: MOST_TRACKS - len(self.tracks)]:
            back = 0 if pole.doubled else min(pole.samples, KEPT // 4) << level
            trials[track := Track(level, pole, max(count - back, 0))] = pole
            track.suspect = not pole.long and self._may_rob(track)
        if trials:
            self.demodulators.rehearse(level, list(trials), self.tracks)
        for track, pole in trials.items():
            if track.state["loop"]["seen"] > 48:  # a machine may have started in those samples
                track.state["loop"]["swell_samples"] = 0
            rings = track.state["evidence"] > 2 - SELECTION and track.damping < MOST_DAMPING
            if rings or pole.doubled or pole.vouched:
                track.state["evidence"] = max(
                    track.state["evidence"], SELECTION * (pole.long * pole.vouched - 1)
                )
                self.tracks.append(track)
            else:
                pole.reason = "it does not ring on"

    def _anchor(self, level: int, matched: dict[Track, Pole], *, is_past: bool) -> None:
        """The long window has the last word on the modes that were calm in it, and still are."""
        count, scale = self._cascade.count, self._scale(level)
        span = count - (self._identifiers[level].stretch_start << level)
        for track in [t for t in self.tracks if self.home(t) == level]:
            state = track.state
            pole = matched.get(track)
            state["anchored"] = bool(
                pole and pole.is_firm and abs(pole.value - track.centre) < 1.5 * NEAR
            )
            is_loose = pole and state["anchored"] and not is_past and track.is_restless(pole)
            if pole and (is_loose or track.awaits(pole)):
                track.pin(pole)
            if pole and pole.vouched:
                state["vouched"], track.shown, track.driven = True, True, pole.driven
                if pole.driven:
                    state["sure_at"] = count
                if track.identity:
                    state["evidence"] = max(state["evidence"], min(2 * pole.evidence, MOST_LEASE))
                if verdict := track.ledger.verdict(state, pole):
                    track.damping_offset = verdict.damping - verdict.own_damping
                    if verdict.is_calm and abs(track.value - pole.value) < NEAR:
                        imm.calm(state["bank"], pole.calm_cycles, max(pole.damping, 1e-3))
                        state["usual_pace"] = 0
                    if verdict.strayed < NEAR:
                        self.demodulators.reshape(track, pole.shape)
            elif (
                not pole and track.role in (Role.MODE, Role.TRIAL) and count - track.born > span / 3
            ):
                ours = estimate_of(track)
                if any(sameness(ours, estimate_of(other), scale) > 0 for other in matched):
                    self.end(track)

    def _scale(self, level: int) -> Floats:
        subspace = self._identifiers[level].subspace
        assert subspace
        return subspace.scale

    def _judge(self, track: Track, slowest: float) -> None:
        state, levels = track.state, self._levels
        least, most = (cycles * slowest for cycles in COAST_CYCLES)
        patience = min(max(least, 2 * (state["sure_at"] - track.born)), most)
        patience += levels.period(track.value) / (math.pi * max(track.damping, 1e-3))  # a fade
        silent = track.identity and self._cascade.count - state["sure_at"] > patience
        angle, level = levels.angle(track.level, track.value), track.level
        if track.role is not Role.TRIAL or angle > MOVE_UP:
            level = levels.better(track)
        sound = 0.02 < angle < 3.1 and track.damping < MOST_DAMPING
        faded = self._cascade.count - state["sure_at"] > FADE_CYCLES * levels.period(track.value)
        sound &= not (track.identity and track.held and faded and track.deviation > ADRIFT)
        memory = self._identities.memories.get(track.identity) if state["anchored"] else None
        sound &= not memory or abs(track.value - memory.value) < FAR
        if silent or not (sound and state["evidence"] > LOST):
            if track.identity:
                self._identifiers[track.level].alert()
            self.end(track)
        elif level != track.level and self._identifiers[level].subspace:
            track.move_to(level)
        elif not levels.in_band(track.value, min(3 * track.deviation, 0.05) * bool(track.identity)):
            if state["evidence"] > CONFIRMED or track.identity:
                self._cast(track, Role.OUTSIDE)
        elif track.driven or not track.held:
            self._classify(track)
            if track.identity and not (memory and abs(track.value - track.centre) > NEAR):
                known = self._identities.memories.get(track.identity)
                shape = known.shape if known and track.is_unproven_heir else track.shape
                memory = Memory(track.value, track.deviation, max(track.damping, 1e-3), shape)
                self._identities.remember(track.identity, memory)

    def _classify(self, track: Track) -> None:
        state, period = track.state, self._levels.period(track.value)
        trial = min(TRIAL_S * self._levels.rate_hz, TRIAL_SAMPLES << track.level)
        seen = self._cascade.count - track.born > trial / (1 + 3 * state["vouched"])
        seen |= rings_down(track)
        if track.driven and not track.identity:
            self._confirm(track)
        elif not (seen and state["evidence"] > CONFIRMED and state["loop"]["swell_samples"] > 16):
            return
        elif track.role is not Role.TONE and is_steady(track, period):
            self._cast(track, Role.TONE)
            self._notify("tone", track)
        elif not track.identity and is_audible(track) and is_lively(track, period):
            broadest = track.damping + 2 * track.damping_deviation
            shows_peak = self._identifiers[track.level].shows_peak
            rings = (
                state["vouched"]
                or is_plain(track)
                or shows_peak(track.value, track.shape, broadest)
            )
            if rings and not is_shadow(track, self.modes, self._cascade.count):
                self._confirm(track)

    def _confirm(self, track: Track) -> None:
        """It is a mode: one that is dormant or unheard, if it can be, and else a new one."""
        scale, ours = self._scale(track.level), estimate_of(track)
        holders = {holder.identity: holder for holder in self.modes}
        for other in (estimate_of(t) for t in holders.values() if t.driven or not t.held):
            # Only a long window can tell a mode at another's frequency from its double.
            overlaps = abs(ours.low - other.low) < other.width and not track.state["vouched"]
            if overlaps or sameness(ours, other, scale) > 0:
                return
        ratios = {
            identity: sameness(
                ours, Estimate(m.value, m.value, m.damping + m.deviation, m.shape, True), scale
            )
            for identity, m in self._identities.memories.items()
            if identity not in holders or holders[identity].yields_to(track)
        }
        ratios |= {m: 1.0 for m, holder in holders.items() if has_leapt(holder, track, scale)}
        identity = max(ratios, key=ratios.__getitem__, default=0)
        if not identity or ratios[identity] <= 0:
            if not track.shown and track.rough and self._identities.near(track.value):
                return  # beside a known mode, a rough shape is no ground for a new one
            near = self._identities.near(track.value, ours.width)
            period, crowded = self._levels.period(track.value), any(m in holders for m in near)
            swept = track.driven and not crowded  # a sweep shows modes one by one
            if not (swept or has_served(track, period, self._known_since, crowded=crowded)):
                return
            # Where a dormant mode was, a sensor has changed sooner than the structure.
            identity = next((m for m in near if m not in holders), 0) or self._identities.new()
        elif identity in holders:
            self.end(holders[identity])
        track.inherited, self._known_since = identity in ratios, min(self._known_since, track.born)
        track.role, track.identity, track.state["vouched"] = Role.MODE, identity, True
        track.state["sure_at"] = self._cascade.count
        track.state["loop"]["swell_samples"] = 0  # a tone may have swelled as its filter settled
        track.state["evidence"] += MOST_LEASE * track.driven
        self._notify("mode_found", track)

    def _cast(self, track: Track, role: Role) -> None:
        track.role = role
        if track.identity:
            self._notify("mode_lost", track)
        track.identity = 0
