"""With no force to go on, predict each response some way ahead from its own past.

The past enters as means over spans of lags that widen with age, so one form suits any ratio of
sample rate to natural frequency. Three particles on the response's present level each hold a
linear map, since the best map differs between a quiet, noisy signal and a strong one.
Channels are kept apart: a dead sensor then costs only its own prediction.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.pbp import kernel
from modetrack.pbp.records import (
    Rows,
    TooLittleDataError,
    TrainingSet,
    centre_and_scale,
    spread_rows,
)
from modetrack_sources.block import Floats

# Eight single lags, then four spans to each octave of age.
EDGES = np.cumsum([0, *[1] * 8, *np.repeat(2 ** np.arange(1, 9), 4)])
SPAN_COUNTS = (16, 24, 32, 40)  # reaching back 32, 128, 512 and 2,048 samples
PARTICLES = np.array([[0.2], [0.5], [0.8]])
DEGREE = 8
RIDGE = 1e-6  # of the mean feature power: only there to keep the solve regular
PRIOR_ROWS = 200  # a particle's map stays near the common one until it has about this many rows
GAIN_WORTH_A_LONGER_PAST = 0.03  # smaller gains are within the noise of validation
# A change of frequency shows more the further ahead one predicts, until little can be predicted.
SKILL_KEPT = 0.8
LARGEST = 1e9  # deviations: a value beyond it is no measurement, and would swamp the running sums
VALUES_AT_ONCE = 2**15  # samples x channels, so that the features stay in the cache


@dataclass(frozen=True, slots=True, eq=False)
class HorizonPredictor:
    method: ClassVar[str] = "horizon"

    horizon: int  # samples from the newest one used to the one predicted
    centre: Floats
    scale: Floats
    maps: Floats  # (channel, particle, span)

    @classmethod
    def fit(cls, data: TrainingSet, horizon: int | None = None, *, values: int = 2**18) -> Self:
        """Fit on about `values` samples x channels. Validation picks the reach and the horizon."""
        centre, scale = centre_and_scale(data.responses)
        signal = np.ascontiguousarray(((data.responses - centre) / scale).T)
        room = (data.age.max() + 1) // 16
        counts = [n for n in SPAN_COUNTS if EDGES[n] <= room] or [SPAN_COUNTS[0]]
        horizons = (
            np.array([horizon]) if horizon else 2 ** np.arange(int(room // 4 + 1).bit_length())
        )
        most = np.clip(values // len(signal), 1024, values // 4)
        usable = np.roll(data.age >= EDGES[counts[-1]] + horizons[-1], -horizons[-1])
        apart = ~np.roll(data.held_out, -horizons[-1]) & ~data.held_out
        rows = spread_rows(usable & apart, most), spread_rows(usable & data.held_out, most // 3)
        if len(rows[0]) < 4 * counts[-1] or not len(rows[1]):
            raise TooLittleDataError("The records are too short to learn from. Give longer ones.")

        # A channel at a time: the examples take forty times the memory of their samples.
        channels = signal[:, None]
        fit, check = (_channel_moments(channels, part, counts[-1], horizons) for part in rows)
        errors = np.array([_validation_errors(fit, check, count) for count in counts])
        typical = errors.mean(axis=1)
        choice = int(np.argmax(typical <= typical.min() * (1 + GAIN_WORTH_A_LONGER_PAST)))
        skill = 1 - errors[choice]
        kept = np.cumprod(skill >= max(SKILL_KEPT * skill[0], 0.1)).sum()
        ahead = horizons[[max(kept - 1, 0)]]
        maps = [_local_maps(*_examples(one, rows[0], counts[choice], ahead)) for one in channels]
        return cls(int(ahead[0]), centre, scale, np.concatenate(maps))

    @property
    def memory(self) -> int:
        return int(EDGES[self.maps.shape[2]]) + self.horizon - 1

    def start(self) -> Floats:
        return np.full((len(self.scale), self.memory), np.nan)

    def predict(self, inputs: Floats, state: Floats) -> Floats:
        if self.horizon < 1:  # the compiled loop trusts its rows
            raise ValueError("the horizon must be positive")
        predicted, count = np.empty(inputs.shape), self.maps.shape[2]
        step = max(VALUES_AT_ONCE // len(state), state.shape[1])
        for first in range(0, len(inputs), step):
            part = ((inputs[first : first + step] - self.centre) / self.scale).T
            signal = np.ascontiguousarray(np.concatenate([state, part], axis=1))
            state[:] = signal[:, part.shape[1] :]
            rows = np.arange(part.shape[1]) + EDGES[count] - 1
            spans, mean, shares = _features(signal, rows, count)
            predicted[first : first + step] = (((self.maps @ spans) * shares).sum(axis=1) + mean).T
        return predicted * self.scale + self.centre


def _features(signal: Floats, rows: Rows, count: int) -> tuple[Floats, Floats, Floats]:
    """For the pasts that end at `rows`: the spans, their common mean and the particles' shares."""
    spans, mean, level = _span_means(signal, rows.astype(np.uintp), EDGES[: count + 1])
    return spans, mean, kernel.weights((level / (1 + level))[:, None], PARTICLES, DEGREE)


