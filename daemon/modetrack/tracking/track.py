"""One pole's life: on trial at first, and then a mode or a machine tone.

Lengths are in samples of the track's level, and distances in ln f.
"""

import math
from enum import Enum, auto

import numpy as np

from modetrack.conditioning.cascade import KEPT, Cascade
from modetrack.modal.screening import Pole
from modetrack.modal.shapes import blended, real_shape
from modetrack.tracking.follower import Follower
from modetrack.tracking.survey import Fit

# The trial. "Ring" is the decay over the filter's own length, on samples that the filter has not
# seen: noise through a filter rings no longer than that filter, and a mode does.
LEAST_TRIAL, LEAST_CLEAR = 36, 4  # samples, and sightings without doubt
DECISIVE_RING, MOST_RING = 0.25, 1.2  # with three standard errors the first ends a trial early
TRIAL_S, TRIAL_WINDOWS, LONGEST_TRIAL = 1.5, 0.5, 200  # otherwise it takes what costs a user little
HURRIED_DOUBT, STEADY_DOUBT = 1.1, 0.8  # mean doubt, without and with time for such a trial
LEAST_CYCLES = 33  # noise can throw a younger track,
CLEAN, CLEAN_CYCLES = 0.012, 10  # unless its damping ratio is already known this well

# Tones. "Swell" is the relative variance of the power over the parts of a stretch.
ENVELOPE_PARTS, LEAST_SWELL, SURE_SWELL = 12, 0.03, 0.1
TONE_SAMPLES, TONE_SHARE, MODE_SHARE = 256, 0.04, 0.25  # shares of a randomly driven mode's swell
TONE_CYCLES = 100  # over fewer, a lightly damped mode looks as steady
TONE_WANDER = 0.03  # a tone that moves more than this swells by leaving its filter's peak

COAST, COAST_WINDOWS, DIM = 300, 16, 1000  # how long a mode may go unseen, and seen only in doubt
LEAST_REACH, MOST_REACH = 0.1, 0.45  # how far from its track a pole may lie
SINE_REACH = 0.03  # the same under a sine force, on which a fit's pole can ride
WIDE, WIDER = 0.08, 3.0  # a pole damped beyond both this and so many times the usual is another's
FADED_WIDE = 0.03  # the same for a track that hears only noise, in which short fits find poles
FLUNG, FLUNG_COAST = 0.2, 24  # one that faded soon after moving this far has no value worth holding
SHORTEST = 20  # only in the shortest window may a mode really outrun its pole that far
ESTABLISHED, ROAMING_SIGHTINGS = 256, 100


class Verdict(Enum):
    PENDING = auto()
    MODE = auto()
    TONE = auto()
    GONE = auto()


