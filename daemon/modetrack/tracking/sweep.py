"""Keep a sine force, swept or dwelling, from dragging the tracks along.

Off resonance the force still moves a mode, but at the sine's frequency. What that motion says of
the mode cannot be told from an error in the force's gain, so it must not count.
"""

import math

import numpy as np

from modetrack.compiled import compiled
from modetrack.conditioning.cascade import KEPT, Cascade
from modetrack.modal.poles import Complexes

# A force is a sine if, on some level that resolves it, five bins hold this share of its power.
SAMPLES, LOWEST_BIN, SINE_SHARE = 128, 14, 0.85
TAPER = np.hanning(SAMPLES) / np.sqrt(SAMPLES * (np.hanning(SAMPLES) ** 2).sum() / 2)

EXPECTED, LEAD = range(2)  # a free mode's next output, and the mean lead of the real one over that
CYCLES = 8.0
SLACK = 0.015  # in ln f: how far beyond the half-power band the motion may be


def has_sine(cascade: Cascade, responses: int) -> bool:
    """Whether some force is, of late, little else than one sine."""
    for level in range(len(cascade.samples)):
        if cascade.count >> level < SAMPLES:
            break
        forces = cascade.recent(level, SAMPLES)[:, responses:]
        power = np.abs(np.fft.rfft(forces.T * TAPER)) ** 2
        # A coarse level holds only a part of the force.
        whole = cascade.recent(0, min(SAMPLES << level, KEPT))[:, responses:].var(axis=0)
        whole = np.maximum(whole, power.sum(axis=1))
        sums = power[:, LOWEST_BIN - 3 :].cumsum(axis=1)
        if ((sums[:, 5:] - sums[:, :-5]).max(axis=1) > SINE_SHARE * whole).any():
            return True
    return False


def new_swing() -> Complexes:
    return np.zeros(LEAD + 1, complex)


@compiled
def resonating(state: Complexes, output: complex, pole: complex, warming: bool) -> float:
    """Take in one modal output, and return from 0 to 1 whether it turns at the pole's frequency."""
    angle = math.atan2(pole.imag, pole.real)
    if not warming:
        lead = output * state[EXPECTED].conjugate()
        state[LEAD] += (lead - state[LEAD]) * angle / (2 * math.pi * CYCLES)
    state[EXPECTED] = pole * output
    allowed = SLACK * angle + abs(math.log(abs(pole)))
    return 1 / (1 + (math.atan2(state[LEAD].imag, state[LEAD].real) / allowed) ** 8)
