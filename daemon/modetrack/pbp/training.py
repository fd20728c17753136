"""From records to a validated model. Every choice is made on the held-out stretches."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from modetrack.pbp.model import Model
from modetrack.pbp.novelty import InputRange
from modetrack.pbp.predictors import Predictor, paper
from modetrack.pbp.predictors.force import descent, linear
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack.pbp.predictors.past import HorizonPredictor
from modetrack.pbp.records import Progress, Record, TrainingSet
from modetrack.pbp.scoring import window_length
from modetrack.pbp.validation import Validation, held_out_scores
from modetrack.stage import Layout
from modetrack_sources.errors import InputError

Method = Literal["auto", "linear", "paper"]

ORDERS = (4, 8, 12, 20)  # pole pairs
MOST_SOURCES = 8  # records tried as the source of the poles
STARTS = (32, 8, 32)  # joints in each of the short descents, of which the best goes on
TRIAL_GRADIENTS, FINAL_GRADIENTS = 200, 2400
MOST_PASSES = 200  # over the data, beyond which a short record is only memorised
USUAL_SIZE = 12_000  # parameters; a larger predictor gets fewer gradients, to take the same time
# Joints make a prediction worse beyond the training range, so they must earn their place.
GAIN_WORTH_JOINTS = 0.05


def train(
    layout: Layout,
    records: Sequence[Record],
    *,
    method: Method = "auto",
    horizon_s: float | None = None,
    progress: Progress = lambda _: None,
) -> Model:
    """Fit a predictor to `records`, whose columns are `layout`'s responses and forces."""
    _check(layout, records, method, horizon_s)
    window = paper.OUTPUT_WINDOW if method == "paper" else window_length(layout.rate_hz)
    data = TrainingSet.split(records, window)
    predictor: Predictor
    with threadpool_limits(1):  # the matrices are small: more threads only wait for each other
        if not layout.forces:
            horizon = max(round(horizon_s * layout.rate_hz), 1) if horizon_s else None
            predictor = HorizonPredictor.fit(data, horizon, values=2**20)
        elif method == "paper":
            predictor = _fit_paper(data)
        else:
            predictor = _fit_resonators(data, progress, joints=method == "auto")
        return _validated(layout, predictor, data)


def train_quickly(layout: Layout, records: Sequence[Record]) -> Model:
    """A closed-form fit, small enough to run between two blocks of a live stream."""
    data = TrainingSet.split(records, window_length(layout.rate_hz))
    if not layout.forces:
        return _validated(layout, HorizonPredictor.fit(data, values=2**16), data)
    longest = max(data.spans(), key=lambda span: span.stop - span.start)
    fits = list(linear.fit_banks(data, longest, (4, 12), lines=400, rows=4096))
    return _validated(layout, linear.simplest_good(fits), data)


def warm_up() -> None:
    """Compile or load what `train_quickly` needs, so that no live stream waits for that."""
    force, noise = np.random.default_rng(0).standard_normal((2, 2048, 1))
    train_quickly(Layout(100.0, ("response",)), [Record(noise)])
    train_quickly(Layout(100.0, ("response",), ("force",)), [Record(force + noise, force)])


def _check(layout: Layout, records: Sequence[Record], method: str, horizon_s: float | None) -> None:
    if method not in ("auto", "linear", "paper"):
        raise InputError(f"There is no method {method!r}. Choose auto, linear or paper.")
    if method != "auto" and not layout.forces:
        raise InputError(f"The method {method!r} needs a force. Name its channel with --force.")
    if horizon_s is not None and layout.forces:
        raise InputError(
            "A force model never uses past responses, so it has no --horizon. Drop it."
        )
    if horizon_s is not None and not 0 < horizon_s < 1e9:
        raise InputError(f"--horizon is {horizon_s}. Give a positive number of seconds.")
    if not any(len(record.responses) for record in records):
        raise InputError("There are no samples to train on. Give at least one record.")
    for number, record in enumerate(records, 1):
        length = len(record.responses)
        found = (
            record.responses.shape,
            (length, 0) if record.forces is None else record.forces.shape,
        )
        needed = (length, len(layout.responses)), (length, len(layout.forces))
        if found != needed:
            raise InputError(
                f"Record {number} has responses and forces of shapes {found}; {needed} are needed."
            )


