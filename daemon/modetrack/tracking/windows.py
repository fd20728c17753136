"""The two windows of moments that an identifier keeps on one level of the cascade."""

import copy

import numpy as np

from modetrack.compiled import compiled
from modetrack.conditioning.cascade import KEPT, Cascade
from modetrack.fstar.lagged import CrossMoments, LaggedMoments, lagged_rows
from modetrack.fstar.recursive import ShiftedMoments
from modetrack.modal.realisation import Predictor, Regression, Rows
from modetrack.settings import Expert
from modetrack.tracking.subspace import Subspace
from modetrack_sources.block import Floats

REFILLED = KEPT // 2  # the samples that a new window starts with, and the most between visits
RECENT_WIDTH, RECENT_SAMPLES = 20, 6  # past values, and samples for each
LONG_WIDTH, LONG_LAGS, LONG_SAMPLES = 160, 96, 30  # past values, lags, and samples for each value
POWER_SAMPLES, BURST = 200, 10.0  # the envelope's memory, and the most that a sample exceeds it
GUST = np.hanning(101)


class RecentWindow:
    """An exponential window of `length` samples, of those since the position `since`."""

    def __init__(
        self,
        cascade: Cascade,
        level: int,
        subspace: Subspace,
        pins: Expert,
        since: int,
        length: float,
    ) -> None:
        self._cascade, self._level, self._subspace, self._pins = cascade, level, subspace, pins
        self._since, self._done, self._length = since, since, length
        self._rows, self._moments, self._envelope = (
            Rows(0, 0, 0, 0),
            ShiftedMoments(length, 0),
            np.zeros(2),
        )

    @property
    def power(self) -> float:
        """What its moments are divided by."""
        return float(self._envelope[0])

    def fit(self) -> Regression | None:
        count, subspace = self._cascade.count >> self._level, self._subspace
        width = min(int(min(count - self._since, 2 * self._length)) // RECENT_SAMPLES, RECENT_WIDTH)
        size = min(subspace.size, max(width // 2, 1))
        rows = Rows(self._pins.order or max(width // size, 2), 1, size, subspace.inputs)
        start, self._done, reach = self._done, count, int(min(3 * self._length, REFILLED))
        if rows != self._rows or count - start > reach:  # older samples have faded
            start = max(self._since + rows.past, count - reach)
            self._rows, self._envelope[:] = rows, 0
            self._moments = ShiftedMoments(self._length, rows.lags * (size + rows.inputs))
        if start >= count:
            return None
        projection = np.vstack([subspace.projection[:size], subspace.projection[subspace.size :]])
        series, sound = self._cascade.projected(self._level, start - rows.past, count, projection)
        lagged = lagged_rows(series, rows.lags).copy()
        power = np.einsum("tn,tn->t", lagged, lagged) * (sound[rows.past :] >= rows.lags)
        self._moments.add(lagged, _inverse_envelope(power, self._envelope, False))
        moments, samples = self._moments.centred()
        if samples < rows.past * size + 4:
            return None
        return Regression.of(rows, moments, samples, self._pins.ridge or 1.0)


class LongWindow:
    """All samples since the position `start`.

    Gusts count alike, by the envelope of a residual: the signal's own would hold the modes' decay.
    """

    def __init__(
        self, cascade: Cascade, level: int, subspace: Subspace, pins: Expert, start: int
    ) -> None:
        self._cascade, self._level, self.subspace, self._pins = cascade, level, subspace, pins
        past = pins.order or min(max(LONG_WIDTH // len(subspace.projection), 2), LONG_LAGS)
        self._moments = LaggedMoments(2 * past + 1, len(subspace.projection))
        self._responses: CrossMoments | None = None  # for what the components leave out
        if subspace.size < np.isfinite(subspace.scale).sum():
            self._responses = CrossMoments(past, len(subspace.projection), len(subspace.scale))
        self._start, self._envelope, self._usual = start, np.zeros(2), 0.0

    @property
    def count(self) -> int:
        return self._moments.count

    @property
    def power(self) -> float:
        return float(self._envelope[0])

    def extend(self, predictor: Predictor | None, *, centred: bool = False) -> None:
        """A `centred` envelope looks ahead within the new samples, and follows a passing lorry."""
        start, stop = self._start + self.count, self._cascade.count >> self._level
        size, joint = self.subspace.size, len(self.subspace.projection)
        if not predictor or start == stop:
            self._add(np.zeros((stop - start, joint)), np.zeros(stop - start))
            return
        lags, own = predictor.taps.shape[:2]
        series, sound = self._cascade.projected(
            self._level, start - lags + 1, stop, self.subspace.projection
        )
        taps = np.zeros((lags, joint, own))
        taps[:, :own], taps[:, size:] = np.split(predictor.taps[::-1].swapaxes(1, 2), [own], axis=1)
        residual, sound = lagged_rows(series, lags) @ taps.reshape(-1, own), sound[lags - 1 :]
        power = np.einsum("tn,tn->t", residual, residual) * (sound >= lags)
        if not self.power and (known := power[power > 1e-150]).size:
            self._envelope[:] = np.quantile(known, 0.7), POWER_SAMPLES  # a blow may open it
        weights = _inverse_envelope(power, self._envelope, True) * (sound > 0)
        if centred and (mean := _centred_mean(power)).any():
            weights = np.divide(sound > 0, mean, out=weights, where=mean > 0)
            share = len(power) / (self.count + len(power))
            self._usual += share * (np.mean(power) - self._usual)
            self._envelope[0] = self._usual
        self._add(series[lags - 1 :], weights)

    def extended(self, predictor: Predictor | None) -> "LongWindow":
        window = copy.copy(self)
        window._moments, window._envelope = copy.deepcopy((self._moments, self._envelope))
        window._responses = copy.deepcopy(self._responses)
        window.extend(predictor)
        return window

    def fit(self) -> Regression | None:
        size, inputs, ridge = self.subspace.size, self.subspace.inputs, self._pins.ridge or 1.0
        affordable = max(self.count // (LONG_SAMPLES * (size + inputs)), 2)
        past = self._pins.order or min(self._moments.lags // 2, affordable)
        rows = Rows(past, past + 1, size, inputs)
        return (
            Regression.of(rows, self._moments.moment(rows.lags)[None], self.count, ridge)
            if self.count
            else None
        )

    def cross_moment(self, rows: Rows) -> Floats | None:
        """Of every response with the rows, unless the components hold all that there is."""
        return self._responses.moment(rows.past) if self._responses else None

    def _add(self, series: Floats, weights: Floats) -> None:
        factors = np.sqrt(weights)[:, None]
        self._moments.add(series * factors)
        if self._responses and len(series):
            used = np.isfinite(self.subspace.scale)
            responses = self._cascade.recent(self._level, len(series))[:, : len(used)]
            self._responses.add(series * factors, responses * used * factors)


def _centred_mean(power: Floats) -> Floats:
    """Of the known values. It is zero where none is near."""
    inside = slice(len(GUST) // 2, len(GUST) // 2 + len(power))
    total, known = (np.convolve(x, GUST)[inside] for x in (power, power > 1e-150))
    return np.asarray(total / np.maximum(known, 1e-9))


@compiled
def _inverse_envelope(power: Floats, state: Floats, bridging: bool) -> Floats:
    """One over the running mean of `power`, or of a burst's own. A power of zero is unknown."""
    weights = np.zeros(len(power))
    for t in range(len(power)):
        if power[t] > 1e-150:
            state[1] += 1
            # A blow must not raise it: its slow fall would read as less damping.
            usual = min(power[t], BURST * state[0]) if state[1] > 8 else power[t]
            state[0] += (usual - state[0]) / min(state[1], POWER_SAMPLES)
        if power[t] > 1e-150 or (bridging and state[1]):
            weights[t] = 1 / max(state[0], power[t] / BURST)
    return weights
