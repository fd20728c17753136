"""The compiled steps of a contest: make rows, refit, score and read a fit.

A row is [forces now, all channels at lag 1, ..., all channels at the last lag, responses now].
"""

import math

import numpy as np

from modetrack.compiled import compiled
from modetrack.conditioning.cascade import Shares, project
from modetrack.fstar.recursive import factorise, normal_matrix, residual_moment, solve, whitening
from modetrack_sources.block import Floats

POWER_SAMPLES = 64  # rows are weighted by the inverse of this running power, so that
BURST = 10.0  # bursts and ring-downs count alike; a row this much louder sets its own weight
CHUNK = 8  # rows whose errors share one unknown scale


@compiled
def read(
    factor: Floats, order: int, responses: int, forces: int, total: float, offset: float
) -> tuple[Floats, Floats, Floats]:
    """One order's frozen taps, its residual covariance, and the matrix that whitens that."""
    joint = responses + forces
    weights = solve(factor, forces + order * joint, responses, offset)
    taps = np.zeros((order + 1, responses, joint))
    for a in range(responses):
        taps[0, a, a] = 1.0
        for j in range(weights.shape[1]):
            taps[(j + responses) // joint, a, (j + responses) % joint] = -weights[a, j]
    covariance = residual_moment(factor, forces + order * joint, responses) / total
    return taps, covariance, whitening(covariance)


@compiled
def make_rows(
    samples: Floats,
    made_up: Shares,
    start: int,
    stop: int,
    projection: Floats,
    responses: int,
    order: int,
    power: Floats,
) -> tuple[Floats, Floats]:
    """Rows and weights for one level's samples from `start` to `stop`, in projected channels."""
    joint, count = len(projection), stop - start
    forces = joint - responses
    series, sound = project(samples, made_up, start - order, stop, projection)
    rows, weights = np.zeros((count, order * joint + joint)), np.zeros(count)
    for t in range(count):
        now, own = t + order, 0.0
        for lag in range(order + 1):
            for j in range(joint):
                value = series[now - lag, j]
                own += value * value
                if lag:
                    rows[t, forces + (lag - 1) * joint + j] = value
                else:
                    rows[t, j - responses] = value
        own /= rows.shape[1]
        # Before the first sample, zeros do no harm to lags that a young fit cannot afford.
        if sound[now] > min(order, max(start + t, 2)) and own > 1e-150:
            power[1] += 1
            power[0] += (own - power[0]) / min(power[1], POWER_SAMPLES)
            weights[t] = 1 / max(power[0], own / BURST)
    return rows, weights


@compiled
def refit(
    moments: Floats,
    totals: Floats,
    covariance: Floats,
    signal_share: float,
    lag_cost: Floats,
    forces: int,
) -> Floats:
    """The factor of one window's fit. A lag's penalty is the ridge times its `lag_cost` by basis.

    The ridge is the residual `covariance` plus a share of the signal's, so units do not matter.
    """
    responses, order = len(covariance), len(lag_cost)
    joint, total = responses + forces, totals[0] + 1e-300
    matrix = normal_matrix(moments, totals[1] / total, forces + order * joint, responses)
    for lag in range(order + 1):
        first = forces + (lag - 1) * joint
        for a in range(0 if lag else responses, joint):
            for b in range(0 if lag else responses, a + 1):
                ridge = signal_share * moments[0, forces + a, forces + b] / total
                if a < responses:
                    ridge += covariance[a, b]
                for basis in range(2):
                    penalty = ridge * lag_cost[max(lag - 1, 0), basis]
                    matrix[2 * (first + a) + basis, 2 * (first + b) + basis] += penalty
    factorise(matrix)
    return matrix


@compiled
def score(
    factor: Floats,
    offset: float,
    rows: Floats,
    weights: Floats,
    whiten: Floats,
    forces: int,
    totals: Floats,
) -> None:
    """Add to `totals` each order's loss on `rows`, which the fit has not seen, less order 0's."""
    responses, count = len(whiten), len(rows)
    first, joint = len(factor) - responses, responses + forces
    innovations, errors = np.empty((first, count)), np.zeros((responses, count))
    gains = np.zeros((responses, first))
    for a in range(responses):
        for b in range(responses):
            for j in range(first):
                gains[a, j] += whiten[a, b] * factor[first + b, j]
            for t in range(count):
                errors[a, t] += whiten[a, b] * rows[t, b - responses]

    losses = np.zeros((first // 2 - forces) // joint + 1)
    done = 0
    for order in range(len(losses)):
        for i in range(done, 2 * (forces + order * joint) if order else 0):
            new = innovations[i]
            for t in range(count):
                new[t] = rows[t, i // 2] * (offset if i % 2 else 1.0)
            for j in range(0, i - 3, 4):  # four at a time, to pass over `new` less often
                k0, k1, k2, k3 = factor[i, j], factor[i, j + 1], factor[i, j + 2], factor[i, j + 3]
                for t in range(count):
                    new[t] -= (
                        k0 * innovations[j, t]
                        + k1 * innovations[j + 1, t]
                        + k2 * innovations[j + 2, t]
                        + k3 * innovations[j + 3, t]
                    )
            for j in range(i - i % 4, i):
                known = factor[i, j]
                for t in range(count):
                    new[t] -= known * innovations[j, t]
            inverse = 1 / factor[i, i]
            for t in range(count):
                new[t] *= inverse
            for a in range(responses):
                gain = gains[a, i]
                for t in range(count):
                    errors[a, t] -= gain * new[t]
            done = i + 1
        for start in range(0, count, CHUNK):
            squares, used = 1e-300, 0
            for t in range(start, min(start + CHUNK, count)):
                used += weights[t] > 0
                for a in range(responses):
                    squares += weights[t] * errors[a, t] ** 2
            losses[order] += 0.5 * responses * used * math.log(squares)
    for order in range(len(totals)):
        totals[order] += losses[min(order, len(losses) - 1)] - losses[0]
