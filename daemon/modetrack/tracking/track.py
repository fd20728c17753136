"""One pole that is being followed: on trial at first, and then a mode or a disturbance."""

import math
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack.tracking import imm
from modetrack.tracking.filtering import CLEAR
from modetrack.tracking.identifier import STRETCH, Pole
from modetrack.tracking.ledger import Ledger
from modetrack.tracking.readings import HEARD
from modetrack.tracking.smoother import smooth
from modetrack.tracking.state import KEPT_READINGS, LOOP, TRACK, UNLED
from modetrack_sources.block import Floats

CONFIRMED = 10.0  # evidence
SELECTION = 8.0  # the evidence that the best of many poles gets by chance
MOST_CREDIT = 17.0  # from a long window; less than confirms it, so that it must be heard too
RESTLESS, RESTLESS_READINGS = 0.3, 128  # of a pole's width, in each third of so many
DRIVEN_SAMPLES = 1536  # in a shorter window, a sweep can leave poles of its own
LEAP = 0.05  # in ln f; a pole further from a masked mode is of the sweep's harmonics
SHAPE_VARIANCE = 0.006
FIRST_DAMPING = 1e-3, 0.08  # a short window overstates it, and a rough one may find none


class Role(Enum):
    TRIAL = "on trial"
    MODE = "a mode"
    TONE = "a machine's tone"
    OUTSIDE = "outside the band"