class Track:
    def __init__(self, cascade: Cascade, rate_hz: float, fit: Fit, pole: Pole) -> None:
        self.follower = Follower(cascade, rate_hz, fit, pole)
        self.verdict = Verdict.PENDING
        self.shape = pole.shape
        self.misses = 0  # surveys in a row without a sighting
        self.restlessness = 0.0 if pole.forced else 0.2  # four times its usual way from its pole
        self.roaming, self._usual_value = 0.0, pole.log_hz  # its poles' mean deviation and mean
        self.sine = fit.sine
        self._cascade = cascade
        self._born = self._seen = self._clear_at = self._heard_at = cascade.count
        self._surveys, self._clear, self._doubt = 1, 1, pole.doubt
        self._window, self._usual_damping = fit.window, abs(pole.damping_ratio)
        self._real_shape: tuple[float, ...] = ()

    def sighted(self, fit: Fit, pole: Pole) -> None:
        self._seen, self._window, self.misses = self._cascade.count, fit.window, 0
        self.sine = fit.sine
        self._note(pole.doubt)
        if pole.doubt <= 1:
            self._clear, self._clear_at = self._clear + 1, self._seen
            gain, off = 1 / min(self._clear, 16), abs(pole.log_hz - self.follower.value)
            self.restlessness += gain * (4 * off - self.restlessness)
            self.restlessness *= not (pole.forced or fit.sine)
            slow, moved = 1 / min(self._clear, ROAMING_SIGHTINGS), pole.log_hz - self._usual_value
            self._usual_value += slow * moved
            self.roaming += slow * (abs(moved) - self.roaming)
            self._usual_damping += gain * (abs(pole.damping_ratio) - self._usual_damping)
        self.shape, self._real_shape = blended(self.shape, pole.shape, fit.subspace.scale), ()
        self.follower.adopt(fit, pole)

    def missed(self) -> None:
        self.misses += 1
        self._note(2.0)

    def is_established(self) -> bool:
        """Whether it has long been seen, so that no more poles are likely to turn up beside it."""
        seen = self.verdict is not Verdict.PENDING and not self.misses
        return seen and self._since(self._born) > ESTABLISHED

    def is_young(self) -> bool:
        return self._since(self._born) < KEPT

    def admits(self, pole: Pole) -> bool:
        """Whether a pole is near and narrow enough to be this track's."""
        distance = abs(pole.log_hz - self.follower.value)
        narrow = pole.damping_ratio < WIDE + WIDER * self._usual_damping
        if self.follower.faded and self.verdict is not Verdict.PENDING:
            narrow = (
                pole.doubt < 1 and pole.damping_ratio < FADED_WIDE + WIDER * self._usual_damping
            )
        return distance < MOST_REACH and narrow and distance < self.reach()

    def reach(self) -> float:
        """How far a pole of this track may lie: not far if the track has been steady."""
        if self.sine:
            return SINE_REACH
        if self.follower.pole.forced:  # its windows are long
            return LEAST_REACH
        blur = 2 * self._usual_damping + 4 * min(self.follower.variance**0.5, 0.025)
        return min(LEAST_REACH + blur + self.restlessness, MOST_REACH)

    def real_shape(self) -> tuple[float, ...]:
        self._real_shape = self._real_shape or real_shape(self.shape)
        return self._real_shape

    def judge(self) -> Verdict:
        """What the track should be from now on."""
        if self.verdict is Verdict.PENDING:
            return self._judge_trial()
        # Windows suit the modes, so a fit can lose a wandering tone that its filter still hears.
        heard = self.verdict is Verdict.TONE and not self.follower.faded
        if self._since(self._clear_at) > DIM if heard else self._is_lost():
            return Verdict.GONE
        if self._since(self._heard_at) < KEPT // 2:
            return self.verdict
        self._heard_at, share = self._cascade.count, self._swell()[1]
        if share < TONE_SHARE / 2:
            return Verdict.TONE
        if self.verdict is Verdict.TONE and share > MODE_SHARE:
            low, high = self.follower.range(KEPT // 2)
            if high - low < TONE_WANDER:
                return Verdict.GONE  # the machine may have stopped; a mode gets a new trial
        return self.verdict

    def _is_lost(self) -> bool:
        follower, coast = self.follower, min(COAST, COAST_WINDOWS * self._window)
        unseen, astray = self._since(self._seen), abs(follower.value - follower.pole.log_hz)
        return bool(
            (self.misses > 2 and unseen > coast)
            or (self.misses and abs(follower.value - follower.adopted_value) > self.reach())
            or (follower.faded and unseen > max(FLUNG_COAST, follower.steady_for(FLUNG) / 2))
            or (self.misses > 1 and self._window > SHORTEST and astray > FLUNG)
            or (self._doubt > 1.3 and self._ring()[0] > 1.2 * MOST_RING)
            or self._since(self._clear_at) > DIM
        )

    def _judge_trial(self) -> Verdict:
        if self.misses > 3 or self._clear < self._surveys / 2 - 1:
            return Verdict.GONE
        age, (ring, error) = self._since(self._born), self._ring()
        if age < LEAST_TRIAL or self.misses or self._clear < LEAST_CLEAR or ring > MOST_RING:
            return Verdict.PENDING
        cycles = age * self.follower.pole.angle / (2 * math.pi)
        trial = min(
            max(TRIAL_S * self.follower.rate_hz, TRIAL_WINDOWS * self._window), LONGEST_TRIAL
        )
        if trial < LEAST_TRIAL and not self.follower.level:
            passed = self._doubt < HURRIED_DOUBT
        elif cycles < (CLEAN_CYCLES if self.follower.damping()[1] < CLEAN else LEAST_CYCLES):
            return Verdict.PENDING
        else:
            # The less it rings, the longer it takes to tell it from a hump in the noise.
            trial = max(trial, LEAST_TRIAL) * max(1, ring / DECISIVE_RING)
            passed = self._doubt < STEADY_DOUBT and age > trial and not self.follower.faded
        if not passed and ring + 3 * error > DECISIVE_RING:
            return Verdict.PENDING
        swell, share = self._swell()
        if share < TONE_SHARE and age >= TONE_SAMPLES and cycles >= TONE_CYCLES:
            return Verdict.TONE
        lively = swell > SURE_SWELL or (swell > LEAST_SWELL and share > MODE_SHARE)
        return Verdict.MODE if lively else Verdict.PENDING

    def _swell(self) -> tuple[float, float]:
        """The swell of late, and that as a share of what a randomly driven mode would show.

        Random forcing moves a mode's amplitude like a random walk, and a free mode decays.
        A machine holds its amplitude, however its frequency wanders.
        """
        if self.follower.pole.forced:
            return math.inf, math.inf
        outputs = self.follower.outputs(min(self._since(self._born), KEPT // 2))
        powers = np.abs(outputs[outputs[:, 0] != 0]) ** 2
        if len(powers) < 2 * ENVELOPE_PARTS:
            return 0.0, (TONE_SHARE + MODE_SHARE) / 2
        signal, noise = powers.mean(axis=0)
        parts = powers[len(powers) % ENVELOPE_PARTS :, 0].reshape(ENVELOPE_PARTS, -1).mean(axis=1)
        swell, decays = float((parts / signal).var()), len(powers) * noise / signal
        # It grows with the number of decay times up to 1, and falls once each part holds many.
        expected = 1 / (3 / (decays + 1e-12) + 1 + decays / (2 * ENVELOPE_PARTS))
        return swell, swell / expected

    def _ring(self) -> tuple[float, float]:
        """The ring, and its standard error."""
        (damping, error), pole = self.follower.damping(), self.follower.pole
        return damping * pole.angle * pole.order, error * pole.angle * pole.order

    def _note(self, doubt: float) -> None:
        self._surveys += 1
        self._doubt += (doubt - self._doubt) / min(self._surveys, 12)

    def _since(self, position: int) -> int:
        return (self._cascade.count - position) >> self.follower.level
