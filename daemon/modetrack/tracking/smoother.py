"""Settle past values: one bank runs forward to an instant, another backward, and the two meet."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.tracking.filtering import COAST_RATE, LEADER_DOUBT
from modetrack.tracking.imm import MODELS, OWN, WIDEST, Bank, mixture, predict, stir, update
from modetrack.tracking.state import UNLED
from modetrack_sources.block import Floats

ACROSS = 7e-4  # the odds that the model changes at the very instant
UNHABITUAL = 0.13  # the prior's share in the weights with which the backward bank starts
NEGLIGIBLE = 1e-7  # the prior of a pair of models
RARE_HABIT = 0.05  # each bank's weight holds the habit, which must count once; this is its floor


@compiled
def smooth(
    banks: NDArray[Any],
    readings: NDArray[Any],
    since: float,
    instants: Floats,
    rate_hz: float,
    course: Floats,
    amplitude: float,
) -> tuple[Floats, int]:
    """Two-sided estimates at `instants`, and how many `readings` the forward bank took in.

    That is `banks[0]`. It has seen all up to position `since`, and `readings` are all that follow.
    `banks` has room for one more at each instant, and two to work in. `course` holds the
    leader's settled position, value and variance.
    """
    forward, backward, used = banks[0], banks[-1], 0
    for n, instant in enumerate(instants):
        while used < len(readings) and readings[used].position <= instant:
            _take(
                forward,
                readings[used],
                (readings[used].position - since) / rate_hz,
                readings[used].drift,
            )
            since, used = readings[used].position, used + 1
        banks[n + 1] = forward
        _wait(banks[n + 1], (instant - since) / rate_hz, 0.0)

    estimates, row, drift = np.empty((len(instants), 4)), len(readings) - 1, 0.0
    banks[-1], until = forward, readings[row].position if len(readings) else since
    value = readings[row].filtered if len(readings) else mixture(forward)[0]
    for m in range(MODELS):
        backward.value[m], backward.slope[m], backward.covariance[m] = value, 0.0, 0.0
        backward.value_var[m], backward.slope_var[m] = (
            WIDEST**2,
            backward.bends[m] / (2 * backward.fades[m]),
        )
        backward.weight[m] = (1 - UNHABITUAL) * backward.habit[m] + UNHABITUAL * backward.prior[m]
    for n in range(len(instants) - 1, -1, -1):
        while row >= 0 and readings[row].position > instants[n]:
            _take(backward, readings[row], (until - readings[row].position) / rate_hz, drift)
            until, drift, row = readings[row].position, -readings[row].drift, row - 1
        banks[-2] = backward
        _wait(banks[-2], (until - instants[n]) / rate_hz, drift)
        value, variance, led = _join(banks[n + 1], banks[-2])
        held = 1.0
        if len(readings):
            nearest = readings[min(row + 1, len(readings) - 1)]
            amplitude, held = nearest.amplitude, nearest.held
            # It has followed the leader's live values, and takes over their correction.
            after = np.searchsorted(course[:, 0], instants[n])
            if 0 < after < len(course) and nearest.lead < UNLED:
                share = (instants[n] - course[after - 1, 0]) / (
                    course[after, 0] - course[after - 1, 0]
                )
                lead = course[after - 1, 1] + share * (course[after, 1] - course[after - 1, 1])
                value += led * (lead - nearest.lead + nearest.drift)
                variance += LEADER_DOUBT * led * course[after, 2]
        estimates[n, 0], estimates[n, 1], estimates[n, 2], estimates[n, 3] = (
            value,
            variance,
            amplitude,
            held,
        )
    return estimates, used


@compiled
def _take(bank: Bank, reading: Any, seconds: float, drift: float) -> None:
    cycles = max(seconds, 0.0) * math.exp(reading.filtered)
    predict(bank, cycles * (COAST_RATE if reading.held else 1.0), 0.0, drift)
    stir(bank, reading.surge)
    update(bank, reading.value, reading.information, reading.toll, reading.trust)


@compiled
def _wait(bank: Bank, seconds: float, drift: float) -> None:
    predict(bank, max(seconds, 0.0) * math.exp(mixture(bank)[0]), 0.0, drift)


@compiled
def _join(past: Bank, future: Bank) -> tuple[float, float, float]:
    """Value, variance and the followers' weight, from a forward bank and a backward one."""
    total, first, second, led, origin = 1e-300, 0.0, 0.0, 0.0, past.value[0]
    for i in range(MODELS):
        own = past.value_var[i]
        for j in range(MODELS):
            odds = 1 / (future.habit[j] + RARE_HABIT) if i == j else ACROSS
            prior = past.weight[i] * future.weight[j] * odds
            if prior < NEGLIGIBLE:
                continue
            vv, dv = own + future.value_var[j], future.value[j] - past.value[i]
            value, variance = past.value[i] + own / vv * dv, own * future.value_var[j] / vv
            if i == j and past.bends[i] > 0:  # the slopes must agree too; one runs backward
                vs = past.covariance[i] - future.covariance[j]
                ss = past.slope_var[i] + future.slope_var[j] - vs * vs / vv + 1e-300
                ds = -future.slope[j] - past.slope[i] - vs / vv * dv
                lever = past.covariance[i] - own * vs / vv
                value, variance = value + lever / ss * ds, variance - lever * lever / ss
            weight = prior / math.sqrt(vv) / (1 + dv * dv / vv / 30) ** 15  # Student's t
            total += weight
            led += weight * (int(i >= OWN) + int(j >= OWN)) / 2
            first += weight * (value - origin)
            second += weight * (variance + (value - origin) ** 2)
    mean = first / total
    return origin + mean, max(second / total - mean * mean, 1e-16), led / total
