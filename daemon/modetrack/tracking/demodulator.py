"""Keep a Kalman filter on each level that has tracks, and feed it."""

import math

import numpy as np
from numpy.typing import NDArray

from modetrack.conditioning.cascade import Cascade
from modetrack.modal.poles import Complexes
from modetrack.tracking.gains import CLOCK, RESONATOR, Filter
from modetrack.tracking.identifier import Identifier
from modetrack.tracking.inputs import AUDIBLE, ORDERS, UNKNOWN
from modetrack.tracking.levels import Levels
from modetrack.tracking.readings import LEAST_DAMPING
from modetrack.tracking.resonators import ESTIMATES, demodulate
from modetrack.tracking.state import FORCE_LAGS, TRACK
from modetrack.tracking.subspace import Subspace
from modetrack.tracking.track import Track
from modetrack_sources.block import Floats

NEVER, NOBODY = np.empty(0), np.zeros(1, TRACK)
RUN_IN = 32  # samples, in which a new filter finds its states
ANCHORED_SHAPE = 5e-4  # the variance of a shape from a long window

Seat = tuple[int, bool]  # see `Track.seat`


class Demodulators:
    """Those of all levels. The `leader` is the mode that tells most; others may share its drift."""

    def __init__(
        self, cascade: Cascade, levels: Levels, identifiers: dict[int, Identifier]
    ) -> None:
        self._cascade, self._levels, self._identifiers = cascade, levels, identifiers
        self._each: dict[Seat, Demodulator] = {}
        self._reshaped: dict[Track, Complexes] = {}
        self.leader: Track | None = None

    def advance(self, instants: Floats) -> dict[Track, Floats]:
        """Take in the new samples. Returns each track's estimates as known at `instants`."""
        known: dict[Track, Floats] = {}
        for each in sorted(self._each.values(), key=lambda each: self.leader not in each.own):
            known.update(zip(each.own, each.run(len(each.own), instants, self.leader), strict=True))
        return known

    def rehearse(self, level: int, new: list[Track], tracks: list[Track]) -> None:
        """Read `new` tracks from their birth until now, beside the present `tracks`."""
        self._build((level, False), new, tracks)

    def reshape(self, track: Track, shape: Complexes) -> None:
        self._reshaped[track] = shape

    def are_stale(self) -> bool:
        outdated = (
            each.subspace is not self._identifiers[level].subspace
            for (level, _), each in self._each.items()
        )
        return bool(self._reshaped) or any(outdated)

    def share(self) -> None:
        """Bring the tracks' shapes up to date."""
        for each in self._each.values():
            each.share(self._reshaped)
        self._reshaped = {}

    def arrange(self, tracks: list[Track]) -> None:
        self._choose_leader(tracks)
        seated: dict[Seat, Demodulator] = {}
        for seat in sorted({track.seat for track in tracks}, reverse=True):
            present, own = self._each.get(seat), {t for t in tracks if t.seat == seat}
            wanted = self._identifiers[seat[0]].subspace, own, self._guests(seat, tracks)
            if present and (present.subspace, {*present.own}, present.guests) == wanted:
                present.retune()
            else:
                (present := self._build(seat, [], tracks)).adopt()
            seated[seat] = present
        self._each = seated

    def _choose_leader(self, tracks: list[Track]) -> None:
        def worth(track: Track) -> float:
            loyalty = 2 if track is self.leader else 1
            return float(loyalty * track.state["damping_information"] * math.exp(track.value))

        leader = max((track for track in tracks if track.identity), key=worth, default=None)
        if leader is not self.leader:
            self.leader = leader
            for track in tracks:
                track.change_leader(self._cascade.count, leads=track is leader)

    def _guests(self, seat: Seat, tracks: list[Track]) -> list[Track]:
        level = seat[0]
        highest = math.log(AUDIBLE / self._levels.angle(level, 0.0))
        others = (t for t in tracks if t.seat != seat and t.value < highest)
        return [t for t in others if t.is_evident or t.seat == (level, False)]

    def _build(self, seat: Seat, new: list[Track], tracks: list[Track]) -> "Demodulator":
        level, own = seat[0], [t for t in tracks if t.seat == seat]
        subspace = self._identifiers[level].subspace
        assert subspace
        rate_hz, guests = self._levels.rate_hz, self._guests(seat, tracks)
        return Demodulator(
            self._cascade,
            level,
            rate_hz,
            subspace,
            new,
            own,
            guests,
            self._each.get((level, False)),
            self.leader,
        )


