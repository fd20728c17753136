"""One watch for each mode and each prediction error: its cells, baseline, chart and alarm."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import astuple, replace
from math import exp, hypot, inf, isnan, log, nan

import numpy as np

from modetrack.alarms import wording
from modetrack.alarms.absence import Absence
from modetrack.alarms.baseline import (
    CONTEXT,
    FEWEST_WINDOWS,
    GUESS,
    LEVEL,
    NOISE,
    SECONDS,
    VALUE,
    Baseline,
    Reference,
    seconds_in,
)
from modetrack.alarms.chart import Chart, Shift
from modetrack.alarms.conditions import Conditions
from modetrack.alarms.latch import RAISE_AFTER, Latch
from modetrack.alarms.seasons import DEFAULT_S, Change
from modetrack.alarms.shapes import ShapeWatch
from modetrack.results import ChannelError, Event, EventKind, Mode, Modes
from modetrack.settings import NamedMode
from modetrack.stage import Checkpoint, Reading
from modetrack_sources.block import Floats
from modetrack_sources.days import DAY_S

WARMING_CYCLES = 80  # a mode's first readings, also after a restart, are biased by a young filter
# Of ln f in one reading. A clean one may not outweigh many others, and a vague one says nothing.
LEAST_SPREAD, MOST_SPREAD = 0.005, 0.2
SHAPE_CELLS = 8  # between looks at a live shape
LONGEST_LULL_S = 300.0  # a longer wait for a reading was an outage
SMALLEST_SHIFT = 0.005  # in ln f; real structures move this much for no reason worth a call
SMALLEST_ERROR_RISE = log(1.5)
TOLERATED_RISE = log(1.3)  # the most that an error counts for, if training had its like
ERROR_NOISE = 0.2**2  # of ln(error) in one cell, if cells were independent; a baseline shows more
ERROR_MEDIAN = 5  # windows; a spike in the samples spoils one or two
FAR_CONTEXT = 4.0  # standard deviations; a daily swing spans 1.4
NEWS = 0.002, 0.1  # in ln f, and as a share: how far a size moves before the alarm says so
MOVED_ON = 4.0  # standard deviations between the live value and the mean since an alarm
SAME_PLACE = 0.025  # as a share of the frequency
LARGEST_EFFECT = 0.5  # in ln f; no weather does more, so the reading is wrong

# With no `baseline_s`, a chart starts after FIRST_S and FIRST_CELLS, and learns for a whole day.
# Until then it cannot know the weather, so only what is quicker than LEVEL_S counts as a shift.
FIRST_S, FIRST_CELLS, LEVEL_S = 300.0, 60, 1200.0


class Watch(ABC):
    """A subject has one alarm, which is on while its chart or its fixed limit says so."""

    mode: int | None = None
    channel: str | None = None

    def __init__(self, columns: int, *, smallest: float, rises_only: bool) -> None:
        self._columns, self._smallest, self._rises_only = columns, smallest, rises_only
        self.alarm, self.alarm_s = "", nan  # why it is on, and since when
        self.limit = Latch()
        self.relearn()

    def relearn(self) -> None:
        self.baseline = Baseline(self._columns)
        self.stranded = False  # its alarm rests on a baseline that nothing is measured against now
        self._level = self._first_s = nan  # the latter of its first cell
        self._level_s = inf  # how much the level has seen
        self.chart = Chart(self._columns, smallest=self._smallest, rises_only=self._rises_only)

    @property
    @abstractmethod
    def subject(self) -> str: ...

    @abstractmethod
    def _describe_baseline(self, reference: Reference) -> str: ...

    @abstractmethod
    def _describe_shift(self, shift: Shift, reference: Reference, now_s: float) -> str: ...

    def event(self, now_s: float, kind: EventKind, detail: str) -> Event:
        return Event(now_s, now_s, kind, f"{self.subject} {detail}", self.mode, self.channel)

    @property
    def is_held_up(self) -> bool:
        return self.chart.out_of_control or self.limit.on

    def standing(self, now_s: float) -> Event:
        """The alarm that is on, at the time when it rose."""
        detail = f"{self.subject} {self.alarm}"
        return Event(self.alarm_s, now_s, "alarm", detail, self.mode, self.channel)

    def clear(self, now_s: float, detail: str) -> list[Event]:
        """End the alarm, if it is on and nothing holds it up."""
        if not self.alarm or self.is_held_up:
            return []
        self.alarm, self.alarm_s = "", nan
        return [self.event(now_s, "alarm_cleared", detail)]

    def checkpoint(self) -> Checkpoint:
        return self.baseline.checkpoint() | {
            "out_of_control": np.array(self.chart.out_of_control),
            "beyond_limit": np.array(self.limit.on),
            "stranded": np.array(self.stranded),
            "calm_cells": np.array(self.chart.calm_cells),
            "alarm": np.array(self.alarm),
            "alarm_s": np.array(self.alarm_s),
            "level": np.array(self._level),
            "first_s": np.array(self._first_s),
        }

    def restore(self, saved: Checkpoint) -> None:
        self.baseline.restore(saved)
        self.chart.out_of_control = bool(saved["out_of_control"])
        self.chart.calm_cells = int(saved["calm_cells"])
        self.limit.on, self.stranded = bool(saved["beyond_limit"]), bool(saved["stranded"])
        self.alarm, self.alarm_s = str(saved["alarm"]), float(saved["alarm_s"])
        self._level, self._first_s = (float(saved.get(key, nan)) for key in ("level", "first_s"))

    def _raise(self, now_s: float, detail: str, conditions: Conditions) -> list[Event]:
        detail += conditions.caveat()
        if not self.alarm:
            self.alarm, self.alarm_s = detail, now_s
        return [self.event(now_s, "alarm", detail)]

    def _chart(
        self, row: Floats, cell_s: float, now_s: float, conditions: Conditions
    ) -> list[Event]:
        baseline, reference, events = self.baseline, self.baseline.reference, []
        learning = not baseline.complete
        sudden_only = learning or (conditions.is_seasonal and self.mode is not None)
        self._first_s = now_s if isnan(self._first_s) else self._first_s
        if reference and sudden_only:
            row[LEVEL] = self._follow_level(row, reference)
        means = self.chart.push(row)
        if reference and (
            shift := self.chart.judge(means, baseline, cell_s, sudden_only=sudden_only)
        ):
            baseline.discard_recent()
            events = self._raise(now_s, self._describe_shift(shift, reference, now_s), conditions)
        if learning and not self.chart.out_of_control:
            baseline.learn(means, cell_s)
            if learned := self._conclude(now_s, conditions):
                seconds = seconds_in(baseline.adopted)
                detail = f"{self._describe_baseline(learned)}, learned over {seconds:.0f} s"
                if not reference and (conditions.is_seasonal or not baseline.complete):
                    self.chart.restart()  # the cells so far have no LEVEL
                events.append(self.event(now_s, "baseline_learned", detail))
        return events

    def _follow_level(self, row: Floats, reference: Reference) -> float:
        if isnan(self._level):
            self._level = float(reference.mean[VALUE])
        if not self.chart.out_of_control:
            compensated = row[VALUE] - row @ reference.slope
            share = row[SECONDS] / (row[SECONDS] + min(self._level_s, LEVEL_S))
            self._level += (compensated - self._level) * share
            self._level_s += row[SECONDS]
        return self._level

    def _conclude(self, now_s: float, conditions: Conditions) -> Reference | None:
        """Return the baseline's fit when it first comes into force, and when it is final."""
        baseline = self.baseline
        seconds, cells = baseline.seconds, baseline.cells
        wanted_s = conditions.baseline_s or DAY_S
        # A mode takes a while to be found, yet its baseline should end when the user was told.
        watched_s = max(seconds, now_s - self._first_s)
        on_time = now_s - conditions.started_s >= wanted_s and watched_s >= wanted_s / 2
        baseline.complete = bool(cells >= FEWEST_WINDOWS) and (on_time or seconds >= wanted_s)
        if not baseline.complete:
            if baseline.reference:
                baseline.grow()
                return None
            if conditions.baseline_s or seconds < FIRST_S or cells < FIRST_CELLS:
                return None
        baseline.adopt(baseline.moments)
        return baseline.reference


