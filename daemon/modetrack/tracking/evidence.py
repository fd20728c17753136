"""Turn the output of one mode's filter into evidence on its frequency and damping.

The modal coordinate obeys q[t] = pole q[t-1] + forcing + residual. If the mode turns faster than
the pole says, the residual leads q by a quarter turn; if it decays faster, it opposes q.
"""

import math

import numpy as np

from modetrack.compiled import compiled
from modetrack.conditioning.cascade import Shares, project
from modetrack.modal.poles import Complexes
from modetrack.tracking.bank import (
    INFORMATION,
    LIVE,
    POSITION,
    REFERENCE,
    SCORE,
    drift,
    extrapolate,
    learn,
    mixture,
    stand_still,
)
from modetrack.tracking.damping import ECHO_KEEP, add_decay
from modetrack.tracking.squelch import FADED, listen
from modetrack.tracking.sweep import resonating
from modetrack.tracking.weighing import COLOURS, weigh, whiten
from modetrack_sources.block import Floats

ROWS = 4096  # of evidence kept per mode
# A new filter starts with no echoes. The whitening filters' come first, then that of the motion.
MOTION, ECHOES_SHAPE = len(COLOURS), (len(COLOURS) + 1, 4)
DETUNED = 0.05  # this far from its pole in ln f, a filter misjudges the damping
TETHER, TETHER_SLACK = 80.0, 0.25  # information per radian, beyond this distance in ln f
ANCHOR = 30.0  # information per radian that holds a mode where it was while a sine is elsewhere

# Samples gather into one row until it would move the bank by this share, or is a surprise.
WORTH_A_ROW, SURPRISE, MOST_GATHERED = 0.05, 2.5, 8
GATHERED, SCORE_SUM, INFORMATION_SUM, MOMENT = range(4)  # the row in the making
TALLIED, TALLIED_WEIGHT = range(2)  # sums whose ratio is ln f as the samples alone have it


@compiled
def filtered(
    samples: Floats, made_up: Shares, start: int, stop: int, projection: Floats, taps: Complexes
) -> Complexes:
    """(time, 2): the modal coordinate just before each sample, and the residual. Zero if flawed."""
    lags, joint = taps.shape[1:]
    series, sound = project(samples, made_up, start - lags, stop, projection)
    parts = np.empty((4, lags * joint))  # oldest lag first, like the series
    for lag in range(lags):
        for j in range(joint):
            n, before, residual = (lags - 1 - lag) * joint + j, taps[0, lag, j], taps[1, lag, j]
            parts[0, n], parts[1, n] = before.real, before.imag
            parts[2, n], parts[3, n] = residual.real, residual.imag
    outputs, flat = np.zeros((stop - start, 2), np.complex128), series.reshape(-1)
    for t in range(stop - start):
        if sound[t + lags] >= lags:
            earlier, later = flat[t * joint :], flat[(t + 1) * joint :]
            a = b = c = d = 0.0
            for n in range(lags * joint):
                a, b = a + parts[0, n] * earlier[n], b + parts[1, n] * earlier[n]
                c, d = c + parts[2, n] * later[n], d + parts[3, n] * later[n]
            outputs[t, 0], outputs[t, 1] = complex(a, b), complex(c, d)
    return outputs


@compiled
def noise_gain(taps: Complexes, responses: int) -> float:
    """The residual's power over the modal coordinate's, if the responses were white noise."""
    modal = residual = 1e-300
    for lag in range(taps.shape[1]):
        for j in range(responses):
            modal += taps[0, lag, j].real ** 2 + taps[0, lag, j].imag ** 2
            residual += taps[1, lag, j].real ** 2 + taps[1, lag, j].imag ** 2
    return residual / modal