class Track:
    def __init__(self, level: int, pole: Pole, born: int) -> None:
        """It is followed from the position `born`."""
        self.shape, self.born, self.role, self.identity = pole.shape, born, Role.TRIAL, 0
        self.driven = pole.driven and pole.vouched and pole.samples > DRIVEN_SAMPLES
        self.suspect = False  # it may be a mode that has a track, and is moving
        self.shown = pole.long and pole.vouched  # by a long window, so that its shape is sure
        self.rough = not pole.long  # at birth
        self.inherited = False  # its identity is that of a remembered mode
        self._pinned_samples = 0
        self.damping_offset = 0.0  # from its own damping to that of the long window
        self.place(np.zeros(1, TRACK))
        state, damping = self.state, min(max(pole.damping, FIRST_DAMPING[0]), FIRST_DAMPING[1])
        imm.start(state["bank"], pole.value, pole.deviation**2, pole.calm_cycles, damping)
        state["value"] = state["now"] = pole.value
        state["position"] = state["sure_at"] = born
        state["variance"], state["damping_information"] = pole.deviation**2, pole.deviation**-2
        state["damping"], state["shape_variance"] = damping, SHAPE_VARIANCE
        state["amplitude"] = np.abs(pole.shape).max() / math.sqrt(2)
        state["vouched"], state["usual_snr"] = pole.vouched, CLEAR
        state["anchored"] = pole.is_firm
        state["evidence"] = pole.vouched * min(pole.evidence / 4, MOST_CREDIT) - SELECTION
        self.move_to(level)
        self.change_leader(born, leads=False)
        self.ledger = Ledger(born, state)
        self._settling = np.array([state["bank"]])  # the forward bank of the smoother,
        self._settled_count, self._settled_position = 0, float(born)  # and how far it has come

    @property
    def value(self) -> float:
        return float(self.state["value"])

    @property
    def centre(self) -> float:
        """The value's recent mean."""
        return float(self.state["bank"]["centre"])

    @property
    def deviation(self) -> float:
        return math.sqrt(self.state["variance"])

    @property
    def damping(self) -> float:
        return float(self.state["damping"]) + self.damping_offset

    @property
    def damping_deviation(self) -> float:
        return float(self.state["damping_information"] ** -0.5)

    @property
    def held(self) -> bool:
        return bool(self.state["snr"] < HEARD)

    @property
    def is_evident(self) -> bool:
        """Whether other levels should take it out of what they hear."""
        return self.role is not Role.TRIAL or (
            not self.suspect and self.state["evidence"] > CONFIRMED
        )

    @property
    def seat(self) -> tuple[int, bool]:
        """Its level, and whether it is on trial in a filter apart, where it can rob no mode."""
        return self.level, self.suspect and self.role is Role.TRIAL

    @property
    def is_unproven_heir(self) -> bool:
        return self.inherited and not self.shown

    def yields_to(self, other: "Track") -> bool:
        """Whether its identity may pass to a track that is like what is remembered of it."""
        return (self.held and not self.driven) or (self.is_unproven_heir and other.shown)

    def place(self, row: NDArray[Any]) -> None:
        """Its state lives in a row of its demodulator's array."""
        self.row, self.state = row, row[0]

    def move_to(self, level: int) -> None:
        self.level, self.state["loop"] = level, np.zeros((), LOOP)
        self.state["loop"]["tuned"], self.state["loop"]["gain"] = self.value, 1

    def is_restless(self, pole: Pole) -> bool:
        """Whether its newest values scatter more than a pole so narrow allows."""
        values = self.readings(int(self.state["count"]) - RESTLESS_READINGS)["filtered"]
        scatter = min(map(np.std, np.array_split(values, 3))) if len(values) > 16 else 0
        return bool(scatter > RESTLESS * (abs(pole.damping) + FIRST_DAMPING[0] * 3))

    def awaits(self, pole: Pole) -> bool:
        """Whether an input masks it, and this window is longer than the last that told it."""
        is_near = abs(pole.value - self.value) < LEAP
        return pole.driven and self.held and is_near and pole.samples > self._pinned_samples

    def pin(self, pole: Pole) -> None:
        """Start again from a long window's pole. It was hearing a neighbour's beat, or noise."""
        state = self.state
        imm.start(
            state["bank"],
            pole.value,
            pole.variance,
            pole.calm_cycles,
            max(pole.damping, FIRST_DAMPING[0]),
        )
        state["value"], state["variance"] = pole.value, pole.variance
        state["slope"] = state["pace"] = state["usual_pace"] = 0
        self.ledger.pin(pole.value)
        self._pinned_samples = min(pole.samples, STRETCH // 4)

    def change_leader(self, position: int, *, leads: bool) -> None:
        state = self.state
        state["cursor"], state["led"], state["following"], state["leads"] = 0, UNLED, 0, leads
        self._course, self._led_from = np.empty((0, 3)), position

    def readings(self, first: int = 0) -> NDArray[Any]:
        """Those that are kept, from number `first` on."""
        count = int(self.state["count"])
        numbers = np.arange(max(first, count - KEPT_READINGS), count)
        readings: NDArray[Any] = self.state["readings"].take(numbers, mode="wrap")
        return readings

    def extent(self, since: float) -> tuple[float, float]:
        """The lowest and highest value since a position."""
        kept = self.state["readings"][: self.state["count"]]
        values = kept["filtered"][kept["position"] >= since]
        return values.min(initial=self.value), values.max(initial=self.value)

    def settle(self, instants: Floats, rate_hz: float, leader: "Track | None") -> Floats:
        """Value, variance, amplitude and held at past positions, each later than any before."""
        readings, banks = self.readings(self._settled_count), np.empty(len(instants) + 3, imm.BANK)
        self._settled_count, banks[:1] = int(self.state["count"]) - len(readings), self._settling
        course = leader._course if leader and leader is not self else self._course[:0]
        estimates, used = smooth(
            banks,
            readings,
            self._settled_position,
            instants,
            rate_hz,
            course,
            self.state["amplitude"],
        )
        self._settling[:] = banks[:1]
        if used:
            self._settled_count += used
            self._settled_position = float(readings["position"][used - 1])
        if leader is self:
            course = np.column_stack([instants, estimates[:, :2]])[instants > self._led_from]
            self._course = np.vstack([self._course[-KEPT_READINGS:], course])
        return estimates
