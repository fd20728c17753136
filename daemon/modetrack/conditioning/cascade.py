"""Rolling windows of a stream at its own rate and at each halving of it."""

import math

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack_sources.block import Floats

Shares = NDArray[np.float32]

KEPT = 2048  # samples per level; a power of two
MEAN_SAMPLES = 64  # far below the lowest pole that a level accepts, yet gone before a ring-down
SPIKE = 10.0  # times the RMS step: never reached by a Gaussian signal
BLOW = 2.5  # what one step of that size does to the mean square step
STILL_SAMPLES = 16  # for so long the same in every response, the converter hears nothing
UNTRUSTED = 0.08  # a sample with more than this share made up is not used for fitting

# A ninth-order elliptic half-band filter as two all-pass branches, with edges at 0.4 and 0.6 of
# Nyquist. It is power-complementary: white noise stays white, with no roll-off for poles to fit.
ALLPASS = np.array([0.079866426236, 0.283829344874, 0.545323651071, 0.834411891481])

OFFSET, LAST, STEP_POWER, STEPS, MEAN, STILL, HELD = range(7)  # rows of the input's state


class Cascade:
    """Sample i of level L is `samples[L, i % KEPT]`, and arrives with input sample (i+1) 2^L - 1.

    `made_up` holds, per value, the share that stands in for missing values and spikes.
    """

    def __init__(self, levels: int, channels: int, responses: int, *, shaft: bool = False) -> None:
        """With a `shaft`, the cosine and sine of its angle follow the `channels`."""
        self.count = self.struck_at = 0
        self.measured, channels = channels, channels + 2 * shaft
        self.phasor = np.eye(2 * shaft, channels, self.measured)  # the projection that picks them
        self.samples = np.zeros((levels, KEPT, channels))
        self.made_up = np.zeros((levels, KEPT, channels), np.float32)
        self._responses = responses
        self._input = np.zeros((HELD + 1, channels))
        self._filters = np.zeros((levels, len(ALLPASS) + 3, channels))

    def recent(self, level: int, samples: int, until: int | None = None) -> Floats:
        """A level's last `samples` before its position `until`, by default its newest."""
        until = self.count >> level if until is None else until
        ring: Floats = self.samples[level]
        return ring.take(np.arange(until - samples, until), axis=0, mode="wrap")

    def projected(
        self, level: int, start: int, stop: int, projection: Floats
    ) -> tuple[Floats, NDArray[np.int64]]:
        """A level's samples times `projection`, and how many trusted ones in a row end at each."""
        return _project(self.samples[level], self.made_up[level], start, stop, projection)

    def push(self, samples: Floats) -> int:
        """Take in `samples`, but stop where an impact begins. Returns how many were taken."""
        taken, struck = _push(
            samples,
            self.count,
            self._responses,
            self._input,
            self._filters,
            self.samples,
            self.made_up,
        )
        self.count += taken
        if struck:
            self.struck_at = self.count
        return taken


@compiled
def arrival_delay(level: int, angle: float) -> float:
    """Group delay, in input samples, of a wave of `angle` radians per sample of `level`."""
    delay = (1 << level) / MEAN_SAMPLES / (2 - 2 * math.cos(max(angle, 0.3)))  # taking off the mean
    for stage in range(level):
        cosine = math.cos(angle / 2 ** (level - 1 - stage))
        branches = 0.5
        for a in ALLPASS:
            branches += (1 - a * a) / (1 + a * a + 2 * a * cosine)
        delay += branches * 2**stage
    return delay