class Demodulator:
    """It starts some samples back. The `new` tracks are read from then, and the `own` from now."""

    def __init__(
        self,
        cascade: Cascade,
        level: int,
        rate_hz: float,
        subspace: Subspace,
        new: list[Track],
        own: list[Track],
        guests: list[Track],
        earlier: "Demodulator | None",
        leader: Track | None,
    ) -> None:
        self.subspace, self.own, self.guests = subspace, new + own, guests
        self._cascade, self._level, self._scale = cascade, level, 2 * math.pi * 2**level / rate_hz
        count, members = cascade.count >> level, self.own + guests
        for track in members:
            track.shape = subspace.plausible(track.shape)
        self._done = max(min([count - RUN_IN, *(track.born >> level for track in new)]), 0)
        self._states = np.frombuffer(bytearray().join(track.row.data for track in self.own), TRACK)

        self._projection = np.vstack([subspace.projection, cascade.phasor])
        orders = ORDERS * bool(len(cascade.phasor))
        size, states = subspace.size, 2 * len(members)
        inputs = FORCE_LAGS * subspace.inputs + 2 * orders
        if earlier:
            change = subspace.reduce @ earlier.subspace.lift
            noise = change @ earlier._filter.noise @ change.T
            noise += (
                1e-3 * np.trace(noise) / size * np.eye(size) * (subspace is not earlier.subspace)
            )
        else:
            series = self._series(count)[0][:, :size]
            series = series[1:] - subspace.emphasis * series[:-1]
            noise = 0.1 * series.T @ series / len(series)
        kalman = Filter(
            np.array([(0, 1, level, orders, rate_hz, subspace.emphasis)], CLOCK),
            np.zeros(len(members), RESONATOR),
            np.zeros((len(members), size), complex),
            np.zeros((size, states)),
            np.zeros((states, size)),
            np.zeros((states, states)),
            noise,
            2 * noise,
            np.zeros((len(self.own), size + states + 1), complex),
            UNKNOWN * np.eye(inputs),
            np.zeros((size + len(self.own), inputs), complex),
        )
        self._filter: Filter = kalman
        self._tune(members, 0)
        sizes = np.array([track.shape for track in members]) @ subspace.reduce.T
        kalman.resonators["power"] = (
            np.square(np.linalg.norm(sizes, axis=1) * self._emphases()) + 1e-100
        )
        kalman.covariance.flat[:: states + 1] = kalman.resonators["power"].repeat(2)
        self._physical_shapes()
        self._states["turn"] = np.exp(1j * kalman.resonators["angle"][: len(self.own)])
        self.run(len(new), NEVER, leader)
        for n, track in enumerate(new):
            track.place(self._states[n : n + 1])
        for track, shape in zip(new, self._physical_shapes(), strict=False):
            track.shape = shape

    def adopt(self) -> None:
        """Take over the tracks from the demodulator before."""
        for n, track in enumerate(self.own):
            track.place(self._states[n : n + 1])

    def run(self, active: int, instants: Floats, leader: Track | None) -> Floats:
        stop, estimates = (
            self._cascade.count >> self._level,
            np.empty((active, len(instants), ESTIMATES)),
        )
        if stop > self._done or len(instants):
            leaders = leader.row if leader else NOBODY
            demodulate(
                self._filter,
                self._states,
                active,
                leaders,
                *self._series(stop),
                self._done,
                instants,
                estimates,
            )
            self._done = stop
        return estimates

    def share(self, reshaped: dict[Track, Complexes]) -> None:
        """Hand the own tracks their shapes. A channel that is left out keeps its value."""
        for n, track in enumerate(self.own):
            if track in reshaped and (own := self.subspace.reduce @ reshaped[track]).any():
                old = self._filter.shapes[n]  # its phase must stay that of the resonator's state
                old[:] = own / np.linalg.norm(own) * np.exp(1j * np.angle(np.vdot(own, old)))
                track.state["shape_variance"] = ANCHORED_SHAPE
        absent = np.isinf(self.subspace.scale)
        for track, shape in zip(self.own, self._physical_shapes(), strict=True):
            if absent.any():
                old, new = self.subspace.reduce @ track.shape, self.subspace.reduce @ shape
                shape[absent] = track.shape[absent] * (
                    np.vdot(old, new) / (np.vdot(old, old).real + 1e-300)
                )
            track.shape = shape

    def retune(self) -> None:
        if self.guests:
            self._tune(self.guests, len(self.own))

    def _tune(self, tracks: list[Track], first: int) -> None:
        resonators = self._filter.resonators[first:]
        values, dampings, variances = np.array(
            [(t.state["now"], t.state["damping"], t.state["variance"]) for t in tracks]
        ).T
        resonators["angle"] = angles = self._scale * np.exp(values)
        resonators["damping"] = dampings = np.maximum(dampings, LEAST_DAMPING)
        resonators["deviation"], resonators["pole"] = (
            np.sqrt(variances),
            np.exp(angles * (1j - dampings)),
        )
        shapes = (
            np.array([self.subspace.plausible(track.shape) for track in tracks])
            @ self.subspace.reduce.T
        )
        self._filter.shapes[first:] = shapes / (np.linalg.norm(shapes, axis=1)[:, None] + 1e-300)

    def _emphases(self) -> Floats:
        turns: Complexes = np.exp(1j * self._filter.resonators["angle"])
        return np.abs(1 - self.subspace.emphasis * turns)

    def _physical_shapes(self) -> Complexes:
        """The own tracks', each as long as its RMS times root two. It renews their gains too."""
        kalman, own = self._filter, slice(len(self.own))
        shapes = kalman.shapes[own] @ self.subspace.lift.T / self._emphases()[own, None]
        self._states["amplitude_gain"] = np.abs(shapes).max(axis=1) / math.sqrt(2)
        physical: Complexes = shapes * np.sqrt(kalman.resonators["power"][own, None])
        return physical

    def _series(self, stop: int) -> tuple[Floats, NDArray[np.int64]]:
        return self._cascade.projected(self._level, self._done - FORCE_LAGS, stop, self._projection)
