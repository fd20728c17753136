"""Poles from a ridge FS-TAR fit of reduced rank: canonical variate analysis.

The next samples are regressed on the last ones. Whitened on both sides, that regression's singular
values are canonical correlations, and those above what noise reaches give the order. The poles
follow from the shift invariance of what the states predict.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf

from modetrack.modal.poles import Complexes
from modetrack_sources.block import Floats

RIDGE, SLOPE_RIDGE = 0.05, 3.0  # in samples' worth of each regressor's own power
MARGIN = 1.12  # over the edge of noise, which a finite record blurs
SPARE_STATES = 2  # they take up the colour of the load and of the noise
FADED = 2.0  # standard deviations of a correlation, to which noise's poles fade within the lags
FLANKS = np.exp(np.linspace(-0.36, 0.36, 13))
READ_AT = 0.5  # standard deviations of time after the window's centre


class Rows(NamedTuple):
    """A row holds `past` and then `future` samples, each of `size` responses and then `inputs`."""

    past: int
    future: int
    size: int
    inputs: int

    @property
    def lags(self) -> int:
        return self.past + self.future


@dataclass(frozen=True, slots=True, eq=False)
class Realisation:
    poles: Complexes  # one of each conjugate pair
    shapes: Complexes  # (pole, response), each as long as its mode's RMS times root two
    correlations: Floats  # each pole's canonical correlation,
    edge: float  # and the most that noise reaches
    other_shapes: Complexes | None = None  # (pole, other channel)


@dataclass(frozen=True, slots=True, eq=False)
class Predictor:
    """sum_i taps[i] x[t-i] = e[t], where x holds the responses and then the inputs."""

    taps: Floats  # (lag, response, channel)
    covariance: Floats  # of e

    def prominence(self, angle: float, shape: Complexes) -> float:
        """The factor by which Capon's spectrum along a shape falls on both sides of an angle."""
        angles = (angle * FLANKS).clip(max=math.pi)
        waves = np.exp(-1j * np.outer(angles, np.arange(len(self.taps))))
        left = waves @ (self.taps[:, :, : len(shape)] @ shape)
        weakness = np.einsum("fn,nf->f", left.conj(), np.linalg.solve(self.covariance, left.T)).real
        middle = len(FLANKS) // 2
        return float(
            min(weakness[:middle].max(), weakness[middle + 1 :].max()) / (weakness[middle] + 1e-300)
        )

    def contrast(self, angle: float, shape: Complexes) -> float:
        """Capon's spectrum along a shape, over its harmonic mean along all shapes."""
        left = self.taps[:, :, : len(shape)].T @ np.exp(-1j * angle * np.arange(len(self.taps)))
        weakness = left.conj() @ np.linalg.solve(self.covariance, left.T)
        along = np.vdot(shape, weakness @ shape).real + 1e-300
        return float(np.trace(weakness).real / len(shape) * np.vdot(shape, shape).real / along)