@compiled
def _project(
    samples: Floats, made_up: Shares, start: int, stop: int, projection: Floats
) -> tuple[Floats, NDArray[np.int64]]:
    joint, channels = projection.shape
    series, sound = np.zeros((stop - start, joint)), np.zeros(stop - start, np.int64)
    used, run = np.zeros(channels), 0
    for c in range(channels):
        for j in range(joint):
            used[c] = max(used[c], projection[j, c] != 0)
    for t in range(max(0, -start), stop - start):
        row, flaws = (start + t) % KEPT, 0.0
        for c in range(channels):
            flaws += used[c] * (made_up[row, c] - UNTRUSTED)
        sound[t] = run = 0 if flaws > 0 else run + 1
        for j in range(joint):
            total = 0.0
            for c in range(channels):
                total += projection[j, c] * samples[row, c]
            series[t, j] = total
    return series, sound


@compiled
def _push(
    block: Floats,
    count: int,
    responses: int,
    state: Floats,
    filters: Floats,
    samples: Floats,
    made_up: Shares,
) -> tuple[int, bool]:
    channels, sections = block.shape[1], len(ALLPASS)
    value = np.empty(channels)
    for t in range(len(block)):
        index, struck = count + t, False
        for c in range(channels):
            # Forces are not screened: a hammer blow is a spike.
            calm = state[STEP_POWER, c]
            usable = _accept(block[t, c], state, c, c < responses)
            struck |= state[STEPS, c] > 64 and state[STEP_POWER, c] > BLOW * calm
            if not usable and state[HELD, c] > 1:
                state[LAST, c] += 0.25 * (filters[0, -1, c] - state[LAST, c])
            value[c] = state[LAST, c]
            made_up[0, index % KEPT, c] = not usable
        if state[STILL, :responses].min() > STILL_SAMPLES:
            made_up[0, index % KEPT, :responses] = 1
        for level in range(len(samples)):
            memory, row = filters[level], index % KEPT
            gain = 1 / min(index + 1, MEAN_SAMPLES)
            for c in range(channels):
                memory[-1, c] += gain * (value[c] - memory[-1, c])
                samples[level, row, c] = value[c] - memory[-1, c]
            if not level:  # OFFSET alone leaves a step, which would swamp the quiet coarse levels
                for c in range(channels):
                    state[MEAN, c] += (value[c] - state[MEAN, c]) / (index + 1)
                    value[c] -= state[MEAN, c]
            # Each branch takes every other sample. `memory` holds its last input and outputs.
            branch = 1 - index % 2
            for c in range(channels):
                signal = value[c]
                for s in range(branch, sections, 2):
                    output = ALLPASS[s] * (signal - memory[s + 2, c]) + memory[s, c]
                    memory[s, c], signal = signal, output
                memory[sections + branch, c] = signal
                value[c] = 0.5 * (memory[sections, c] + memory[sections + 1, c])
            if branch or level + 1 == len(samples):
                break
            index //= 2
            for c in range(channels):
                shares = 0.0
                for back in range(6):  # the filter spreads a flaw over about six samples
                    shares += made_up[level, (row - back) % KEPT, c]
                made_up[level + 1, index % KEPT, c] = shares / 6
        if struck:
            return t + 1, True
    return len(block), False


@compiled
def _accept(raw: float, state: Floats, c: int, screened: bool) -> bool:
    """Store a channel's next value, unless it is missing or a lone spike."""
    if math.isnan(raw):
        state[HELD, c] += 1
        return False
    if not state[STEPS, c]:
        state[OFFSET, c] = raw  # so that the filters do not start with a step
    value = raw - state[OFFSET, c]
    power = (value - state[LAST, c]) ** 2
    sudden = screened and state[STEPS, c] > 16 and power > SPIKE**2 * state[STEP_POWER, c]
    if sudden and not state[HELD, c]:  # if the next one is far off too, an impact has begun
        state[HELD, c] = 1
        return False
    state[STEPS, c] += 1
    state[STILL, c] = 0 if power else state[STILL, c] + 1
    state[STEP_POWER, c] += (power - state[STEP_POWER, c]) / min(state[STEPS, c], 64.0)
    state[LAST, c], state[HELD, c] = value, 0
    return True
