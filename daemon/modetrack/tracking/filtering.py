"""Pass a track's readings through its frequency filter, and give its live value."""

import math

import numpy as np

from modetrack.compiled import compiled
from modetrack.tracking.imm import MODELS, following, mixture, predict, stir, update
from modetrack.tracking.readings import HEARD
from modetrack.tracking.state import KEPT_READINGS, UNLED, State

WORTH, SURPRISE = 0.05, 2.5  # a reading does not wait with this gain, or so many deviations off
LONGEST_READING = 16  # samples
SPRING = 0.3
COAST_CYCLES, COAST_RATE = 20.0, 0.3  # unheard, the slope dies in these and the variance grows so
SURE = 2.5  # the SNR that noise seldom reaches
TOLL, CLEAR, SNR_CYCLES = 0.08, 10.0, 100.0  # a cycle; the SNR that is spared it; its memory
UNSURE, DRAIN = 0.02, 30.0  # a track that hardly knows where its mode is cannot coast for long
FARTHEST = 0.03  # in ln f, that a value is carried on from its last reading
LEADER_DOUBT = 1.7  # times the leader's variance, for a value that follows it
DAMPING_CYCLES, GROWTH_CYCLES, PACE_CYCLES = 2000.0, 40.0, 200.0
SHAKEN = 3.0  # times the loudest amplitude so far,
LOUDEST_CYCLES, RISE_CYCLES = 5000.0, 10.0  # which falls and rises in these
DISAGREE, MOVING = 2.0, 0.0015  # standard deviations; and a slope in ln f a cycle


@compiled
def is_ripe(track: State) -> bool:
    information = track.gathered.information
    score = track.gathered.value - information * track.value
    telling = information * track.variance > WORTH or score**2 > SURPRISE**2 * information
    return bool(telling or track.gathered_samples >= LONGEST_READING)


@compiled
def conclude(track: State, leader: State, position: float, now: float, rate_hz: float) -> None:
    """Make what is gathered a reading at about `position`."""
    sums, information, bank = track.gathered, track.gathered.information, track.bank
    cycles = max(position - track.position, 0.0) / rate_hz * math.exp(track.value)
    value = sums.value / information if information > 1e-9 else track.value
    held, drift = track.snr < HEARD, 0.0
    if not track.leads and leader.count:
        track.cursor = _newest(leader, track.cursor, position, now)
        lead = leader.readings[track.cursor % KEPT_READINGS]
        drift = lead.filtered - track.led if track.led < UNLED and not lead.held else 0.0
        track.led = lead.filtered
    if held:
        for m in range(MODELS):
            bank.slope[m] /= 1 + cycles / COAST_CYCLES
        track.evidence -= cycles * track.variance * DRAIN
    predict(bank, cycles * (COAST_RATE if held else 1.0), SPRING, drift)
    surge = _surge(track, cycles)
    stir(bank, surge)
    track.anchored *= not surge
    # A weak mode cannot be followed through wild moves, and noise would seem to confirm them.
    track.usual_snr += (
        (track.snr - track.usual_snr) * cycles / (min(bank.age, SNR_CYCLES) + cycles + 0.01)
    )
    toll = track.anchored * TOLL * cycles / (1 + (track.usual_snr / CLEAR) ** 4)
    trust = min(max((track.snr - 1) / SURE, 0.0), 1.0)
    update(bank, value, information, toll, trust)
    track.value, track.slope, track.variance, _, slope_variance = mixture(bank)
    track.position, track.pace = max(position, track.position), track.slope**2 + slope_variance
    settling = cycles / (min(bank.age, PACE_CYCLES) + cycles + 0.01)
    track.usual_pace += settling * (track.pace - track.usual_pace)
    track.following = following(bank) * (track.led < UNLED)
    track.evidence = min(track.evidence, 12 + UNSURE / track.variance)
    if track.snr > SURE:
        track.sure_at = now

    reading = track.readings[track.count % KEPT_READINGS]
    reading.position, reading.made, reading.held = track.position, now, held
    reading.value, reading.information, reading.amplitude = value, information, track.amplitude
    reading.filtered, reading.variance = track.value, track.variance
    reading.lead, reading.drift, reading.toll, reading.trust = track.led, drift, toll, trust
    reading.surge = surge
    track.count += 1

    _follow_damping(track, cycles)

    track.total.information += information
    track.total.value += sums.value
    track.total.damping += sums.damping
    sums.information = sums.value = sums.damping = 0.0
    track.gathered_samples = track.gathered_position = 0.0


@compiled
def _surge(track: State, cycles: float) -> float:
    """Shaken harder than ever, a structure may change however calm it has been: the chance."""
    loudest = (track.loudest or track.amplitude) / (1 + cycles / LOUDEST_CYCLES)
    risen = min(track.amplitude, loudest * (1 + cycles / RISE_CYCLES))
    track.loudest = max(loudest, risen, track.amplitude / SHAKEN)
    return float(
        1 - SHAKEN * loudest / track.amplitude if track.amplitude > SHAKEN * loudest else 0
    )


@compiled
def _follow_damping(track: State, cycles: float) -> None:
    """A long mean, which forgets as far as a short one disagrees with it beyond chance."""
    sums = track.gathered
    lasting = track.growth_information / (1 + cycles / GROWTH_CYCLES)
    track.growth_information = lasting + sums.information + 1e-9
    track.growth = (lasting * track.growth - sums.damping) / track.growth_information
    change = max((track.growth + track.damping) ** 2 - DISAGREE**2 / track.growth_information, 0.0)
    change *= (track.usual_snr > SURE) / (
        1 + track.usual_pace / MOVING**2
    )  # a lag reads as damping
    fading = 1 / DAMPING_CYCLES + change * track.damping_information / GROWTH_CYCLES
    lasting = track.damping_information / (1 + cycles * fading)
    track.damping_information = lasting + sums.information
    track.damping = min((lasting * track.damping + sums.damping) / track.damping_information, 0.3)


@compiled
def value_at(
    track: State, leader: State, position: float, now: float, rate_hz: float
) -> tuple[float, float]:
    """The live value and its variance, carried on from the newest reading."""
    onward = track.slope * (position - track.position) / rate_hz * math.exp(track.value)
    variance = track.variance
    if track.following > 0.01:
        lead = leader.readings[_newest(leader, track.cursor, np.inf, now) % KEPT_READINGS]
        onward += track.following * (lead.filtered - track.led)
        variance += LEADER_DOUBT * track.following * lead.variance
    return track.value + min(max(onward, -FARTHEST), FARTHEST), variance


@compiled
def _newest(leader: State, cursor: int, position: float, now: float) -> int:
    """The leader's last reading up to `position` that was known by `now`. It may have run ahead."""
    cursor = max(cursor, leader.count - KEPT_READINGS)
    while cursor + 1 < leader.count:
        later = leader.readings[(cursor + 1) % KEPT_READINGS]
        if later.position > position or later.made > now:
            break
        cursor += 1
    return cursor
