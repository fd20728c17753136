"""The pipeline's last stage: it names modes, compensates them, and raises and clears alarms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from math import inf, isnan, nan

import numpy as np

from modetrack.alarms.baseline import WINDOWS, varied_context, with_context
from modetrack.alarms.conditions import Conditions
from modetrack.alarms.latch import Latch
from modetrack.alarms.migration import VERSION, up_to_date
from modetrack.alarms.names import match_names
from modetrack.alarms.rows import picked
from modetrack.alarms.seasons import Seasons
from modetrack.alarms.watches import ErrorWatch, ModeWatch, Watch
from modetrack.results import Errors, Event, EventKind, Mode, Modes, Result, Trend
from modetrack.settings import NamedMode, StreamSettings
from modetrack.stage import Checkpoint, Layout, Reading, Segment, parts_of, prefixed

BASELINE_GONE = "is no longer judged against its old baseline"
NEW_CONDITIONS: tuple[EventKind, str] = (
    "unfamiliar_context",
    "the conditions are new, so limits are wider until they are learned",
)
KNOWN_CONDITIONS: tuple[EventKind, str] = "familiar_context", "the conditions are familiar"
ROLL_S = 4.0  # between looks for a vanished mode
MOST_MODES = 256  # beyond this, the identity with the least to lose is forgotten; never an alarm


class Alarms:
    """Uses up the readings. Passes results on in order, with names, compensation and alarms."""

    def __init__(self, layout: Layout, settings: StreamSettings) -> None:
        self._layout, self._named = layout, settings.modes
        self._conditions = Conditions(layout, settings.baseline_s)
        self._modes: dict[int, ModeWatch] = {}
        self._errors = {
            channel: ErrorWatch(channel, settings.max_relative_error)
            for channel in layout.responses
        }
        self._tracked: dict[int, Mode] = {}  # the newest live values
        self._errors_s = self._context_s = self._roll_s = -inf
        self._errors_step_s = inf
        self._context_unread = list(range(len(layout.context)))
        self._annotates = bool(settings.modes or layout.context)
        self._restored = self._relearned = False
        self._seasons = Seasons(layout.context, settings.baseline_s)
        self._kept_shapes: Checkpoint = {}
        self._new_conditions, self._has_readings = Latch(), False

    def set_epoch(self, epoch_s: float) -> None:
        self._conditions.epoch_s = epoch_s

    def begin(self, time_s: float) -> None:
        """Start the baseline's time, unless it has started."""
        if isnan(self._conditions.started_s):
            self._conditions.started_s = time_s

    def process(self, segment: Segment | None, results: Sequence[Result | Reading]) -> list[Result]:
        if segment is not None:
            self.begin(segment.origin_s + segment.start / self._layout.rate_hz)
            if self._layout.context:
                self._conditions.context.offer(segment)
        passed: list[Result] = []
        if results and (self._restored or self._relearned):
            passed += self._announce(results[0].issued_s)
        for result in results:
            if isinstance(result, Modes):
                if result.kind == "live":
                    self._note_live(result)
                passed.append(self._annotate(result) if self._annotates else result)
                if result.kind == "live":
                    passed += self._call_roll(result)
                continue
            if isinstance(result, Reading):
                passed += self._watch_reading(result)
                continue
            if isinstance(result, Trend):
                passed += self._watch_trend(result)
                continue
            passed.append(result)
            if isinstance(result, Errors):
                passed += self._watch_errors(result)
            elif isinstance(result, Event):
                self._note_event(result)
        return passed

    def relearn(self) -> None:
        """Forget the baselines, and the alarms that rest on them. Names and fixed limits stay."""
        self._conditions.started_s, self._relearned, self._kept_shapes = nan, True, {}
        self._seasons = Seasons(self._layout.context, self._conditions.baseline_s)
        self._conditions.context.overdue &= set(self._layout.context)
        for watch in self._watches():
            watch.relearn()
            if watch.mode not in self._tracked and watch.channel not in self._layout.responses:
                watch.limit = Latch()  # no evidence would ever end its alarm

    def standing(self) -> list[Event]:
        """The alarms that are on, each at the time when it rose."""
        return [w.standing(w.alarm_s) for w in self._watches() if w.alarm and w.is_held_up]

    def names(self) -> dict[int, str]:
        """By identity. A lost mode keeps its name until another takes it."""
        return {mode: watch.named.name for mode, watch in self._modes.items() if watch.named}

    def unattached_names(self) -> list[NamedMode]:
        taken = {id(watch.named) for watch in self._modes.values()}  # two entries may be equal
        return [named for named in self._named if id(named) not in taken]

    def date(self, raised_s: Mapping[tuple[int | None, str | None], float], else_s: float) -> bool:
        """Give a time, by mode and channel, to alarms saved without one. True if there were any."""
        undated = [watch for watch in self._watches() if watch.alarm and isnan(watch.alarm_s)]
        for watch in undated:
            watch.alarm_s = raised_s.get((watch.mode, watch.channel), else_s)
        return bool(undated)

    def checkpoint(self) -> Checkpoint:
        saved: Checkpoint = {
            "version": np.array(VERSION),
            "windows": WINDOWS,
            "started_s": np.array(self._conditions.started_s),
            "context_channels": np.array(self._conditions.context.names, dtype=str),
            "context_values": np.array(self._conditions.context.values),
            "modes": np.array(list(self._modes), dtype=np.int64),
            "first_hz": np.array([watch.first_hz for watch in self._modes.values()]),
            "channels": np.array(list(self._errors), dtype=str),
        }
        for group, watches in (("mode", self._modes), ("error", self._errors)):
            each = [watch.checkpoint() for watch in watches.values()]
            for key in each[0] if each else ():
                saved[f"{group}.{key}"] = np.array([one[key] for one in each])
        blank = np.full(len(self._layout.responses), nan)
        shapes = [watch.shapes.healthy for watch in self._modes.values()]
        saved["shapes"] = np.array([blank if s is None else s for s in shapes]).reshape(
            len(shapes), len(blank)
        )
        saved["shape_channels"] = np.array(self._layout.responses, dtype=str)
        return saved | prefixed("trend", self._seasons.checkpoint()) | self._kept_shapes

    def restore(self, saved: Checkpoint) -> None:
        """Resume. What was learned of a channel that has gone is kept for its return."""
        saved = up_to_date(saved)
        if not np.array_equal(saved["windows"], WINDOWS):
            raise ValueError("its baselines are of other windows")
        modes, errors = (parts_of(saved).get(group, {}) for group in ("mode", "error"))
        columns = self._restore_context(saved)
        if modes:
            modes["products"] = with_context(modes["products"], columns)
        for row, mode in enumerate(saved["modes"].tolist()):
            self._modes[mode] = ModeWatch(mode, float(saved["first_hz"][row]), self._conditions)
            self._modes[mode].restore(_row(modes, row))
        for row, channel in enumerate(saved["channels"].tolist()):
            if channel not in self._errors and (errors["seconds"][row] or errors["alarm"][row]):
                self._errors[channel] = ErrorWatch(channel, None)
            if channel in self._errors:
                self._errors[channel].restore(_row(errors, row))
        if trend := parts_of(saved).get("trend"):
            self._seasons.restore(trend)
            self._restore_shapes(saved)
        self._rename()
        self._restored = True

    def _restore_shapes(self, saved: Checkpoint) -> None:
        if not self._layout.responses:  # there is no stream yet
            self._kept_shapes = {key: saved[key] for key in ("shapes", "shape_channels")}
            return
        names = saved["shape_channels"].tolist()
        columns = [names.index(name) if name in names else -1 for name in self._layout.responses]
        for watch, shape in zip(
            self._modes.values(), picked(saved["shapes"], columns), strict=True
        ):
            watch.shapes.healthy = shape if np.isfinite(shape).any() else None

    def _restore_context(self, saved: Checkpoint) -> list[int | None]:
        """Returns where each of the context channels lies among the saved ones, if it does."""
        names, values = saved["context_channels"].tolist(), saved["context_values"].tolist()
        varied = (
            compress(names, varied_context(saved["mode.products"])) if len(saved["modes"]) else ()
        )
        absent = tuple(name for name in varied if name not in self._layout.context)
        self._conditions = Conditions(self._layout, self._conditions.baseline_s, absent)
        self._conditions.started_s, context = float(saved["started_s"]), self._conditions.context
        columns = [names.index(name) if name in names else None for name in context.names]
        context.values = [nan if column is None else values[column] for column in columns]
        self._context_unread = np.flatnonzero(np.isnan(context.values)).tolist()
        return columns

    def _watches(self) -> list[Watch]:
        return [*self._modes.values(), *self._errors.values()]

    def _announce(self, now_s: float) -> list[Event]:
        """Say which alarms a new baseline has ended, and which have outlasted a restart."""
        events = []
        for watch in self._watches():
            events += watch.clear(now_s, BASELINE_GONE)
            if watch.alarm and self._restored:
                events.append(watch.standing(now_s))
        self._restored = self._relearned = False
        return events

    def _note_live(self, live: Modes) -> None:
        before, self._tracked = self._tracked, {mode.mode: mode for mode in live.modes}
        if before.keys() != self._tracked.keys():
            self._admit(live)

    def _call_roll(self, live: Modes) -> list[Event]:
        """A mode can be missed only while at least half of the other known ones are heard."""
        if 0 <= (seconds := live.issued_s - self._roll_s) < ROLL_S:
            return []
        self._roll_s = live.issued_s
        known = {m for m, watch in self._modes.items() if watch.baseline.reference}
        heard = replace(live, modes=tuple(mode for mode in live.modes if not mode.held))
        answering = sum(mode.mode in known for mode in heard.modes)
        if not heard.modes or 2 * answering < len(known & self._tracked.keys()) - 1:
            return []
        return [
            event
            for watch in self._modes.values()
            for event in watch.attend(abs(seconds), heard, known, self._conditions)
        ]

    def _watch_reading(self, reading: Reading) -> list[Event]:
        now_s, conditions, events = reading.issued_s, self._conditions, []
        self._has_readings = True
        if self._layout.context and not 0 <= now_s - self._context_s < conditions.tick_s:
            events += self._read_context(now_s)
        if live := self._tracked.get(reading.mode):
            events += self._modes[reading.mode].take(reading, live, conditions)
        return events

    def _watch_trend(self, trend: Trend) -> list[Result]:
        now_s, conditions, watches = trend.issued_s, self._conditions, self._modes
        self.begin(trend.start_s)
        in_alarm = any(watch.chart.out_of_control for watch in watches.values())
        found = self._seasons.take(trend, conditions.started_s, in_alarm=in_alarm)
        names = self.names()
        named = tuple(replace(mode, name=names.get(mode.mode)) for mode in found.trend.modes)
        passed: list[Result] = [replace(found.trend, modes=named)]
        if self._new_conditions.update(beyond=found.is_new, well_inside=not found.is_new):
            kind, detail = NEW_CONDITIONS if found.is_new else KNOWN_CONDITIONS
            passed.append(Event(now_s, now_s, kind, detail))
        is_burst, self._has_readings = not self._has_readings, False
        for mode in (mode for mode in trend.modes if mode.mode in watches):
            watch = watches[mode.mode]
            if is_burst:
                passed += watch.take_stretch(mode, trend.stop_s - trend.start_s, now_s, conditions)
            if mode.mode in found.learned:
                detail = self._seasons.describe(mode.mode)
                passed.append(watch.event(now_s, "baseline_learned", detail))
            if change := found.changes.get(mode.mode):
                others = [m for m in self._seasons.since_s if m != mode.mode and m in watches]
                company = ", ".join(watches[other].subject for other in others)
                company = company and f"; {company} changed too"
                passed += watch.take_change(change, company, now_s, conditions)
            watch.on_trend &= mode.mode in self._seasons.since_s
            passed += watch.clear(now_s, f"is back at {mode.frequency_hz:.4g} Hz")
        return passed

    def _admit(self, live: Modes) -> None:
        for mode in live.modes:
            if mode.mode not in self._modes:
                self._modes[mode.mode] = ModeWatch(mode.mode, mode.frequency_hz, self._conditions)
        lost = [m for m, watch in self._modes.items() if m not in self._tracked and not watch.alarm]
        lost.sort(key=lambda mode: self._modes[mode].worth())
        for identity in lost[: max(len(self._modes) - MOST_MODES, 0)]:
            del self._modes[identity]
        self._rename()

    def _rename(self) -> None:
        first_hz = {mode: watch.first_hz for mode, watch in self._modes.items()}
        names = match_names(self._named, first_hz, self._tracked)
        for mode, watch in self._modes.items():
            watch.named = names.get(mode)

    def _read_context(self, now_s: float) -> list[Event]:
        self._context_s = now_s
        far = any(self._modes[mode].far_context for mode in self._tracked)
        events = self._conditions.read_context(now_s, far=far)
        values = self._conditions.context.values
        for channel in [channel for channel in self._context_unread if not isnan(values[channel])]:
            self._context_unread.remove(channel)
            for watch in self._modes.values():
                watch.assume_context(channel, values[channel])
        return events

    def _annotate(self, result: Modes) -> Modes:
        modes = []
        for mode in result.modes:
            if (watch := self._modes.get(mode.mode)) and (watch.named or watch.compensation):
                mode = Mode(
                    mode.mode,
                    mode.frequency_hz,
                    mode.frequency_std_hz,
                    mode.damping_ratio,
                    mode.shape,
                    watch.compensation and watch.compensation * mode.frequency_hz,
                    watch.named.name if watch.named else None,
                    mode.amplitude,
                    mode.held,
                )
            modes.append(mode)
        return Modes(result.kind, result.time_s, result.issued_s, tuple(modes), result.rpm)

    def _watch_errors(self, errors: Errors) -> list[Event]:
        now_s, conditions = errors.issued_s, self._conditions
        step_s, self._errors_s = abs(errors.time_s - self._errors_s), errors.time_s
        seconds, self._errors_step_s = min(step_s, self._errors_step_s), step_s  # not a gap's
        events = conditions.note_novelty(errors)
        if seconds < inf:
            for error in errors.channels:
                if conditions.trust_error(error.channel):
                    watch = self._errors[error.channel]
                    events += watch.take(error, seconds, now_s, conditions)
        return events

    def _note_event(self, event: Event) -> None:
        if event.kind == "predictor_learned":
            for watch in self._errors.values():
                watch.change_predictor()
        elif event.kind in ("sensor_fault", "sensor_recovered"):
            self._conditions.note_sensor(event)
            # A fault takes a moment to show, and until then it looks like a prediction error.
            for channel, watch in self._errors.items():
                if event.channel == channel or event.channel in self._layout.forces:
                    watch.chart.restart()


def _row(watches: Checkpoint, row: int) -> Checkpoint:
    return {key: values[row] for key, values in watches.items()}