class Regression:
    """`moments` are those of the rows for the constant basis, and perhaps for a centred slope."""

    def __init__(self, rows: Rows, moments: Floats, count: float, ridge: float) -> None:
        self.rows, self.count = rows, count
        coming, past, future = _columns(rows)
        order = np.concatenate([coming, past, past[: len(past) * (len(moments) > 1)], future])
        power = np.zeros(len(order), np.intp)
        self._past, self._future = (
            slice(len(coming), len(coming) + len(past)),
            slice(-len(future), None),
        )
        power[self._past.stop : -len(future)] = 1
        if len(moments) > 1:
            joint = moments[power[:, None] + power, order[:, None], order]
        else:
            joint = moments[0].take(order, axis=0).take(order, axis=1)
        penalty = min(ridge, 1e30) * np.where(power, SLOPE_RIDGE, RIDGE) / count + 1e-12
        joint.flat[:: len(order) + 1] += penalty * moments[0].diagonal()[order] + 1e-100
        self._factor, failed = dpotrf(joint.T, lower=1, overwrite_a=1)
        self.sound = not failed and math.isfinite(self._factor[-1, -1])
        if self.sound:
            known = slice(0, -len(future))
            weights = dtrsm(
                1.0, self._factor[known, known], self._factor[self._future, known], side=1, lower=1
            )
            self._direct, self._weights = weights[:, : len(coming)], weights[:, self._past]
            if len(moments) > 1:
                self._weights = self._weights + READ_AT * weights[:, self._past.stop :]

    @classmethod
    def of(cls, rows: Rows, moments: Floats, count: float, ridge: float) -> "Regression | None":
        """None if rounding has ruined it."""
        regression = cls(rows, moments, count, ridge)
        return regression if regression.sound else None

    def predictor(self, power: float) -> Predictor:
        """The first step, for samples of `power` times what the moments hold."""
        past, _, size, inputs = self.rows
        taps = np.empty((past + 1, size, size + inputs))
        taps[0] = np.hstack([np.eye(size), -self._direct[:size, :inputs]])
        taps[:0:-1] = -self._weights[:size].reshape(size, past, -1).swapaxes(0, 1)
        left = self._factor[self._future, self._future][:size, :size]
        return Predictor(taps, left @ left.T * (power / self.count))

    def companion(self) -> Realisation:
        """The poles of the one-step predictor. Noise gives some too, which fade within its lags."""
        past, _, size, inputs = self.rows
        own = (np.arange(past)[:, None] * (size + inputs) + np.arange(size)).ravel()
        step = np.eye(len(own), k=size)
        step[-size:] = self._weights[:size, own]
        poles, vectors = np.linalg.eig(step)
        upper = poles.imag > 0
        spread = np.linalg.norm(
            np.linalg.solve(
                vectors + 1e-14 * np.eye(len(own)), self._factor[self._past, self._past][own]
            )[upper],
            axis=1,
        )
        shapes = (vectors[-size:, upper] * (2 * spread / math.sqrt(self.count))).T
        edge = min(FADED * math.sqrt((size + 1) / self.count), 0.9)
        return Realisation(
            poles[upper].astype(complex), shapes.astype(complex), np.abs(poles[upper]) ** past, edge
        )

    def realise(self, others: Floats | None = None) -> Realisation:
        """`others` is the moment of more channels, at the first future sample, with the rows."""
        size, factor = self.rows.size, self._factor
        unknown = factor[self._future, self._past.start :]
        future, failed = dpotrf(unknown @ unknown.T, lower=1)
        white = dtrsm(1.0, future, self._weights @ factor[self._past, self._past], lower=1)
        squares, directions = np.linalg.eigh(white @ white.T)
        correlations = np.sqrt(squares[::-1].clip(min=0))
        # Wachter's edge of the canonical correlations between two sets of noise.
        a, b = (min(side / self.count, 0.45) for side in white.shape)
        edge = math.tanh(MARGIN * math.atanh(math.sqrt(a * (1 - b)) + math.sqrt(b * (1 - a))))
        order = int(np.count_nonzero(correlations > edge))
        if not order or failed:
            return Realisation(
                np.empty(0, complex), np.empty((0, size), complex), np.empty(0), edge
            )
        order = min(order + SPARE_STATES, len(white) - size, white.shape[1])
        seen = future @ (directions[:, : -order - 1 : -1] * correlations[:order])
        poles, vectors = np.linalg.eig(np.linalg.lstsq(seen[:-size], seen[size:])[0])
        upper = poles.imag > 0
        lengths = np.linalg.norm(np.linalg.pinv(vectors)[upper], axis=1)
        vectors = vectors[:, upper]
        own = np.linalg.norm(correlations[:order, None] * vectors, axis=0)
        vectors = (vectors * (2 * lengths / math.sqrt(self.count))).astype(complex)
        other_shapes = None
        if others is not None:
            known, columns = slice(self._past.stop), np.concatenate(_columns(self.rows)[:2])
            others = dtrsm(
                1.0, factor[known, known], others[:, columns], side=1, lower=1, trans_a=1
            )
            states = white.T @ directions[:, : -order - 1 : -1] / (correlations[:order] + 1e-300)
            other_shapes = (others[:, self._past] @ states @ vectors).T
        shapes = (seen[:size] @ vectors).T
        return Realisation(poles[upper].astype(complex), shapes, own, edge, other_shapes)


@cache
def _columns(rows: Rows) -> tuple[NDArray[np.intp], ...]:
    """Of a row: the future inputs, the whole past, and the future responses."""
    columns = np.arange(rows.lags * (rows.size + rows.inputs)).reshape(rows.lags, -1)
    past, future = columns[: rows.past], columns[rows.past :]
    return future[:, rows.size :].ravel(), past.ravel(), future[:, : rows.size].ravel()
