"""What healthy looks like: a mean, its dependence on the context, and the scatter about both.

A watched quantity arrives as one row for each short cell of time. Its baseline is the second
moments of those rows' means over each of `WINDOWS`, so its size does not depend on its duration.
Every mean and moment is weighted by precision.
"""

from dataclasses import dataclass
from math import isclose
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack.stage import Checkpoint
from modetrack_sources.block import Floats

# In cells. Half an octave apart, so that some window holds any step with under 10 % to spare.
WINDOWS = np.unique(np.rint(2 ** np.arange(0, 9.1, 0.5)).astype(np.intp))

# A row's columns. SECONDS is its length, and NOISE the variance of VALUE that its data allow.
# GUESS is how far off the compensation may be, in units of the context's usual effect.
# LEVEL is what VALUE has been of late, after compensation.
ONE, SECONDS, NOISE, GUESS, LEVEL, VALUE = range(6)
CONTEXT = slice(VALUE + 1, None)

GROWTH = 1.12  # of a baseline that is still learning, between its updates
FEWEST_WINDOWS = 8  # a variance from fewer independent windows says next to nothing
ROUNDING = 1e-6  # a context that spreads less than this share of its mean is constant
SIGNIFICANT_SLOPE = 4.0  # standard errors; a slope fitted to noise would wreck later values


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    """A fitted baseline. Each vector and matrix applies to a row."""

    mean: Floats
    slope: Floats  # row @ slope is what the context adds to VALUE
    residual: Floats  # row @ residual is VALUE less the mean and the context's share
    whiten: Floats  # row @ whiten is the context, in standard deviations from its mean
    wander: Floats  # for each window, the variance seen beyond NOISE
    mean_variance: float
    explained_variance: float

    @classmethod
    def fit(cls, moments: Floats) -> "Reference":
        """Regress VALUE on those principal components of the context that matter to it."""
        second = moments[0] / moments[0, ONE, ONE]
        mean = second[ONE]
        covariance = second - np.outer(mean, mean)
        trial = cls._along(_whitening(mean, covariance), moments)
        least = SIGNIFICANT_SLOPE**2 * trial.mean_variance
        # A channel with no effect of its own would still leak into the components, by chance.
        telling = covariance[VALUE] ** 2 > least * np.diag(covariance)
        whiten = _whitening(mean, covariance * np.outer(telling, telling))
        return cls._along(whiten[:, (second[VALUE] @ whiten) ** 2 > least], moments)

    @classmethod
    def _along(cls, whiten: Floats, moments: Floats) -> "Reference":
        weights, counts = moments[:, ONE, ONE], moments[:, ONE, NOISE]
        mean = moments[0, ONE] / weights[0]
        effects = moments[0, VALUE] @ whiten / weights[0]
        slope = whiten @ effects
        residual = -slope
        residual[VALUE] += 1
        residual[ONE] -= mean[VALUE]

        independent = counts / WINDOWS
        known = max(1, int(np.count_nonzero(independent >= FEWEST_WINDOWS)))
        seen = moments[:known] @ residual @ residual / weights[:known]
        noise = counts[:known] / weights[:known]
        chance = 1 + 3 * np.sqrt(2 / independent[:known])  # how far off a sample variance can be
        excess = chance * np.maximum(seen - chance * noise, 0)
        # A short window wanders at least as much as a long one, and nothing shows that a window
        # too long for this baseline wanders less than the longest that fits.
        excess = np.maximum.accumulate(excess[::-1])[::-1]
        wander = np.pad(excess, (0, len(WINDOWS) - known), mode="edge")
        mean_variance = 1 / weights[0] + wander[-1] / FEWEST_WINDOWS
        return cls(mean, slope, residual, whiten, wander, mean_variance, float(effects @ effects))


def _whitening(mean: Floats, covariance: Floats) -> Floats:
    """The context's principal components, less those that are constant or repeat another."""
    spread = np.sqrt(np.maximum(np.diag(covariance)[CONTEXT], 0))
    spread[spread <= ROUNDING * np.abs(mean[CONTEXT])] = np.inf
    power, axes = np.linalg.eigh(covariance[CONTEXT, CONTEXT] / np.outer(spread, spread))
    distinct = power > 1e-6
    whiten = np.zeros((len(mean), np.count_nonzero(distinct)))
    whiten[CONTEXT] = axes[:, distinct] / np.sqrt(power[distinct]) / spread[:, None]
    whiten[ONE] = -mean @ whiten
    return whiten


