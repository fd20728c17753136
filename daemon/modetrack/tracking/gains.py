"""The state of one level's Kalman filter, and how its gain, noise and shapes are learned."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.conditioning.cascade import arrival_delay
from modetrack.modal.poles import Complexes
from modetrack.tracking.colour import fit_colour
from modetrack.tracking.readings import VARIANCE_SAMPLES, WARM
from modetrack_sources.block import Floats

DETUNE = 0.4  # of a track's deviation, by which its resonator is widened
SHAPE_DRIFT, SHAPE_PACE = 3e-7, 0.015  # variance a radian, at rest and per unit of slope
SURGE = 2.0  # times the expected power of a resonator's corrections
LOADING = 3e-4  # of the modes' power, as noise: else a slightly wrong shape cancels a strong mode
MASKED = 30.0  # an input that outweighs the rest so far would give the mode its own shape
CLOSE = 0.09  # in ln f; nearer modes cannot be told by their frequencies alone

RESONATOR = np.dtype(
    [
        ("state", complex),
        ("pole", complex),
        ("angle", float),
        ("damping", float),
        ("deviation", float),  # of ln f
        ("power", float),  # the state's mean,
        ("lately", float),  # and that over a few cycles
        ("error", float),  # the variance of the state,
        ("corrected", float),  # and that expected of its corrections
    ]
)
CLOCK = np.dtype(
    [
        ("seen", float),  # samples
        ("stale", float),  # at 1, the gain is refreshed
        ("level", np.int64),
        ("orders", np.int64),  # of a shaft, among the inputs
        ("rate_hz", float),
        ("emphasis", float),  # the share of the sample before that is taken off each
    ]
)


class Filter(NamedTuple):
    clock: NDArray[Any]
    resonators: NDArray[Any]
    shapes: Complexes  # (resonator, component), of unit length
    observe: Floats  # (component, state)
    gain: Floats  # (state, component)
    covariance: Floats  # of the state's error
    noise: Floats  # of the samples,
    scatter: Floats  # and of the innovations, as seen
    shape_steps: Complexes  # (own track, component and state), since the gain was refreshed
    input_inverse: Floats  # of the moment of the inputs' lags
    input_weights: Complexes  # (component and then own track, input): on innovations and states


@compiled
def refresh(kalman: Filter, tracks: NDArray[Any], active: int) -> None:
    """One step each of the Riccati recursion, and of expectation maximisation for the noise."""
    clock, resonators, covariance = kalman.clock[0], kalman.resonators, kalman.covariance
    observe, (size, states) = kalman.observe, kalman.observe.shape
    clock.stale = 0.0
    for m in range(active):
        _learn_shape(kalman, m, tracks[m])
    _inflate(kalman)
    for m in range(len(resonators)):
        resonator = resonators[m]
        a, b = resonator.pole.real, resonator.pole.imag
        for n in range(states):
            x, y = covariance[2 * m, n], covariance[2 * m + 1, n]
            covariance[2 * m, n], covariance[2 * m + 1, n] = a * x - b * y, b * x + a * y
        for n in range(states):
            x, y = covariance[n, 2 * m], covariance[n, 2 * m + 1]
            covariance[n, 2 * m], covariance[n, 2 * m + 1] = a * x - b * y, b * x + a * y
        width = max(resonator.damping, 1e-3) + DETUNE * resonator.deviation
        for n in (2 * m, 2 * m + 1):
            covariance[n, n] += resonator.power * resonator.angle * width
        for j in range(size):
            observe[j, 2 * m], observe[j, 2 * m + 1] = (
                kalman.shapes[m, j].real,
                -kalman.shapes[m, j].imag,
            )

    seen = observe @ covariance
    expected = seen @ observe.T
    floor = 1e-10 * np.trace(expected)
    loading = 0.0
    for m in range(len(resonators) * (size > 1)):
        loading += LOADING * resonators[m].lately
    for i in range(size):
        expected[i, i] += loading
        kalman.noise[i, i] += floor
        for j in range(size):
            expected[i, j] += kalman.noise[i, j]
    whiten = _whitening(expected)
    white = whiten @ seen
    np.dot(white.T, whiten, kalman.gain)
    known, kept = white.T @ white, (kalman.noise @ whiten.T) @ whiten
    for i in range(states):
        for j in range(i + 1):
            covariance[i, j] = covariance[j, i] = covariance[i, j] - known[i, j]
    found, told = (kept @ kalman.scatter) @ kept.T, kept @ kalman.noise
    for i in range(size):
        for j in range(i + 1):
            kalman.noise[i, j] = kalman.noise[j, i] = kalman.noise[i, j] + found[i, j] - told[i, j]

    for m in range(len(resonators)):
        resonators[m].error = covariance[2 * m, 2 * m] + covariance[2 * m + 1, 2 * m + 1]
        resonators[m].corrected = known[2 * m, 2 * m] + known[2 * m + 1, 2 * m + 1]
    for m in range(active):
        track, resonator, direct, image = tracks[m], resonators[m], 0j, 0j
        for j in range(size):
            gain = complex(kalman.gain[2 * m, j], kalman.gain[2 * m + 1, j]) / 2
            direct += gain * kalman.shapes[m, j]
            image += gain * kalman.shapes[m, j].conjugate()
        left = math.sqrt(max(abs(1 - direct) ** 2 - abs(image) ** 2, 0.0))
        loop = track.loop
        loop.memory = abs(resonator.pole) * min(left, 0.998)
        if loop.seen > loop.colour_due:
            loop.colour_due = loop.seen + min(loop.seen // 4 + 4, 128)
            fit_colour(loop, track.turn)
        if loop.seen == loop.fitted:
            loop.cascade_delay = arrival_delay(clock.level, resonator.angle)
        own_delay = (0.5 + loop.memory / (1 - loop.memory)) * (1 << clock.level)
        loop.delay = loop.cascade_delay + own_delay


@compiled
def _inflate(kalman: Filter) -> None:
    """Adaptive fading. Else the noise would take up a surge of the load, and the gain collapse."""
    shown, covariance = kalman.gain @ kalman.scatter, kalman.covariance
    for m in range(len(kalman.resonators)):
        seen, expected = 0.0, kalman.resonators[m].corrected
        for n in (2 * m, 2 * m + 1):
            for j in range(shown.shape[1]):
                seen += shown[n, j] * kalman.gain[n, j]
        if seen > SURGE * expected > 0:
            factor = math.sqrt(seen / (SURGE * expected))
            for n in (2 * m, 2 * m + 1):
                for j in range(len(covariance)):
                    covariance[n, j] *= factor
                    covariance[j, n] *= factor


@compiled
def _whitening(covariance: Floats) -> Floats:
    """The inverse of its Cholesky factor. Unlike LAPACK's, it leaves out a dependent row."""
    factor, inverse = covariance.copy(), np.eye(len(covariance))
    for i in range(len(factor)):
        for j in range(i + 1):
            rest = factor[i, j]
            for n in range(j):
                rest -= factor[i, n] * factor[j, n]
            if j < i:
                factor[i, j] = rest / factor[j, j]
            else:
                factor[i, i] = math.sqrt(rest) if rest > 1e-13 * factor[i, i] + 1e-200 else 1e100
        for c in range(i + 1):
            for j in range(i):
                inverse[i, c] -= factor[i, j] * inverse[j, c]
            inverse[i, c] /= factor[i, i]
    return inverse


