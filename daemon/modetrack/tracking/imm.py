"""The frequency filter: an interacting multiple model (IMM) bank of Kalman filters on ln f.

Its models range from a steady frequency to one that changes within a cycle, and are mixed by how
well each has predicted the readings. The calmer ones stand a second time, as followers that add
the drift of the stream's leading mode. Time is counted in the mode's own cycles.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from modetrack.compiled import compiled


class Tuning(NamedTuple):
    """What is expected of structures. benchmarks/fit_filter.py fits these."""

    calmest: float = 1.6e-12  # the variance that a cycle adds to the slope, in the calmest model
    wildest: float = 0.055  # and in the wildest
    fade: float = 0.43  # the share of the slope that a cycle takes, at a variance of 0.001,
    fade_power: float = 0.34  # and how it grows with the variance
    step: float = 0.003  # the variance that a cycle adds to the value, in the model of a step
    step_prior: float = 0.04
    wildness: float = 0.25  # the prior falls with this power of the variance
    follower_prior: float = 1.6
    switch: float = 2e-4  # the chance in a cycle of a model drawn from the prior,
    relapse: float = 1.5e-4  # of one drawn from the recent habit,
    young_switch: float = 0.05  # and, over the age in cycles, of any model


TUNING = Tuning()
OWN, MODELS = 12, 19  # the rest are followers
BRISK = 5, 9  # the models of a move over tens of cycles; wilder ones would swap neighbours
WIDEST = 0.2  # standard deviation of ln f
HABIT_CYCLES = 100.0
AGED = 50.0  # cycles of age for each in which a long window saw the mode calm
STEEPER, BENDIER = 2.5, 5.5  # a falling frequency has fewer cycles in which to make its way
STIR, STIRRING = 1.0, 0.003  # the chance of any model per unit of drift, beyond this in a cycle
SLIP = 1e-4  # variance per unit of drift: no mode shares all of it
VAGUE = 0.02  # the deviation of a model whose resonator is wide enough to hear its neighbours
OUTLIER = 36.0  # the squared innovation, in variances, beyond which a reading loses weight

EACH = float, (MODELS,)
BANK = np.dtype(
    [
        *((name, *EACH) for name in ("value", "slope", "value_var", "covariance", "slope_var")),
        ("weight", *EACH),
        ("habit", *EACH),  # the weight's recent mean
        ("centre", float),  # and the value's
        ("age", float),
        *((name, *EACH) for name in ("walks", "bends", "fades", "prior")),
        *((name, float) for name in ("switch", "relapse", "young_switch")),
    ]
)
Bank = Any  # one record of BANK


def start(bank: Bank, value: float, variance: float, calm_cycles: float, width: float) -> None:
    tuning, rows = TUNING, np.arange(MODELS) % OWN
    ladder = tuning.calmest * (tuning.wildest / tuning.calmest) ** np.linspace(0, 1, OWN - 2)
    bank["bends"] = bends = np.append([0, 0], ladder)[rows]
    bank["walks"] = (rows == 1) * tuning.step + 1e-13
    fades = np.minimum(tuning.fade * (bends / 1e-3) ** tuning.fade_power, 1.3)
    bank["fades"] = np.where(bends, fades, 1e3)  # the first two models have no slope
    prior = np.append([1, tuning.step_prior], (ladder / ladder[0]) ** -tuning.wildness)[rows]
    prior[OWN:] *= tuning.follower_prior
    bank["prior"] = prior / prior.sum()
    for name in ("switch", "relapse", "young_switch"):
        bank[name] = getattr(tuning, name)
    bank["value"] = bank["centre"] = value
    bank["slope"] = bank["covariance"] = 0
    bank["value_var"], bank["slope_var"] = variance, bends / (2 * bank["fades"])
    bank["weight"] = bank["habit"] = np.where(np.arange(MODELS) < OWN, 1, 1 / (MODELS - OWN))
    bank["age"] = AGED * max(calm_cycles - 30, 0)
    calm(bank, calm_cycles, width)


def calm(bank: Bank, cycles: float, width: float) -> None:
    """Take in that the mode has kept within about its `width` for so many `cycles`."""
    slopes = bank["bends"] / (2 * bank["fades"])
    strayed = cycles * (bank["walks"] + slopes * cycles / (3 + cycles * bank["fades"]))
    for name in ("weight", "habit"):
        bank[name] *= (1 + strayed / (2 * width) ** 2) ** -1.5
        bank[name] /= bank[name].sum()


@compiled
def mixture(bank: Bank) -> tuple[float, float, float, float, float]:
    """The weighted value and slope, the value's variance, their covariance and the slope's."""
    value = slope = value_var = covariance = slope_var = 0.0
    for m in range(MODELS):
        value += bank.weight[m] * bank.value[m]
        slope += bank.weight[m] * bank.slope[m]
    for m in range(MODELS):
        dv, ds = bank.value[m] - value, bank.slope[m] - slope
        value_var += bank.weight[m] * (bank.value_var[m] + dv * dv)
        covariance += bank.weight[m] * (bank.covariance[m] + dv * ds)
        slope_var += bank.weight[m] * (bank.slope_var[m] + ds * ds)
    return value, slope, value_var, covariance, slope_var


@compiled
def predict(bank: Bank, cycles: float, spring: float, drift: float) -> None:
    """Let time pass: the structure may switch to another model, and each filter extrapolates.

    A `spring` turns the slope back toward the centre, and the followers move by `drift`.
    """
    value, slope, value_var, covariance, slope_var = mixture(bank)
    bank.age += cycles
    settling = min(cycles / min(HABIT_CYCLES, bank.age + 10), 1.0)
    bank.centre += (value - bank.centre) * cycles / (min(HABIT_CYCLES, bank.age) + cycles + 0.1)
    anew, relapse = min(bank.switch * cycles, 0.3), min(bank.relapse * cycles, 0.3)
    stirred = STIR * max(abs(drift) - STIRRING * cycles, 0.0)
    young = min(bank.young_switch * cycles / (bank.age + 10) + stirred, 0.3)
    sharper = math.exp(-BENDIER * min(max(value - bank.centre, -0.3), 0.3))
    for m in range(MODELS):
        v, s = bank.value[m], bank.slope[m]
        vv, vs, ss = bank.value_var[m], bank.covariance[m], bank.slope_var[m]
        bank.habit[m] += settling * (bank.weight[m] - bank.habit[m])
        arriving = anew * bank.prior[m] + young / OWN * (m < OWN) + relapse * bank.habit[m]
        bank.weight[m] = (1 - anew - young - relapse) * bank.weight[m] + arriving
        new, dv, ds = arriving / (bank.weight[m] + 1e-300), value - v, slope - s
        v, s = v + new * dv - bank.centre, s + new * ds
        vv += new * (value_var - vv + (1 - new) * dv * dv)
        vs += new * (covariance - vs + (1 - new) * dv * ds)
        ss += new * (slope_var - ss + (1 - new) * ds * ds)

        # About the centre, the step is the matrix [[stay, reach], [-back, keep]].
        stiffness = spring * bank.fades[m] ** 2 * (bank.bends[m] > 0)
        keep = 1 / (1 + cycles * (bank.fades[m] + stiffness * cycles / 2))
        reach = cycles * keep
        push, back = sharper * bank.bends[m] * reach, stiffness * reach
        stay = 1 - back * cycles / 2
        wide = stay**2 * vv + reach * (2 * stay * vs + reach * (ss + push / 3))
        wide += bank.walks[m] * cycles + SLIP * abs(drift) * (m >= OWN)
        mixed = stay * (keep * vs - back * vv) + reach * (keep * ss - back * vs + push / 2)
        cap = min(WIDEST**2 / wide, 1.0)  # else the first reading after a gap could throw it far
        bank.value[m] = bank.centre + stay * v + reach * s + drift * (m >= OWN)
        steeper = 1 + min(max(-STEEPER * reach * s, -0.3), 0.3)
        bank.slope[m] = (keep * s - back * v) * steeper
        bank.value_var[m], bank.covariance[m] = cap * wide, cap * mixed
        bank.slope_var[m] = keep * (keep * ss - 2 * back * vs) + back * back * vv + push


@compiled
def stir(bank: Bank, chance: float) -> None:
    """With this chance, the frequency has begun to move."""
    first, stop = BRISK
    for m in range(MODELS):
        bank.weight[m] += chance * ((first <= m < stop) / (stop - first) - bank.weight[m])


@compiled
def following(bank: Bank) -> float:
    weight = 0.0
    for m in range(OWN, MODELS):
        weight += bank.weight[m]
    return weight


@compiled
def update(bank: Bank, reading: float, information: float, toll: float, trust: float) -> None:
    """Take in a reading of ln f, and its inverse variance.

    Its likelihood is tempered by `trust`, and each vague model loses `toll` of its weight.
    """
    least, total, best = np.inf, 0.0, np.argmax(bank.weight)
    precision = information / (1 + information * bank.value_var[best])
    information /= math.hypot(1, precision * (reading - bank.value[best]) ** 2 / OUTLIER)
    for m in range(MODELS):
        precision = information / (1 + information * bank.value_var[m])
        least = min(least, precision * (reading - bank.value[m]) ** 2)
    for m in range(MODELS):
        vv, vs, innovation = bank.value_var[m], bank.covariance[m], reading - bank.value[m]
        shrink = 1 / (1 + information * vv)
        pull = information * shrink * innovation
        likelihood = math.exp(trust * (math.log(shrink) + least - pull * innovation) / 2)
        likelihood /= 1 + toll * vv * vv / (vv * vv + VAGUE**4)
        bank.weight[m] = bank.weight[m] * likelihood + 1e-100
        total += bank.weight[m]
        bank.value[m] += vv * pull
        bank.slope[m] += vs * pull
        bank.slope_var[m] -= vs * vs * shrink * information
        bank.value_var[m], bank.covariance[m] = vv * shrink, vs * shrink
    for m in range(MODELS):
        bank.weight[m] /= total
