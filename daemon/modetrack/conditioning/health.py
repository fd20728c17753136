"""Find dead, stuck, clipped and missing channels, and blank their samples."""

import math

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.results import Event, EventKind
from modetrack.stage import Layout, Segment
from modetrack_sources.block import Floats

HEALTHY, DEAD, STUCK, CLIPPED, MISSING, FADED = range(6)
DETAILS = {
    DEAD: "dead: it reads exactly zero",
    STUCK: "stuck: its value no longer changes",
    CLIPPED: "clipped: it keeps hitting the end of its range",
    MISSING: "missing: it has no values",
    FADED: "dead: it shows only noise while the other channels move",
}
PATIENCE_SAMPLES, PATIENCE_S = 64, 1.0  # a fault, and a recovery, must outlast both
CHANCE = math.log(1e-9)  # a run of equal values this unlikely is blanked before it is reported
CLIPPED_SHARE = 0.02  # of samples on one rail; a sampled Gaussian almost never repeats its extreme
COARSE_REPEATS = 0.2  # a converter this coarse repeats every value, its extremes too
FADED_POWER = 1e-4  # of a channel's usual power beside the others: far below any node of a mode
USUAL_RISE = 4.0  # the most that a sample counts toward the usual power, or a knock would rule it
YOUTH = 8  # times the patience, before a channel can be found faded
# A faded channel is alive at another scale if it sounds as it did, or moves with another channel.
LISTENING = 8  # times the patience: 512 samples or more, whose correlations scatter by 0.05
SAME_SOUND, MOVES_WITH = 0.15, 0.3
WHITE_SOUND = (-0.5, 0.0, 0.0)  # the autocorrelations of the steps of white noise
LAGS = len(WHITE_SOUND)
SPIKE_POWER = 100.0  # the most that one step counts, or a spike would make the others seem dead
LARGEST = 1e100  # loggers write such numbers for "no value", and their squares would overflow

# Columns of the state, which has one row per channel.
LAST, RUN, REPEATS, ABSENT, HIGH, LOW, RAILED, POWER, USUAL, SEEN, FAULT, CALM = range(12)
HEARD, SOUNDS, PARTNER, SHARED, THEIRS, OWN = range(12, 18)  # sums of one spell of listening
STEPS, LAGGED, SOUND = 18, 19 + LAGS, 19 + 2 * LAGS  # the first of several columns each


class SensorHealth:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._patience = max(PATIENCE_SAMPLES, round(PATIENCE_S * layout.rate_hz))
        self._channels, self._responses = layout.responses + layout.forces, len(layout.responses)
        self._state = np.zeros((len(self._channels), SOUND + LAGS))
        self._state[:, HIGH], self._state[:, LOW] = -np.inf, np.inf

    @property
    def all_faulty(self) -> bool:
        return bool(self._state[0, FAULT] and self._state[: self._responses, FAULT].all())

    def process(self, segment: Segment) -> tuple[Segment, list[Event]]:
        """Return the segment with NaN for faulty values, and an event for each change."""
        samples = np.concatenate([segment.responses, segment.forces], axis=1, dtype=float)
        samples, changes = np.ascontiguousarray(samples), np.empty(samples.shape, np.int8)
        events = []
        if _screen(samples, self._responses, self._state, self._patience, changes):
            for row, column in np.argwhere(changes >= 0).tolist():
                time_s = segment.origin_s + (segment.start + row) / self._layout.rate_hz
                fault, channel = int(changes[row, column]), self._channels[column]
                kind: EventKind = "sensor_fault" if fault else "sensor_recovered"
                detail = DETAILS.get(fault, "it works again")
                events.append(Event(time_s, time_s, kind, detail, channel=channel))
        responses, forces = samples[:, : self._responses], samples[:, self._responses :]
        return Segment(segment.start, segment.origin_s, responses, forces, segment.context), events


