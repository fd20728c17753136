"""Interacting Kalman filters on ln f, from nearly steady to changing within one cycle.

Time is counted in the mode's own cycles. Evidence is a row (position, reference, score,
information): the log-likelihood of ln f = reference + d is score d - information d^2 / 2.
A bank is (figure, model), so that each step is one vector operation over the models.
"""

import math

import numpy as np

from modetrack.compiled import compiled
from modetrack_sources.block import Floats

POSITION, REFERENCE, SCORE, INFORMATION = range(4)
VALUE, SLOPE, VALUE_VAR, COVARIANCE, SLOPE_VAR, WEIGHT, HABIT, TRACK = range(8)
AGE, CENTRE = range(2)  # TRACK holds these figures of the whole track, not one for each model

# Each model is a random walk of ln f, or of its slope, with this variance per cycle.
WALKS = np.append([3e-11, 2.6e-3], np.zeros(14))
BENDS = np.append([0.0, 0.0], np.logspace(-11.4, -0.9, 14))
MODELS, SLOPED = len(BENDS), np.sign(BENDS)
# A slope fades, the sooner the faster it bends, so that extrapolation stays bounded. The slowest
# hardly fade at all, and so follow a steady drift without lag.
FADES = np.minimum(0.285 * (BENDS / 1e-3) ** 0.34, 1.3) * BENDS**0.5 / (BENDS**0.5 + 4.5e-5)
USUAL_SLOPE_VAR = BENDS / (2 * FADES + 1e-300)
# A quick move swells the residual that weighs its evidence, so hasty models make more of it.
HASTE = np.minimum(BENDS / 0.01, 1) ** 0.24

# The structure switches to another model at a rate per cycle that falls as the track ages. It goes
# mostly to a model it has lately been in the habit of, and seldom, once old, to a wild one.
SWITCH, HABIT_CYCLES, NOVEL, WILDNESS = 5e-4, 22.0, 0.006, 24 * (WALKS + BENDS) ** 0.5
SHARPNESS = 2.6  # of the choice between models, whose evidence is discounted for the filters' sake

# How a bank is run: the share of the evidence that counts, its gain in a hasty model, the stiffness
# of a spring, and a young track's rate of switching. A frequency cannot run away for ever, so the
# spring turns a live slope back toward the track's centre. With hindsight the turn is seen.
Manner = tuple[float, float, float, float]
LIVE, HINDSIGHT = (0.75, 1.0, 0.77, 0.13), (0.45, 2.2, 0.0, 0.7)
CENTRE_CYCLES = 70.0

# A structure changes in seconds and in hertz, so in cycles and in ln f a slope steepens as the
# frequency falls, and its bends sharpen. These are the powers of f by which they do.
SLOPE_POWER, BEND_POWER = -2.0, -4.5

FARTHEST = 0.04  # to extrapolate ln f: a steeper slope is more likely a burst's doing
WIDEST = 0.2  # standard deviation of ln f


def new_bank(value: float) -> Floats:
    bank = np.zeros((TRACK + 1, MODELS))
    bank[VALUE], bank[VALUE_VAR], bank[SLOPE_VAR] = value, 0.1**2, USUAL_SLOPE_VAR
    bank[WEIGHT] = bank[HABIT] = 1 / MODELS
    bank[TRACK, CENTRE] = value
    return bank


def restart(bank: Floats, value: float) -> None:
    """Put every filter at `value`, and keep what is known of the structure's habits."""
    bank[:WEIGHT], bank[TRACK, CENTRE] = new_bank(value)[:WEIGHT], value


@compiled
def stand_still(bank: Floats) -> None:
    """Leave the filters nothing to extrapolate."""
    for m in range(MODELS):
        bank[SLOPE, m] = 0
    bank[TRACK, CENTRE] = mixture(bank)[0]


@compiled
def mixture(bank: Floats) -> tuple[float, float, float, float, float]:
    """The weighted value and slope, and their variances and covariance."""
    value = slope = value_var = covariance = slope_var = 0.0
    for m in range(MODELS):
        value += bank[WEIGHT, m] * bank[VALUE, m]
        slope += bank[WEIGHT, m] * bank[SLOPE, m]
    for m in range(MODELS):
        dv, ds = bank[VALUE, m] - value, bank[SLOPE, m] - slope
        value_var += bank[WEIGHT, m] * (bank[VALUE_VAR, m] + dv * dv)
        covariance += bank[WEIGHT, m] * (bank[COVARIANCE, m] + dv * ds)
        slope_var += bank[WEIGHT, m] * (bank[SLOPE_VAR, m] + ds * ds)
    return value, slope, value_var, covariance, slope_var


