"""Turn the corrections to one resonator into readings of its mode's frequency and damping.

This is a recursive prediction error method. If the mode turns faster than its resonator, the
corrections lead the state by a quarter turn; if it decays faster, they oppose the state.
"""

import math
from typing import Any

import numpy as np

from modetrack.compiled import compiled
from modetrack.tracking.imm import coast, following, mixture, predict, update
from modetrack.tracking.state import COLOURS, KEPT_READINGS, LAGS, State

BURST_SAMPLES = 3.0
SURPRISE = 2.5  # standard deviations, at which a reading does not wait
HEARD = 1.5  # the least SNR
USUAL_SNR, MOST_SNR, MOST_EVIDENCE = 4.0, 30.0, 12.0
GROWTH_CYCLES, SWELL_SAMPLES = 40.0, 2000.0
LEAST_DAMPING, MOST_DAMPING = 1e-4, 0.3


@compiled
def listen(track: State, state: complex, correction: complex, turn: complex, angle: float, driven: float) -> None:
    """Gather one sample: the resonator's predicted `state`, and the `correction` to it."""
    loop = track.loop
    loop.seen += 1
    band, young = 1 - loop.memory, 1 / loop.seen
    steady = max(young, 1 / track.k.VARIANCE_SAMPLES)
    power = state.real**2 + state.imag**2
    loop.noise += steady * (correction.real**2 + correction.imag**2 - loop.noise)
    loop.sensitivity = loop.memory * turn * loop.sensitivity + band * state
    white = _whiten(loop, correction, turn)
    squared = white.real**2 + white.imag**2
    loop.burst += max(young, 1 / BURST_SAMPLES) * (squared - loop.burst)
    loop.whitened += steady * (squared - loop.whitened)
    lull = min(track.k.LULL * loop.burst / (loop.whitened + 1e-300), 1.0)
    loop.whitened, loop.noise = lull * loop.whitened, lull * loop.noise
    wary = track.k.BURST + track.k.CALM_BURST / (1 + track.usual_pace / track.k.PACE0**2)
    variance = loop.whitened + wary * max(loop.burst - track.k.BT * loop.whitened, 0.0) + 1e-16 * power + 1e-300
    loop.driven += max(young, 1 / 8) * (driven - loop.driven)
    variance += loop.driven
    if loop.seen <= track.k.WARM:
        return

    noise = loop.noise * variance / (loop.whitened + 1e-300) + 1e-300
    snr = min((1 - loop.memory**2) * power / noise, MOST_SNR)
    track.snr += max(1 / (loop.seen - track.k.WARM), band / track.k.SNR_MEMORY) * (snr - track.snr)
    null, usual = (1.0, track.k.USUAL) if track.vouched else (track.k.NULL0, track.k.USUAL0)
    gained = band * (snr * (1 / null - 1 / usual) - math.log(usual / null))
    track.evidence += gained if track.evidence < track.k.MOST_EVIDENCE else min(gained, 0.0)
    track.evidence = min(track.evidence, 12 + track.k.VAGUE / track.variance)
    if loop.seen > 8:
        loop.swell_samples = min(loop.swell_samples + 1, SWELL_SAMPLES)
        loop.level += (power - loop.level) / loop.swell_samples
        loop.swell += (min(power, 1e150) ** 2 - loop.swell) / loop.swell_samples

    share = max(1 - track.k.NULL / (track.snr + 1e-9), 0.0)  # of the state that is not noise
    sensitivity = share * angle * loop.gain * loop.sensitivity
    score = 2 * white * sensitivity.conjugate() / variance
    information = 2 * (sensitivity.real**2 + sensitivity.imag**2) / variance
    sums = track.gathered
    sums.information += information
    sums.value += score.imag + information * loop.tuned
    sums.damping += information * max(track.damping, LEAST_DAMPING) - score.real


@compiled
def is_ripe(track: State) -> bool:
    """Whether what is gathered would move the bank, is a surprise, or has waited long enough."""
    information = track.gathered.information
    score = track.gathered.value - information * track.value
    telling = information * track.variance > track.k.WORTH or score**2 > SURPRISE**2 * information
    return bool(telling or track.gathered_samples >= track.k.GATHER)


