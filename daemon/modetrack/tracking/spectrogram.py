"""Join the levels' frozen-time spectra into one, an octave from each."""

import numpy as np

from modetrack.conditioning.cascade import KEPT
from modetrack.modal.spectrum import summed_power
from modetrack.results import RejectedPole
from modetrack.tracking.survey import Fit, Survey
from modetrack_sources.block import Floats

PER_OCTAVE = 32  # points 2 % apart, the width of a peak with 1 % damping
OCTAVE_TOP = 0.4  # of a level's rate: above it the halving filter aliases
FORCE_SEGMENT = 64
FEWEST_SAMPLES = 32  # a level's spectrum from fewer is mostly the start of the record


class Spectrogram:
    def __init__(self, surveys: dict[int, Survey], band_hz: tuple[float, float]) -> None:
        self._surveys = surveys
        self._grids, self._cache = {}, dict[int, tuple[Fit, Floats]]()
        for level, survey in surveys.items():
            lowest = -PER_OCTAVE * (2 if level == max(surveys) else 1)
            steps = np.arange(lowest, 0 if level else PER_OCTAVE * np.log2(0.5 / OCTAVE_TOP))
            grid = OCTAVE_TOP * survey.rate_hz * 2 ** (steps / PER_OCTAVE)
            self._grids[level] = grid[(grid >= band_hz[0]) & (grid <= band_hz[1])]

    def now(self) -> tuple[Floats, Floats, tuple[RejectedPole, ...]]:
        """Frequencies, PSD and rejected poles, from the levels that have a fit."""
        grids, parts, rejected = [np.empty(0)], [np.empty(0)], []
        for level, survey in reversed(self._surveys.items()):
            fit, grid = survey.fit, self._grids[level]
            if not fit or not len(grid) or survey.done < FEWEST_SAMPLES:
                continue
            if level not in self._cache or self._cache[level][0] is not fit:
                self._cache[level] = fit, _summed_psd(survey, fit, grid)
            grids.append(grid)
            parts.append(self._cache[level][1])
            rejected += [
                RejectedPole(pole.frequency_hz, pole.damping_ratio, pole.reason)
                for pole in fit.poles
                if pole.doubt > 1
                and grid[0] <= pole.frequency_hz <= grid[-1] * 2 ** (1 / PER_OCTAVE)
            ]
        return np.concatenate(grids), np.concatenate(parts), tuple(rejected)


def _summed_psd(survey: Survey, fit: Fit, grid: Floats) -> Floats:
    subspace, angles = fit.subspace, 2 * np.pi * grid / survey.rate_hz
    spectra = np.empty((len(grid), 0, 0), complex)
    if len(subspace.projection) > subspace.responses:
        forces = survey.recent(4 * FORCE_SEGMENT) @ subspace.projection[subspace.responses :].T
        taper = np.hanning(FORCE_SEGMENT)
        waves = np.exp(-1j * np.outer(angles, np.arange(FORCE_SEGMENT)))
        segments = forces.reshape(4, FORCE_SEGMENT, -1)
        spectra = (waves * taper / np.sqrt(4 * taper @ taper)) @ segments
        spectra = spectra.swapaxes(0, 1).copy()
    power = summed_power(fit.taps, fit.covariance * fit.power, spectra, subspace.lift, angles)
    summed = power * 2 / survey.rate_hz
    # A point that falls on a peak narrower than the grid would claim more than all the power.
    recent = survey.recent(KEPT // 8)[:, : len(subspace.lift)]
    most = np.vdot(recent, recent) / min(survey.done, len(recent))
    capped: Floats = np.minimum(summed, most / (grid * np.log(2) / PER_OCTAVE))
    return capped
