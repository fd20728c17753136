"""Settle past values: one bank runs forward to an instant, another backward, and the two meet."""

import math

import numpy as np

from modetrack.compiled import compiled
from modetrack.tracking.bank import (
    COVARIANCE,
    HABIT,
    HASTE,
    HINDSIGHT,
    MODELS,
    POSITION,
    REFERENCE,
    SLOPE,
    SLOPE_VAR,
    USUAL_SLOPE_VAR,
    VALUE,
    VALUE_VAR,
    WEIGHT,
    drift,
    learn,
    mixture,
)
from modetrack_sources.block import Floats

ACROSS = 4e-4  # the chance that the past and the future of an instant follow different models
NEGLIGIBLE = 0.5 * ACROSS / MODELS**2  # a pair of models; the likeliest pair is always above it
RARE_HABIT = 0.05  # each bank's weight holds the habit, which must count once; this is its floor
# A model's errors, over what its weighted evidence implies.
CALM_VARIANCE, HASTY_VARIANCE = 0.8, 1.4


@compiled
def smooth(
    cursor: Floats, rows: Floats, since: float, instants: Floats, rate_hz: float
) -> tuple[Floats, int]:
    """Two-sided (value, variance) at `instants`, and how many `rows` the `cursor` bank took in.

    The cursor has seen everything up to position `since`, and `rows` are all that follow.
    """
    pasts, used = np.empty((len(instants), *cursor.shape)), 0
    for n, instant in enumerate(instants):
        while used < len(rows) and rows[used, POSITION] <= instant:
            _take(cursor, rows[used], (rows[used, POSITION] - since) / rate_hz)
            since, used = rows[used, POSITION], used + 1
        _carry(cursor, pasts[n], (instant - since) / rate_hz)

    estimates, future, there = np.empty((len(instants), 2)), cursor.copy(), cursor.copy()
    row = len(rows) - 1
    until = rows[row, POSITION] if len(rows) else since
    for m in range(MODELS):
        future[VALUE, m] = rows[row, REFERENCE] if len(rows) else mixture(cursor)[0]
        future[SLOPE, m] = future[COVARIANCE, m] = 0.0
        future[VALUE_VAR, m], future[SLOPE_VAR, m] = 0.3**2, USUAL_SLOPE_VAR[m]
        future[WEIGHT, m] = 0.95 * future[HABIT, m] + 0.05 / MODELS
    for n in range(len(instants) - 1, -1, -1):
        while row >= 0 and rows[row, POSITION] > instants[n]:
            _take(future, rows[row], (until - rows[row, POSITION]) / rate_hz)
            until, row = rows[row, POSITION], row - 1
        _carry(future, there, (until - instants[n]) / rate_hz)
        estimates[n, 0], estimates[n, 1] = _join(pasts[n], there)
    return estimates, used


@compiled
def _take(bank: Floats, row: Floats, seconds: float) -> None:
    """Move on by `seconds` to a row of evidence, and learn from it."""
    _, reference, score, information = row
    drift(bank, max(seconds, 0) * math.exp(reference), HINDSIGHT)
    learn(bank, reference, score, information, HINDSIGHT)


@compiled
def _carry(bank: Floats, moved: Floats, seconds: float) -> None:
    """Set `moved` to what `bank` would be after `seconds` with no evidence."""
    for figure in range(len(bank)):
        for m in range(MODELS):
            moved[figure, m] = bank[figure, m]
    drift(moved, max(seconds, 0) * math.exp(mixture(bank)[0]), HINDSIGHT)


@compiled
def _join(past: Floats, future: Floats) -> tuple[float, float]:
    """Value and variance at one instant, from a forward bank and one that ran backward to it."""
    total = first = second = 0.0
    origin = past[VALUE, 0]
    for i in range(MODELS):
        own = past[VALUE_VAR, i]
        for j in range(MODELS):
            odds = 1 / (future[HABIT, j] + RARE_HABIT) if i == j else ACROSS
            prior = past[WEIGHT, i] * future[WEIGHT, j] * odds
            if prior < NEGLIGIBLE:
                continue
            vv, dv = own + future[VALUE_VAR, j], future[VALUE, j] - past[VALUE, i]
            value, variance = past[VALUE, i] + own / vv * dv, own * future[VALUE_VAR, j] / vv
            if i == j and past[SLOPE_VAR, i] > 0:  # the slopes must agree too; one runs backward
                vs = past[COVARIANCE, i] - future[COVARIANCE, j]
                ss = past[SLOPE_VAR, i] + future[SLOPE_VAR, j] - vs * vs / vv + 1e-300
                ds = -future[SLOPE, j] - past[SLOPE, i] - vs / vv * dv
                lever = past[COVARIANCE, i] - own * vs / vv
                value, variance = value + lever / ss * ds, variance - lever * lever / ss
            variance *= CALM_VARIANCE + (HASTY_VARIANCE - CALM_VARIANCE) * HASTE[i]
            weight = prior / math.sqrt(vv) / (1 + dv * dv / vv / 30) ** 15  # Student's t
            total += weight
            first += weight * (value - origin)
            second += weight * (variance + (value - origin) ** 2)
    mean = first / total
    return origin + mean, max(second / total - mean * mean, 1e-16)