class ModeWatch(Watch):
    """Charts the readings of ln f, one to a cell, and holds the live value against fixed limits."""

    def __init__(self, mode: int, first_hz: float, conditions: Conditions) -> None:
        self.mode, self.first_hz = mode, first_hz
        self._warm_after_s = min(WARMING_CYCLES / first_hz, (conditions.baseline_s or inf) / 5)
        self._followed_s, self._seen_s, self._row_s = 0.0, 0.0, -inf
        self._live = Mode(mode, first_hz, inf, 0.0, ())
        self.named: NamedMode | None = None
        columns = VALUE + 1 + len(conditions.context.values)
        super().__init__(columns, smallest=SMALLEST_SHIFT, rises_only=False)

    def relearn(self) -> None:
        super().relearn()
        self.compensation: float | None = None  # times the frequency, gives the compensated one
        self.far_context = False
        self.on_trend = False  # whether the trend's chart has it out of control
        self.shapes, self.absence = ShapeWatch(), Absence()
        self._told, self._onset_s = nan, nan  # the size that the alarm states, and since when
        self._since_alarm, self._shape_s = [0.0, 0.0], -inf  # a weight, and a weighted sum

    @property
    def is_held_up(self) -> bool:
        return super().is_held_up or self.on_trend or self.absence.is_vanished

    def checkpoint(self) -> Checkpoint:
        own = np.array([self.on_trend, self._told, self._onset_s, self._row_s])
        return super().checkpoint() | {"change": own, "absence": np.array(astuple(self.absence))}

    def restore(self, saved: Checkpoint) -> None:
        super().restore(saved)
        if "change" in saved:
            on_trend, self._told, self._onset_s, self._row_s = saved["change"].tolist()
            self.on_trend = bool(on_trend)
        if "absence" in saved:
            *figures, is_vanished = saved["absence"].tolist()
            self.absence = replace(Absence(*figures), is_vanished=bool(is_vanished))

    def attend(
        self, seconds: float, heard: Modes, known: set[int], conditions: Conditions
    ) -> list[Event]:
        """Other modes are heard. A newcomer where this one was is itself under another identity."""
        newcomers = [m for m in heard.modes if m.mode not in known and m.mode != self.mode]
        absence, hz, was_vanished = self.absence, self._live.frequency_hz, self.absence.is_vanished
        own = [mode for mode in heard.modes if mode.mode == self.mode]
        own += [mode for mode in newcomers if abs(mode.frequency_hz / hz - 1) < SAME_PLACE]
        if own or conditions.has_all_sensors:
            share = sum(m.amplitude for m in own) / (sum(m.amplitude for m in heard.modes) + 1e-300)
            absence.add(seconds, hz, share, judged=bool(self.baseline.reference))
        if absence.is_vanished and not was_vanished:
            detail = f"is no longer found at {hz:.4g} Hz although other modes are, "
            detail += wording.before(absence.present_s)
            detail += "".join(
                f"; mode {m.mode} is new at {m.frequency_hz:.4g} Hz" for m in newcomers
            )
            return self._raise(heard.issued_s, detail, conditions)
        return self.clear(heard.issued_s, "is found again") if was_vanished else []

    def take_stretch(
        self, mode: Mode, seconds: float, now_s: float, conditions: Conditions
    ) -> list[Event]:
        """Of a burst, which has no readings."""
        self._live, self._seen_s = mode, now_s
        learns = now_s - conditions.started_s <= (conditions.baseline_s or DEFAULT_S)
        self.shapes.add(
            mode.shape, learn=not self.alarm and (learns or self.shapes.healthy is None)
        )
        reading = Reading(now_s, mode.mode, seconds, log(mode.frequency_hz), 0.0)
        return self._check_limits(reading, conditions, sound=False)

    def take_change(
        self, change: Change, company: str, now_s: float, conditions: Conditions
    ) -> list[Event]:
        """The trend's chart has it out of control, with the modes in `company`."""
        was_on, self.on_trend = self.on_trend, True
        if self.chart.out_of_control or (was_on and not _is_news(change.size, self._told)):
            return []
        self._told, alarm_s = change.size, self.alarm_s if self.alarm else now_s
        detail = (
            f"{wording.change(change.size, change.healthy_hz, compensated=change.compensated)}, "
            f"{wording.since(change.since_s, alarm_s, conditions.epoch_s)}"
            f"{wording.shape(self.shapes.assurance())}{company}"
        )
        return (self._update if self.alarm else self._raise)(now_s, detail, conditions)

    def _update(self, now_s: float, detail: str, conditions: Conditions) -> list[Event]:
        self.alarm = detail + conditions.caveat()
        return [self.event(now_s, "alarm_updated", self.alarm)]

    def _follow_alarm(self, row: Floats, now_s: float, conditions: Conditions) -> list[Event]:
        """The size that raised an alarm is rough. The cells since the last move tell it better."""
        reference, sums, live = self.baseline.reference, self._since_alarm, self._live
        if not (reference and self.chart.out_of_control):
            sums[:] = 0.0, 0.0
            return []
        doubt = MOVED_ON * hypot(live.frequency_std_hz / live.frequency_hz, (sums[0] or 1) ** -0.5)
        has_moved = abs(sums[1] - sums[0] * self._live_size(reference)) > sums[0] * doubt
        keep = 0.0 if has_moved else exp(-row[SECONDS] / LEVEL_S)
        sums[0] = keep * sums[0] + 1 / row[NOISE]
        sums[1] = keep * sums[1] + row @ reference.residual / row[NOISE]
        size, sigma = sums[1] / sums[0], sums[0] ** -0.5
        is_precise = sigma < max(abs(size) / 12, abs(size - self._told) / 4)
        if not (is_precise and _is_news(size, self._told, 1.5 * sigma)):
            return []
        return self._update(now_s, self._describe(size, reference, self.alarm_s), conditions)

    def _live_size(self, reference: Reference) -> float:
        compensated_hz = self._live.frequency_hz * (self.compensation or 1)
        return log(compensated_hz / self._healthy_hz(reference))

    @property
    def subject(self) -> str:
        return f"{self.named.name} (mode {self.mode})" if self.named else f"mode {self.mode}"

    def worth(self) -> tuple[bool, float]:
        """Orders lost modes by what forgetting them would cost."""
        return self.baseline.reference is not None, self._seen_s

    def assume_context(self, channel: int, value: float) -> None:
        """A channel has had its first reading. The cells so far hold a made-up zero for it."""
        self.baseline.assume(CONTEXT.start + channel, value)
        if not self.baseline.complete:
            self.chart.restart()

    def take(self, reading: Reading, live: Mode, conditions: Conditions) -> list[Event]:
        now_s, self._live = reading.issued_s, live
        self._seen_s, self._followed_s = now_s, self._followed_s + reading.seconds
        sound = self._followed_s > self._warm_after_s and reading.information > MOST_SPREAD**-2
        events = self._check_limits(reading, conditions, sound=sound)
        if sound:
            row = self._row(reading, conditions)
            if conditions.trust_modes(now_s, reading.seconds):
                events += self._follow_alarm(row, now_s, conditions)
                events += self._chart(row, reading.seconds, now_s, conditions)
            if not 0 <= now_s - self._shape_s < SHAPE_CELLS * reading.seconds:
                learn = not self.alarm and (
                    not self.baseline.complete or self.shapes.healthy is None
                )
                self._shape_s = now_s
                self.shapes.add(live.shape, learn=learn)
        if self.alarm:
            events += self.clear(now_s, f"is back at {live.frequency_hz:.4g} Hz")
        return events

    def _row(self, reading: Reading, conditions: Conditions) -> Floats:
        # A lull counts as time, or a mode that rings now and then would learn far too long.
        passed_s, self._row_s = reading.issued_s - self._row_s, reading.issued_s
        seconds = passed_s if reading.seconds < passed_s < LONGEST_LULL_S else reading.seconds
        if conditions.is_seasonal and passed_s > LEVEL_S and not self.chart.out_of_control:
            self._level_s = 0.0  # the weather has moved on meanwhile
            self.chart.restart()
        noise = 1 / reading.information + LEAST_SPREAD**2
        value = reading.log_hz - log(self.first_hz)
        row = np.array([1.0, seconds, noise, 0.0, 0.0, value, *conditions.context_values])
        if conditions.context_values and self.baseline.reference:
            self._compensate(row, self.baseline.reference, conditions.stale)
        return row

    def _compensate(self, row: Floats, reference: Reference, stale: list[int]) -> None:
        """Work out the context's effect, and mark in `row` how much of it is a guess."""
        if stale and (len(stale) == len(row[CONTEXT]) or reference.slope[CONTEXT][stale].any()):
            row[CONTEXT], row[GUESS] = reference.mean[CONTEXT], 1.0
            self.compensation, self.far_context = None, False
            return
        # So far out, the regression or the reading may be wrong by the whole correction.
        distance = hypot(*(row @ reference.whiten).tolist()) / FAR_CONTEXT
        self.far_context = distance > 1
        row[GUESS] = distance if self.far_context else 0.0
        effect = float(row @ reference.slope)
        self.compensation = exp(-effect) if abs(effect) < LARGEST_EFFECT else None

    def _check_limits(
        self, reading: Reading, conditions: Conditions, *, sound: bool
    ) -> list[Event]:
        if not self.named and not self.limit.on:
            return []
        low, high = (self.named.min_hz, self.named.max_hz) if self.named else (None, None)
        if self._live.held and (low or high):
            return []  # a repeat of an old value is no evidence, for an alarm or against one
        frequency_hz, low, high = self._live.frequency_hz, low or 0.0, high or inf
        inside_hz = min(frequency_hz - low, high - frequency_hz)
        doubt_hz = 2 * self._live.frequency_std_hz
        beyond = inside_hz < (0 if sound else -doubt_hz)  # a young value is less sure
        well_inside = inside_hz > min(doubt_hz, (high - low) / 4)
        changed = self.limit.update(beyond=beyond, well_inside=well_inside)
        if not (changed and self.limit.on):
            return []
        side, limit_hz = ("below", low) if frequency_hz < low else ("above", high)
        detail = (
            f"is at {frequency_hz:.4g} Hz, {abs(frequency_hz / limit_hz - 1):.1%} {side} its fixed "
            f"limit of {limit_hz:g} Hz, {wording.before(RAISE_AFTER * reading.seconds)}"
        )
        return self._raise(reading.issued_s, detail, conditions)

    def _healthy_hz(self, reference: Reference) -> float:
        return self.first_hz * exp(reference.mean[VALUE])

    def _describe_baseline(self, reference: Reference) -> str:
        text = f"has a baseline of {self._healthy_hz(reference):.4g} Hz"
        if reference.explained_variance:
            return f"{text}, which the context moves by {reference.explained_variance**0.5:.2%} RMS"
        return f"{text}, with no effect of the context seen" if self._columns > VALUE + 1 else text

    def _describe_shift(self, shift: Shift, reference: Reference, now_s: float) -> str:
        size, so_far, live = shift.size, self._live_size(reference), self._live
        # A large step raises its alarm from a mean that still holds cells from before it.
        if so_far / size > 1 and abs(so_far - size) > 2 * live.frequency_std_hz / live.frequency_hz:
            size = so_far
        self._onset_s = now_s - shift.duration_s
        return self._describe(size, reference, now_s)

    def _describe(self, size: float, reference: Reference, alarm_s: float) -> str:
        self._told, compensated = size, bool(reference.explained_variance)
        text = wording.change(size, self._healthy_hz(reference), compensated=compensated)
        if not isnan(self._onset_s):
            text += f", {wording.before(max(alarm_s - self._onset_s, 0.0))}"
        return text + wording.shape(self.shapes.assurance())