@compiled
def extrapolate(bank: Floats, cycles: float) -> tuple[float, float]:
    """The value and its variance `cycles` ahead."""
    value, slope, value_var, covariance, slope_var = mixture(bank)
    for m in range(MODELS):
        value_var += bank[WEIGHT, m] * WALKS[m] * cycles
    onward = min(max(slope * cycles, -FARTHEST), FARTHEST)
    return value + onward, value_var + cycles * (2 * covariance + cycles * slope_var)


@compiled
def drift(bank: Floats, cycles: float, manner: Manner) -> None:
    """Let time pass: the structure may switch to another pace, and each filter extrapolates."""
    _, _, stiffness, young_switch = manner
    value, slope, value_var, covariance, slope_var = mixture(bank)
    age, centre = bank[TRACK, AGE] + cycles, bank[TRACK, CENTRE]
    centre += (value - centre) * cycles / (min(CENTRE_CYCLES, age) + cycles + 0.1)
    bank[TRACK, AGE], bank[TRACK, CENTRE] = age, centre
    switch = min((SWITCH + young_switch / (age + 10)) * cycles, 0.5)
    settling = min(cycles / min(HABIT_CYCLES, age + 10), 1.0)
    sharper = math.exp(BEND_POWER * min(max(value - centre, -0.3), 0.3))
    for m in range(MODELS):
        weight, v, s = bank[WEIGHT, m], bank[VALUE, m], bank[SLOPE, m]
        vv, vs, ss = bank[VALUE_VAR, m], bank[COVARIANCE, m], bank[SLOPE_VAR, m]
        habit = bank[HABIT, m] + settling * (weight - bank[HABIT, m])
        arriving = switch * ((1 - NOVEL) * habit + NOVEL / MODELS / (1 + WILDNESS[m] * (age + 10)))
        weight = (1 - switch) * weight + arriving
        new, dv, ds = arriving / (weight + 1e-300), value - v, slope - s
        v, s = v + new * dv - centre, s + new * ds
        vv += new * (value_var - vv + (1 - new) * dv * dv)
        vs += new * (covariance - vs + (1 - new) * dv * ds)
        ss += new * (slope_var - ss + (1 - new) * ds * ds)

        # About the centre, the step is the matrix [[stay, reach], [-back, keep]].
        spring = stiffness * FADES[m] ** 2
        keep = SLOPED[m] / (1 + cycles * (FADES[m] + spring * cycles / 2))
        reach = cycles * keep
        push, back = sharper * BENDS[m] * reach, spring * reach
        stay = 1 - back * cycles / 2
        wide = stay**2 * vv + reach * (2 * stay * vs + reach * (ss + push / 3)) + WALKS[m] * cycles
        mixed = stay * (keep * vs - back * vv) + reach * (keep * ss - back * vs + push / 2)
        cap = min(WIDEST**2 / wide, 1.0)  # else the first sample after a gap could throw it far
        steeper = 1 + min(max(SLOPE_POWER * reach * s, -0.3), 0.3)
        bank[WEIGHT, m], bank[HABIT, m] = weight, habit
        bank[VALUE, m] = centre + stay * v + reach * s
        bank[SLOPE, m] = steeper * (keep * s - back * v)
        bank[VALUE_VAR, m], bank[COVARIANCE, m] = cap * wide, cap * mixed
        bank[SLOPE_VAR, m] = keep * (keep * ss - 2 * back * vs) + back * back * vv + push


@compiled
def learn(bank: Floats, reference: float, score: float, information: float, manner: Manner) -> None:
    """Take in one row of evidence."""
    trust, hasty_gain, _, _ = manner
    score, information, mean = trust * score, trust * information, -reference
    for m in range(MODELS):
        mean += bank[WEIGHT, m] * bank[VALUE, m]
    base, total = mean * (score - information * mean / 2), 0.0
    for m in range(MODELS):
        offset, vv, vs = bank[VALUE, m] - reference, bank[VALUE_VAR, m], bank[COVARIANCE, m]
        shrink, pull = 1 / (1 + information * vv), score - information * offset
        fit = offset * (score - information * offset / 2) + pull * pull * vv * shrink / 2
        odds = math.exp(SHARPNESS * min(fit - base + math.log(shrink) / 2, 200.0))
        bank[WEIGHT, m] = bank[WEIGHT, m] * odds + 1e-100
        total += bank[WEIGHT, m]
    for m in range(MODELS):
        vv, vs, gain = bank[VALUE_VAR, m], bank[COVARIANCE, m], 1 + hasty_gain * HASTE[m]
        shrink = 1 / (1 + gain * information * vv)
        pull = shrink * gain * (score - information * (bank[VALUE, m] - reference))
        bank[WEIGHT, m] /= total
        bank[VALUE, m] += vv * pull
        bank[SLOPE, m] += vs * pull
        bank[SLOPE_VAR, m] -= vs * vs * shrink * gain * information
        bank[VALUE_VAR, m], bank[COVARIANCE, m] = vv * shrink, vs * shrink
