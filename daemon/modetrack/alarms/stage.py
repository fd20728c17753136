"""The pipeline's last stage: it names modes, compensates them, and raises and clears alarms."""

from collections.abc import Sequence
from math import inf, isnan, nan

import numpy as np

from modetrack.alarms.conditions import Conditions
from modetrack.alarms.names import match_names
from modetrack.alarms.watches import ErrorWatch, ModeWatch, Watch
from modetrack.results import Errors, Event, Mode, Modes, Result
from modetrack.settings import StreamSettings
from modetrack.stage import Checkpoint, Layout, Reading, Segment
from modetrack_sources.errors import InputError

VERSION = 1
BASELINE_GONE = "is no longer judged against its old baseline"
MOST_MODES = 256  # beyond this, the identity with the least to lose is forgotten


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
        self._errors_s = self._context_s = -inf
        self._errors_step_s = inf
        self._context_unread = len(layout.context)
        self._annotates = bool(settings.modes or layout.context)
        self._restored = self._relearned = False

    def process(self, segment: Segment | None, results: Sequence[Result | Reading]) -> list[Result]:
        if segment is not None:
            if isnan(self._conditions.started_s):
                self._conditions.started_s = segment.origin_s + segment.start / self._layout.rate_hz
            if self._layout.context:
                self._conditions.context.offer(segment)
        passed: list[Result] = []
        if results and (self._restored or self._relearned):
            passed += self._announce(results[0].issued_s)
        for result in results:
            if isinstance(result, Modes):
                events = self._note_live(result) if result.kind == "live" else ()
                passed.append(self._annotate(result) if self._annotates else result)
                passed += events
                continue
            if isinstance(result, Reading):
                passed += self._watch_reading(result)
                continue
            passed.append(result)
            if isinstance(result, Errors):
                passed += self._watch_errors(result)
            elif isinstance(result, Event):
                passed += self._note_event(result)
        return passed

    def relearn(self) -> None:
        """Forget the baselines, and the alarms that rest on them. Names and fixed limits stay."""
        self._conditions.started_s, self._relearned = nan, True
        for watch in self._watches():
            watch.relearn()

    def checkpoint(self) -> Checkpoint:
        saved: Checkpoint = {
            "version": np.array(VERSION),
            "started_s": np.array(self._conditions.started_s),
            "context": np.array(self._layout.context, dtype=str),
            "context_values": np.array(self._conditions.context.values),
            "modes": np.array(list(self._modes), dtype=np.int64),
            "first_hz": np.array([watch.first_hz for watch in self._modes.values()]),
            "channels": np.array(list(self._errors), dtype=str),
        }
        for group, watches in (("mode", self._modes), ("error", self._errors)):
            each = [watch.checkpoint() for watch in watches.values()]
            for key in each[0] if each else ():
                saved[f"{group}.{key}"] = np.array([one[key] for one in each])
        return saved

    def restore(self, saved: Checkpoint) -> None:
        """Resume. Other context channels need another regression, so the modes then relearn."""
        if int(saved["version"]) > VERSION:
            raise InputError("These baselines were saved by a newer modetrack. Upgrade it.")
        same_context = tuple(saved["context"].tolist()) == self._layout.context
        if same_context:
            self._conditions.started_s = float(saved["started_s"])
            self._conditions.context.values = saved["context_values"].tolist()
            self._context_unread = int(np.isnan(saved["context_values"]).sum())
        for row, mode in enumerate(saved["modes"].tolist()):
            watch = ModeWatch(mode, float(saved["first_hz"][row]), self._conditions)
            self._modes[mode] = watch
            if same_context:
                watch.restore(_row(saved, "mode.", row))
            else:
                watch.alarm = str(saved["mode.alarm"][row])  # so that its end is announced
        for row, channel in enumerate(saved["channels"].tolist()):
            if channel in self._errors:
                self._errors[channel].restore(_row(saved, "error.", row))
            elif alarm := str(saved["error.alarm"][row]):
                self._errors[channel] = ErrorWatch(channel, None)
                self._errors[channel].alarm = alarm
        self._rename()
        self._restored = True

    def _watches(self) -> list[Watch]:
        return [*self._modes.values(), *self._errors.values()]

    def _announce(self, now_s: float) -> list[Event]:
        """Say which alarms a new baseline has ended, and which have outlasted a restart."""
        events = []
        for watch in self._watches():
            events += watch.clear(now_s, BASELINE_GONE)
            if watch.alarm and self._restored:
                detail = f"is still in alarm from before a restart, when it {watch.alarm}"
                events.append(watch.event(now_s, "alarm", detail))
        self._restored = self._relearned = False
        return events

    def _note_live(self, live: Modes) -> list[Event]:
        before, self._tracked = self._tracked, {mode.mode: mode for mode in live.modes}
        return [] if before.keys() == self._tracked.keys() else self._admit(live)

    def _watch_reading(self, reading: Reading) -> list[Event]:
        now_s, conditions, events = reading.issued_s, self._conditions, []
        if self._layout.context and not 0 <= now_s - self._context_s < conditions.tick_s:
            events += self._read_context(now_s)
        if live := self._tracked.get(reading.mode):
            events += self._modes[reading.mode].take(reading, live, conditions)
        return events

    def _admit(self, live: Modes) -> list[Event]:
        events = []
        for mode in live.modes:
            if mode.mode not in self._modes:
                self._modes[mode.mode] = ModeWatch(mode.mode, mode.frequency_hz, self._conditions)
        lost = [mode for mode in self._modes if mode not in self._tracked]
        lost.sort(key=lambda mode: self._modes[mode].worth())
        for identity in lost[: max(len(self._modes) - MOST_MODES, 0)]:
            if (watch := self._modes.pop(identity)).alarm:
                events.append(watch.event(live.issued_s, "alarm_cleared", "is no longer tracked"))
        self._rename()
        return events

    def _rename(self) -> None:
        first_hz = {mode: watch.first_hz for mode, watch in self._modes.items()}
        names = match_names(self._named, first_hz, self._tracked)
        for mode, watch in self._modes.items():
            watch.named = names.get(mode)

    def _read_context(self, now_s: float) -> list[Event]:
        self._context_s = now_s
        far = any(self._modes[mode].far_context for mode in self._tracked)
        events = self._conditions.read_context(now_s, far=far)
        if self._context_unread:
            unread = sum(map(isnan, self._conditions.context.values))
            if unread < self._context_unread:  # the rows so far hold a made-up zero
                for watch in self._modes.values():
                    if not watch.baseline.complete and not watch.alarm:
                        watch.relearn()
            self._context_unread = unread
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
                )
            modes.append(mode)
        return Modes(result.kind, result.time_s, result.issued_s, tuple(modes))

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

    def _note_event(self, event: Event) -> list[Event]:
        events = []
        if event.kind == "predictor_learned":  # the errors so far were another model's
            for watch in self._errors.values():
                watch.relearn()
                events += watch.clear(event.issued_s, BASELINE_GONE)
        elif event.kind in ("sensor_fault", "sensor_recovered"):
            self._conditions.note_sensor(event)
            # A fault takes a moment to show, and until then it looks like a prediction error.
            for channel, watch in self._errors.items():
                if event.channel == channel or event.channel in self._layout.forces:
                    watch.chart.restart()
        return events


def _row(saved: Checkpoint, prefix: str, row: int) -> Checkpoint:
    return {k.removeprefix(prefix): v[row] for k, v in saved.items() if k.startswith(prefix)}