def _regressed(columns: int) -> tuple[Any, ...]:
    """Picks, for every window, the products of 1, VALUE and the context."""
    chosen = np.r_[ONE, VALUE:columns]
    return slice(None), chosen[:, None], chosen


def varied_context(products: Floats) -> NDArray[np.bool_]:
    """Which context channels have moved in any of these stored baselines."""
    weight, sums = products[:, 0, :1, 0], products[:, 0, 0, 2:]
    squares = np.diagonal(products[:, 0], axis1=1, axis2=2)[:, 2:]
    return np.asarray((weight * squares - sums**2 > (ROUNDING * sums) ** 2).any(axis=0))


def with_context(products: Floats, columns: list[int | None]) -> Floats:
    """Stored baselines over these of their context channels. None is a new one."""
    padded = np.pad(products, [(0, 0), (0, 0), (0, 1), (0, 1)])
    chosen = np.array([0, 1, *(-1 if column is None else 2 + column for column in columns)])
    return padded[:, :, chosen[:, None], chosen]


def seconds_in(moments: Floats) -> float:
    return float(moments[0, NOISE, SECONDS])  # each cell's NOISE undoes its weight


class Baseline:
    """Gathers moments until it is `complete`. `reference` is the fit in force, if there is one."""

    def __init__(self, columns: int) -> None:
        self.moments = np.zeros((len(WINDOWS), columns, columns))
        self.adopted = self._candidate = self.moments.copy()
        self.reference: Reference | None = None
        self.complete = False
        self.cell_s = 0.0  # how long its cells were

    @property
    def seconds(self) -> float:
        return seconds_in(self.moments)

    @property
    def cells(self) -> int:
        return round(float(self.moments[0, ONE, NOISE]))

    def learn(self, means: Floats, cell_s: float) -> None:
        self.cell_s += (cell_s - self.cell_s) / (self.cells + 1)
        weighted = means / means[:, NOISE, None]
        self.moments[: len(means)] += weighted[:, :, None] * means[:, None, :]

    def adopt(self, moments: Floats) -> None:
        """Put `moments` in force."""
        self.adopted = self._candidate = moments.copy()
        self.reference = Reference.fit(moments)

    def grow(self) -> None:
        """Put in force what has been gathered, less its newest fifth or so.

        The delay lets a chart find a step before the step has widened the chart's own limits.
        """
        if self.seconds >= GROWTH * seconds_in(self._candidate):
            self.adopt(self._candidate)
            self._candidate = self.moments.copy()

    def wander(self, cell_s: float) -> Floats:
        """Of windows of cells this long. It depends on a window's duration, however that is cut."""
        assert self.reference
        if isclose(cell_s, self.cell_s, rel_tol=0.1):
            return self.reference.wander
        spans_s = self.cell_s * WINDOWS
        return np.asarray(np.interp(cell_s * WINDOWS, spans_s, self.reference.wander))

    def assume(self, column: int, value: float) -> None:
        """Take a context column to have had this value in every cell so far."""
        for moments in (self.moments, self.adopted, self._candidate):
            moments[:, column] = value * moments[:, ONE]
            moments[:, :, column] = value * moments[:, :, ONE]
        if self.reference:
            self.reference = Reference.fit(self.adopted)

    def checkpoint(self) -> Checkpoint:
        """The moments in force, or else gathered so far, weighted by the inverse of NOISE."""
        moments = self.adopted if self.reference else self.moments
        return {
            "products": moments[_regressed(moments.shape[1])],
            "cells": moments[:, ONE, NOISE],
            "seconds": np.array(seconds_in(moments)),
            "cell_s": np.array(self.cell_s),
            "in_force": np.array(self.reference is not None),
            "complete": np.array(self.complete),
        }

    def restore(self, saved: Checkpoint) -> None:
        self.moments[_regressed(self.moments.shape[1])] = saved["products"]
        self.moments[:, ONE, NOISE] = saved["cells"]
        self.moments[0, NOISE, SECONDS] = saved["seconds"]
        self.cell_s, self.complete = float(saved["cell_s"]), bool(saved["complete"])
        if saved["in_force"]:
            self.adopt(self.moments)

    def discard_recent(self) -> None:
        """Forget what is not yet in force, because an alarm has shown that it was not healthy."""
        self.moments, self._candidate = self.adopted.copy(), self.adopted
