"""Take what measured inputs explain out of a resonator's state and corrections."""

from modetrack.compiled import compiled
from modetrack.modal.poles import Complexes
from modetrack.tracking.state import FORCE_LAGS, State
from modetrack_sources.block import Floats

SAMPLES = 150.0  # the fit's memory, short enough for a sweep
LEFT_BY_TONE, LEFT_BY_NOISE = 0.25, 0.005  # of the power that inputs explain
TONAL, TONE_SAMPLES = 0.05, 50


@compiled
def take_inputs(
    series: Floats, t: int, size: int, inputs: Floats, inverse: Floats, gain: Floats
) -> None:
    """Recursive least squares on the inputs' lags. An unexcited direction does not wind up."""
    count, total, keep = len(inputs), 1.0, 1 - 1 / SAMPLES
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
