"""Find the poles of a fit, and tell the modes among them from the rest."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeev

from modetrack.fstar.recursive import whitening
from modetrack.modal.poles import Complexes, companion
from modetrack.modal.polynomial import poles_near
from modetrack.modal.residues import describe
from modetrack_sources.block import Floats

LOWEST_ANGLE, MOST_DAMPING = 0.06 * math.pi, 0.3  # beyond these a pole is not even looked at

# The limits of the tests; a pole's doubt is the worst ratio of its figure to its limit.
MEMORY_TEST = 0.85  # decay over the model's own length
FALL_TEST, FORCED_FALL = 4.0, 2.0  # of the spectrum, or of the frequency response, at the flanks
SHARE_TEST = 2.5  # between the pole's own term and the whole spectrum at its peak
EVEN_TEST = 0.15  # the force's lowest level across the peak, over its highest
NO_FORCES = np.empty((0, 0, 0))


@dataclass(slots=True, eq=False)
class Pole:
    value: complex
    angle: float  # radians per sample
    frequency_hz: float
    log_hz: float
    damping_ratio: float
    doubt: float  # at most 1 for a clear mode
    reason: str  # the test that it passes least well
    forced: bool  # whether the measured forces drive it more than anything else does
    order: int
    shape: Complexes  # over the responses, in their own units
    filter: Complexes  # over the fit's components
    leak: complex


class FrozenModel(NamedTuple):
    """sum_i taps[i] z[t-i] = e[t], as a fit has it at one moment."""

    taps: Floats
    covariance: Floats  # of e
    whiten: Floats  # that covariance's inverse factor
    row_moment: Floats  # of the rows that it was fitted to
    window: float  # how many those were


def screen(
    model: FrozenModel, highest_angle: float, rate_hz: float, lift: Floats, guesses: list[complex]
) -> list[Pole]:
    """The ringing poles of `model`, with the doubt that each is a mode.

    With `guesses`, only the poles near them are sought, which is far quicker.
    """
    taps, covariance, whiten, row_moment, window = model
    order = len(taps) - 1
    roots = poles_near(taps, np.array(guesses)) if guesses else _all_roots(taps)
    ringing = _ringing(roots, order, highest_angle)
    if not ringing:
        return []
    force_whiten, driven = NO_FORCES, False
    if taps.shape[2] > taps.shape[1]:
        force_whiten, driven = _forcing(taps, whiten, row_moment / window)
    values = np.array([value for value, _, _ in ringing])
    shapes, filters, leaks, figures = describe(
        values, taps, covariance, whiten, row_moment, force_whiten, window
    )
    shapes, poles = shapes @ lift.T, []
    for n, (fall, share, forced_share, even, _) in enumerate(figures.tolist()):
        (value, angle, decay), forced = ringing[n], forced_share > 0.5
        least_fall = FORCED_FALL if forced else FALL_TEST
        doubt, reason = max(
            (decay * order / MEMORY_TEST, "it dies out within the model's own memory"),
            (least_fall / (fall + 1e-9), "the spectrum does not fall on both sides"),
            (max(share, 1 / (share + 1e-9)) / SHARE_TEST, "it does not account for the peak"),
            (3.0 * (driven and not forced), "the measured force does not drive it"),
            (forced * EVEN_TEST / (even + 1e-9), "the force does not cover both its sides"),
        )
        size = math.hypot(angle, decay)
        frequency_hz = size * rate_hz / (2 * math.pi)
        place = value, angle, frequency_hz, math.log(frequency_hz), decay / size
        parts = shapes[n], filters[n], complex(leaks[n])
        poles.append(Pole(*place, doubt, reason, forced, order, *parts))
    return poles


def _all_roots(taps: Floats) -> Complexes:
    matrix = companion(taps[1:, :, : taps.shape[1]])
    if not math.isfinite(matrix.sum()):
        return np.empty(0, complex)
    real, imaginary, *_ = dgeev(matrix.T, compute_vl=0, compute_vr=0, overwrite_a=1)
    roots: Complexes = real + 1j * imaginary
    return roots


def _ringing(
    roots: Complexes, order: int, highest_angle: float
) -> list[tuple[complex, float, float]]:
    """Each pole that is worth describing, with its angle and decay per sample."""
    ringing = []
    for root in roots.tolist():
        if root.imag > 0:
            angle, decay = cmath.phase(root), -math.log(abs(root))
            lasting = decay < min(MOST_DAMPING * angle, 2 * MEMORY_TEST / order)
            if lasting and LOWEST_ANGLE < angle < highest_angle:
                ringing.append((root, angle, decay))
    return ringing


def _forcing(taps: Floats, whiten: Floats, row_moment: Floats) -> tuple[Floats, bool]:
    """Each force's whitening over its lags, and whether the forces outweigh the residual."""
    length, responses, joint = taps.shape
    lags, gains = np.arange(0, len(row_moment), joint), whiten @ taps[:, :, responses:]
    whitens, push = [], 0.0
    for f in range(joint - responses):
        moment = row_moment[np.ix_(lags + f, lags + f)]
        whitens.append(whitening(moment / (moment[0, 0] + 1e-300) + 1e-4 * np.eye(len(lags))))
        push += float(np.vdot(gains[:, :, f], moment[:length, :length] @ gains[:, :, f]))
    return np.array(whitens), push > responses
