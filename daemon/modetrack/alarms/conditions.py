"""What may explain a change other than damage: the context, faulty sensors, unfamiliar input."""

from math import inf, isnan, nan

from modetrack.alarms.context import Context
from modetrack.alarms.latch import Latch
from modetrack.results import Errors, Event, EventKind
from modetrack.stage import Layout, shortest_reading_s
from modetrack_sources.days import DAY_S

SETTLING_CELLS = 5  # 40 cycles, in which the tracker adapts to a change of sensors
FAMILIAR = 0.9  # the novelty below which an unfamiliar input has ended


class Conditions:
    """The state of one stream that all its watches share."""

    def __init__(
        self, layout: Layout, baseline_s: float | None, absent: tuple[str, ...] = ()
    ) -> None:
        self.baseline_s = baseline_s
        self.started_s = nan  # when the baseline began
        self.epoch_s = 0.0
        # Over a day or more the weather changes, and what is slow is left to the trend's chart.
        self.is_seasonal = (baseline_s or inf) >= DAY_S
        self.tick_s = shortest_reading_s(baseline_s)
        self.context = Context(layout, absent)
        self.context_values = [0.0] * len(self.context.names)  # 0 for a channel that has had none
        self.stale = self.context.stale()
        self.forces = set(layout.forces)
        self._faulty: set[str] = set()
        self._sensors_changed_s = self._sensors_changed_before_s = -inf
        self._unfamiliar_input, self._unfamiliar_context = Latch(), Latch()
        self._novel = False

    def note_sensor(self, event: Event) -> None:
        if event.kind == "sensor_fault":
            self._faulty.add(event.channel or "")
        else:
            self._faulty.discard(event.channel or "")
        if event.issued_s > self._sensors_changed_s + self.tick_s:
            self._sensors_changed_before_s = self._sensors_changed_s
            self._sensors_changed_s = event.issued_s

    def note_novelty(self, errors: Errors) -> list[Event]:
        novelty, latch = errors.novelty, self._unfamiliar_input
        self._novel = novelty > 1
        if not latch.update(beyond=self._novel, well_inside=novelty < FAMILIAR):
            return []
        kind: EventKind = "familiar_input"
        detail = "the input is like the predictor's training data again"
        if latch.on:
            kind = "unfamiliar_input"
            detail = (
                f"the input is unlike the predictor's training data (novelty {novelty:.2f}), "
                "so errors are not judged; train on such input too, or relearn"
            )
        return [Event(errors.time_s, errors.issued_s, kind, detail)]

    def read_context(self, now_s: float, *, far: bool) -> list[Event]:
        """Bring `context_values` up to `now_s`. `far`: the last ones were unlike a baseline."""
        events = self.context.advance(now_s)
        self.context_values = [0.0 if isnan(value) else value for value in self.context.values]
        self.stale = self.context.stale()
        if self._unfamiliar_context.update(beyond=far, well_inside=not far):
            kind: EventKind = "familiar_context"
            detail = "the context is within the baseline's range again"
            if far:
                kind = "unfamiliar_context"
                detail = "the context is far outside the baseline's range, so limits are wider"
            events.append(Event(now_s, now_s, kind, detail))
        return events

    def trust_modes(self, now_s: float, cell_s: float) -> bool:
        settling_s = SETTLING_CELLS * cell_s
        # A sensor that keeps failing and recovering must not silence the charts for good.
        flapping = self._sensors_changed_s - self._sensors_changed_before_s < 2 * settling_s
        return flapping or not 0 <= now_s - self._sensors_changed_s < settling_s

    @property
    def has_all_sensors(self) -> bool:
        return not self._faulty

    def trust_error(self, channel: str) -> bool:
        return not (self._novel or channel in self._faulty or self._faulty & self.forces)

    def caveat(self) -> str:
        """What an engineer should know before taking an alarm for damage."""
        text = ""
        if out := sorted(self._faulty | self.context.overdue):
            text += f"; measured without {', '.join(out)}"
        if self.forces and self._novel:  # real structures soften as they shake
            text += "; the input is unlike that of healthy times"
        if self._unfamiliar_context.on:
            text += "; the context is far outside the baseline's range"
        return text
