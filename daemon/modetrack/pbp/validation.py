"""How well a predictor does on the held-out stretches, and so what error to expect of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modetrack.pbp import kernel
from modetrack.pbp.predictors import Predictor
from modetrack.pbp.predictors.force.committee import forecast
from modetrack.pbp.records import Mask, TooLittleDataError, TrainingSet, windows
from modetrack.pbp.scoring import Doubt, Score, score
from modetrack_sources.block import Floats

KNOTS = 12  # levels at which the expected error is kept
DEGREE = 20
TOLERATED_MARGIN, LASTING = 1.3, 5  # times the highest median of so many healthy windows
# Held-out stretches lie at the levels of training, which joints fit better than any other. This is
# the gap on the F-16's training records, with a level or the sweeps left out.
NEW_LEVEL = 1.4
SPREAD_WEIGHT = 0.75  # under 1, since members also agree where they all miss what is random
VALUES_AT_ONCE = 2**18
LEAST_ERROR = 1e-6  # about the rounding of single precision
TOLERATED_EXCESS = 0.1  # of the squared error, for what an unknown state adds: 5 % on the RMSE
LONGEST_SETTLING, RESTARTS = 2**15, 8


@dataclass(frozen=True, slots=True, eq=False)
class Validation:
    """Errors on the held-out stretches. The last axis of each array is the response."""

    samples: int
    settling: int  # samples for which a start from rest spoils the predictions
    rmse: Floats
    relative_error: Floats
    levels: Floats  # of `_difficulty`, rising
    rmse_at_levels: Floats
    tolerated_at_levels: Floats

    @classmethod
    def measure(cls, predictor: Predictor, data: TrainingSet, *, forced: bool) -> Self:
        settling = _settling(predictor, data) if forced else 0
        scores = held_out_scores(predictor, data, settling)
        if not _scored(scores).any():
            raise TooLittleDataError(
                "The records are too short or too broken to hold out a stretch for validation. "
                "Give longer ones."
            )
        figures = np.full((2 + 2 * KNOTS, data.responses.shape[1]), np.nan)
        for channel, known in enumerate(_scored(scores).T):
            if known.any():
                error = scores.error[known, channel]
                levels, typical = _error_curve(_difficulty(scores)[known, channel], error)
                figures[:, channel] = (
                    np.sqrt(np.mean(error**2)),
                    np.linalg.norm(error) / np.linalg.norm(scores.measured[known, channel]),
                    *levels,
                    *typical,
                )
        samples, (levels, typical) = len(scores.error) * data.window, np.split(figures[2:], 2)
        tolerated = _envelope(levels, scores)
        return cls(samples, settling, figures[0], figures[1], levels, typical, tolerated)

    def concluded(self, validated: Predictor, final: Predictor, data: TrainingSet) -> Self:
        """For the `final` predictor, which must tolerate its errors on all the records.

        If it has gone on learning, its held-out errors are taken to fall as its others did.
        """
        whole = replace(data, held_out=np.ones_like(data.held_out))
        scores = held_out_scores(final, whole, self.settling)
        levels, typical, tolerated = self.levels, self.rmse_at_levels, self.tolerated_at_levels
        if final is not validated:
            before = held_out_scores(validated, whole, self.settling)
            fall = np.array(list(map(_median_ratio, scores.error.T, before.error.T)))
            levels = levels * fall**SPREAD_WEIGHT
            typical, tolerated = NEW_LEVEL * fall * typical, fall * tolerated
        tolerated = np.maximum(tolerated, _envelope(levels, scores))
        return replace(self, levels=levels, rmse_at_levels=typical, tolerated_at_levels=tolerated)

    def doubt(self) -> Doubt:
        """For a run that starts from rest. The better the predictor, the less it can tolerate."""
        tolerance = TOLERATED_EXCESS * np.nanmin(self.relative_error) ** 2
        return Doubt(self.settling, float(np.clip(tolerance, 1e-6, 0.1)))

    def expected_errors(self, rms: Score) -> Floats:
        """The relative error to expect of a window, and the most that a healthy one may have.

        Below the levels seen an error stays, as noise would; above them it grows in proportion.
        """
        level = _difficulty(rms)
        channels = np.arange(len(level))
        upper = np.clip((self.levels < level).sum(axis=0), 1, KNOTS - 1)
        low, high = self.levels[[upper - 1, upper], channels]
        curves = np.array([self.rmse_at_levels, self.tolerated_at_levels])
        below, above = curves[:, upper - 1, channels], curves[:, upper, channels]
        rmse = below + (above - below) * np.clip((level - low) / (high - low), 0, 1)
        rmse *= np.maximum(level / self.levels[-1], 1)
        # The expectation must not move with damage, so it does not rest on what was measured.
        motion = np.hypot(rms.predicted, rmse[0]), np.where(rms.measured > 0, rms.measured, np.nan)
        return np.asarray(np.maximum(rmse / motion, LEAST_ERROR))


def _difficulty(rms: Score) -> Floats:
    """What the error follows: the predicted response's RMS and, above all, a committee's spread."""
    if rms.spread is None:
        return rms.predicted
    return np.asarray(rms.spread**SPREAD_WEIGHT * rms.predicted ** (1 - SPREAD_WEIGHT))


def held_out_scores(predictor: Predictor, data: TrainingSet, settling: int) -> Score:
    """One row for each held-out window."""
    wanted = data.held_out & data.settled(settling)
    at_once = max(VALUES_AT_ONCE // (data.window * data.responses.shape[1]), 1)
    nothing = np.empty((0, data.window, data.responses.shape[1]))
    found = [score(nothing, nothing, data.window, spread=nothing)]
    for span in data.spans():
        chosen = np.flatnonzero(windows(wanted[span, None], data.window).all(axis=(1, 2)))
        # One run serves the windows that lie within the predictor's memory of each other.
        apart = (
            np.flatnonzero(np.diff(chosen) * data.window > max(predictor.memory, data.window)) + 1
        )
        for near in np.split(chosen * data.window, apart) if len(chosen) else ():
            first, state = span.start + max(int(near[0]) - predictor.memory, 0), predictor.start()
            for starts in np.split(span.start + near, range(at_once, len(near), at_once)):
                part = slice(first, starts[-1] + data.window)
                predicted, spread = forecast(predictor, data.inputs[part], state)
                rows, first = starts[:, None] - first + np.arange(data.window), part.stop
                pair = predicted[rows], data.responses[part][rows]
                spread = None if spread is None else spread[rows]
                found.append(score(*pair, data.window, spread=spread))
    spreads = [each.spread for each in found if each.spread is not None]
    return Score(
        np.concatenate([each.error for each in found]),
        np.concatenate([each.measured for each in found]),
        np.concatenate([each.predicted for each in found]),
        np.concatenate(spreads) if len(spreads) == len(found) else None,
    )


def _settling(predictor: Predictor, data: TrainingSet) -> int:
    """Start afresh in the middle of records, and see how long that adds to the error."""
    length = min(int(data.age.max() + 1) // 2, LONGEST_SETTLING) // data.window * data.window
    excess = []
    for span in [s for s in data.spans() if s.stop - s.start >= 2 * length > 0][:RESTARTS]:
        first = (span.start + span.stop) // 2
        inputs, measured = (
            data.inputs[first : first + length],
            data.responses[first : first + length],
        )
        running = predictor.predict(data.inputs[first - length : first + length], predictor.start())
        fresh = predictor.predict(inputs, predictor.start())
        added = np.nan_to_num(windows(fresh - running[length:], data.window)) ** 2
        usual = np.mean(np.nan_to_num(running[length:] - measured) ** 2, axis=0)
        excess.append(np.max(added.mean(axis=1) / np.where(usual > 0, usual, np.inf), axis=1))
    if not excess:
        return 0
    return int(np.cumprod(np.max(excess, axis=0) > TOLERATED_EXCESS).sum()) * data.window


def _error_curve(level: Floats, error: Floats) -> tuple[Floats, Floats]:
    """Levels, then the RMS error at each, smoothed with the particle-Bernstein kernel."""
    logs = np.log(level)
    # At least a factor of ten, so that the scatter of one steady level is not taken for a trend.
    middle, width = (logs.max() + logs.min()) / 2, max(np.ptp(logs), np.log(10))
    particles = 0.5 + 0.9 * (logs[:, None] - middle) / width
    shares = kernel.weights(np.linspace(0, 1, KNOTS)[None], particles, DEGREE)
    levels = np.exp(logs @ shares) * (1 + 1e-9 * np.arange(KNOTS))  # strictly rising
    # In logarithms, or the loudest windows would lift the curve.
    return levels, np.exp(np.log(np.maximum(error, 1e-300)) @ shares)


def _envelope(levels: Floats, scores: Score) -> Floats:
    """At each level, the most that these windows' errors amount to, with a margin.

    An error holds at all higher levels, and in proportion at lower ones.
    """
    ceilings = np.zeros_like(levels)
    for channel, known in enumerate(_scored(scores).T):
        if count := int(known.sum()):
            both = np.array([_difficulty(scores), scores.error])[:, known, channel]
            # As the alarms do, pass over what spoils only a window or two.
            level, error = np.median(sliding_window_view(both, min(count, LASTING), 1), axis=2)
            scaled = error * np.minimum(levels[:, channel, None] / level, 1)
            ceilings[:, channel] = TOLERATED_MARGIN * scaled.max(axis=1)
    return ceilings


def _median_ratio(new: Floats, old: Floats) -> float:
    known = (new > 0) & (old > 0)
    return float(np.median(new[known] / old[known])) if known.any() else 1.0


def _scored(scores: Score) -> Mask:
    return np.asarray((scores.measured > 0) & (scores.predicted > 0))
