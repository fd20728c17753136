"""Join the levels' frozen-time spectra into one, an octave from each."""

import math

import numpy as np

from modetrack.conditioning.cascade import Cascade
from modetrack.modal.realisation import Predictor
from modetrack.modal.spectrum import summed_power
from modetrack.results import RejectedPole
from modetrack.tracking.identifier import Identifier
from modetrack_sources.block import Floats

PER_OCTAVE = 32  # points 2 % apart, the width of a peak with 1 % damping
OCTAVE_TOP = 0.4  # of a level's rate: above it the halving filter aliases
SEGMENTS, SEGMENT = 4, 64  # of the force's periodogram
FEWEST_SAMPLES = 32  # a level's spectrum from fewer is mostly the start of the record


class Spectrogram:
    def __init__(
        self, cascade: Cascade, identifiers: dict[int, Identifier], band_hz: tuple[float, float]
    ) -> None:
        self._cascade, self._identifiers = cascade, identifiers
        self._grids, self._cache = {}, dict[int, tuple[Predictor, Floats]]()
        for level, identifier in identifiers.items():
            lowest = -PER_OCTAVE * (2 if level == max(identifiers) else 1)
            steps = np.arange(lowest, 0 if level else PER_OCTAVE * np.log2(0.5 / OCTAVE_TOP))
            grid = OCTAVE_TOP * identifier.rate_hz * 2 ** (steps / PER_OCTAVE)
            self._grids[level] = grid[(grid >= band_hz[0]) & (grid <= band_hz[1])]

    def now(self) -> tuple[Floats, Floats, tuple[RejectedPole, ...]]:
        """Frequencies, PSD and rejected poles, from the levels that have a fit."""
        grids, parts, rejected = [np.empty(0)], [np.empty(0)], []
        for level, identifier in sorted(self._identifiers.items(), reverse=True):
            predictor, grid = identifier.predictor, self._grids[level]
            if not predictor or not len(grid) or identifier.count < FEWEST_SAMPLES:
                continue
            if level not in self._cache or self._cache[level][0] is not predictor:
                self._cache[level] = predictor, self._summed_psd(identifier, predictor, grid)
            grids.append(grid)
            parts.append(self._cache[level][1])
            rejected += [
                RejectedPole(hz, pole.damping, pole.reason)
                for pole in identifier.poles
                if pole.reason
                and grid[0] <= (hz := math.exp(pole.value)) <= grid[-1] * 2 ** (1 / PER_OCTAVE)
            ]
        return np.concatenate(grids), np.concatenate(parts), tuple(rejected)

    def _summed_psd(self, identifier: Identifier, predictor: Predictor, grid: Floats) -> Floats:
        subspace, angles = identifier.subspace, 2 * np.pi * grid / identifier.rate_hz
        assert subspace
        recent = self._cascade.recent(identifier.level, SEGMENTS * SEGMENT)
        spectra = np.empty((len(grid), 0, 0), complex)
        if subspace.inputs:
            forces = (recent @ subspace.projection[subspace.size :].T).reshape(
                SEGMENTS, SEGMENT, -1
            )
            taper, waves = np.hanning(SEGMENT), np.exp(-1j * np.outer(angles, np.arange(SEGMENT)))
            spectra = (waves * taper / np.sqrt(SEGMENTS * taper @ taper)) @ forces
            spectra = spectra.swapaxes(0, 1).copy()
        lift = subspace.lift[:, : len(predictor.covariance)].copy()
        power = summed_power(predictor.taps, predictor.covariance, spectra, lift, angles)
        # A point that falls on a peak narrower than the grid would claim more than all the power.
        responses = recent[:, : len(lift)]
        most = np.vdot(responses, responses) / min(identifier.count, len(recent))
        capped: Floats = np.minimum(
            power * 2 / identifier.rate_hz, most / (grid * np.log(2) / PER_OCTAVE)
        )
        return capped
