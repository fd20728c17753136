"""How ln f depends on the conditions: hinge functions, chosen by forward selection (MARS).

All modes share the terms, and each has its own coefficients.
"""

from typing import NamedTuple

import numpy as np

from modetrack.alarms.rows import LAGS_S, Rows
from modetrack_sources.block import Floats

AMPLITUDE = -1  # in place of a context channel
MOST_TERMS, ROWS_PER_TERM = 6, 10
KNOTS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)  # quantiles
FREEZING = (0.0, 32.0, 273.15)  # on each scale
BEYOND_KNOT = 4  # rows, on each side
LEAST_GAIN = 0.06  # in the mean of ln(residual variance); slow wander gives less by chance
SETTLED = 2.5  # time constants, after a break in the readings
HUBER = 2.5


class Term(NamedTuple):
    channel: int
    lag: int
    knot: float = np.inf  # it is the depth below this; with none, the condition itself

    def condition(self, rows: Rows) -> Floats:
        if self.channel == AMPLITUDE:
            return rows.amplitude
        settled = rows.unbroken_s[:, self.channel] >= SETTLED * LAGS_S[self.lag]
        return np.where(settled, rows.context[:, self.channel, self.lag], np.nan)

    def of(self, condition: Floats) -> Floats:
        return condition if self.knot == np.inf else np.maximum(self.knot - condition, 0)

    def slope(self, condition: Floats) -> Floats:
        return np.where(condition < self.knot, 1.0 if self.knot == np.inf else -1.0, 0.0)


def design(terms: list[Term], rows: Rows) -> Floats:
    return np.column_stack([np.ones(len(rows)), *(t.of(t.condition(rows)) for t in terms)])


def coefficients(terms: list[Term], rows: Rows) -> Floats:
    """(term, mode), by Huber's weights."""
    columns, values = design(terms, rows), rows.value
    weights = _weights(rows) * np.isfinite(columns.sum(axis=1, keepdims=True))
    columns, values, robust = np.nan_to_num(columns), np.nan_to_num(values), weights
    for _ in range(3):
        fitted = _solve(columns, values, robust)
        squares = (values - columns @ fitted) ** 2 * weights
        usual = squares.sum(axis=0) / np.maximum(np.count_nonzero(weights, axis=0), 1)
        robust = weights / np.maximum(np.sqrt(squares / (usual + 1e-300)) / HUBER, 1)
    return fitted


def choose_terms(rows: Rows, channels: list[int]) -> list[Term]:
    """A channel comes in with a slope and perhaps a hinge, at the lag that suits them best."""
    weights, values = _weights(rows), np.nan_to_num(rows.value)
    counts = np.count_nonzero(weights, axis=0)
    least = max(LEAST_GAIN, 3 * np.log(len(rows)) / len(rows))

    def misfit(terms: list[Term]) -> float:
        # Unsettled rows count here, so that every candidate is judged on the same ones.
        columns = [t.of(_filled(rows, t.channel, t.lag)) for t in terms]
        matrix = np.column_stack([np.ones(len(rows)), *columns])
        squares = (values - matrix @ _solve(matrix, values, weights)) ** 2 * weights
        return float(counts @ np.log(squares.sum(axis=0) + 1e-6 * counts + 1e-300) / counts.sum())

    def cost(terms: list[Term]) -> float:
        return misfit(terms) + float(least) * len(terms)

    def relagged(terms: list[Term], channel: int) -> list[Term]:
        lags = range(1 if channel == AMPLITUDE else len(LAGS_S))
        each = ([t._replace(lag=lag) if t.channel == channel else t for t in terms] for lag in lags)
        return min(each, key=misfit)

    def grown(terms: list[Term], channel: int) -> list[Term]:
        if not (own := [term for term in terms if term.channel == channel]):
            return relagged([*terms, Term(channel, 0)], channel)
        lag = own[0].lag
        knots = _knots(_filled(rows, channel, lag))
        hinged = ([*terms, Term(channel, lag, knot)] for knot in knots)
        return min(hinged, key=misfit, default=terms)

    def refined(terms: list[Term]) -> list[Term]:
        """The newest hinge may change the best lag, and that the best knots."""
        channel = terms[-1].channel
        terms = relagged(terms, channel)
        for place in [n for n, t in enumerate(terms) if t.channel == channel and t.knot < np.inf]:
            others = terms[:place] + terms[place + 1 :]
            moved = grown(others, channel)[len(others) :]
            terms = min(terms, [*others[:place], *moved, *others[place:]], key=misfit)
        return terms

    usable = [c for c in (*channels, AMPLITUDE) if _varies(Term(c, 0).condition(rows))]
    terms: list[Term] = []
    while usable and len(terms) < min(MOST_TERMS, len(rows) // ROWS_PER_TERM):
        best = refined(min((grown(terms, channel) for channel in usable), key=cost))
        if len(best) == len(terms) or cost(best) >= cost(terms):
            break
        terms = best
    return terms


def _varies(condition: Floats) -> bool:
    known = condition[np.isfinite(condition)]
    return len(known) > len(condition) / 2 and np.ptp(known) > 1e-6 * np.abs(known).max()


def _filled(rows: Rows, channel: int, lag: int) -> Floats:
    condition = rows.amplitude if channel == AMPLITUDE else rows.context[:, channel, lag]
    known = np.isfinite(condition)
    return condition if known.all() else np.where(known, condition, condition[known].mean())


def _knots(condition: Floats) -> list[float]:
    ordered = np.sort(condition)
    low, high = ordered[BEYOND_KNOT], ordered[-1 - BEYOND_KNOT]
    knots = {*np.quantile(ordered, KNOTS).tolist(), *FREEZING}
    return sorted(knot for knot in knots if low < knot < high)


def _weights(rows: Rows) -> Floats:
    """No stretch counts for much more than a usual one."""
    variance = np.where(np.isfinite(rows.value), rows.variance, np.inf)
    usual = np.take_along_axis(
        np.sort(variance, axis=0), np.isfinite(variance).sum(axis=0)[None] // 2, axis=0
    )
    weights: Floats = 1 / (variance + usual)
    return weights


def _solve(columns: Floats, values: Floats, weights: Floats) -> Floats:
    centre = np.r_[0, columns[:, 1:].mean(axis=0)]
    weighted = (centred := columns - centre).T * weights.T[:, None]
    normal = weighted @ centred
    ridge = 1e-9 * normal.diagonal(0, 1, 2) + 1e-12
    normal += ridge[:, :, None] * np.eye(len(centre))
    fitted: Floats = np.linalg.solve(normal, weighted @ values.T[:, :, None])[:, :, 0].T
    fitted[0] -= centre @ fitted
    return fitted
