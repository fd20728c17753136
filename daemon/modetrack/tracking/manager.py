"""The track manager: it starts tracks at new poles, and confirms, moves and ends them."""

import math
from collections.abc import Callable
from itertools import combinations

from modetrack.conditioning.cascade import KEPT, Cascade
from modetrack.tracking.association import Estimate, are_twins, pair_off, sameness
from modetrack.tracking.demodulator import Demodulators
from modetrack.tracking.identifier import MOST_DAMPING, Identifier, Pole
from modetrack.tracking.knobs import V
from modetrack.tracking.levels import MOVE_DOWN, MOVE_UP, Levels
from modetrack.tracking.memory import Identities, Memory
from modetrack.tracking.track import SELECTION, Role, Track
from modetrack_sources.block import Floats

MOST_TRACKS = 128
LOST = -12.0  # evidence
YOUNG_LEVEL = 64  # samples; until then the next finer level finds its modes for it
LIVELY, STEADY, STIRRED, TONE_CYCLES = 0.04, 0.02, 0.3, 100
LEAST_WIDTH = 0.003

Notify = Callable[[str, Track], None]
LOG = []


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

    @property
    def modes(self) -> list[Track]:
        return [track for track in self.tracks if track.identity]

    def slowest_period(self) -> float:
        """In samples, or 0 with no mode. Loads come and go on the scale of the slowest mode."""
        return max((self._levels.period(track.value) for track in self.modes), default=0.0)

    def log(self, what, track):
        if LOG:
            LOG.append(f"{self._cascade.count / self._levels.rate_hz:8.2f} {what:10} L{track.level} id{track.identity} {math.exp(track.value):.3f} Hz sd {track.deviation:.4f} z {track.damping:.4f} snr {track.state['snr']:.1f} ev {track.state['evidence']:.1f} swell {track.swell()[0]:.2f} band {1-track.state['loop']['memory']:.3f} n {track.state['loop']['seen']}")

    def match(self, level: int, poles: list[Pole]) -> dict[Track, Pole]:
        """Pair poles with tracks, and mark each other pole that may be a track's double."""
        if not (poles := [pole for pole in poles if not pole.reason]):
            return {}
        since, scale = self._cascade.count - (2 * poles[0].samples << level), self._scale(level)
        tracks = [track for track in self.tracks if abs(track.level - level) < 3]
        theirs = [_estimate(track, *track.extent(since)) for track in tracks]
        ours = [Estimate(p.value, p.value, abs(p.damping) + 1 / p.samples, p.shape) for p in poles]
        ratios = [[sameness(a, b, scale) for b in theirs] for a in ours]
        pairs = pair_off(ratios)
        for n, pole in enumerate(poles):
            pole.taken, pole.doubled = n in pairs, max(ratios[n], default=0) > 0
        return {tracks[column]: poles[row] for row, column in pairs.items()}

    def recall(self, level: int) -> None:
        """Listen for the dormant modes, the most recently heard first."""
        identifier, scale, poles = self._identifiers[level], self._scale(level), []
        present, tracked = [_estimate(t) for t in self.tracks], {t.identity for t in self.tracks}
        for identity, memory in reversed(self._identities.memories.items()):
            ours = Estimate(memory.value, memory.value, memory.damping + V.RECALL_WIDTH, memory.shape)
            if identity not in tracked and (pole := identifier.recalled(memory)):
                if not any(sameness(ours, other, scale) > 0 for other in present):
                    present.append(ours)
                    poles.append(pole)
        self._try(level, poles)

    def start(self, level: int, poles: list[Pole]) -> None:
        """Take in the poles of one search."""
        matched = self.match(level, poles)
        if poles and poles[0].long:
            self._anchor(level, matched)
        coarser, new = self._identifiers.get(level + 1), []
        lowest = MOVE_DOWN / 2.2 if coarser and coarser.age > YOUNG_LEVEL else 0.0
        for pole in poles:
            if pole.doubled and not pole.taken and not pole.long:
                pole.reason = "it is a second pole of a mode that moves"
            if not (pole.reason or pole.taken) and pole.angle > lowest:
                pole.vouched = pole.long and not pole.doubled
                if pole.long or self._identifiers[level].shows_peak(pole.value, pole.shape, pole.damping * V.POLE_Z):
                    new.append(pole)
                else:
                    pole.reason = "it makes no sharp peak"
        self._try(level, new)

    def review(self) -> None:
        self.demodulators.share()
        coast = V.COAST * self.slowest_period()
        for track in list(self.tracks):
            if track in self.tracks:
                self._judge(track, coast)
        for (a, first), (b, second) in combinations([(t, _estimate(t)) for t in self.tracks], 2):
            if are_twins(first, second, self._scale(a.level)) and {a, b} <= {*self.tracks}:
                self.log("twin", min((b, a), key=lambda t: (t.role is not Role.TRIAL, not t.held)))
                self.end(min((b, a), key=lambda t: (t.role is not Role.TRIAL, not t.held)))
        self.demodulators.arrange(self.tracks)

    def end(self, track: Track) -> None:
        self.tracks.remove(track)
        self._cast(track, Role.TRIAL)

    def _try(self, level: int, poles: list[Pole]) -> None:
        """Follow poles through the samples that they came from, and keep those that ring there.

        One that may be a double has to compete with the tracks for the samples still to come.
        """
        count, trials = self._cascade.count, {}
        for pole in poles[: MOST_TRACKS - len(self.tracks)]:
            back = 0 if pole.doubled else min(pole.samples, KEPT // 4) << level
            trials[Track(level, pole, max(count - back, 0))] = pole
        if trials:
            self.demodulators.rehearse(level, list(trials), self.tracks)
        for track, pole in trials.items():
            self.log(f"trial{pole.samples}", track)
            rings = track.state["evidence"] > 2 - SELECTION and track.damping < MOST_DAMPING
            if rings or pole.doubled or pole.recalled:
                self.tracks.append(track)
            else:
                pole.reason = "it does not ring on"

    def _anchor(self, level: int, matched: dict[Track, Pole]) -> None:
        """The long window has the last word on the modes that were calm in it."""
        count, scale = self._cascade.count, self._scale(level)
        span = count - (self._identifiers[level].stretch_start << level)
        for track in [t for t in self.tracks if self._levels.home(t.value) == level]:
            state = track.state
            if pole := matched.get(track):
                state["vouched"] = True
                if track.identity:
                    state["evidence"] = max(state["evidence"], min(V.LEASE_SHARE * pole.evidence, V.LEASE))
                if verdict := track.ledger.verdict(state, pole):
                    track.damping_offset = verdict.damping - verdict.own_damping
                    if verdict.trust > 0.2:
                        self.demodulators.reshape(track, pole.shape)
            elif track.identity and count - track.born > span / 3:
                if any(sameness(_estimate(track), _estimate(t), scale) > 0 for t in matched):
                    self.log("double", track)
                    self.end(track)

    def _scale(self, level: int) -> Floats:
        subspace = self._identifiers[level].subspace
        assert subspace
        return subspace.scale

    def _judge(self, track: Track, coast: float) -> None:
        state, levels = track.state, self._levels
        fade = levels.period(track.value) / (math.pi * max(track.damping, 1e-3))
        silent = track.identity and self._cascade.count - state["sure_at"] > coast + fade
        sound = 0.02 < levels.angle(track.level, track.value) < 3.1 and track.damping < MOST_DAMPING
        if silent or not (sound and state["evidence"] > LOST):
            self.log("end", track)
            if track.identity:
                self._identifiers[track.level].alert()
            self.end(track)
        elif (track.role is not Role.TRIAL or levels.angle(track.level, track.value) > MOVE_UP) and (level := levels.better(track)) != track.level and self._identifiers[level].subspace:
            track.move_to(level)
            self.log("move", track)
        elif not levels.in_band(track.value, min(3 * track.deviation, 0.05) * bool(track.identity)):
            if state["evidence"] > V.CONFIRM or track.identity:
                self._cast(track, Role.OUTSIDE)
        elif not track.held:
            if state["evidence"] > V.CONFIRM and state["loop"]["swell_samples"] > 16:
                self._classify(track)
            if track.identity:
                memory = Memory(track.value, track.deviation, max(track.damping, 1e-3), track.shape)
                self._identities.remember(track.identity, memory)

    def _classify(self, track: Track) -> None:
        """A machine's amplitude holds steady, and a mode's does not."""
        swell, noise = track.swell()
        samples = track.state["loop"]["swell_samples"] * 2**track.level
        enough = TONE_CYCLES * self._levels.period(track.value) * (3 if track.identity else 1)
        if track.role is not Role.TONE and swell < STEADY and noise < 0.1 and samples > enough:
            self._cast(track, Role.TONE)
            self.log("tone", track)
            self._notify("tone", track)
        elif not track.identity and swell + (track.damping > V.DAMPED * track.state["damping_information"] ** -0.5 + 0.005) * 0.3 > (STIRRED if track.role is Role.TONE else LIVELY * min(1 + samples / self._levels.period(track.value) / V.LIVELY_CYCLES, 4)):
            if not self._is_shadow(track) and (track.state["vouched"] or self._identifiers[track.level].shows_peak(track.value, track.shape, track.damping + 2 * track.state["damping_information"] ** -0.5)):
                self._confirm(track)

    def _is_shadow(self, track: Track) -> bool:
        """A mode that moves changes its shape too, and leaves a weak trace along its path."""
        for mode in self.modes:
            if mode.state["amplitude"] > V.SHADOW * track.state["amplitude"]:
                low, high = mode.extent(self._cascade.count - (KEPT // 4 << track.level))
                margin = mode.deviation + abs(mode.damping)
                if high - low > 4 * margin and low - margin < track.value < high + margin:
                    return True
        return False

    def _confirm(self, track: Track) -> None:
        """It is a mode: one that is dormant or unheard, if it can be, and else a new one."""
        scale, ours = self._scale(track.level), _estimate(track)
        holders = {holder.identity: holder for holder in self.modes}
        if any(not t.held and sameness(ours, _estimate(t), scale) > 0 for t in holders.values()):
            return
        ratios = {
            identity: sameness(ours, Estimate(m.value, m.value, m.damping + m.deviation, m.shape, True), scale)
            for identity, m in self._identities.memories.items()
            if identity not in holders or holders[identity].held
        }
        identity = max(ratios, key=ratios.__getitem__, default=0)
        if not identity or ratios[identity] <= 0:
            identity = self._identities.new()
        elif identity in holders:
            self.end(holders[identity])
        track.role, track.identity, track.state["vouched"] = Role.MODE, identity, True
        track.state["sure_at"] = self._cascade.count
        self.log("confirm", track)
        self._notify("mode_found", track)

    def _cast(self, track: Track, role: Role) -> None:
        if track.identity:
            self._notify("mode_lost", track)
        track.role, track.identity = role, 0


def _estimate(track: Track, *extent: float) -> Estimate:
    low, high = extent or (track.value, track.value)
    return Estimate(low, high, abs(track.damping) + track.deviation + LEAST_WIDTH, track.shape)
