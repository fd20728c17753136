"""Fit a bank of resonators with no joints, in closed form."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from modetrack.pbp.predictors.force.poles import LEAST_DAMPING, Complexes, Spectra
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack.pbp.records import (
    Mask,
    Rows,
    TooLittleDataError,
    TrainingSet,
    centre_and_scale,
    spread_rows,
)
from modetrack_sources.block import Floats

RIDGES = (1e-3, 1e-5, 1e-7)  # of a resonator's power; the first is taken unless another is better
GAIN_WORTH_HAVING = 0.03  # smaller gains are within the noise of validation
SPURIOUS_WEIGHT = 0.25  # of the error: to drop such a resonator adds 3 % to it at most
MOST_RESONATORS = 64  # each force has its own


def fit_banks(
    data: TrainingSet,
    source: slice,
    orders: Sequence[int],
    *,
    lines: int,
    rows: int,
    ridges: Sequence[float] = RIDGES,
) -> Iterator[tuple[float, ResonatorPredictor]]:
    """A validation error and a bank for each order, around the poles of the samples in `source`."""
    scales = *centre_and_scale(data.inputs), *centre_and_scale(data.responses)
    forces = np.nan_to_num((data.inputs[source] - scales[0]) / scales[1])
    responses = (data.responses - scales[2]) / scales[3]
    motion = np.nan_to_num(responses[source])
    if not (np.ptp(forces, axis=0).any() and np.ptp(motion, axis=0).any()):
        return
    spectra = Spectra(forces, motion, lines)
    for pairs in sorted(
        {max(min(pairs, MOST_RESONATORS // forces.shape[1]), 2) for pairs in orders}
    ):
        bank = _bank(scales, spectra.poles(pairs))
        settled = data.settled(ringing(bank, data))
        used = spread_rows(settled, rows)
        if len(used):
            yield _fit_readout(
                bank, _features(bank, data, used), responses[used], data, used, ridges
            )


def simplest_good(fits: Sequence[tuple[float, ResonatorPredictor]]) -> ResonatorPredictor:
    """The first that is nearly as good as the best."""
    least = min((error for error, _ in fits), default=np.inf)
    if least == np.inf:
        raise TooLittleDataError(
            "There is too little to learn from: the records are short or broken, or the force or "
            "the responses never vary. Give longer records of the structure being shaken."
        )
    return next(bank for error, bank in fits if error <= least * (1 + GAIN_WORTH_HAVING))


def ringing(bank: ResonatorPredictor, data: TrainingSet) -> int:
    """How many samples at the start of each record a fit leaves out."""
    return int(min(-4 / np.log(np.abs(bank.poles).max()), data.age.max() / 4))


def _bank(scales: tuple[Floats, Floats, Floats, Floats], poles: Complexes) -> ResonatorPredictor:
    forces, responses = len(scales[0]), len(scales[2])
    states = 2 * forces * len(poles)
    entry = np.zeros((forces + 1, states))
    entry[:forces, : states // 2] = np.kron(np.eye(forces), 1 - np.abs(poles))
    return ResonatorPredictor(
        *scales,
        poles=np.tile(poles, forces),
        entry=entry,
        sense=np.zeros((states + forces + 1, 0)),
        readout=np.zeros((states + forces + 1, responses)),
        particles=np.zeros((0, 1, 2)),
        values=np.zeros((0, 1)),
        degree=0.0,
    )


def _features(bank: ResonatorPredictor, data: TrainingSet, rows: Rows) -> Floats:
    wanted = np.zeros(len(data.age), bool)
    wanted[rows] = True
    parts, first = [], 0
    for span in data.spans():
        for trace in bank.traces(data.inputs[span], bank.start()):
            here = wanted[first : first + len(trace.drives)]
            parts.append(np.hstack([trace.states[:-1, 0][here], trace.drives[here, 0]]))
            first += len(here)
    return np.concatenate(parts, dtype=float)


def _fit_readout(
    bank: ResonatorPredictor,
    features: Floats,
    responses: Floats,
    data: TrainingSet,
    rows: Rows,
    ridges: Sequence[float],
) -> tuple[float, ResonatorPredictor]:
    # Give every state unit power, so that one ridge, and later one step size, suits them all.
    states = 2 * len(bank.poles)
    power = np.mean(features[:, :states].reshape(len(rows), 2, -1) ** 2, axis=(0, 1))
    size = np.tile(np.sqrt(np.maximum(power, 1e-12 * power.max())), 2)
    features[:, :states] /= size

    held_out, known = data.held_out[rows], ~np.isnan(responses)
    taught = known[~held_out].sum(axis=0) >= 4 * features.shape[1]
    checked = known[held_out] & taught
    if not checked.any():
        return np.inf, bank
    fit, missing = features[~held_out], ~known[~held_out]
    gram, cross = fit.T @ fit, fit.T @ np.nan_to_num(responses[~held_out])
    ridge_unit = len(fit) * np.eye(len(gram))
    readouts = np.linalg.solve(gram + np.multiply.outer(ridges, ridge_unit), cross[None])
    for channel in np.flatnonzero(missing.any(axis=0) & taught):
        seen = fit[~missing[:, channel]]
        grams = seen.T @ seen + np.multiply.outer(ridges, ridge_unit)
        readouts[..., channel] = np.linalg.solve(grams, cross[:, channel])

    fits = []
    for readout in readouts:
        error = np.sqrt(np.mean((features[held_out] @ readout - responses[held_out])[checked] ** 2))
        readout[:states][np.tile(_spurious(bank.poles, readout, error), 2)] = 0
        scale = np.where(taught, bank.scale, np.nan)
        fits.append((error, replace(bank, entry=bank.entry / size, readout=readout, scale=scale)))
    chosen = simplest_good(fits)
    return next(fit for fit in fits if fit[1] is chosen)


def _spurious(poles: Complexes, readout: Floats, error: float) -> Mask:
    """A spare pole fits one line of noise, and would ring for minutes after any jolt."""
    weight = np.hypot(*readout[: 2 * len(poles)].reshape(2, len(poles), -1)).max(axis=1)
    return np.asarray(is_undamped(poles) & (weight < SPURIOUS_WEIGHT * error))


def is_undamped(poles: Complexes) -> Mask:
    return np.asarray(-np.log(np.abs(poles)) < 4 * LEAST_DAMPING * np.angle(poles))
