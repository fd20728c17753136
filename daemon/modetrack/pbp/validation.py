"""How well a predictor does on the held-out stretches, and so what error to expect of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from modetrack.pbp import kernel
from modetrack.pbp.predictors import Predictor
from modetrack.pbp.records import TooLittleDataError, TrainingSet, windows
from modetrack.pbp.scoring import Doubt, Score, score
from modetrack_sources.block import Floats

KNOTS = 12  # levels at which the expected error is kept
DEGREE = 20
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
    levels: Floats  # RMS of the predicted response, rising: the excitation as the channel feels it
    rmse_at_levels: Floats

    @classmethod
    def measure(cls, predictor: Predictor, data: TrainingSet, *, forced: bool) -> Self:
        settling = _settling(predictor, data) if forced else 0
        scores = held_out_scores(predictor, data, settling)
        if not ((scores.measured > 0) & (scores.predicted > 0)).any():
            raise TooLittleDataError(
                "The records are too short or too broken to hold out a stretch for validation. "
                "Give longer ones."
            )
        figures = np.full((2 + 2 * KNOTS, data.responses.shape[1]), np.nan)
        for channel, known in enumerate(((scores.measured > 0) & (scores.predicted > 0)).T):
            if known.any():
                error = scores.error[known, channel]
                figures[:, channel] = (
                    np.sqrt(np.mean(error**2)),
                    np.linalg.norm(error) / np.linalg.norm(scores.measured[known, channel]),
                    *_error_curve(scores.predicted[known, channel], error),
                )
        samples = len(scores.error) * data.window
        return cls(samples, settling, figures[0], figures[1], *np.split(figures[2:], 2))

    def doubt(self) -> Doubt:
        """For a run that starts from rest. The better the predictor, the less it can tolerate."""
        tolerance = TOLERATED_EXCESS * np.nanmin(self.relative_error) ** 2
        return Doubt(self.settling, float(np.clip(tolerance, 1e-6, 0.1)))

    def expected_error(self, level: Floats) -> Floats:
        """The relative error to expect where the predicted responses have this RMS.

        Below the levels seen the error stays, as noise would; above them it grows in proportion.
        """
        channels = np.arange(len(level))
        upper = np.clip((self.levels < level).sum(axis=0), 1, KNOTS - 1)
        low, high = self.levels[[upper - 1, upper], channels]
        below, above = self.rmse_at_levels[[upper - 1, upper], channels]
        rmse = below + (above - below) * np.clip((level - low) / (high - low), 0, 1)
        rmse *= np.maximum(level / self.levels[-1], 1)
        return np.asarray(np.maximum(rmse / np.hypot(level, rmse), LEAST_ERROR))


def held_out_scores(predictor: Predictor, data: TrainingSet, settling: int) -> Score:
    """One row for each held-out window."""
    wanted = data.held_out & data.settled(settling)
    pairs = [np.empty((2, 0, data.window, data.responses.shape[1]))]
    for span in data.spans():
        chosen = np.flatnonzero(windows(wanted[span, None], data.window).all(axis=(1, 2)))
        # One run serves the windows that lie within the predictor's memory of each other.
        apart = (
            np.flatnonzero(np.diff(chosen) * data.window > max(predictor.memory, data.window)) + 1
        )
        for near in np.split(chosen * data.window, apart) if len(chosen) else ():
            first = max(int(near[0]) - predictor.memory, 0)
            part = slice(span.start + first, span.start + near[-1] + data.window)
            both = predictor.predict(data.inputs[part], predictor.start()), data.responses[part]
            rows = near[:, None] - first + np.arange(data.window)
            pairs.append(np.array([samples[rows] for samples in both]))
    predicted, measured = np.concatenate(pairs, axis=1)
    return score(predicted, measured, data.window)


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


def _error_curve(level: Floats, error: Floats) -> Floats:
    """Levels, then the RMS error at each, smoothed with the particle-Bernstein kernel."""
    logs = np.log(level)
    # At least a factor of ten, so that the scatter of one steady level is not taken for a trend.
    middle, width = (logs.max() + logs.min()) / 2, max(np.ptp(logs), np.log(10))
    particles = 0.5 + 0.9 * (logs[:, None] - middle) / width
    shares = kernel.weights(np.linspace(0, 1, KNOTS)[None], particles, DEGREE)
    levels = np.exp(logs @ shares) * (1 + 1e-9 * np.arange(KNOTS))  # strictly rising
    return np.concatenate([levels, np.sqrt(error**2 @ shares)])
