"""From records to a validated model. Every choice is made on the held-out stretches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from modetrack.pbp.model import Model
from modetrack.pbp.novelty import InputRange
from modetrack.pbp.predictors import Predictor, paper
from modetrack.pbp.predictors.force import fitting
from modetrack.pbp.predictors.force.committee import Committee
from modetrack.pbp.predictors.past import HorizonPredictor
from modetrack.pbp.records import Progress, Record, TrainingSet, share_of
from modetrack.pbp.scoring import window_length
from modetrack.pbp.validation import Validation
from modetrack.stage import Layout
from modetrack_sources.errors import InputError

Method = Literal["auto", "linear", "paper"]

TRIAL_SHARE = 0.35  # of the time, until a committee is validated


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
            trial = share_of(progress, 0, TRIAL_SHARE) if method == "auto" else progress
            predictor = fitting.fit(data, trial, joints=method == "auto")
        model = _validated(layout, predictor, data)
        if layout.forces:
            final, rest = predictor, share_of(progress, TRIAL_SHARE, 1 - TRIAL_SHARE)
            if isinstance(predictor, Committee):
                final = fitting.finish(predictor, data, rest)
            validation = model.validation.concluded(predictor, final, data)
            model = replace(model, predictor=final, validation=validation)
    progress(1.0)
    return model


def train_quickly(layout: Layout, records: Sequence[Record]) -> Model:
    """A closed-form fit, small enough to run between two blocks of a live stream."""
    data = TrainingSet.split(records, window_length(layout.rate_hz))
    if not layout.forces:
        return _validated(layout, HorizonPredictor.fit(data, values=2**16), data)
    return _validated(layout, fitting.fit_quickly(data), data)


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
