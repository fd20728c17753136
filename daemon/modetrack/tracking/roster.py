"""Match each survey's poles to the tracks, and decide which tracks begin and end."""

import math
from collections.abc import Callable

from modetrack.conditioning.cascade import Cascade
from modetrack.modal.poles import Complexes
from modetrack.modal.screening import Pole
from modetrack.modal.shapes import assurance
from modetrack.tracking.identities import SAME_SHAPE, Identities
from modetrack.tracking.levels import should_move, too_fine
from modetrack.tracking.survey import Fit, Survey
from modetrack.tracking.track import Track, Verdict

MOST_TRACKS = 128
LOOSE = 2.0  # the doubt allowed in a pole that continues a track
# Log-likelihood over white noise for a birth, and for a short window, which overfits, to confirm.
BIRTH_GAIN, SHORT_GAIN, SHORT_WINDOW = 8.0, 40.0, 100
FORCED_WIDTH = 0.02  # with a measured force, a fit resolves a mode on a wide neighbour's flank
TWIN = 0.02  # in ln f
TONE_SHAPE, TONE_REACH = 0.9, 0.2  # MAC and distance in ln f within which a pole is a tone's echo

Notify = Callable[[str, int | None, Track], None]


class Roster:
    """`notify(kind, identity, track)` is told of each mode found or lost, and of each tone."""

    def __init__(
        self,
        cascade: Cascade,
        surveys: dict[int, Survey],
        rate_hz: float,
        band_hz: tuple[float, float],
        identities: Identities,
        notify: Notify,
    ) -> None:
        self.tracks: list[Track] = []
        self.modes: dict[Track, int] = {}  # the tracks that have an identity, oldest first
        self._cascade, self._surveys, self._rate_hz = cascade, surveys, rate_hz
        self._band_hz, self._identities, self._notify = band_hz, identities, notify

    def on(self, level: int) -> list[Track]:
        return [track for track in self.tracks if track.follower.level == level]

    def review(self, level: int, fit: Fit | None) -> None:
        """Take in one level's survey."""
        poles = [pole for pole in fit.poles if pole.doubt < LOOSE] if fit else []
        matches = self._match(fit, poles) if fit else {}
        for track in self.tracks:
            pole, own = matches.get(track), track.follower.level
            if fit and pole and (own == level or should_move(track, self._surveys[own], fit, pole)):
                track.sighted(fit, pole)
                if track in self.modes and pole.doubt <= 1:
                    self._remember(track)
            elif own == level:
                track.missed()
        for track in self.on(level):
            if track in self.tracks:
                self._judge(track, fit)
        for pole in poles:
            if fit and pole not in matches.values() and self._may_start(fit, pole):
                self.tracks.append(Track(self._cascade, self._rate_hz, fit, pole))

    def end(self, track: Track) -> None:
        self.tracks.remove(track)
        self._demote(track)

    def _match(self, fit: Fit, poles: list[Pole]) -> dict[Track, Pole]:
        """Pair off poles and tracks of any level, the most alike first."""
        pairs = []
        for track in self.tracks:
            for pole in filter(track.admits, poles):
                mac = assurance(track.shape, pole.shape, fit.subspace.scale)
                if mac > SAME_SHAPE:
                    distance = abs(pole.log_hz - track.follower.value)
                    cost = 4 * distance + 2 * (1 - mac) + 3 * abs(pole.damping_ratio)
                    pairs.append((cost + 0.3 * (track.verdict is Verdict.PENDING), track, pole))
        matches: dict[Track, Pole] = {}
        for _, track, pole in sorted(pairs, key=lambda pair: pair[0]):
            if track not in matches and pole not in matches.values():
                matches[track] = pole
        return matches

    def _may_start(self, fit: Fit, pole: Pole) -> bool:
        return (
            pole.doubt <= 1
            and fit.gain > BIRTH_GAIN
            and len(self.tracks) < MOST_TRACKS
            and self._band_hz[0] <= pole.frequency_hz <= self._band_hz[1]
            and not self._too_fine(fit, pole)
            and not any(_explains(track, pole.log_hz, pole.shape, fit) for track in self.tracks)
        )

    def _too_fine(self, fit: Fit, pole: Pole) -> bool:
        return fit.level + 1 in self._surveys and too_fine(fit, pole)

    def _judge(self, track: Track, fit: Fit | None) -> None:
        verdict, follower = track.judge(), track.follower
        margin = 1 + min(3 * follower.variance**0.5, 0.05)
        if not self._band_hz[0] / margin <= math.exp(follower.value) <= self._band_hz[1] * margin:
            verdict = Verdict.GONE
        if verdict is Verdict.GONE:
            self.end(track)
        elif verdict is Verdict.TONE and track.verdict is not Verdict.TONE:
            track.verdict = verdict
            self._demote(track)
            self._notify("tone", None, track)
        elif fit and verdict is not track.verdict:
            earned = fit.window > SHORT_WINDOW or fit.gain > SHORT_GAIN
            if earned and not self._too_fine(fit, follower.pole):
                self._promote(track, fit)

    def _promote(self, track: Track, fit: Fit) -> None:
        value, scale, inherited = track.follower.value, fit.subspace.scale, 0
        for other in [other for other in self.tracks if other.verdict is not Verdict.PENDING]:
            near = abs(other.follower.adopted_value - value) < other.reach()
            alike = assurance(other.shape, track.shape, scale) > SAME_SHAPE
            # A young fit can distort a shape, so twins count as two only if one fit sees both.
            twin = other in self.modes and abs(other.follower.value - value) < TWIN
            if other in self.modes and other.misses > 1 and ((near and alike) or twin):
                inherited = self.modes[other]
                self.end(other)  # it has lost its mode, which this track has found again
            elif twin and (other.misses or other.follower.level != fit.level) and other.is_young():
                return
            elif _explains(other, value, track.shape, fit):
                self.end(track)
                return
        track.verdict = Verdict.MODE
        taken = set(self.modes.values())
        self.modes[track] = inherited or self._identities.recognise(
            value, track.shape, fit.subspace, taken
        )
        self._remember(track)
        self._notify("mode_found", self.modes[track], track)

    def _demote(self, track: Track) -> None:
        if track in self.modes:
            self._notify("mode_lost", self.modes.pop(track), track)

    def _remember(self, track: Track) -> None:
        identity, oldest = self.modes[track], next(iter(self.modes.values()))
        value = track.follower.value
        self._identities.remember(identity, value, track.shape, track.restlessness, oldest)


def _explains(track: Track, value: float, shape: Complexes, fit: Fit) -> bool:
    """Whether a pole may be this track's double: a fit splits a mode that moves in its window."""
    follower, distance = track.follower, abs(value - track.follower.value)
    mac = assurance(track.shape, shape, fit.subspace.scale) if distance < 1 else 0
    if mac < SAME_SHAPE:
        return False
    telling = fit.subspace.responses > 1 and mac > TONE_SHAPE
    if track.verdict is Verdict.TONE and telling and distance < TONE_REACH:
        return True
    low, high = follower.range(3 * fit.window * 2.0 ** (fit.level - follower.level))
    blur = abs(follower.pole.damping_ratio) + follower.variance**0.5
    width = 3 * (min(blur, FORCED_WIDTH) if follower.pole.forced else blur)
    margin = 0.01 + width + (high - low) / 2
    return bool(low - margin < value < high + margin)