@compiled
def _screen(
    samples: Floats, responses: int, state: Floats, patience: int, changes: NDArray[np.int8]
) -> bool:
    """Blank faulty samples in place. `changes` gets the new condition where one begins, else -1."""
    changed = False
    for t in range(len(samples)):
        # The others' power in units of their usual: near 1, or high or low for all in a burst.
        total = 0.0
        for c in range(responses):
            if state[c, USUAL] > 0:
                total += state[c, POWER] / state[c, USUAL]
        for c in range(len(state)):
            s = state[c]
            fault = _observe(samples[t, c], s, patience)
            others, is_force = 1.0, c >= responses
            if (
                (responses > 1 or is_force)
                and s[USUAL] > 0
                and s[SEEN] > YOUTH * patience
                and not fault
            ):
                own = s[POWER] / s[USUAL]
                others = total / responses if is_force else (total - own) / (responses - 1)
                if own < FADED_POWER * min(others, 1.0) and others > 0.1:
                    fault = FADED
            if fault == FADED and s[FAULT] == FADED:
                _listen_beside(s, state, c)
            elif fault:
                _forget_spell(s)
            elif not s[FAULT]:
                power = (
                    min(s[POWER], USUAL_RISE * s[USUAL])
                    if s[SEEN] > patience and s[USUAL]
                    else s[POWER]
                )
                s[USUAL] += (power - s[USUAL]) / min(s[SEEN] + 1, 200.0 * patience)
                if s[SEEN] == YOUTH * patience:  # a knock may have come before anything was usual
                    s[USUAL] = min(s[USUAL], USUAL_RISE * s[POWER])
            if s[HEARD] >= LISTENING * patience:
                if not s[FAULT]:
                    _learn_sound(s)
                elif s[FAULT] == FADED and _is_alive(s):
                    s[USUAL] = s[POWER] / min(others, 1.0)
                s[PARTNER] += 1
                _forget_spell(s)
            s[CALM] = 0 if fault else s[CALM] + 1
            changes[t, c] = -1
            if (fault and not s[FAULT]) or (s[FAULT] and s[CALM] >= patience):
                s[FAULT] = changes[t, c] = fault
                changed = True
            unlikely = s[RUN] >= 4 and s[RUN] * math.log(s[REPEATS] + 1 / (s[SEEN] + 1)) < CHANCE
            # A flat channel is heard as soon as it moves: it may have been a silence before a blow.
            lasting = s[FAULT] == CLIPPED or s[FAULT] == FADED
            flat = fault or (unlikely and s[REPEATS] < COARSE_REPEATS)
            if lasting or s[ABSENT] or (flat and not is_force):  # a force may truly be nil
                samples[t, c] = np.nan
    return changed


@compiled
def _observe(value: float, s: Floats, patience: int) -> int:
    """Update one channel's state, and return the fault that it shows by itself."""
    if not abs(value) < LARGEST:
        s[ABSENT] += 1
        return MISSING if s[ABSENT] >= patience else HEALTHY
    step = value - s[LAST] if s[SEEN] else 0.0
    s[ABSENT], s[LAST] = 0, value
    s[RUN] = s[RUN] + 1 if step == 0 else 0
    if s[RUN] >= patience:
        return DEAD if value == 0 else STUCK
    s[SEEN] += 1
    _listen(step, s)
    if s[SEEN] % (4 * patience) == 0:  # a rail may lie below the peaks of healthier times
        s[HIGH], s[LOW] = -np.inf, np.inf
    if value > s[HIGH] or value < s[LOW]:
        s[HIGH], s[LOW], railed = max(s[HIGH], value), min(s[LOW], value), False
    else:
        railed = value == s[HIGH] or value == s[LOW]
    if not railed and s[RUN] < 4:  # so that a fault does not teach that repeats are normal
        s[REPEATS] += ((s[RUN] > 0) - s[REPEATS]) / min(s[SEEN], 8.0 * patience)
    s[RAILED] += (railed - s[RAILED]) / (4 * patience)
    power = min(step * step, SPIKE_POWER * s[POWER]) if s[SEEN] > 16 and s[POWER] else step * step
    s[POWER] += (power - s[POWER]) / min(s[SEEN], patience / 2)
    # A rail matters only if it is hit far more often than an ordinary value repeats.
    clipped = s[RAILED] > CLIPPED_SHARE + 2 * s[REPEATS] and s[REPEATS] < COARSE_REPEATS
    return CLIPPED if clipped and s[RUN] == 0 else HEALTHY


@compiled
def _listen(step: float, s: Floats) -> None:
    for lag in range(LAGS, 0, -1):
        s[STEPS + lag] = s[STEPS + lag - 1]
        s[LAGGED + lag - 1] += step * s[STEPS + lag]
    s[STEPS] = step
    s[OWN] += step * step
    s[HEARD] += 1


@compiled
def _listen_beside(s: Floats, state: Floats, channel: int) -> None:
    """Compare with one other channel in each spell, taking them in turn."""
    other = (channel + 1 + int(s[PARTNER]) % (len(state) - 1)) % len(state)
    if not state[other, FAULT]:
        theirs = state[other, STEPS]  # a later channel has not yet taken in this sample
        s[SHARED] += theirs * s[STEPS + (other > channel)]
        s[THEIRS] += theirs * theirs


@compiled
def _forget_spell(s: Floats) -> None:
    s[HEARD] = s[SHARED] = s[THEIRS] = s[OWN] = 0
    s[LAGGED : LAGGED + LAGS] = 0


@compiled
def _learn_sound(s: Floats) -> None:
    if s[OWN]:
        s[SOUNDS] += 1
        for lag in range(LAGS):
            s[SOUND + lag] += (s[LAGGED + lag] / s[OWN] - s[SOUND + lag]) / min(s[SOUNDS], 16.0)


@compiled
def _is_alive(s: Floats) -> bool:
    from_usual = from_white = 0.0
    for lag in range(LAGS):
        now = s[LAGGED + lag] / s[OWN]
        from_usual += (now - s[SOUND + lag]) ** 2
        from_white += (now - WHITE_SOUND[lag]) ** 2
    if s[SOUNDS] and from_usual < max(SAME_SOUND**2, from_white / 4):
        return True
    return bool(s[SHARED] ** 2 > MOVES_WITH**2 * s[OWN] * s[THEIRS])
