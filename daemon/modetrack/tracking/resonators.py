"""One level's Kalman filter, which has a resonator for each track and so keeps them apart.

    x[t] = sum_m Re(shape_m q_m[t]) + noise,   q_m[t] = pole_m q_m[t-1] + drive

The level's own tracks are read, and retune their resonators at every sample. Those of other levels
are guests: they are only taken out. State 2 m is the real part of q_m, and 2 m + 1 its imaginary.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.conditioning.cascade import arrival_delay
from modetrack.modal.poles import Complexes
from modetrack.tracking.readings import (
    HEARD,
    LEAST_DAMPING,
    conclude,
    fit_colour,
    is_ripe,
    listen,
    value_at,
)
from modetrack.tracking.state import FORCE_LAGS
from modetrack_sources.block import Floats

RESONATOR = np.dtype(
    [
        ("state", complex),
        ("pole", complex),
        ("angle", float),
        ("damping", float),
        ("deviation", float),  # of ln f
        ("power", float),
        ("lately", float),
        ("error", float),  # the variance of the state
    ]
)
CLOCK = np.dtype([("seen", float), ("stale", float), ("level", np.int64), ("rate_hz", float), ("emphasis", float)])
ESTIMATES = 4  # value, variance, amplitude and whether it is held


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
    input_weights: Complexes  # (2 own track, input lag): on its correction, and on its state


@compiled
def demodulate(
    kalman: Filter,
    tracks: NDArray[Any],
    active: int,
    leaders: NDArray[Any],
    series: Floats,
    sound: NDArray[np.int64],
    start: int,
    instants: Floats,
    estimates: Floats,
) -> None:
    """Take in `series`, from FORCE_LAGS samples before the level's sample `start`.

    The first `active` of the own `tracks` are read. `estimates` gets theirs at each of `instants`.
    """
    clock, resonators, observe, gain = kalman.clock[0], kalman.resonators, kalman.observe, kalman.gain
    size, states = observe.shape
    step, k = 1 << clock.level, tracks[0].k
    scale = 2 * math.pi * step / clock.rate_hz
    state, innovation, correction = np.empty(states), np.empty(size), np.empty(states)
    inputs = np.empty(len(kalman.input_inverse))
    input_gain, told = np.zeros(len(inputs) + 1), 0
    for t in range(FORCE_LAGS, len(series) + 1):
        arrival = (start + t - FORCE_LAGS + 1) * step - 1.0
        while told < len(instants) and instants[told] < arrival:
            for m in range(active):
                track, estimate = tracks[m], estimates[m, told]
                estimate[0], estimate[1] = value_at(track, leaders[0], instants[told], instants[told], clock.rate_hz)
                estimate[2], estimate[3] = track.amplitude, track.snr < HEARD or sound[t - 1] < 2
            told += 1
        if t == len(series):
            break

        for m in range(len(resonators)):
            resonator = resonators[m]
            resonator.state *= resonator.pole
            state[2 * m], state[2 * m + 1] = resonator.state.real, resonator.state.imag
        measured = sound[t] > (FORCE_LAGS if len(inputs) else 1)
        if measured:
            for j in range(size):
                left = series[t, j] - clock.emphasis * series[t - 1, j]
                for n in range(states):
                    left -= observe[j, n] * state[n]
                innovation[j] = left
            _weigh(kalman, innovation, k)
            if clock.stale >= 1:
                _refresh(kalman, tracks, active)
            for n in range(states):
                total = 0.0
                for j in range(size):
                    total += gain[n, j] * innovation[j]
                correction[n] = total
            if len(inputs):
                _take_inputs(series, t, size, inputs, kalman.input_inverse, input_gain, k)
            for m in range(len(resonators)):
                resonator = resonators[m]
                resonator.state += complex(correction[2 * m], correction[2 * m + 1])
                power = resonator.state.real**2 + resonator.state.imag**2 + resonator.error
                fading = max(resonator.angle / (2 * math.pi * k.POWER_CYCLES), 1 / (clock.seen + 2))
                resonator.power += fading * (power - resonator.power)
                resonator.lately += min(max(resonator.angle / 16, fading), 1.0) * (power - resonator.lately)
                resonator.power = min(resonator.power, k.FALL * resonator.lately)

        for m in range(active):
            track, resonator = tracks[m], resonators[m]
            before = track.gathered.information
            if measured:
                own, change = complex(state[2 * m], state[2 * m + 1]), complex(correction[2 * m], correction[2 * m + 1])
                for j in range(size):
                    kalman.shape_steps[m, j] += innovation[j] * own.conjugate()
                for n in range(states):
                    kalman.shape_steps[m, size + n] += correction[n] * own.conjugate()
                kalman.shape_steps[m, size + states] += complex(own.real**2 + own.imag**2, 1.0)
                track.amplitude = track.amplitude_gain * math.sqrt(resonator.power)
                whole, rung = change, own
                if len(inputs):
                    change = _less_inputs(change, inputs, input_gain, kalman.input_weights[2 * m])
                    own = _less_inputs(own, inputs, input_gain, kalman.input_weights[2 * m + 1])
                loop = track.loop
                loop.tuned += (1 - loop.memory) * (track.now - loop.tuned)
                listen(track, own, change, track.turn, resonator.angle, k.UNSURE * abs(whole - change) ** 2 + k.UNSURE2 * (1 - loop.memory**2) * abs(rung - own) ** 2 if len(inputs) else 0.0)
            else:
                track.loop.sensitivity *= resonator.pole
                track.evidence -= 1 - track.loop.memory if sound[t] == 0 else 0.0
            position = arrival - track.loop.delay
            track.gathered_samples += 1
            track.gathered_position += (track.gathered.information - before) * (position - track.position)
            if is_ripe(track):
                if track.gathered.information > 1e-9:
                    position = track.position + track.gathered_position / track.gathered.information
                conclude(track, leaders[0], position, arrival, clock.rate_hz)
                ahead = arrival + step * (0.5 if track.variance > 1e-4 else 4)
                moved, track.now = track.now, value_at(track, leaders[0], ahead, arrival, clock.rate_hz)[0]
                clock.stale += abs(track.now - moved) * 50
                resonator.angle = min(max(scale * math.exp(track.now), 0.01), 3.1)
                resonator.damping, resonator.deviation = max(track.damping, LEAST_DAMPING), math.sqrt(track.variance)
                track.turn = complex(math.cos(resonator.angle), math.sin(resonator.angle))
                resonator.pole = track.turn * math.exp(-resonator.angle * resonator.damping)


@compiled
def _weigh(kalman: Filter, innovation: Floats, k: Any) -> None:
    clock, size, before, after = kalman.clock[0], len(innovation), 1e-300, 1e-300
    clock.seen += 1
    fading = 1 / min(clock.seen + size, k.SCATTER * (size + 2))
    for i in range(size):
        before += kalman.scatter[i, i]
        for j in range(size):
            kalman.scatter[i, j] += fading * (innovation[i] * innovation[j] - kalman.scatter[i, j])
        after += kalman.scatter[i, i]
    clock.stale += 1 / k.REFRESH + 16 / clock.seen + (after > 2 * before)


@compiled
def _refresh(kalman: Filter, tracks: NDArray[Any], active: int) -> None:
    """One step each of the Riccati recursion, and of expectation maximisation for the noise."""
    clock, resonators, covariance = kalman.clock[0], kalman.resonators, kalman.covariance
    observe, (size, states), k = kalman.observe, kalman.observe.shape, tracks[0].k
    clock.stale = 0.0
    for m in range(active):
        _learn_shape(kalman, m, tracks[m])
    for m in range(len(resonators)):
        resonator = resonators[m]
        a, b = resonator.pole.real, resonator.pole.imag
        for n in range(states):
            x, y = covariance[2 * m, n], covariance[2 * m + 1, n]
            covariance[2 * m, n], covariance[2 * m + 1, n] = a * x - b * y, b * x + a * y
        for n in range(states):
            x, y = covariance[n, 2 * m], covariance[n, 2 * m + 1]
            covariance[n, 2 * m], covariance[n, 2 * m + 1] = a * x - b * y, b * x + a * y
        width = k.DRIVE * max(resonator.damping, 1e-3) + k.DETUNE * resonator.deviation
        for n in (2 * m, 2 * m + 1):
            covariance[n, n] += resonator.power * resonator.angle * width
        for j in range(size):
            observe[j, 2 * m], observe[j, 2 * m + 1] = kalman.shapes[m, j].real, -kalman.shapes[m, j].imag

    seen = observe @ covariance
    expected = seen @ observe.T
    floor = 1e-10 * np.trace(expected)
    for i in range(size):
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
            fit_colour(track)
        if loop.seen == loop.fitted:
            track.cascade_delay = arrival_delay(clock.level, resonator.angle)
        own_delay = (0.5 + loop.memory / (1 - loop.memory)) * (1 << clock.level)
        loop.delay = k.DELAY * (track.cascade_delay + own_delay)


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
    power, samples, close = steps[-1].real, steps[-1].imag, (track.k.CLOSE * resonators[m].angle) ** 2
    if samples and loop.seen > track.k.WARM:
        for j in range(size):
            steps[j] *= 2
        for n in range(len(resonators)):
            if n != m:
                other, real, imaginary = resonators[n].pole, steps[size + 2 * n], steps[size + 2 * n + 1]
                near, far = pole - other, pole - other.conjugate()
                direct = other * (real + 1j * imaginary) * near.conjugate() / (near.real**2 + near.imag**2 + close)
                image = other.conjugate() * (real - 1j * imaginary) * far.conjugate() / (far.real**2 + far.imag**2 + close)
                for j in range(size):
                    steps[j] += direct * shapes[n, j] + image * shapes[n, j].conjugate()
        along, across = 0j, 0.0
        for j in range(size):
            along += steps[j] * shapes[m, j].conjugate()
        for j in range(size):
            steps[j] -= along * shapes[m, j]
            across += steps[j].real ** 2 + steps[j].imag ** 2
        fading = samples / min(loop.seen - track.k.WARM + samples, 4 * track.k.VARIANCE_SAMPLES + samples)
        loop.shape_noise += (fading if loop.shape_noise else 1.0) * (across / (power + 1e-300) - loop.shape_noise)
        variance = track.shape_variance + samples * resonators[m].angle * (track.k.SHAPE_DRIFT + track.k.SHAPE_PACE * track.pace)
        gain = variance / (loop.shape_noise + variance * power + 1e-300)
        track.shape_variance, length = variance * (1 - gain * power), 0.0
        for j in range(size):
            shapes[m, j] += gain * steps[j]
            length += shapes[m, j].real ** 2 + shapes[m, j].imag ** 2
        for j in range(size):
            shapes[m, j] *= length**-0.5
    for j in range(len(steps)):
        steps[j] = 0


@compiled
def _take_inputs(
    series: Floats, t: int, size: int, inputs: Floats, inverse: Floats, gain: Floats, k: Any
) -> None:
    """Recursive least squares on the inputs' lags. An unexcited direction does not wind up."""
    count, total, keep = len(inputs), 1.0, 1 - 1 / k.FORCE_SAMPLES
    for n in range(count):
        inputs[n] = series[t - n % FORCE_LAGS, size + n // FORCE_LAGS]
    for n in range(count):
        gain[n] = 0.0
        for j in range(count):
            gain[n] += inverse[n, j] * inputs[j]
        total += gain[n] * inputs[n]
    trace = 0.0
    for n in range(count):
        trace += inverse[n, n]
    growth = 1 / keep if trace < 1e6 else 1.0
    for n in range(count):
        for j in range(n + 1):
            inverse[n, j] = inverse[j, n] = growth * (inverse[n, j] - gain[n] * gain[j] / total)
    for n in range(count):
        gain[n] /= total
    gain[count] = total**-0.5


@compiled
def _less_inputs(value: complex, inputs: Floats, gain: Floats, weights: Complexes) -> complex:
    """The recursive residual of `value` on the inputs."""
    for n in range(len(inputs)):
        value -= weights[n] * inputs[n]
    for n in range(len(inputs)):
        weights[n] += gain[n] * value
    return complex(value * gain[len(inputs)])
