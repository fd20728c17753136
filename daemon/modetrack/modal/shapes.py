"""Compare mode shapes, and make them real."""

import numpy as np

from modetrack.modal.poles import Complexes


def assurance(a: Complexes, b: Complexes) -> float:
    """The modal assurance criterion (MAC): 1 for the same shape, 0 for orthogonal ones."""
    return float(abs(np.vdot(a, b)) ** 2 / (np.vdot(a, a).real * np.vdot(b, b).real + 1e-300))


def real_shape(shape: Complexes) -> tuple[float, ...]:
    """The part in phase with the largest entry, which becomes 1."""
    return tuple((shape / shape[np.abs(shape).argmax()]).real.tolist())
