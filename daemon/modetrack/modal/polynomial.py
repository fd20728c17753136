"""Evaluate a model's matrix polynomial, for taps (lag, response, response or force) = [A, B]."""

import numpy as np

from modetrack.compiled import compiled
from modetrack.modal.poles import Complexes
from modetrack_sources.block import Floats


@compiled
def polynomial(taps: Floats, z: complex) -> Complexes:
    """sum_i taps[i] z^-i."""
    total = np.zeros(taps.shape[1:], np.complex128)
    flat, terms = total.reshape(-1), taps.reshape(len(taps), -1)
    power, delay = 1.0 + 0j, 1 / z
    for lag in range(len(taps)):
        for n in range(len(flat)):
            flat[n] += complex(terms[lag, n] * power.real, terms[lag, n] * power.imag)
        power *= delay
    return total


@compiled
def transfer(taps: Floats, z: complex) -> Complexes:
    """[A^-1, A^-1 B] at z, by Gauss-Jordan elimination in place."""
    work = polynomial(taps, z)
    size, joint = work.shape
    swaps = np.empty(size, np.intp)
    for column in range(size):
        best, largest = column, 0.0
        for a in range(column, size):
            norm = work[a, column].real ** 2 + work[a, column].imag ** 2
            if norm > largest:
                best, largest = a, norm
        swaps[column], inverse = best, work[best, column].conjugate() * (1 / (largest + 1e-300))
        work[best, column] = 1
        for b in range(joint):
            value = work[best, b] * inverse
            work[best, b] = work[column, b]
            work[column, b] = value
        for a in range(size):
            if a != column:
                known, work[a, column] = work[a, column], 0
                for b in range(joint):
                    work[a, b] -= known * work[column, b]
    for column in range(size - 1, -1, -1):
        for a in range(size):
            work[a, column], work[a, swaps[column]] = work[a, swaps[column]], work[a, column]
    return work