def _validated(layout: Layout, predictor: Predictor, data: TrainingSet) -> Model:
    forced = bool(layout.forces)
    validation = Validation.measure(predictor, data, forced=forced)
    return Model(
        layout, data.window, predictor, validation, InputRange.measure(data, forced=forced)
    )


def _fit_paper(data: TrainingSet) -> paper.PaperPredictor:
    # Each record is cut to whole windows, so that the windows fall as they will in validation.
    window = paper.OUTPUT_WINDOW
    rows = np.concatenate(
        [np.arange(s.start, s.stop - (s.stop - s.start) % window) for s in data.spans()]
    )
    responses = np.where(data.held_out[:, None], np.nan, data.responses)
    return paper.PaperPredictor.fit(*paper.cut_windows(data.inputs[rows], responses[rows]))


def _fit_resonators(data: TrainingSet, progress: Progress, *, joints: bool) -> ResonatorPredictor:
    # A nonlinear structure has other poles at each level, so each record proposes its own.
    spans = sorted(data.spans(), key=lambda span: span.start - span.stop)[:MOST_SOURCES]
    sources = [*spans, slice(None)] if len(spans) > 1 else spans
    fits = []
    for done, source in enumerate(sources, 1):
        found = linear.fit_banks(data, source, ORDERS, lines=1000, rows=40_000)
        fits += [(error, bank, source) for error, bank in found]
        progress(done / len(sources) * (0.1 if joints else 1))
    by_size = sorted((fit[:2] for fit in fits), key=lambda fit: (len(fit[1].poles), fit[0]))
    bank = linear.simplest_good(by_size)
    if not joints:
        return bank

    ranked = [source for _, _, source in sorted(fits, key=lambda fit: fit[0])]
    distinct = [source for i, source in enumerate(ranked) if source not in ranked[:i]]
    refined = _refine(data, distinct, _loss(bank, data), progress)
    progress(1.0)
    return refined or bank


def _refine(
    data: TrainingSet, sources: list[slice], linear_loss: float, progress: Progress
) -> ResonatorPredictor | None:
    """A predictor with joints, if one is clearly better than the linear one."""
    loss, best = np.inf, None
    for seed, joints in enumerate(STARTS):
        source = sources[seed % len(sources)]
        # A strong ridge: large weights that cancel each other would not survive the first steps.
        for _, bank in linear.fit_banks(
            data, source, (12,), lines=1000, rows=40_000, ridges=[1e-3]
        ):
            start = descent.with_joints(bank, joints, seed)
            shown = _part(progress, 0.1 + 0.2 * seed / len(STARTS), 0.2 / len(STARTS))
            trial = descent.descend(start, data, _affordable(TRIAL_GRADIENTS, start, data), shown)
            if (trial_loss := _loss(trial, data)) < loss:
                loss, best = trial_loss, trial
    if best is None or loss > linear_loss * (1 - GAIN_WORTH_JOINTS):
        return None
    gradients = _affordable(FINAL_GRADIENTS, best, data)
    final = descent.descend(best, data, gradients, _part(progress, 0.3, 0.7))
    return final if _loss(final, data) < loss else best


def _affordable(gradients: int, predictor: ResonatorPredictor, data: TrainingSet) -> int:
    """Counted, not timed, so that training gives the same model on a busy machine."""
    size = predictor.entry.size + predictor.sense.size + predictor.readout.size
    by_passes = MOST_PASSES * len(data.age) // (descent.LANES * descent.STEPS)
    return min(int(gradients * min(USUAL_SIZE / size, 1)), by_passes)


def _loss(predictor: ResonatorPredictor, data: TrainingSet) -> float:
    """The mean RMS error of the held-out windows, in deviations of each response."""
    errors = held_out_scores(predictor, data, descent.LEAD_IN).error / predictor.scale
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else np.inf


def _part(progress: Progress, first: float, share: float) -> Progress:
    return lambda done: progress(first + share * done)
