"""Turn the corrections to one resonator into readings of its mode's frequency and damping.

This is a recursive prediction error method. If the mode turns faster than its resonator, the
corrections lead the state by a quarter turn; if it decays faster, they oppose the state. Each
reading has its Fisher information, and a mode that cannot be heard gives none.
"""

import math

from modetrack.compiled import compiled
from modetrack.tracking.colour import whiten
from modetrack.tracking.state import State

WARM = 4  # samples, before which the corrections' variance is unknown
VARIANCE_SAMPLES, BURST_SAMPLES, SWELL_SAMPLES = 28.0, 3.0, 4000.0
BURST, LULL = 3.0, 6.0  # the factors by which a few samples show that the variance has changed
LIVELY_SLOPE = 0.004  # a mode that often moves faster explains its bursts, which are else blows
SNR_MEMORY, MOST_SNR = 6.0, 30.0  # the former in units of the resonator's own memory
SNR_RADIANS = 157.0  # and the most of it: 25 cycles
COHERENCE_STEP, COHERENCE_SAMPLES, MISFIT = 0.35, 4.0, 1.3  # the last is what the fit adds to noise
HEARD = 1.5  # the least SNR
# The SNRs of the sequential test, for noise and for a mode. Colour alone can reach the higher null.
VOUCHED_SNRS, DOUBTED_SNRS = (1.0, 2.5), (1.8, 7.0)
MOST_EVIDENCE = 150.0  # enough to outlast a lull
LEAST_DAMPING = 1e-4


@compiled
def listen(
    track: State, state: complex, correction: complex, angle: float, driven: float, alone: bool
) -> None:
    """Gather one sample: the resonator's predicted `state`, and the `correction` to it.

    `driven` is noise that inputs have left, and `alone` says that there is one component.
    """
    loop = track.loop
    loop.seen += 1
    band, young, power = 1 - loop.memory, 1 / loop.seen, state.real**2 + state.imag**2
    steady = max(young, 1 / VARIANCE_SAMPLES)
    loop.noise += steady * (correction.real**2 + correction.imag**2 - loop.noise)
    loop.sensitivity = loop.memory * track.turn * loop.sensitivity + band * state
    white = whiten(track, correction)
    squared = white.real**2 + white.imag**2
    if alone:  # with several, a neighbour's or a new tone's leak would pass for it too
        squared *= _incoherent_share(loop, white, squared)
    loop.burst += max(young, 1 / BURST_SAMPLES) * (squared - loop.burst)
    loop.whitened += steady * (squared - loop.whitened)
    loop.driven += (max(young, 1 / BURST_SAMPLES) if driven > loop.driven else steady) * (
        driven - loop.driven
    )
    lull = min(LULL * loop.burst / (loop.whitened + 1e-300), 1.0)
    loop.whitened, loop.noise = lull * loop.whitened, lull * loop.noise
    if loop.seen <= WARM:
        return

    wary = BURST / (1 + track.usual_pace / LIVELY_SLOPE**2)
    variance = loop.whitened + wary * max(loop.burst - BURST * loop.whitened, 0.0) + loop.driven
    variance += 1e-16 * power + 1e-300
    noise = loop.noise * (variance / (loop.whitened + 1e-300)) + 1e-300
    snr = min((1 - loop.memory**2) * power / noise, MOST_SNR)
    fading = max(1 / (loop.seen - WARM), band / SNR_MEMORY, angle / SNR_RADIANS)
    track.snr += fading * (snr - track.snr)
    null, usual = VOUCHED_SNRS if track.vouched else DOUBTED_SNRS
    band *= loop.whitened / variance  # a blow or an input that masks the mode says nothing of it
    gained = band * (snr * (1 / null - 1 / usual) - math.log(usual / null))
    track.evidence += gained if track.evidence < MOST_EVIDENCE else min(gained, 0.0)
    if loop.seen > 2 * WARM:
        loop.swell_samples = min(loop.swell_samples + 1, SWELL_SAMPLES)
        fading = 2 / (loop.swell_samples + 1)  # so that the filter's own settling soon fades
        loop.level += fading * (min(power, 1e150) - loop.level)
        loop.swell += fading * (min(power, 1e150) ** 2 - loop.swell)

    # The share of the state that is not noise.
    share = max(1 - 1 / (min(track.snr, BURST * snr) + 1e-9), 0.0)
    sensitivity = share * angle * loop.gain * loop.sensitivity
    score = 2 * white * (sensitivity.conjugate() / variance)
    information = 2 * (sensitivity.real**2 + sensitivity.imag**2) / variance
    sums = track.gathered
    sums.information += information
    sums.value += score.imag + information * loop.tuned
    sums.damping += information * max(track.damping, LEAST_DAMPING) - score.real


@compiled
def _incoherent_share(loop: State, white: complex, squared: float) -> float:
    """Corrections that keep in step with the state show a wrong pole, and must not count as noise.

    A normalised LMS fit finds that part. It has two terms, since a real signal has an image.
    """
    state = loop.sensitivity
    left = white - loop.direct * state - loop.image * state.conjugate()
    step = COHERENCE_STEP * left / (state.real**2 + state.imag**2 + squared + 1e-300)
    loop.direct += step * state.conjugate()
    loop.image += step * state
    loop.whole += (squared - loop.whole) / COHERENCE_SAMPLES
    loop.rest += (left.real**2 + left.imag**2 - loop.rest) / COHERENCE_SAMPLES
    return float(min(MISFIT * loop.rest / (loop.whole + 1e-300), 1.0))
