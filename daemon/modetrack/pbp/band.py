"""Split a force into the part at frequencies that training excited, and the rest."""

import numpy as np

from modetrack.pbp.records import Mask
from modetrack_sources.block import Floats

ORDER = 32  # of the linear prediction that carries a force on past its newest sample


def inside(forces: Floats, excited: Mask) -> Floats:
    """`forces` without their other lines, and not delayed. `excited` is (line, force)."""
    known = np.isfinite(forces)
    mean = np.where(known, forces, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    deviations = np.where(known, forces - mean, 0).T
    ahead = len(excited)  # half a window, which is as far as the filter reaches
    size = 2 ** (len(forces) + 2 * ahead).bit_length()
    lines, grid = np.linspace(0, 1, len(excited)), np.linspace(0, 1, size // 2 + 1)
    kept = [
        np.fft.irfft(np.fft.rfft(_continued(force, ahead), size) * np.interp(grid, lines, mask))
        for force, mask in zip(deviations, excited.T, strict=True)
    ]
    return np.where(known, np.transpose(kept)[: len(forces)] + mean, np.nan)


def _continued(force: Floats, count: int) -> Floats:
    """By Burg's method, whose predictor is always stable."""
    ahead, behind, taps = force[1:], force[:-1], np.ones(1)
    for _ in range(min(ORDER, len(force) - 1)):
        reflection = -2 * (ahead @ behind) / (ahead @ ahead + behind @ behind or 1)
        ahead, behind = (ahead + reflection * behind)[1:], (behind + reflection * ahead)[:-1]
        taps = np.append(taps, 0)
        taps += reflection * taps[::-1]
    longer, weights = np.append(force, np.zeros(count)), -taps[:0:-1]
    for t in range(len(force), len(longer)):
        longer[t] = weights @ longer[t - len(weights) : t]
    return longer
