"""Frozen-time poles of x[t] + sum_i A_i x[t-i] = e[t]; `coefficients` (order, k, k) are the A_i."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats

Complexes = NDArray[np.complex128]


@dataclass(frozen=True, slots=True, eq=False)
class Poles:
    """One entry per conjugate pair, by rising frequency. Unstable poles have negative damping."""

    frequency_hz: Floats
    damping_ratio: Floats
    shapes: Complexes  # (pole, channel), the largest entry 1


def companion(coefficients: Floats) -> Floats:
    order, channels, _ = coefficients.shape
    matrix = np.eye(order * channels, k=-channels)
    matrix[:channels] = -coefficients.transpose(1, 0, 2).reshape(channels, -1)
    return matrix


def frozen_poles(coefficients: Floats, rate_hz: float) -> Poles:
    roots, vectors = np.linalg.eig(companion(coefficients))
    upper = np.flatnonzero(roots.imag > 0)
    upper = upper[np.argsort(np.abs(np.log(roots[upper])))]
    poles = np.log(roots[upper]) * rate_hz
    shapes = vectors[: coefficients.shape[1], upper].T.astype(complex)
    shapes /= np.take_along_axis(shapes, np.abs(shapes).argmax(axis=1)[:, None], axis=1)
    return Poles(np.abs(poles) / (2 * np.pi), -poles.real / np.abs(poles), shapes)


def undamped(value: float, damping: float) -> float:
    """The natural frequency in hertz, from ln f of the damped one and the decay per radian."""
    return math.hypot(1, damping) * math.exp(value)
