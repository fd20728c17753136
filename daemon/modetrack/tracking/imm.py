"""The frequency filter: an interacting multiple model (IMM) bank of Kalman filters on ln f.

Its models range from a steady frequency to one that changes within a cycle, and are mixed by how
well each has predicted the readings. Time is counted in the mode's own cycles.
"""

import math
from typing import Any

import numpy as np

from modetrack.compiled import compiled
from modetrack.tracking.knobs import KT, K, V

OWN, MODELS = 12, 19
EACH = float, (MODELS,)
BANK = np.dtype(
    [
        *((name, *EACH) for name in ("value", "slope", "value_var", "covariance", "slope_var")),
        ("weight", *EACH),
        ("habit", *EACH),  # the weight's recent mean
        ("age", float),
        ("centre", float),  # the value's recent mean
        *((name, *EACH) for name in ("walks", "bends", "fades", "prior")),
        ("k", KT),
    ]
)
Bank = Any  # one record of BANK
WIDEST = 0.2  # standard deviation of ln f


def start(bank: Bank, value: float, variance: float, calm_cycles: float, width: float) -> None:
    bank["k"] = K
    bends = np.r_[0, 0, np.logspace(V.CALMEST, V.WILDEST, OWN - 2)]
    rows = np.r_[:OWN, : MODELS - OWN]
    prior = np.r_[1, V.STEP_SHARE, (bends[2:] / bends[2]) ** -V.WILDNESS][rows] * np.where(np.arange(MODELS) < OWN, 1, V.FOLLOW)
    bank["bends"], bank["walks"] = (bends := bends[rows]), np.r_[10**V.WALK, V.STEP, np.zeros(OWN - 2)][rows]
    bank["fades"] = np.minimum(V.FADE * (bends / 1e-3) ** V.FADE_POWER, 1.3) + 1e3 * (bends == 0)
    bank["prior"] = prior / prior.sum()
    bank["value"] = bank["centre"] = value
    bank["value_var"], bank["slope_var"] = variance, bends / (2 * bank["fades"])
    strayed = calm_cycles * (bank["walks"] + bank["slope_var"] * calm_cycles / (3 + calm_cycles * bank["fades"]))
    weight = (1 + strayed / (V.CALM * width) ** 2) ** -1.5 * np.where(np.arange(MODELS) < OWN, 1, V.FOLLOW0)
    bank["weight"] = bank["habit"] = weight / weight.sum()
    bank["age"] = V.AGED * max(calm_cycles - 30, 0)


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
    """Let time pass: the structure may switch to another model, and each filter extrapolates."""
    value, slope, value_var, covariance, slope_var = mixture(bank)
    bank.age += cycles
    bank.centre += (value - bank.centre) * cycles / (min(bank.k.CENTRE_CYCLES, bank.age) + cycles + 0.1)
    anew, young = min(bank.k.SWITCH * cycles, 0.3), min(bank.k.YOUNG_SWITCH * cycles / (bank.age + 10), 0.3)
    relapse = min(bank.k.RELAPSE * cycles, 0.3)
    pull = min(bank.k.PULL * abs(drift), 0.2)
    settling = min(cycles / min(bank.k.HABIT_CYCLES, bank.age + 10), 1.0)
    sharper = math.exp(-bank.k.BEND_POWER * min(max(value - bank.centre, -0.3), 0.3))
    for m in range(MODELS):
        v, s = bank.value[m], bank.slope[m]
        vv, vs, ss = bank.value_var[m], bank.covariance[m], bank.slope_var[m]
        bank.habit[m] += settling * (bank.weight[m] - bank.habit[m])
        arriving = anew * bank.prior[m] + young / OWN * (m < OWN) + relapse * bank.habit[m] + pull / (MODELS - OWN) * (m >= OWN)
        bank.weight[m] = (1 - anew - young - relapse - pull) * bank.weight[m] + arriving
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
        wide = stay**2 * vv + reach * (2 * stay * vs + reach * (ss + push / 3)) + bank.walks[m] * cycles + bank.k.SLIP * abs(drift) * (m >= OWN)
        mixed = stay * (keep * vs - back * vv) + reach * (keep * ss - back * vs + push / 2)
        cap = min(WIDEST**2 / wide, 1.0)  # else the first reading after a gap could throw it far
        bank.value[m] = bank.centre + stay * v + reach * s + drift * (m >= OWN)
        bank.slope[m] = (keep * s - back * v) * (1 + min(max(-bank.k.SLOPE_POWER * reach * s, -0.3), 0.3))
        bank.value_var[m], bank.covariance[m] = cap * wide, cap * mixed
        bank.slope_var[m] = keep * (keep * ss - 2 * back * vs) + back * back * vv + push


@compiled
def coast(bank: Bank, cycles: float) -> None:
    for m in range(MODELS):
        bank.slope[m] /= 1 + cycles / bank.k.COAST_FADE


@compiled
def following(bank: Bank) -> float:
    weight = 0.0
    for m in range(OWN, MODELS):
        weight += bank.weight[m]
    return weight


@compiled
def update(bank: Bank, reading: float, information: float, sharp: float) -> None:
    """Take in a reading of ln f, and its inverse variance."""
    least, total = np.inf, 0.0
    likeliest = np.argmax(bank.weight)
    surprise = information / (1 + information * bank.value_var[likeliest]) * (reading - bank.value[likeliest]) ** 2
    information /= math.sqrt(1 + (surprise / bank.k.HUBER) ** 2)
    for m in range(MODELS):
        precision = information / (1 + information * bank.value_var[m])
        least = min(least, precision * (reading - bank.value[m]) ** 2)
    for m in range(MODELS):
        vv, vs, innovation = bank.value_var[m], bank.covariance[m], reading - bank.value[m]
        shrink = 1 / (1 + information * vv)
        pull = information * shrink * innovation
        likelihood = math.sqrt(shrink) * math.exp((least - pull * innovation) / 2)
        if sharp != 1:
            likelihood **= sharp
        bank.weight[m] = bank.weight[m] * likelihood + 1e-100
        total += bank.weight[m]
        bank.value[m] += vv * pull
        bank.slope[m] += vs * pull
        bank.slope_var[m] -= vs * vs * shrink * information
        bank.value_var[m], bank.covariance[m] = vv * shrink, vs * shrink
    for m in range(MODELS):
        bank.weight[m] /= total
