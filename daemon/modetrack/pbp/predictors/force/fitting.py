"""Choose and fit a predictor from force. Every choice is made on the held-out stretches."""

from dataclasses import replace

import numpy as np

from modetrack.pbp.predictors import Predictor
from modetrack.pbp.predictors.force import descent, linear
from modetrack.pbp.predictors.force.committee import Committee
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack.pbp.records import Progress, TrainingSet, centre_and_scale, share_of
from modetrack.pbp.validation import held_out_scores

ORDERS = (4, 8, 12, 20)  # pole pairs
MOST_SOURCES = 8  # records tried as the source of the poles
MEMBERS, JOINTS = 3, 32
TRIAL_GRADIENTS, FINAL_GRADIENTS = 900, 1900  # for each member: before validation, and after
# Over the data, beyond which a short record is only memorised. Most come before validation, which
# says little of a committee that has hardly begun to learn.
TRIAL_PASSES, FINAL_PASSES = 150, 60
USUAL_SIZE = 12_000  # parameters; a larger predictor gets fewer gradients, to take the same time
# Joints make a prediction worse beyond the training range, so they must earn their place.
GAIN_WORTH_JOINTS = 0.05


def fit_quickly(data: TrainingSet) -> ResonatorPredictor:
    longest = max(data.spans(), key=lambda span: span.stop - span.start)
    fits = list(linear.fit_banks(data, longest, (4, 12), lines=400, rows=4096))
    return linear.simplest_good(fits)


def fit(data: TrainingSet, progress: Progress, *, joints: bool) -> ResonatorPredictor | Committee:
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
    members: list[ResonatorPredictor] = []
    for seed in range(MEMBERS):
        source = distinct[seed % len(distinct)]
        shown = share_of(progress, 0.1 + 0.9 * seed / MEMBERS, 0.9 / MEMBERS)
        # A strong ridge: large weights that cancel each other would not survive the first steps.
        starts = linear.fit_banks(data, source, (12,), lines=1000, rows=40_000, ridges=[1e-3])
        for _, start in starts:
            jointed = descent.with_joints(start, JOINTS, seed)
            members.append(_descend(jointed, data, TRIAL_GRADIENTS, TRIAL_PASSES, shown))
    committee, goal = Committee(tuple(members)), _loss(bank, data) * (1 - GAIN_WORTH_JOINTS)
    return committee if len(members) > 1 and _loss(committee, data) < goal else bank


def finish(committee: Committee, data: TrainingSet, progress: Progress) -> Committee:
    """Once validation is over, learn from the held-out stretches too."""
    whole, members = replace(data, held_out=np.zeros_like(data.held_out)), []
    for done, member in enumerate(committee.members):
        shown = share_of(progress, done / len(committee.members), 1 / len(committee.members))
        final = _descend(member, whole, FINAL_GRADIENTS, FINAL_PASSES, shown)
        members.append(min(final, member, key=lambda each: _loss(each, data)))
    return Committee(tuple(members))


def _descend(
    predictor: ResonatorPredictor,
    data: TrainingSet,
    gradients: int,
    passes: int,
    progress: Progress,
) -> ResonatorPredictor:
    """The work is counted, not timed, so that a busy machine gives the same model."""
    size = predictor.entry.size + predictor.sense.size + predictor.readout.size
    by_passes = passes * len(data.age) // (descent.LANES * descent.STEPS)
    affordable = min(int(gradients * min(USUAL_SIZE / size, 1)), by_passes)
    return descent.descend(predictor, data, affordable, progress)


def _loss(predictor: Predictor, data: TrainingSet) -> float:
    """The mean RMS error of the held-out windows, in deviations of each response."""
    errors = held_out_scores(predictor, data, descent.LEAD_IN).error
    errors = errors / centre_and_scale(data.responses)[1]
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else np.inf