@compiled
def conclude(track: State, leader: State, position: float, now: float, rate_hz: float) -> None:
    """Pass what is gathered through the frequency filter, as a reading at about `position`."""
    sums, information = track.gathered, track.gathered.information
    cycles = max(position - track.position, 0.0) / rate_hz * math.exp(track.value)
    value = sums.value / information if information > 1e-9 else track.value
    drift = 0.0
    if not track.leads and leader.count:
        track.cursor = _newest(leader, track.cursor, position, now)
        lead = leader.readings[track.cursor % KEPT_READINGS].filtered
        heard = track.led < 1e9 and not leader.readings[track.cursor % KEPT_READINGS].held
        drift, track.led = lead - track.led if heard else 0.0, lead
    if track.snr < HEARD:
        coast(track.bank, cycles)
        track.evidence -= cycles * track.variance * track.k.DRAIN
    predict(track.bank, cycles, track.k.SPRING, drift)
    update(track.bank, value, track.k.TRUST * information, track.k.SHARP)
    track.value, track.slope, track.variance, _, slope_variance = mixture(track.bank)
    track.position, track.pace = max(position, track.position), track.slope**2 + slope_variance

    track.usual_pace += (track.pace - track.usual_pace) * cycles / (min(track.bank.age, track.k.PACE_CYCLES) + cycles + 0.01)
    reading = track.readings[track.count % KEPT_READINGS]
    reading.position, reading.value, reading.information = track.position, value, information
    reading.filtered, reading.amplitude, reading.held = track.value, track.amplitude, track.snr < HEARD
    reading.made, reading.drift, reading.lead, reading.variance, reading.slope = now, drift, track.led, track.variance, track.slope
    track.following = following(track.bank) * (track.led < 1e9)
    track.count += 1

    lasting = track.damping_information / (1 + cycles / track.k.DAMPING_CYCLES)
    track.damping_information = lasting + information
    damping = (lasting * track.damping + sums.damping) / track.damping_information
    track.damping = min(damping, MOST_DAMPING)
    lasting = track.growth_information / (1 + cycles / GROWTH_CYCLES)
    track.growth_information = lasting + information + 1e-9
    track.growth = (lasting * track.growth - sums.damping) / track.growth_information

    if track.snr > track.k.SURE:
        track.sure_at = now
    track.total.information += information
    track.total.value += sums.value
    track.total.damping += sums.damping
    sums.information = sums.value = sums.damping = 0.0
    track.gathered_samples = track.gathered_position = 0.0


@compiled
def value_at(track: State, leader: State, position: float, now: float, rate_hz: float) -> tuple[float, float]:
    """The live value and its variance, carried on from the newest reading."""
    onward, variance = track.slope * (position - track.position) / rate_hz * math.exp(track.value), track.variance
    if track.following > 0.01:
        newest = leader.readings[_newest(leader, track.cursor, np.inf, now) % KEPT_READINGS]
        onward += track.following * (newest.filtered - track.led)
        variance += track.k.LEAD_VAR * track.following * newest.variance
    return track.value + min(max(onward, -track.k.FARTHEST), track.k.FARTHEST), variance


@compiled
def _newest(leader: State, cursor: int, position: float, now: float) -> int:
    cursor = max(cursor, leader.count - KEPT_READINGS)
    while cursor + 1 < leader.count:
        later = leader.readings[(cursor + 1) % KEPT_READINGS]
        if later.position > position or later.made > now:
            break
        cursor += 1
    return cursor


@compiled
def _whiten(loop: Any, correction: complex, turn: complex) -> complex:
    """Colour in the corrections would read as an error of the pole, of about its own width."""
    row, white, weight = loop.row, correction, 1 / (loop.noise + 1e-300)
    row[COLOURS], row[COLOURS + 1] = loop.sensitivity, correction
    for i in range(COLOURS + 2):
        weighted = weight * row[i]
        for j in range(i + 1):
            loop.moment[i, j] += weighted * row[j].conjugate()
    for i in range(COLOURS):
        white -= loop.taps[i] * row[i]
    row[LAGS + 1] = turn * (loop.memory * row[LAGS + 1] + (1 - loop.memory) * row[LAGS])
    row[LAGS] = turn * (loop.memory * row[LAGS] + (1 - loop.memory) * correction)
    for i in range(LAGS - 1, 0, -1):
        row[i] = row[i - 1]
    row[0] = correction
    return white


@compiled
def fit_colour(track: State) -> None:
    """Fit the whitening filter together with an error of the pole, which it must not take up."""
    loop, size = track.loop, COLOURS + 1
    loop.counted += loop.seen - loop.fitted
    keep = track.k.COLOUR_SAMPLES / (track.k.COLOUR_SAMPLES + loop.seen - loop.fitted)
    work = np.empty((size + 1, size + 1), np.complex128)
    for i in range(size + 1):
        for j in range(i + 1):
            work[i, j], work[j, i] = loop.moment[i, j], loop.moment[i, j].conjugate()
            loop.moment[i, j] *= keep
        prior = track.k.COLOUR_PRIOR if i < LAGS else track.k.A if i == LAGS else track.k.B if i < COLOURS else track.k.C
        if LAGS > i >= track.k.LAGS:
            prior = 1e12
        work[i, i] = work[i, i] * (1.001 + prior / loop.counted) + 1e-100
    loop.fitted, loop.counted = loop.seen, keep * loop.counted
    for pivot in range(size):  # Gauss-Jordan, by columns
        inverse = 1 / work[pivot, pivot].real
        for j in range(size):
            if j != pivot:
                factor = work[pivot, j] * inverse
                for i in range(size + 1):
                    work[i, j] -= factor * work[i, pivot]
    loop.gain, back = 1.0, 1 + 0j
    for i in range(COLOURS):
        loop.taps[i] = work[size, i] / work[i, i].real
        back = back * track.turn.conjugate() if i < LAGS else 1 + 0j
        loop.gain -= loop.taps[i] * back
