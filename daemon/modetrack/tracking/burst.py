"""Identify one short record as a whole, from the long window of each level and with no tracks.

Nothing passes from one burst to the next, so an archive's files can be identified in any order.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from modetrack.conditioning.cascade import Cascade
from modetrack.conditioning.health import SensorHealth
from modetrack.results import RejectedPole
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Means, Segment
from modetrack.tracking.association import sameness
from modetrack.tracking.identifier import FIRST_LONG, Identifier, Pole
from modetrack.tracking.levels import Levels
from modetrack.tracking.recurrence import estimate
from modetrack.tracking.windows import REFILLED
from modetrack_sources.block import Floats

LONGEST_S, OVERRUN = 3600.0, 1.1  # of a stretch of the trend
BRIDGED_S, BRIDGED_SAMPLES = 10.0, (1024, 2**17)
OCTAVE = 0.3 * math.pi  # a pole at a lower angle is left to a coarser level
RINGS_DOWN = 1.5  # time constants within the record; a machine's tone shows fewer
STEADY = "it does not die away, like a machine's tone"


class BurstIdentifier:
    def __init__(self, layout: Layout, settings: StreamSettings) -> None:
        self._layout, self._pins = layout, settings.expert
        band_hz = settings.band_hz or (0.0, math.inf)
        self._levels = Levels(layout.rate_hz, band_hz, settings.expert.level)
        responses = len(layout.responses)
        self._cascade = Cascade(self._levels.used.stop, responses + len(layout.forces), responses)
        self._identifiers = [
            Identifier(self._cascade, level, layout.rate_hz, responses, self._pins, lambda *_: None)
            for level in self._levels.used
        ]

    @property
    def count(self) -> int:
        return self._cascade.count

    @np.errstate(all="ignore")
    def add(self, samples: Floats) -> None:
        """Responses and then forces. NaN marks a missing value."""
        while len(samples):
            wanted = np.require(samples[: REFILLED - self.count % REFILLED], float, ("C", "W"))
            samples = samples[self._cascade.push(wanted) :]
            for identifier in self._identifiers:
                if not self.count % (REFILLED << identifier.level):
                    identifier.gather()

    @np.errstate(all="ignore")
    def poles(self) -> tuple[list[Pole], Floats, list[RejectedPole]]:
        """The modes by frequency, each response's scale (infinite if it is out), and the rest."""
        first, *others = self._identifiers
        usable = [first, *(each for each in others if each.count >= 2 * FIRST_LONG)]
        kept: list[Pole] = []
        rejected: list[RejectedPole] = []
        scale = np.full(len(self._layout.responses), np.inf)
        for identifier in reversed(usable) if first.count >= FIRST_LONG else ():
            identifier.gather()
            if not identifier.subspace:
                continue
            scale, coarser = identifier.subspace.scale, [estimate(pole) for pole in kept]
            own = [
                pole if pole.reason or _rings_down(pole) else replace(pole, reason=STEADY)
                for pole in identifier.present_poles()
                if pole.angle > OCTAVE or identifier is usable[-1]
            ]
            rejected += [
                RejectedPole(math.exp(pole.value), pole.damping, pole.reason)
                for pole in own
                if pole.reason and self._levels.in_band(pole.value, 0.0)
            ]
            kept += [
                pole
                for pole in own
                if not pole.reason
                and not any(sameness(estimate(pole), other, scale) > 0 for other in coarser)
            ]
        inside = (pole for pole in kept if self._levels.in_band(pole.value, 0.0))
        return sorted(inside, key=lambda pole: pole.value), scale, rejected


def _rings_down(pole: Pole) -> bool:
    return pole.damping * pole.angle * pole.samples > RINGS_DOWN


@dataclass(frozen=True, slots=True, eq=False)
class Burst:
    start_s: float
    stop_s: float
    file: str | None
    poles: list[Pole]
    scale: Floats
    rejected: list[RejectedPole]
    context: Floats  # the mean of each channel, or NaN
    faults: dict[str, str]  # of the responses that were faulty at its end


class Bursts:
    """Cuts segments into bursts: at each new file, at each pause, and after LONGEST_S."""

    def __init__(self, layout: Layout, settings: StreamSettings) -> None:
        self._layout, self._settings = layout, settings
        self._identifier: BurstIdentifier | None = None
        self._file: str | None = None
        self._next = 0

    def process(self, segment: Segment, file: str | None, rate_hz: float) -> list[Burst]:
        is_other = (file, rate_hz) != (self._file, self._layout.rate_hz)
        has_paused = segment.start - self._next > bridged_samples(rate_hz)
        bursts = self.finish() if is_other or has_paused else []
        self._file, self._layout = file, replace(self._layout, rate_hz=rate_hz)
        longest = math.ceil(LONGEST_S * OVERRUN * rate_hz)  # a little over makes no second stretch
        while len(segment.responses):
            if self._identifier and segment.start >= self._first + longest:
                bursts += self.finish()
            if not self._identifier:
                self._open(segment)
            head, segment = segment.split(self._first + longest - segment.start)
            self._add(head)
        return bursts

    def finish(self) -> list[Burst]:
        identifier, self._identifier = self._identifier, None
        if not identifier or identifier.count < FIRST_LONG:
            return []
        span = self._start_s, self._start_s + (identifier.count - 1) / self._layout.rate_hz
        poles, scale, rejected = identifier.poles()
        context = self._context.values()
        return [Burst(*span, self._file, poles, scale, rejected, context, self._faults)]

    def _open(self, segment: Segment) -> None:
        layout = self._layout
        self._identifier = BurstIdentifier(layout, self._settings)
        self._first = self._next = segment.start
        self._start_s = segment.origin_s + segment.start / layout.rate_hz
        self._health, self._context = SensorHealth(layout), Means(len(layout.context))
        self._faults: dict[str, str] = {}

    def _add(self, segment: Segment) -> None:
        assert self._identifier
        segment, events = self._health.process(segment)
        for event in events:
            self._faults[channel := event.channel or ""] = event.detail
            if event.kind == "sensor_recovered":
                del self._faults[channel]
        samples = np.hstack([segment.responses, segment.forces])
        lost = np.broadcast_to(np.nan, (segment.start - self._next, samples.shape[1]))
        self._identifier.add(lost)
        self._identifier.add(samples)
        self._context.add(segment.context)
        self._next = segment.start + len(samples)


def bridged_samples(rate_hz: float) -> int:
    """A longer gap is a pause: it ends a stretch, and the windows start afresh."""
    return int(min(max(BRIDGED_S * rate_hz, BRIDGED_SAMPLES[0]), BRIDGED_SAMPLES[1]))
