"""Find the poles of one level of the cascade, in two windows of the ridge FS-TAR model.

The recent window has the slope and few lags, and finds what is new or moves fast. The long one has
many lags and a reduced rank, and finds weak and close modes. It starts again after each stretch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from modetrack.conditioning.cascade import KEPT, Cascade
from modetrack.modal.poles import Complexes
from modetrack.modal.realisation import Predictor, Realisation, Regression
from modetrack.settings import Expert
from modetrack.tracking.memory import Memory
from modetrack.tracking.subspace import Subspace, choose_subspace
from modetrack.tracking.windows import REFILLED, LongWindow, RecentWindow

FIRST, FIRST_LONG, STRETCH = 24, 256, 2**15  # samples before each window's first fit, and its last
LOWEST_ANGLE, HIGHEST_ANGLE, TOP_ANGLE = 0.1 * math.pi, 0.8 * math.pi, 0.95 * math.pi
MOST_DAMPING = 0.15
WINDOW, YOUNG = 256, 200  # samples in the recent window, and until which it is rough
PROMINENCE, CONTRAST = 3.0, 12.0  # more than the ripple of a model of coloured noise
NARROW, BROAD, FEW_LAGS = 0.0075, 0.06, 8  # no filter's edge is as narrow; many are as broad
LEAKED = 1e-4  # of the strongest pole's power, which the changing weights can spread about
DRIVEN = 0.6  # evidence a sample; the poles of a force's edges and distortion have less
FIRM_CYCLES, FIRM_DAMPING = 50, 0.04
UNSEEN = 0.004  # in ln f: what a remembered mode has likely moved


@dataclass(slots=True, eq=False)
class Pole:
    value: float  # ln f of the damped frequency
    angle: float  # radians a sample
    damping: float
    shape: Complexes  # over the responses, in their units, as long as its RMS times root two
    whole_shape: Complexes  # with the part that lies outside the level's components
    samples: int  # in its window
    deviation: float  # of where the mode is now
    calm_cycles: float = 0.0  # for which it is known to have kept within its width
    variance: float = math.inf  # the Cramer-Rao bound on its value, and on its damping
    evidence: float = 0.0  # the log-likelihood ratio to the best that noise gives
    long: bool = False
    driven: bool = False  # a measured input shows it so well that it need not be heard
    vouched: bool = False  # it is known to be more than noise
    taken: bool = False  # by a track
    doubled: bool = False  # it lies where a track has been
    reason: str = ""  # why it is not taken for a mode

    @property
    def is_firm(self) -> bool:
        """Whether it shows that its mode has hardly moved for long."""
        return self.calm_cycles > FIRM_CYCLES and self.damping < FIRM_DAMPING


@dataclass(slots=True)
class Search:
    fitted: bool = False
    afresh: bool = False  # it is the first since the start or an alert
    recent: list[Pole] = field(default_factory=list)
    long: list[Pole] = field(default_factory=list)


class Identifier:
    """Positions here count its level's samples. `close` gets the poles of each whole stretch."""

    def __init__(
        self,
        cascade: Cascade,
        level: int,
        rate_hz: float,
        responses: int,
        pins: Expert,
        close: Callable[[int, list[Pole]], None],
    ) -> None:
        self.level, self.rate_hz = level, rate_hz / 2**level
        self.subspace: Subspace | None = None
        self.predictor: Predictor | None = None  # of the recent window
        self.poles: list[Pole] = []  # of its last search
        self.due = FIRST
        self.stretch_start = self._since = self._subspace_due = self._search_due = 0
        self._cascade, self._responses, self._pins, self._close = cascade, responses, pins, close
        self._recent: RecentWindow | None = None
        self._long: LongWindow | None = None
        self._long_due, self._absent, self._afresh = float(FIRST_LONG), b"", True

    @property
    def count(self) -> int:
        return self._cascade.count >> self.level

    @property
    def age(self) -> int:
        return self.count - self._since

    def alert(self) -> None:
        """Start the recent window again, since what came before is no guide."""
        if self.age > 2 * FIRST:
            self._since, self._recent, self._afresh = self.count, None, True
            self._subspace_due = self._search_due = self.count + FIRST
            self.due = min(self.due, self._search_due)

    def run(self, patience: float) -> Search:
        """Take in the new samples. A search is due within `patience` of the stream's samples."""
        count, search = self.count, Search()
        if count >= self._search_due:
            self._review_subspace()
            wait = self.age // (4 if self.age < FIRST_LONG else 2)
            wait = min(max(wait, FIRST // 4), max(int(patience) >> self.level, FIRST_LONG))
            grid = (
                2 ** int(math.log2(wait)) if self.age > FIRST_LONG else 1
            )  # so levels wake together
            self._search_due = (count + wait) // grid * grid
            search = self._search_recent()
        self.due = min(self._search_due, count // REFILLED * REFILLED + REFILLED)
        if self.subspace and count >= FIRST_LONG and not self._pins.window_s:
            if not self._long:
                self.stretch_start = max(self.stretch_start, count - REFILLED)
                self._long = LongWindow(
                    self._cascade, self.level, self.subspace, self._pins, self.stretch_start
                )
            self._long.extend(self.predictor)
            if self._long.count >= self._long_due:
                self._long_due = min(
                    self._long.count * (1.3 if self.subspace.inputs else 2), STRETCH
                )
                search.long = self._long_poles(self._long)
            if self._long.count >= STRETCH:
                self._end_stretch(search.long)
        return search

    def gather(self) -> None:
        """In place of `run`: fill one long window from the first sample on, and search nothing.

        It is due every REFILLED samples.
        """
        if not self._long:
            self._review_subspace()
        if self.subspace and (self._long or self._fit_recent()):
            start = max(self.count - REFILLED, 0)
            self._long = self._long or LongWindow(
                self._cascade, self.level, self.subspace, self._pins, start
            )
            self._long.extend(self.predictor, centred=True)

    def present_poles(self) -> list[Pole]:
        """Those of the long window, brought up to now on a copy."""
        return self._long_poles(self._long.extended(self.predictor)) if self._long else []

    def recalled(self, memory: Memory) -> Pole | None:
        """A remembered mode as a pole, if this level can hear it."""
        assert self.subspace
        known = self.subspace.plausible(memory.shape)
        angle, own = (
            2 * math.pi * math.exp(memory.value) / self.rate_hz,
            self.subspace.reduce @ known,
        )
        if not (self._hears(angle) and own.any()):
            return None
        along = (
            self._cascade.recent(self.level, FIRST)[:, : self._responses]
            @ self.subspace.reduce.T
            @ own.conj()
        )
        shape = known * (np.std(along) / np.vdot(own, own).real)
        deviation = math.hypot(memory.deviation, UNSEEN)
        calm_cycles = 100 / (1 + (deviation / 0.01) ** 4)  # if it was calm then
        return Pole(
            memory.value,
            angle,
            memory.damping,
            shape,
            shape,
            self.age,
            deviation,
            calm_cycles,
            vouched=True,
        )

    def shows_peak(self, value: float, shape: Complexes, damping: float) -> bool:
        """While the recent window is too short to show one, a shape that stands out will do."""
        if not (self.predictor and self.subspace):
            return False
        own = (self.subspace.reduce @ shape)[: len(self.predictor.covariance)]
        angle = 2 * math.pi * math.exp(value) / self.rate_hz
        if self.age < YOUNG and self.predictor.contrast(angle, own) > CONTRAST:
            return True
        least = PROMINENCE * (1.5 + 2 * FIRST / (self.age + 1))  # few samples make peaks by chance
        return damping < BROAD and self.predictor.prominence(angle, own) > least

    def _hears(self, angle: float) -> bool:
        return LOWEST_ANGLE < angle < (HIGHEST_ANGLE if self.level else TOP_ANGLE)

    def _review_subspace(self) -> None:
        count, made_up = self.count, self._cascade.made_up[self.level]
        absent = (made_up[(count - 1) % KEPT] > 0.9).tobytes()
        if count < self._subspace_due and absent == self._absent and self.subspace:
            return
        self._absent, self._subspace_due = absent, count + min(self.age, STRETCH // 4)
        recent = np.arange(count - min(self.age, REFILLED), count) % KEPT
        present = self.subspace if count > 2 * FIRST_LONG else None
        samples = self._cascade.samples[self.level][recent]
        samples[:, self._cascade.measured :] = 0
        chosen = choose_subspace(samples, made_up[recent], self._responses, present)
        if chosen and chosen is not self.subspace:
            if self._long and self._long.count > REFILLED:
                self._end_stretch(self._long_poles(self._long))
                self._long_due = REFILLED
            self.subspace, self.predictor, self._recent, self._long = chosen, None, None, None

    def _end_stretch(self, poles: list[Pole]) -> None:
        self._close(self.level, poles)
        self._long, self.stretch_start, self._long_due = None, self.count, STRETCH

    def _fit_recent(self) -> Regression | None:
        if not self.subspace:
            return None
        if not self._recent:
            window = max(self._pins.window_s * self.rate_hz, 4.0) if self._pins.window_s else WINDOW
            self._recent = RecentWindow(
                self._cascade, self.level, self.subspace, self._pins, self._since, window
            )
        if regression := self._recent.fit():
            self.predictor = regression.predictor(self._recent.power)
        return regression

    def _search_recent(self) -> Search:
        if not ((regression := self._fit_recent()) and self._recent):
            return Search()
        self.poles = self._screen(regression.companion(), regression, self._recent.power)
        afresh, self._afresh = self._afresh, False
        return Search(True, afresh, self.poles)

    def _long_poles(self, window: LongWindow) -> list[Pole]:
        if not (regression := window.fit()):
            return []
        found = regression.realise(window.cross_moment(regression.rows))
        poles = self._screen(found, regression, window.power, long=True)
        predictor, reduce = regression.predictor(1.0), window.subspace.reduce
        rough = regression.rows.past < FEW_LAGS
        faint = LEAKED * window.power * np.square(np.abs(found.shapes)).sum(axis=1).max(initial=0)
        for pole in poles:
            doubted = not pole.reason and (pole.damping > NARROW or rough or window.subspace.inputs)
            if doubted and predictor.prominence(pole.angle, reduce @ pole.shape) < PROMINENCE * (
                1 + rough
            ):
                pole.reason = "it makes no peak"
            clear = pole.evidence > DRIVEN * pole.samples and pole.damping > 0 and not rough
            pole.driven = bool(window.subspace.inputs and clear)
            sure = (
                pole.samples > 2 * FIRST_LONG and np.linalg.norm(reduce @ pole.shape) ** 2 > faint
            )
            pole.vouched = bool(sure and (pole.driven or not window.subspace.inputs))
        return poles

    def _screen(
        self, found: Realisation, fit: Regression, power: float, *, long: bool = False
    ) -> list[Pole]:
        assert self.subspace
        shapes = math.sqrt(power) * found.shapes @ self.subspace.lift[:, : fit.rows.size].T
        roots, poles, count = np.log(found.poles).tolist(), [], int(fit.count)
        wholes = shapes if found.other_shapes is None else math.sqrt(power) * found.other_shapes
        for root, shape, whole, correlation in zip(
            roots, shapes, wholes, found.correlations.tolist(), strict=True
        ):
            angle, damping = root.imag, -root.real / root.imag
            if not (
                self._hears(angle)
                and abs(damping) < 3 * MOST_DAMPING
                and 0 < np.abs(shape).max() < 1e150
            ):
                continue
            value = math.log(angle * self.rate_hz / (2 * math.pi))
            deviation = math.hypot(0.2 / math.sqrt(max(count, 100)), 0.4 * damping)
            poles.append(
                pole := Pole(value, angle, damping, shape, whole, count, deviation, long=long)
            )
            pole.calm_cycles = long * count * angle / (2 * math.pi)
            pole.variance = max(damping, 1 / count) / (count * angle * correlation**2 + 1e-9)
            pole.variance *= 1 + (REFILLED / count) ** 2  # a short window is mostly its edges
            pole.evidence = count * math.log((1 - found.edge**2) / max(1 - correlation**2, 1e-9))
            if abs(damping) > (MOST_DAMPING if long else 2 * MOST_DAMPING):
                pole.reason = "it is too heavily damped"
            elif correlation < found.edge:
                pole.reason = "it stands no higher than noise does"
        return sorted(poles, key=lambda pole: -pole.evidence)
