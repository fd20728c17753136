"""Give a linear bank its joints, and refine the whole by gradient descent on its error."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modetrack.pbp.predictors.force.linear import is_undamped, ringing
from modetrack.pbp.predictors.force.optimiser import Optimiser
from modetrack.pbp.predictors.force.poles import LEAST_DAMPING
from modetrack.pbp.predictors.force.recurrence import Singles, Trace, backward, flat
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack.pbp.records import Progress, TrainingSet
from modetrack_sources.block import Floats

# For each joint. Many small joints learn faster than a few large ones; two coordinates can stand
# for a position and a velocity.
PARTICLES, COORDINATES, DEGREE = 4, 2, 8.0
# Rattling joints ring the structure far above the forces' band, so resonators are added there.
OVERTONES, OVERTONE_DAMPING, HIGHEST_ANGLE = 44, 0.025, 0.7 * np.pi

LANES, STEPS = 16, 512  # one gradient's samples; the state carries on from one to the next
RATES: dict[str, float | Floats] = {
    "poles": np.array([0.01, 0.06]),
    "entry": 0.04,
    "sense": 0.007,
    "readout": 0.006,
    "values": 0.015,
    "particles": 0.015,
}
LEAD_IN = 2048  # the most samples left out at the start of a record
# Feedback can turn chaotic. Slopes then grow backwards in time, and descent cannot get out.
CLIP = 5.0  # times a lane's usual slope
CHAOS, CALMING = 3.0, 0.97  # if the median lane is cut by over e^CHAOS, the feedback is scaled down
WARM_UP = 100  # gradients
COOLING = 0.7  # the last share of the run, over which the rates fall to zero
ERROR_FLOOR = 0.03  # in deviations: below it the loss turns from RMS to mean square


def with_joints(bank: ResonatorPredictor, joints: int, seed: int) -> ResonatorPredictor:
    """A start that predicts almost as `bank` does."""
    random, modes = np.random.default_rng(seed), len(bank.poles)
    lowest = np.clip(np.quantile(np.angle(bank.poles), 0.9), 1e-3, HIGHEST_ANGLE / 4)
    angles = np.geomspace(lowest, HIGHEST_ANGLE, OVERTONES)
    # A pole with next to no damping has fitted one line, and would go on memorising records.
    spare = is_undamped(bank.poles)
    damped = np.where(spare, np.exp(np.angle(bank.poles) * (1j - OVERTONE_DAMPING)), bank.poles)
    poles = np.concatenate([damped, np.exp(angles * (1j - OVERTONE_DAMPING))])
    old = np.tile(np.arange(len(poles)) < modes, 2)
    forces, states = len(bank.force_scale), len(old)

    entry = np.zeros((forces + 1 + joints, states))
    entry[: forces + 1, old] = bank.entry * np.sqrt(_widths(damped) / _widths(bank.poles))
    entry[-joints:] = random.normal(size=(joints, states)) * np.where(old, 0.1, 1) * _widths(poles)
    sense = np.zeros((states + forces + 1, joints * COORDINATES))
    sense[:states][old] = random.normal(size=(2 * modes, sense.shape[1])) / np.sqrt(4 * modes)
    sense[-1] = 0.3 * random.normal(size=sense.shape[1])
    readout = np.zeros((states + len(entry), len(bank.scale)))
    readout[:-joints][np.concatenate([old, np.ones(forces + 1, bool)])] = bank.readout
    ranks = np.argsort(random.random((joints, PARTICLES, COORDINATES)), axis=1)  # a Latin square
    return replace(
        bank,
        poles=poles,
        entry=entry,
        sense=sense,
        readout=readout,
        particles=0.1 + 0.8 * (ranks + 0.5) / PARTICLES,
        values=0.5 * random.normal(size=(joints, PARTICLES)),
        degree=DEGREE,
    )


def descend(
    predictor: ResonatorPredictor, data: TrainingSet, gradients: int, progress: Progress
) -> ResonatorPredictor:
    forces = predictor.scaled_forces(data.inputs).astype(np.float32)
    targets = ((data.responses - predictor.centre) / predictor.scale).astype(np.float32)
    targets[data.held_out | ~data.settled(min(ringing(predictor, data), LEAD_IN))] = np.nan
    trace, slopes = (Trace.empty(predictor.weights, STEPS, LANES) for _ in range(2))
    rows = np.arange(STEPS)[:, None] + np.arange(LANES) * len(forces) // LANES
    stepper, usual = _Stepper(predictor), 0.0
    for done in range(gradients):
        here = (rows + done * STEPS) % len(forces)
        trace.states[0] = trace.states[-1]
        predictor.run(forces[here], trace)
        errors = predictor.read(trace) - targets[here]
        errors[np.isnan(errors)] = 0
        pace = min((done + 1) / WARM_UP, 1) * min((1 - done / gradients) / COOLING, 1)
        uphill, size, growth = gradient(predictor, trace, slopes, errors, CLIP * usual or np.inf)
        if growth > CHAOS:
            predictor = replace(predictor, sense=CALMING * predictor.sense)
        else:
            usual += (size - usual) * (0.05 if usual else 1)
            predictor = stepper.step(predictor, uphill, pace)
        progress((done + 1) / gradients)
    return predictor


class Gradient(NamedTuple):
    by: dict[str, Floats]
    size: float  # of the median lane's slopes by the states,
    growth: float  # and the logarithm of the factor by which the limit cut them


def gradient(
    predictor: ResonatorPredictor,
    trace: Trace,
    slopes: Trace,
    errors: Singles,
    limit: float = np.inf,
) -> Gradient:
    """Of the sum over lanes and responses of the RMS error, which keeps quiet stretches in view.

    That by the poles has two columns, by decay and by angle; that by particles is by their logits.
    """
    errors = flat(errors / (len(errors) * np.sqrt(np.mean(errors**2, axis=0) + ERROR_FLOOR**2)))
    states, drives = flat(trace.states[:-1]), flat(trace.drives)
    readout, size = predictor.readout.astype(np.float32), states.shape[1]
    np.matmul(errors, readout[:size].T, out=flat(slopes.states[:-1]))
    np.matmul(errors, readout[size:].T, out=flat(slopes.drives))
    joints, lanes = len(predictor.values), trace.drives.shape[1]
    sizes = np.zeros((2, lanes), np.float32)
    by = backward(predictor.weights.for_lanes(lanes), trace, slopes, limit, sizes)
    by_exponent = (by.cos - 1j * by.sin) * predictor.poles
    by_slopes, by_intercepts, by_values = (
        np.moveaxis(part.reshape(*part.shape[:-1], lanes, joints).sum(axis=-2), -1, 0)
        for part in (by.slopes, by.intercepts, by.values)
    )
    by_logits = by_slopes - by_intercepts[..., None] * (2 * predictor.particles - 1)
    by_sense = [
        np.vstack([states.T @ by_point, drives[:, :-joints].T @ by_point])
        for by_point in map(flat, slopes.points)
    ]
    parts = {
        "particles": predictor.degree / 2 * by_logits.reshape(joints, -1),
        "poles": np.column_stack([-by_exponent.real, -by_exponent.imag]),
        "entry": drives.T @ flat(slopes.states[1:]),
        "sense": np.stack(by_sense, axis=2).reshape(predictor.sense.shape),
        "readout": np.vstack([states.T @ errors, drives.T @ errors]),
        "values": by_values,
    }
    doubles = {name: part.astype(float) for name, part in parts.items()}
    return Gradient(doubles, *np.median(sizes, axis=1).tolist())


class _Stepper:
    """Takes steps in units in which every parameter matters about equally."""

    def __init__(self, predictor: ResonatorPredictor) -> None:
        self._widths = _widths(predictor.poles)
        self._optimisers: dict[str, Optimiser] = {}
        self._usual_norm = 0.0

    def step(
        self, predictor: ResonatorPredictor, slopes: dict[str, Floats], pace: float
    ) -> ResonatorPredictor:
        decay, angle = -np.log(np.abs(predictor.poles)), np.angle(predictor.poles)
        units = {
            "poles": np.column_stack([decay, self._widths[: len(decay)]]),
            "entry": self._widths,
        }
        slopes = {name: slope * units.get(name, 1) for name, slope in slopes.items()}
        norm = np.sqrt(sum(np.sum(slope**2) for slope in slopes.values()))
        if not 0 < norm < np.inf:
            return predictor
        # Feedback now and then makes a gradient explode, which would swamp the optimiser's memory.
        self._usual_norm = self._usual_norm or norm
        kept = min(1, 2 * self._usual_norm / norm)
        self._usual_norm += 0.05 * (kept * norm - self._usual_norm)

        moves = {}
        for name, slope in slopes.items():
            if name not in self._optimisers:
                self._optimisers[name] = Optimiser(*slope.shape)
            direction = self._optimisers[name].direction(kept * slope)
            moves[name] = -pace * RATES[name] * units.get(name, 1) * direction
        by_decay, by_angle = moves.pop("poles").T
        decay = np.clip(decay + by_decay, np.maximum(LEAST_DAMPING * np.abs(angle), 1e-6), 10)
        odds = predictor.particles / (1 - predictor.particles)
        odds = np.clip(odds * np.exp(moves.pop("particles").reshape(odds.shape)), 1 / 50, 50)
        moved = {name: getattr(predictor, name) + move for name, move in moves.items()}
        moved |= {"poles": np.exp(-decay + 1j * (angle + by_angle)), "particles": odds / (1 + odds)}
        return replace(predictor, **moved)


def _widths(poles: np.ndarray) -> Floats:
    """For each state, its resonance's half-width: what it takes to drive or to detune it."""
    exponents = np.log(poles)
    return np.tile(np.clip(-exponents.real, 0.005 * np.abs(exponents.imag), 1), 2)