@compiled
def _span_means(
    signal: Floats, rows: NDArray[np.uintp], edges: Rows
) -> tuple[Floats, Floats, Floats]:
    """Each span's mean about that of the whole past, so that a drifting offset does no harm.

    Also returns the whole past's mean, which is NaN if a value is missing, and its deviation.
    """
    (channels, length), reach = signal.shape, edges[-1]
    spans = np.empty((channels, len(edges) - 1, len(rows)))
    mean, level = np.empty((channels, len(rows))), np.empty((channels, len(rows)))
    sums, squares, missing = np.zeros(length + 1), np.zeros(length + 1), np.zeros(length + 1)
    starts = rows - np.uintp(reach - 1)
    for c in range(channels):
        for t in range(length):
            known = abs(signal[c, t]) < LARGEST
            value = signal[c, t] if known else 0.0
            sums[t + 1], squares[t + 1] = sums[t] + value, squares[t] + value * value
            missing[t + 1] = missing[t] + (not known)
        centre = mean[c]
        for i in range(len(rows)):
            first, last = np.intp(starts[i]), np.intp(rows[i]) + 1
            centre[i] = (sums[last] - sums[first]) / reach
            level[c, i] = np.sqrt(abs((squares[last] - squares[first]) / reach - centre[i] ** 2))
        for k in range(len(edges) - 1):
            newer, older = sums[reach - edges[k] :], sums[reach - edges[k + 1] :]
            span, weight = spans[c, k], 1 / (edges[k + 1] - edges[k])
            for i in range(len(rows)):
                span[i] = (newer[starts[i]] - older[starts[i]]) * weight - centre[i]
        for i in range(len(rows)):
            if missing[np.intp(rows[i]) + 1] > missing[starts[i]]:
                centre[i] = np.nan
    return spans, mean, level


def _examples(
    signal: Floats, rows: Rows, count: int, horizons: Rows
) -> tuple[Floats, Floats, Floats]:
    """Spans, targets and shares, with zeros in the rows that touch a missing value."""
    spans, mean, shares = _features(signal, rows, count)
    targets = signal.take(rows + horizons[:, None], axis=1) - mean[:, None]
    whole = ~np.isnan(targets).any(axis=1, keepdims=True)
    spans *= whole
    return spans, np.where(whole, targets, 0), shares * whole


def _moments(spans: Floats, targets: Floats) -> tuple[Floats, Floats, Floats]:
    return spans @ spans.mT, spans @ targets.mT, (targets**2).sum(axis=2)


def _channel_moments(
    channels: Floats, rows: Rows, count: int, horizons: Rows
) -> tuple[Floats, ...]:
    each = [_moments(*_examples(one, rows, count, horizons)[:2]) for one in channels]
    return tuple(map(np.concatenate, zip(*each, strict=True)))


def _solve(gram: Floats, cross: Floats) -> Floats:
    power = np.trace(gram, axis1=1, axis2=2)[:, None, None] / gram.shape[1]
    ridge = np.where(power > 0, RIDGE * power, 1) * np.eye(gram.shape[1])
    return np.linalg.solve(gram + ridge, cross).astype(float)


def _validation_errors(fit: tuple[Floats, ...], check: tuple[Floats, ...], count: int) -> Floats:
    """The share of the power left unpredicted at each horizon, as a mean over the channels."""
    maps = _solve(fit[0][:, :count, :count], fit[1][:, :count])
    gram, cross, power = check[0][:, :count, :count], check[1][:, :count], check[2]
    left = power + (maps * (gram @ maps - 2 * cross)).sum(axis=1)
    seen = power.all(axis=1)
    if not seen.any():
        raise TooLittleDataError("The responses are constant or missing. Give records of motion.")
    shares: Floats = (left[seen] / power[seen]).mean(axis=0)
    return shares


def _local_maps(spans: Floats, targets: Floats, shares: Floats) -> Floats:
    gram, cross, _ = _moments(spans, targets)
    prior = PRIOR_ROWS / spans.shape[2]
    maps = []
    for share in shares.swapaxes(0, 1):
        weighted = spans * share[:, None]
        maps.append(
            _solve(weighted @ spans.mT + prior * gram, weighted @ targets.mT + prior * cross)
        )
    taught = shares.sum(axis=(1, 2)) >= 4 * spans.shape[1]
    return np.where(taught[:, None, None], np.concatenate(maps, axis=2).mT, np.nan)
