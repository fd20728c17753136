"""Whiten a resonator's corrections. Their colour would read as an error of about the mode's width.

An acceleration's peak leans upward, and so does a peak on a rising load. The filter that takes the
lean out is fitted together with an error of the pole, which it would otherwise take up too.
A few lags cannot fill an acceleration's deep notch at zero, nor follow the slope around the pole,
so two recursive terms join them.
"""

from typing import Any

import numpy as np

from modetrack.compiled import compiled
from modetrack.tracking.state import COLOUR_LAGS, COLOURS

SAMPLES = 1500.0  # the fit's memory
PRIOR, PRIOR_SAMPLES = 40.0, 100.0  # samples' worth of white, and after how many it fades
PRIORS = (*(1.0,) * (COLOURS - 1), 5.0, 0.0, 0.0)  # the notch needs more proof; the pole none
RECURSION = 0.65  # the memory of those terms
# In ln f, and for so many cycles of the usual slope. Beyond it, errors would pass for the slope.
CALM, CALM_CYCLES = 0.01, 10.0


@compiled
def whiten(track: Any, correction: complex) -> complex:
    loop, doubt = track.loop, track.variance + CALM_CYCLES**2 * track.usual_pace
    row, white, weight = loop.row, correction, 1 / (loop.noise + 1e-300)
    row[COLOURS], row[COLOURS + 1] = loop.sensitivity, correction
    for i in range(COLOURS + 2):
        weighted = weight * row[i]
        for j in range(i + 1):
            loop.moment[i, j] += weighted * row[j].conjugate()
    for i in range(COLOURS):
        white -= loop.taps[i] * row[i]
    memory = max(loop.memory, RECURSION / (1 + (doubt / CALM**2) ** 2))
    row[COLOUR_LAGS] = track.turn * (memory * row[COLOUR_LAGS] + (1 - memory) * correction)
    row[COLOUR_LAGS + 1] += (1 - RECURSION) * (correction - row[COLOUR_LAGS + 1])
    for i in range(COLOUR_LAGS - 1, 0, -1):
        row[i] = row[i - 1]
    row[0] = correction
    return white


@compiled
def fit_colour(loop: Any, turn: complex) -> None:
    size, new = COLOURS + 1, loop.seen - loop.fitted
    counted, keep = loop.counted + new, SAMPLES / (SAMPLES + new)
    loop.fitted, loop.counted = loop.seen, keep * counted
    ridge, work = PRIOR / counted / (1 + counted / PRIOR_SAMPLES), np.empty_like(loop.moment)
    for i in range(size + 1):
        for j in range(i + 1):
            work[i, j], work[j, i] = loop.moment[i, j], loop.moment[i, j].conjugate()
            loop.moment[i, j] *= keep
        work[i, i] = work[i, i] * (1.001 + ridge * PRIORS[i]) + 1e-100
    for pivot in range(size):  # Gauss-Jordan, by columns
        inverse = 1 / work[pivot, pivot].real
        for j in range(size):
            if j != pivot:
                factor = work[pivot, j] * inverse
                for i in range(size + 1):
                    work[i, j] -= factor * work[i, pivot]
    for i in range(COLOURS):
        loop.taps[i] = work[size, i] / work[i, i].real
    lagged = 0j
    for i in range(COLOUR_LAGS - 1, -1, -1):
        lagged = (lagged + loop.taps[i]) * turn.conjugate()
    near_zero = loop.taps[COLOUR_LAGS + 1] * (1 - RECURSION) / (turn - RECURSION)
    loop.gain = 1 - lagged - loop.taps[COLOUR_LAGS] - near_zero
