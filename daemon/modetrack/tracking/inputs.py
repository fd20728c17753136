"""Take what forces and a shaft's orders explain out of a filter's innovations and states."""

import cmath
import math

from modetrack.compiled import compiled
from modetrack.modal.poles import Complexes
from modetrack.tracking.state import FORCE_LAGS, State
from modetrack_sources.block import Floats

SAMPLES = 150.0  # the fit's memory, short enough for a sweep
LEFT_BY_TONE, LEFT_BY_NOISE = 0.25, 0.005  # of the power that inputs explain
UNKNOWN = 1e4  # the variance of a weight that no input has shown
ORDERS = 12  # of a shaft
FAINT = 0.02  # of its phasor, once the shaft has stopped or turns too fast for a level
AUDIBLE = 1.2 * math.pi  # the halving filter lets no higher angle through
TONAL, TONE_SAMPLES = 0.05, 50


@compiled
def read_inputs(series: Floats, t: int, size: int, orders: int, inputs: Floats) -> None:
    """The forces' lags, and then the cosine and sine of each of the shaft's `orders`.

    The columns of `series` are `size` components, the forces, and with orders the shaft's phasor.
    """
    lags = len(inputs) - 2 * orders
    for n in range(lags):
        inputs[n] = series[t - n % FORCE_LAGS, size + n // FORCE_LAGS]
    if orders:
        now, before = (
            complex(series[t, -2], series[t, -1]),
            complex(series[t - 1, -2], series[t - 1, -1]),
        )
        step, wave = abs(cmath.phase(now * before.conjugate())), 1 + 0j
        for k in range(orders):
            wave *= now / abs(now) if abs(now) > FAINT and (k + 1) * step < AUDIBLE else 0.0
            inputs[lags + 2 * k], inputs[lags + 2 * k + 1] = wave.real, wave.imag


@compiled
def fit_inputs(inputs: Floats, inverse: Floats, gain: Floats) -> None:
    """Recursive least squares. An input that is silent forgets nothing, so it does not wind up."""
    count, total = len(inputs), 1.0
    for n in range(count):
        gain[n] = 0.0
        for j in range(count):
            gain[n] += inverse[n, j] * inputs[j]
        total += gain[n] * inputs[n]
    growth = (1 - 1 / SAMPLES) ** -0.5
    for n in range(count):
        for j in range(n + 1):
            inverse[n, j] = inverse[j, n] = inverse[n, j] - gain[n] * gain[j] / total
    for n in range(count):
        if inverse[n, n] < UNKNOWN:
            for j in range(count):
                inverse[n, j] *= growth
                inverse[j, n] *= growth
    for n in range(count):
        gain[n] /= total
    gain[count] = total**-0.5


@compiled
def less_inputs(value: complex, inputs: Floats, gain: Floats, weights: Complexes) -> complex:
    """The recursive residual of `value` on the inputs."""
    for n in range(len(inputs)):
        value -= weights[n] * inputs[n]
    for n in range(len(inputs)):
        weights[n] += gain[n] * value
    return complex(value * gain[len(inputs)])


@compiled
def left_over(loop: State, inputs: Floats, correction: complex, state: complex) -> float:
    """The noise that the fit may leave, given the parts that it explains.

    It is little unless the inputs are tones, which fix so few weights that a sweep outruns them.
    For a tone alone, u[t] + u[t-2] is a multiple of u[t-1].
    """
    fading = 1 / min(loop.seen + 1, TONE_SAMPLES)
    for n in range(0, len(inputs), FORCE_LAGS):
        outer, inner = inputs[n] + inputs[n + 2], inputs[n + 1]
        loop.outer += fading * (outer * outer - loop.outer)
        loop.crossed += fading * (outer * inner - loop.crossed)
        loop.inner += fading * (inner * inner - loop.inner)
    broad = (loop.outer - loop.crossed**2 / (loop.inner + 1e-300)) / (loop.inner + 1e-300)
    explained = abs(correction) ** 2 + (1 - loop.memory**2) * abs(state) ** 2
    return float(explained * (LEFT_BY_NOISE + LEFT_BY_TONE / (1 + (broad / TONAL) ** 2)))
