"""Take what measured inputs explain out of a resonator's state and corrections."""

from modetrack.compiled import compiled
from modetrack.modal.poles import Complexes
from modetrack.tracking.state import FORCE_LAGS, State
from modetrack_sources.block import Floats

SAMPLES = 150.0  # the fit's memory, short enough for a sweep
LEFT_OVER = 0.25  # of the power that inputs explain, which may stay behind as noise
POWER_SAMPLES = 50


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
def left_over(loop: State, correction: complex, forced: complex, free: complex) -> float:
    """The noise that the fit may leave, given the parts that it explains and the `free` state.

    A few lags of a broad input explain little of a state. Those of a sweep explain it all, and
    what they leave is only the fit's own lag.
    """
    fading = 1 / min(loop.seen + 1, POWER_SAMPLES)
    loop.forced += fading * (abs(forced) ** 2 - loop.forced)
    loop.free += fading * (abs(free) ** 2 - loop.free)
    narrow = min(loop.forced / (2 * loop.free + 1e-300), 1.0)
    explained = abs(correction) ** 2 + (1 - loop.memory**2) * abs(forced) ** 2
    return float(LEFT_OVER * narrow**2 * explained)
