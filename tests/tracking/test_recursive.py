import numpy as np
import pytest

from modetrack.fstar.lagged import LaggedMoments, lagged_rows
from modetrack.fstar.recursive import ShiftedMoments
from modetrack.modal import realisation
from modetrack.modal.realisation import Regression, Rows

ROWS = Rows(past=3, future=1, size=2, inputs=0)
REGRESSORS = 6


def made_rows(count, random):
    """Rows whose true weights drift, and row weights of which some are zero."""
    regressors = random.standard_normal((count, REGRESSORS))
    drift = 1 + 0.5 * np.sin(np.arange(count) / 300)[:, None]
    targets = drift * (regressors @ random.standard_normal((REGRESSORS, ROWS.size)))
    targets += 0.3 * random.standard_normal((count, ROWS.size))
    weights = random.uniform(0.5, 2, count) * (random.random(count) > 0.1)
    return np.hstack([regressors, targets]), weights


def recursive_estimate(rows, weights, window, cuts):
    moments = ShiftedMoments(window, rows.shape[1])
    for part, weight in zip(np.split(rows, cuts), np.split(weights, cuts), strict=True):
        moments.add(part, weight)
    taps = Regression(ROWS, *moments.centred(), ridge=1.0).predictor(1.0).taps
    return -np.hstack(taps[:0:-1]).T


def batch_estimate(rows, weights, window):
    u = np.arange(1 - len(rows), 1) / window
    age = np.exp(u) * (weights > 0)
    u -= np.average(u, weights=age)
    u /= np.sqrt(np.average(u**2, weights=age))
    past, targets = np.hsplit(np.sqrt(weights * age)[:, None] * rows, [REGRESSORS])
    design = np.hstack([past, u[:, None] * past])
    ridges = np.outer([realisation.RIDGE, realisation.SLOPE_RIDGE], (past**2).sum(axis=0))
    normal = design.T @ design + np.diag(ridges.ravel() / age.sum())
    constant, slope = np.split(np.linalg.solve(normal, design.T @ targets), 2)
    return constant + realisation.READ_AT * slope


@pytest.mark.parametrize("window", [12.0, 90.0, 1000.0])
def test_the_recursive_estimate_equals_the_batch_ridge_solution(window):
    random = np.random.default_rng(int(window))
    rows, weights = made_rows(600, random)
    recursive = recursive_estimate(rows, weights, window, np.unique(random.integers(1, 600, 80)))
    np.testing.assert_allclose(recursive, batch_estimate(rows, weights, window), atol=1e-8)


def test_it_still_equals_the_batch_solution_after_a_million_samples():
    random = np.random.default_rng(6)
    rows, weights = made_rows(1_000_000, random)
    cuts = np.unique(random.integers(1, len(rows), 5000))
    # Older rows weigh less than exp(-50).
    batch = batch_estimate(rows[-50_000:], weights[-50_000:], 1000.0)
    np.testing.assert_allclose(recursive_estimate(rows, weights, 1000.0, cuts), batch, atol=1e-8)


@pytest.mark.parametrize("lags", [1, 4, 9])
def test_one_row_of_lagged_products_holds_the_whole_moment(lags):
    random, moments = np.random.default_rng(lags), LaggedMoments(9, 3)
    series = random.standard_normal((200, 3))
    for part in np.split(series, [1, 5, 5, 60]):
        moments.add(part)
    rows = lagged_rows(np.pad(series, ((lags - 1, 0), (0, 0))), lags)
    np.testing.assert_allclose(moments.moment(lags), rows.T @ rows, atol=1e-10)
