"""Judge the modes singly and together, by generalised least squares on a window's residuals."""

import numpy as np
from numpy.typing import NDArray

from modetrack.alarms.normal import Evidence
from modetrack_sources.block import Floats

LIMIT = 5.5  # standard deviations
NAMED = 3.0  # standard deviations, for one more mode to be named in an alarm
SMALLEST = 0.003  # in ln f


def limits(evidence: Evidence) -> Floats:
    """The least change of each mode by itself that is out of control."""
    sigmas = np.linalg.inv(evidence.covariance).diagonal() ** -0.5
    return np.asarray(np.maximum(LIMIT * sigmas, SMALLEST))


def sizes(evidence: Evidence, moved: NDArray[np.bool_]) -> tuple[Floats, Floats, float]:
    """If only these modes `moved`: by how much, the deviations of that, and the chi-square."""
    precision = np.linalg.inv(evidence.covariance)
    covariance = np.linalg.inv(precision[np.ix_(moved, moved)])
    scores = (precision @ evidence.shift)[moved]
    size = covariance @ scores
    return size, np.sqrt(covariance.diagonal()), float(size @ scores)


def by_themselves(evidence: Evidence, moved: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Those of the modes that `moved` which are out of control whatever the others did."""
    size, sigmas, _ = sizes(evidence, moved)
    beyond = moved.copy()
    beyond[moved] = np.abs(size) > np.maximum(LIMIT * sigmas, SMALLEST)
    return beyond


def culprits(evidence: Evidence) -> tuple[NDArray[np.bool_], float]:
    """The modes that best explain the window, and how far that is towards the limit, which is 1."""
    precision = np.linalg.inv(evidence.covariance)
    scores, count = precision @ evidence.shift, len(evidence.modes)
    # Against weather that stiffens the others, a mode seems to fall. It must do so by itself too.
    falls, rises = evidence.shift < -SMALLEST / 2, evidence.shift > SMALLEST / 2
    allowed = falls | (rises & (not evidence.is_cold))
    chosen, best = np.zeros(count, bool), (np.zeros(count, bool), 0.0)
    if not allowed.any() or scores @ evidence.shift < NAMED**2:
        return best
    # Those that moved most are tried first, so that a shift of nearly all is found too.
    for order in (np.abs(scores) / np.sqrt(precision.diagonal()), np.abs(evidence.shift)):
        chosen = np.zeros(count, bool)
        for mode in np.argsort(-np.where(allowed, order, -1))[: allowed.sum()]:
            chosen[mode] = True
            size, _, square = sizes(evidence, chosen)
            gain = square - NAMED**2 * (chosen.sum() - 1) ** 0.8
            agrees = (size * evidence.shift[chosen] > 0).all() and np.abs(size).max() > SMALLEST
            if agrees and gain > best[1]:
                best = chosen.copy(), gain
    return best[0], float(np.sqrt(best[1])) / LIMIT