@compiled
def _learn_shape(kalman: Filter, m: int, track: Any) -> None:
    """What moves in step with a mode is part of its shape, whichever resonator took it up."""
    steps, shapes, resonators = kalman.shape_steps[m], kalman.shapes, kalman.resonators
    size, pole, loop = shapes.shape[1], resonators[m].pole, track.loop
    power, samples, close = steps[-1].real, steps[-1].imag, (CLOSE * resonators[m].angle) ** 2
    if samples and loop.seen > WARM and loop.driven < MASKED * loop.whitened + 1e-300:
        for j in range(size):
            steps[j] *= 2
        for n in range(len(resonators)):
            if n != m:
                other, real, imaginary = (
                    resonators[n].pole,
                    steps[size + 2 * n],
                    steps[size + 2 * n + 1],
                )
                near, far = pole - other, pole - other.conjugate()
                direct = (
                    other
                    * (real + 1j * imaginary)
                    * near.conjugate()
                    / (near.real**2 + near.imag**2 + close)
                )
                image = (
                    other.conjugate()
                    * (real - 1j * imaginary)
                    * far.conjugate()
                    / (far.real**2 + far.imag**2 + close)
                )
                for j in range(size):
                    steps[j] += direct * shapes[n, j] + image * shapes[n, j].conjugate()
        along, across = 0j, 0.0
        for j in range(size):
            along += steps[j] * shapes[m, j].conjugate()
        for j in range(size):
            steps[j] -= along * shapes[m, j]
            across += steps[j].real ** 2 + steps[j].imag ** 2
        fading = samples / min(loop.seen - WARM + samples, 4 * VARIANCE_SAMPLES + samples)
        loop.shape_noise += (fading if loop.shape_noise else 1.0) * (
            across / (power + 1e-300) - loop.shape_noise
        )
        variance = track.shape_variance + samples * resonators[m].angle * (
            SHAPE_DRIFT + SHAPE_PACE * math.sqrt(track.pace)
        )
        gain = variance / (loop.shape_noise + variance * power + 1e-300)
        track.shape_variance, length = variance * (1 - gain * power), 0.0
        for j in range(size):
            shapes[m, j] += gain * steps[j]
            length += shapes[m, j].real ** 2 + shapes[m, j].imag ** 2
        for j in range(size):
            shapes[m, j] *= length**-0.5
    for j in range(len(steps)):
        steps[j] = 0