@compiled
def follow(
    outputs: Complexes,
    start: int,
    warm: int,
    count: int,
    mode: tuple[complex, complex, float, float, float, float, float, int, bool],
    bank: Floats,
    noise: Floats,
    squelch: Floats,
    gathered: Floats,
    swing: Complexes,
    echoes: Complexes,
    damping: Floats,
    tally: Floats,
    rows: Floats,
    instants: Floats,
) -> tuple[int, float, float, Floats]:
    """Pass the evidence of `outputs` through the bank, and keep it in `rows`.

    Returns the count of rows, the newest ln f and its variance, and those two at `instants`.
    """
    pole, leak, hiss_gain, trust, burst, rate_hz, delay, step, sine = mode
    scale, log_radius = 2 * math.pi * step / rate_hz, math.log(abs(pole))
    home = math.log(np.angle(pole) / scale)
    latest = (start + warm + 1) * step - 1 - delay
    if count:
        latest = rows[(count - 1) % ROWS, POSITION]
    value, _, variance, _, _ = mixture(bank)
    reference, angle, cosine, turn, gain = _linearise(value, pole, scale)
    estimates, told = np.empty((len(instants), 2)), 0
    for t in range(len(outputs) + 1):
        arrival = (start + t + 1) * step - 1
        while told < len(instants) and instants[told] < arrival:
            ahead, spread = extrapolate(bank, (instants[told] - latest) * angle / (scale * rate_hz))
            spread /= 1 + gathered[INFORMATION_SUM] * spread
            ahead += spread * (
                gathered[SCORE_SUM] - gathered[INFORMATION_SUM] * (ahead - reference)
            )
            estimates[told, 0], estimates[told, 1], told = ahead, spread, told + 1
        if t == len(outputs):
            break

        expected, residual, position = pole * outputs[t, 0], outputs[t, 1], arrival - delay
        sense = 1j * (expected - leak * expected.conjugate())
        whiten(sense, residual, cosine, echoes)
        echoes[MOTION, 0] = ECHO_KEEP * pole * echoes[MOTION, 0] + (1 - ECHO_KEEP) * expected
        own = resonating(swing, outputs[t, 0], pole, t < warm) if sine else 1.0
        if t < warm:
            continue
        power = expected.real**2 + expected.imag**2
        if power > 1e-200:
            score, information, weight = weigh(echoes, turn, power, noise, burst)
            left = residual - turn * sense
            hiss = left.real**2 + left.imag**2
            heard = listen(squelch, hiss / (hiss + hiss_gain * power), power, position)
            worth = trust * heard * own * gain
            score, information = worth * score, worth * gain * information
            tally[TALLIED] += score + information * reference
            tally[TALLIED_WEIGHT] += information
            gathered[SCORE_SUM] += score
            gathered[INFORMATION_SUM] += information
            gathered[MOMENT] += information * (position - latest)
            weight *= heard / (1 + ((home - reference) / DETUNED) ** 2)
            shrinkage = -log_radius * expected - own * left
            add_decay(damping, expected, echoes[MOTION, 0], shrinkage, angle, weight)

        gathered[GATHERED] += 1
        score, information = gathered[SCORE_SUM], gathered[INFORMATION_SUM]
        dull = information * variance < WORTH_A_ROW and score**2 <= SURPRISE**2 * information
        if dull and gathered[GATHERED] < MOST_GATHERED:
            continue
        # Far from its pole the filter hears other modes, so a loose tether holds the estimate.
        away = home - reference
        tether = gathered[GATHERED] * (1 - squelch[FADED]) * own * TETHER * angle
        tether *= away**4 / (away**4 + TETHER_SLACK**4)
        passed = max(gathered[MOMENT] / information if information else position - latest, 0.0)
        latest, row = latest + passed, rows[count % ROWS]
        row[POSITION], row[REFERENCE] = latest, reference
        anchor = gathered[GATHERED] * (1 - own) * ANCHOR * angle
        row[SCORE], row[INFORMATION] = score + tether * away, information + tether + anchor
        if squelch[FADED] or own < 0.1:
            stand_still(bank)
        drift(bank, passed * angle / (scale * rate_hz), LIVE)
        learn(bank, reference, row[SCORE], row[INFORMATION], LIVE)
        count, gathered[:] = count + 1, 0
        value, _, variance, _, _ = mixture(bank)
        reference, angle, cosine, turn, gain = _linearise(value, pole, scale)
    return count, value, variance, estimates


@compiled
def _linearise(
    value: float, pole: complex, scale: float
) -> tuple[float, float, float, float, float]:
    """ln f, its angle and cosine, the turn that the residual shows there, and that turn's slope.

    A real oscillator's equation is linear in the cosine of its angle, not in the angle.
    """
    angle = scale * math.exp(value)
    if not 0.02 < angle < 3.1:
        angle = min(max(angle, 0.02), 3.1)
        value = math.log(angle / scale)
    cosine, radius = math.cos(angle), math.sqrt(pole.real**2 + pole.imag**2)
    turn, gain = pole.real - radius * cosine, angle * math.sqrt(1 - cosine**2) * radius
    return value, angle, cosine, turn / pole.imag, gain / pole.imag


@compiled
def steady_for(rows: Floats, count: int, value: float, tolerance: float, step: int) -> float:
    """For how many samples ln f has lain within `tolerance` of `value`; infinity if for long."""
    strays = age = 0.0
    for back in range(1, min(count, ROWS)):
        row, earlier = rows[(count - back) % ROWS], rows[(count - back - 1) % ROWS]
        span = (row[POSITION] - earlier[POSITION]) / step
        age, strays = age + span, strays + span * (abs(row[REFERENCE] - value) > tolerance)
        if strays > 16:  # fewer are the follower's own noise
            return float(age - strays)
        if age > ROWS // 4:
            break
    return math.inf


@compiled
def extent(rows: Floats, count: int, value: float, since: float) -> tuple[float, float]:
    """The lowest and highest of `value` and the ln f of the rows after position `since`."""
    low = high = value
    for n in range(count - 1, max(count - ROWS, 0) - 1, -1):
        if rows[n % ROWS, POSITION] < since:
            break
        low, high = min(low, rows[n % ROWS, REFERENCE]), max(high, rows[n % ROWS, REFERENCE])
    return low, high