class ErrorWatch(Watch):
    """Watches ln(error / expected error), so that a change of excitation level is no shift."""

    def __init__(self, channel: str, max_relative_error: float | None) -> None:
        self.channel, self._most = channel, max_relative_error or inf
        self._recent: deque[float] = deque(maxlen=ERROR_MEDIAN)
        super().__init__(VALUE + 1, smallest=SMALLEST_ERROR_RISE, rises_only=True)

    @property
    def subject(self) -> str:
        return f"the prediction error of {self.channel}"

    def change_predictor(self) -> None:
        """Another model's errors need another baseline, and cannot end this one's alarm."""
        if self.chart.out_of_control:
            self.stranded = True
        else:
            self.relearn()

    def take(
        self, error: ChannelError, seconds: float, now_s: float, conditions: Conditions
    ) -> list[Event]:
        if not 0 < error.relative_error < inf:
            return []
        expected = error.expected_error if 0 < error.expected_error < inf else 1.0
        relative = error.relative_error
        value, reference = log(relative / expected), self.baseline.reference
        if reference and relative <= error.tolerated_error:
            # The baseline may have seen only what is easy to predict.
            value = min(value, reference.mean[VALUE] + TOLERATED_RISE)
        self._recent.append(value)
        if len(self._recent) < ERROR_MEDIAN:
            return []
        value = sorted(self._recent)[ERROR_MEDIAN // 2]
        events = []
        beyond, well_inside = relative > self._most, relative < 0.9 * self._most
        if self.limit.update(beyond=beyond, well_inside=well_inside) and self.limit.on:
            detail = (
                f"is {relative:.1%}, above its fixed limit of {self._most:.1%}, "
                f"{wording.before(RAISE_AFTER * seconds)}"
            )
            events = self._raise(now_s, detail, conditions)
        row = np.array([1.0, seconds, ERROR_NOISE, 0.0, 0.0, value])
        # With no measured force, the error rises as much when the load changes as with damage.
        if not self.stranded and (conditions.forces or self.chart.out_of_control):
            events += self._chart(row, seconds, now_s, conditions)
        if self.alarm:
            events += self.clear(now_s, "is back within its limits")
        return events

    def _describe_baseline(self, reference: Reference) -> str:
        return f"has a baseline of {exp(reference.mean[VALUE]):.2f} times the expected error"

    def _describe_shift(self, shift: Shift, reference: Reference, now_s: float) -> str:
        return (
            f"rose to {exp(shift.size):.1f} times its baseline, {wording.before(shift.duration_s)}"
        )


def _is_news(size: float, told: float, doubt: float = 0.0) -> bool:
    return not abs(size - told) <= max(NEWS[0], NEWS[1] * abs(told), doubt)
