"""Weigh a mode's residual. Sensor noise and leaking neighbours colour it, so filters compete."""

import math

import numpy as np

from modetrack.compiled import compiled
from modetrack.modal.poles import Complexes
from modetrack_sources.block import Floats

# Each whitening filter is (radius of a pole pair at the mode's own angle, a real pole).
COLOURS = np.array([[0, 0], [0.3, 0], [0.55, 0], [0.75, 0], [0, 0.3], [0, -0.3]])
JUDGED_EVERY, LOSS_SAMPLES, SHARPNESS = 4, 200.0, 80.0  # a loss is a log-likelihood per two samples
HANDICAP = 0.03  # a filter that is not needed biases the frequency, so each must earn its use

# The residual's variance is a slow mean of its squares, which a fast mean pulls up at once in a
# burst and down after it. In a steady mode a sudden residual is more likely a burst than a move.
SLOW_SAMPLES, FAST_SAMPLES, MOST_OVER_FAST = 70.0, 2.5, 8.0
UNWEIGHED = 3  # a variance from so few samples can be near zero, and their weight then boundless
STEADY_BURST, RESTLESS_BURST = 0.5, 0.18  # the least share of the fast mean

# A residual that keeps pointing one way is a move, not noise. It is left out of the variance when
# its sum over about five samples stands this far out, in squared deviations.
TREND_KEEP, TREND_SURE = 0.8, 6.0

SEEN, SLOW, FAST, ALONG, STRENGTH, LOSS, SHARE = range(7)  # columns of each filter's noise figures
NOISE_SHAPE = (len(COLOURS), SHARE + 1)


@compiled
def whiten(sense: complex, residual: complex, cosine: float, echoes: Complexes) -> None:
    """Each row of `echoes` holds one filter's last two outputs for `sense`, then for `residual`."""
    for c in range(len(COLOURS)):
        first, second = 2 * COLOURS[c, 0] * cosine + COLOURS[c, 1], -(COLOURS[c, 0] ** 2)
        for n, value in ((0, sense), (2, residual)):
            last, before = echoes[c, n], echoes[c, n + 1]
            echoes[c, n + 1] = last
            echoes[c, n] = complex(
                value.real + first * last.real + second * before.real,
                value.imag + first * last.imag + second * before.imag,
            )


@compiled
def weigh(
    echoes: Complexes, turn: float, power: float, noise: Floats, burst: float
) -> tuple[float, float, float]:
    """Score and information on `turn`, mixed over the filters, and the plain residual's weight."""
    seen = noise[0, SEEN] = noise[0, SEEN] + 1
    if int(seen) % JUDGED_EVERY == 1:
        _judge(noise, seen)
    fast_gain, slow_gain = 1 / min(seen, FAST_SAMPLES), 1 / min(seen, SLOW_SAMPLES)
    trust = max(seen - UNWEIGHED, 0) / (seen + 1)
    score = information = weight = 0.0
    for c in range(len(COLOURS) - 1, -1, -1):
        sense, residual = echoes[c, 0], echoes[c, 2]
        strength = sense.real**2 + sense.imag**2 + 1e-300
        along = residual.real * sense.real + residual.imag * sense.imag - turn * strength
        trend = noise[c, ALONG] / (noise[c, STRENGTH] + 1e-300) if seen > 2 else 0.0
        clear = trend * noise[c, ALONG]
        trend *= clear / (clear + TREND_SURE * noise[c, FAST] + 1e-30 * power)
        noise[c, ALONG] = TREND_KEEP * noise[c, ALONG] + along
        noise[c, STRENGTH] = TREND_KEEP * noise[c, STRENGTH] + strength
        surprise = along - trend * strength
        squared = surprise * (surprise / strength)
        fast = noise[c, FAST] + (squared - noise[c, FAST]) * fast_gain
        slow = min(noise[c, SLOW] + (squared - noise[c, SLOW]) * slow_gain, MOST_OVER_FAST * fast)
        noise[c, SLOW], noise[c, FAST] = slow, fast
        weight = trust / max(slow, burst * fast, 1e-12 * power)
        score += noise[c, SHARE] * weight * along
        information += noise[c, SHARE] * weight * strength
    return score, information, weight


@compiled
def _judge(noise: Floats, seen: float) -> None:
    """Share out the say among the filters, by how small each has lately left the residual."""
    least, total = 1e300, 0.0
    for c in range(len(COLOURS)):
        if seen > 1:
            gain = JUDGED_EVERY / min(seen - 1, LOSS_SAMPLES)
            noise[c, LOSS] += gain * (math.log(noise[c, FAST] + 1e-300) - noise[c, LOSS])
        noise[c, SHARE] = noise[c, LOSS] + HANDICAP * (c > 0)
        least = min(least, noise[c, SHARE])
    for c in range(len(COLOURS)):
        noise[c, SHARE] = math.exp(SHARPNESS * (least - noise[c, SHARE]))
        total += noise[c, SHARE]
    for c in range(len(COLOURS)):
        noise[c, SHARE] /= total
