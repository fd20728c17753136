"""Find the poles between forces and responses, by vector fitting on their spectra."""

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats

Complexes = NDArray[np.complex128]

RELOCATIONS = 5  # the poles that matter have stopped moving by then
COMPONENTS = 4  # principal components of the responses; all share the same poles
STARTING_DAMPING = 0.02
LEAST_DAMPING = 5e-4  # below that of any built structure


class Spectra:
    """The `lines` spectral lines that say most about the path from the forces to the responses."""

    def __init__(self, forces: Floats, responses: Floats, lines: int) -> None:
        responses = responses @ np.linalg.eigh(responses.T @ responses)[1][:, -COMPONENTS:]
        length = _fast_length(len(forces))
        drive, motion = (np.fft.rfft(part, length, axis=0)[1:] for part in (forces, responses))
        worth = np.linalg.norm(drive, axis=1) * np.linalg.norm(motion, axis=1)
        # Importance sampling: lines are drawn by their worth, and weighted to undo that.
        chance = lines * worth / worth.sum()
        drawn = np.unique(np.searchsorted(np.cumsum(chance), np.arange(lines) + 0.5))
        weight = np.minimum(chance[drawn, None], 1) ** -0.5
        self._angles = 2 * np.pi * (drawn + 1) / length
        # An impulse at the start, as one more force, accounts for motion at the record's ends.
        self._drive = weight * np.column_stack([drive[drawn], np.ones(len(drawn))])
        self._motion = weight * motion[drawn]

    def poles(self, pairs: int) -> Complexes:
        """One of each conjugate pair, and the real ones. All are stable."""
        angles = np.quantile(self._angles, (np.arange(pairs) + 0.5) / pairs)
        poles: Complexes = np.exp(angles * (1j - STARTING_DAMPING))
        for _ in range(RELOCATIONS):
            poles = self._relocate(poles)
        return poles

    def _relocate(self, poles: Complexes) -> Complexes:
        """Fit (1 + fractions) x motion = fractions x drive; the left's zeros are better poles."""
        transition, entry = _real_form(poles)
        z, paired = np.exp(1j * self._angles)[:, None], poles.imag > 0
        upper, lower = 1 / (z - poles), 1 / (z - poles.conj())
        fractions = np.hstack([upper + lower, 1j * (upper - lower)[:, paired]])
        terms = np.hstack([fractions, np.ones_like(z)])
        driven = _stacked((terms[:, None] * self._drive[:, :, None]).reshape(len(z), -1))
        moved = _stacked(terms[:, None] * self._motion[:, :, None]).swapaxes(0, 1)
        cross = driven.T @ moved
        gram = (moved.mT @ moved - cross.mT @ _solve(driven.T @ driven, cross)).sum(axis=0)
        residues = _solve(gram[:-1, :-1], -gram[:-1, -1:])
        zeros = np.linalg.eigvals(transition - entry[:, None] * residues.T).astype(complex)
        zeros = zeros[zeros.imag >= 0]
        angle = np.abs(np.angle(zeros))
        decay = np.abs(np.log(np.abs(zeros) + 1e-9))  # mirrors an unstable pole
        decay = np.maximum(decay, LEAST_DAMPING * np.maximum(angle, self._angles[0]))
        stable: Complexes = np.exp(-decay) * np.where(
            zeros.imag > 0, np.exp(1j * angle), np.cos(angle)
        )
        return stable


def _fast_length(least: int) -> int:
    """Of factors 2, 3 and 5. scipy.fft has this, but would add half to the daemon's start."""
    odd = (3**threes * 5**fives for threes in range(16) for fives in range(11))
    return int(min(factor << ((least - 1) // factor).bit_length() for factor in odd))


def _real_form(poles: Complexes) -> tuple[Floats, Floats]:
    """The real state equation whose states are the partial fractions."""
    paired = np.flatnonzero(poles.imag > 0)
    second = len(poles) + np.arange(len(paired))
    transition = np.diag(np.concatenate([poles.real, poles.real[paired]]))
    transition[paired, second], transition[second, paired] = poles.imag[paired], -poles.imag[paired]
    return transition, np.concatenate([np.full(len(poles), 2.0), np.zeros(len(paired))])


def _stacked(values: Complexes) -> Floats:
    return np.concatenate([values.real, values.imag])


def _solve(gram: Floats, cross: Floats) -> Floats:
    ridge = 1e-10 * np.abs(np.diag(gram)) + 1e-14 * np.abs(gram).max() + 1e-300
    return np.linalg.solve(gram + np.diag(ridge), cross).astype(float)
