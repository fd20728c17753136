"""The normal condition: what each frequency should be, and how far the modes stray together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modetrack.alarms.regression import AMPLITUDE, choose_terms, coefficients, design
from modetrack.alarms.rows import Rows
from modetrack_sources.block import Floats
from modetrack_sources.days import DAY_S

WINDOWS = (3, 6, 12)  # stretches
FEWEST_ROWS = 16
OWN_WANDER, SHARED_WANDER = 0.0005, 0.001  # in ln f; no baseline proves a structure steadier
YOUNG_DAYS = 15.0  # a baseline of this length has seen about half of the slow wander
FAMILIAR_ROWS, FAMILIAR_DAYS, NEAR = 8, 3, 0.5  # it takes so many, within so many deviations
EXTRAPOLATION = 0.5  # how wrong a slope may be where it was not learned
CONDITION_ERROR, CURVE_ERROR = 0.1, 0.05  # shares of a condition's deviation, and of its effect
SEASON, PATTERN_ERROR = 3.0, 0.2  # a year's weather, over a baseline's; and how unlike it acts
WEATHERED = 0.0015  # in ln f: more wander than a sheltered structure has
CLIP = 3.0


@dataclass(frozen=True, slots=True, eq=False)
class Evidence:
    """The mean residuals over a window, of the modes that it has."""

    modes: NDArray[np.intp]
    shift: Floats
    covariance: Floats
    is_cold: bool  # so that a rise may be ice


class Normal:
    """`learned` has the healthy rows, and `baseline` those of them that set the limits."""

    def __init__(self, learned: Rows, baseline: Rows, channels: list[int]) -> None:
        self.terms = terms = choose_terms(learned, channels)
        self.coefficients = coefficients(terms, learned)
        self.measures_weather = any(term.channel != AMPLITUDE for term in terms)
        self._linear = [term for term in terms if term.knot == np.inf]
        self._learned, self._usable = learned, np.isfinite(self.residuals(learned))
        self.knows = self._usable.sum(axis=0) >= FEWEST_ROWS - 4  # the first may be unsettled
        self._conditions = [term.condition(learned) for term in self._linear]
        self._spreads = [_spread(term.condition(baseline)) for term in self._linear]
        # The first rows give the reference conditions, so that these stand still as it learns.
        columns = design(terms, learned)
        first = columns[np.isfinite(columns).all(axis=1)][:FEWEST_ROWS]
        self.healthy = (first if len(first) else np.nan_to_num(columns)).mean(
            axis=0
        ) @ self.coefficients
        effects = self._effect(baseline)[:, self.knows].sum(axis=1)
        self._cold_effect = _quantiles(effects[:, None], 0.75)[0]
        residuals = self.residuals(baseline)
        self._high = _quantiles(residuals, 0.9)
        self._fit_wander(residuals, baseline)

    def applies(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(design(self.terms, rows)).all(axis=1))

    def residuals(self, rows: Rows) -> Floats:
        residuals: Floats = rows.value - design(self.terms, rows) @ self.coefficients
        return residuals

    def novelty(self, row: Rows) -> tuple[NDArray[np.bool_], Floats]:
        """Whether one row's conditions are new to each mode, and how far off that may put it."""
        is_new, doubt = np.zeros(len(self.knows), bool), np.zeros(len(self.knows))
        days = (self._learned.time_s - self._learned.time_s.min()) // DAY_S
        days = np.unique(days, return_inverse=True)[1]
        for term, seen, spread in zip(self._linear, self._conditions, self._spreads, strict=True):
            apart = np.where(self._usable, np.abs(seen - term.condition(row))[:, None], np.inf)
            by_day = np.full((days.max() + 1, apart.shape[1]), np.inf)
            np.minimum.at(by_day, days, apart)
            nearest = np.maximum(_smallest(apart, FAMILIAR_ROWS), _smallest(by_day, FAMILIAR_DAYS))
            beyond = np.where(np.isfinite(nearest), nearest - NEAR * spread, 0).clip(min=0)
            is_new |= beyond > 0
            doubt += EXTRAPOLATION * beyond * np.abs(self._slope(term.channel, row)[0])
        return is_new & self.knows, doubt

    def evidence(self, rows: Rows, doubts: Floats, size: int) -> Evidence:
        """Of `rows`, which are at least WINDOWS[size] and all of which it `applies` to."""
        residuals = np.where(self.knows, self.residuals(rows), np.nan)
        modes = np.flatnonzero(np.isfinite(residuals).sum(axis=0) >= max(3, len(rows) // 2))
        residuals, variance, both = (
            residuals[:, modes],
            rows.variance[:, modes],
            np.ix_(modes, modes),
        )
        effect = self._effect(rows)
        own = doubts[:, modes] + CURVE_ERROR * np.abs(effect[:, modes])
        shift, noise, weights = _robust_mean(residuals, variance, own**2)
        own, covariance = (weights * own).sum(axis=0), self._wander[size][both].copy()
        for term, spread in zip(self._linear, self._spreads, strict=True):
            slope = (weights * self._slope(term.channel, rows)[:, modes]).sum(axis=0)
            covariance += (CONDITION_ERROR * spread) ** 2 * np.outer(slope, slope)
        if self.measures_weather:
            is_cold = effect[:, self.knows].sum(axis=1).max() > self._cold_effect or (
                own.any() and doubts.any()
            )
        elif is_cold := bool(len(modes) and (pattern := self._weather[modes]).any()):
            covariance += SEASON**2 * np.outer(pattern, pattern)
            beyond = max(abs(shift @ pattern) / (pattern @ pattern) - 2, 0)
            own += PATTERN_ERROR * beyond * np.abs(pattern)
        else:  # the baseline showed no weather, but ice stiffens most modes at once
            is_cold = 2 * np.count_nonzero(shift > WEATHERED) >= len(shift)
        if is_cold:
            own += 2 * (shift - self._high[modes]).clip(min=0)
        return Evidence(modes, shift, covariance + np.diag(noise + own**2), bool(is_cold))

    def plain_limits(self, sigmas: float) -> Floats:
        """Of each mode's longest window, in familiar conditions."""
        noise = _quantiles(self._learned.variance, 0.5) / WINDOWS[-1]
        precision = np.linalg.inv(self._wander[-1] + np.diag(noise))
        return np.asarray(sigmas / np.sqrt(precision.diagonal()))

    def _effect(self, rows: Rows) -> Floats:
        effect: Floats = design(self.terms, rows) @ self.coefficients - self.healthy
        return effect

    def _slope(self, channel: int, rows: Rows) -> Floats:
        slopes = [t.slope(t.condition(rows)) * (t.channel == channel) for t in self.terms]
        slope: Floats = np.column_stack(slopes) @ self.coefficients[1:]
        return slope

    def _fit_wander(self, residuals: Floats, baseline: Rows) -> None:
        """For each window, the covariance of its mean beyond the estimates' own noise."""
        count, self._wander = len(self.knows), []
        days = max(min(float(np.ptp(baseline.time_s)) / DAY_S, baseline.days), 0.5)
        floor = OWN_WANDER**2 * np.eye(count) + SHARED_WANDER**2
        seen = np.zeros((count, count))
        for window in WINDOWS:
            if len(baseline) >= 4 * window:
                places = np.arange(len(baseline) - window + 1) + np.arange(window)[:, None]
                means, noise, _ = _robust_mean(residuals[places], baseline.variance[places], 0.0)
                known = np.isfinite(residuals[places]).sum(axis=0) >= max(2, window // 2)
                means, pairs = np.where(known, means, 0), np.maximum(known.T @ (1.0 * known), 1)
                noise = np.where(known, noise, 0).sum(axis=0) / pairs.diagonal()
                power, axes = np.linalg.eigh(means.T @ means / pairs - np.diag(noise))
                seen = axes * power.clip(min=0) @ axes.T
            self._wander.append(seen * (1 + YOUNG_DAYS / days) + floor)
            if window == WINDOWS[0]:
                power, axes = np.linalg.eigh(seen)
                pattern = axes[:, -1] * np.sqrt(max(power[-1], 0))
                is_weathered = pattern @ pattern > WEATHERED**2 * self.knows.sum()
                self._weather = pattern * is_weathered


def _robust_mean(
    residuals: Floats, variance: Floats, doubt: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Along the first axis, of values clipped about their median: mean, noise and weights."""
    known = np.isfinite(residuals)
    variance, median = np.where(known, variance, 1.0), _quantiles(residuals, 0.5)
    weights = known / (variance + doubt + OWN_WANDER**2)
    weights /= weights.sum(axis=0) + 1e-300
    # The median is as doubtful as the middle row, and must not drag the sure ones with it.
    reach = CLIP * np.sqrt(variance + OWN_WANDER**2 + _quantiles(doubt + 0 * residuals, 0.5))
    clipped = np.where(known, residuals - median, 0).clip(-reach, reach)
    return median + (weights * clipped).sum(axis=0), (weights**2 * variance).sum(axis=0), weights


def _quantiles(values: Floats, share: float) -> Floats:
    """Along the first axis, of the known values; zero if there is none."""
    ordered = np.nan_to_num(np.sort(values, axis=0))
    place = share * np.maximum(np.isfinite(values).sum(axis=0, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil))
    middle: Floats = (low[0] + high[0]) / 2
    return middle


def _smallest(values: Floats, rank: int) -> Floats:
    place = min(rank, len(values)) - 1
    ranked: Floats = np.partition(values, place, axis=0)[place]
    return ranked


def _spread(condition: Floats) -> float:
    """By the quartiles, so that a few frosts do not widen it."""
    high, low = (_quantiles(condition[:, None], share)[0] for share in (0.75, 0.25))
    return float(high - low) / 1.35
