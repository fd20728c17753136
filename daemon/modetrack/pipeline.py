"""One stream's whole flow, from blocks of samples to results. It does no I/O and reads no clock."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from modetrack.alarms import Alarms
from modetrack.alarms.shaking import Shaking
from modetrack.conditioning.columns import Columns
from modetrack.conditioning.continuity import Admitted, Continuity, Stretch, without_first
from modetrack.conditioning.health import SensorHealth
from modetrack.conditioning.rhythm import Rhythm
from modetrack.conditioning.rotor import with_speed
from modetrack.conditioning.station import Station
from modetrack.memory import Memory
from modetrack.pbp import Model, PredictionMonitor, check_fit
from modetrack.results import Event, Modes, Result, TableMode
from modetrack.roles import assign_roles
from modetrack.settings import NamedMode, StreamSettings
from modetrack.stage import Checkpoint, Layout, Reading, Segment, check_size, prefixed
from modetrack.tracking import Tracker
from modetrack.tracking.burst import Burst, Bursts
from modetrack.tracking.spans import Spans
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.limits import MAX_CHANNELS

# A channel that blocks lack counts as missing. After this long, the stages do without it.
ABSENT_S, ABSENT_CONTEXT_S = 30.0, 4 * 3600.0
NO_CHANNELS = Layout(1.0, ())


class Pipeline:
    """Tracks the modes of one stream and scores its responses against a predictor.

    Give `process` either `Block`s, or plain (time, channel) arrays after stating `rate_hz` and,
    if you like, the `columns`' names. Other keywords are fields of `StreamSettings`. How the
    samples are cut into blocks does not change the results.
    """

    def __init__(
        self,
        settings: StreamSettings | None = None,
        *,
        model: Model | None = None,
        rate_hz: float | None = None,
        columns: Sequence[str] = (),
        **overrides: Any,
    ) -> None:
        self.settings = StreamSettings.model_validate({**dict(settings or {}), **overrides})
        self.slowdown = 1  # under overload, update this many times less often
        self.epoch_s = 0.0  # the Unix time at which `time_s` is zero, for the dates in alarms
        self.station: Station | None = None  # context that has a clock of its own
        self.continuity = Continuity()
        self._model = model
        self._rate_hz, self._columns, self._array_index = rate_hz, tuple(columns), 0
        self._stages: _Stages | None = None
        self._memory = Memory({})

    @property
    def layout(self) -> Layout | None:
        """The rate and the channels' roles, once a block has shown them."""
        return self._stages.layout if self._stages else None

    @property
    def is_blind(self) -> bool:
        """Whether every response is faulty."""
        return self._stages is not None and self._stages.health.all_faulty

    def alarms(self) -> list[Event]:
        """The alarms that are on, each at the time when it rose. It needs no samples."""
        return (self._stages.alarms if self._stages else self._idle_alarms()).standing()

    def table(self, last_s: float = np.inf) -> list[TableMode]:
        """The modal table, by frequency: of the whole record after `finish`, or its last seconds.

        It starts anew when the rate or the channels change for good, so its shapes are always
        those of `layout.responses`. It changes no result, but is too slow to call for each block.
        """
        if not last_s > 0:
            raise InputError(f"last_s is {last_s}. Give a positive number of seconds.")
        if not self._stages:
            return []
        names = self._stages.alarms.names()
        return [replace(m, name=names.get(m.mode)) for m in self._stages.tracker.table(last_s)]

    def unattached_names(self) -> list[NamedMode]:
        """The names in the settings that no mode has taken, and whose limits so guard nothing."""
        return (self._stages.alarms if self._stages else self._idle_alarms()).unattached_names()

    def process(self, block: Block | ArrayLike, *, arrived_s: float = 0.0) -> list[Result]:
        """Take in samples and return what is new. `arrived_s` dates a run that has no `time_s`."""
        block = _checked(block) if isinstance(block, Block) else self._as_block(block)
        return self._take(self.continuity.admit(block, arrived_s))

    def analyse(self, stretch: Stretch) -> list[Result]:
        """The half of `process` that follows `continuity.admit`."""
        block, stages = stretch.block, self._stages
        if stages is None or not stages.accept(stretch) or self._has_new_context(stages):
            results = self._rebuild(block)
            return results + self.losses(stretch.time_s()) + self.analyse(stretch)
        if (left := stages.waits_until - stretch.start) >= len(block.samples):
            return stages.process(stretch, self.slowdown)
        left = max(0, int(left))
        head = replace(stretch, block=replace(block, samples=block.samples[:left]))
        results = stages.process(head, self.slowdown) if left else []
        stages.waits_until = np.inf
        with suppress(InputError):  # if the settings need the channel, it stays a missing one
            results += self._rebuild(block)
        rest = Stretch(without_first(block, left), stretch.start + left, stretch.origin_s)
        return results + self.analyse(rest)

    def layout_for(self, block: Block) -> Layout:
        """The roles that this block's own channels would get."""
        trained = self._model.layout if self._model else None
        return assign_roles(block.rate_hz, block.channels, block.units, self.settings, trained)

    def take_burst(self, burst: Burst, layout: Layout) -> list[Result]:
        """Take in a burst that `Bursts` has identified elsewhere, in place of its samples."""
        results = []
        if not self._stages or self._stages.own_layout != layout:
            results = self._start_stages((), layout)
        assert self._stages
        return results + self._stages.take_burst(burst)

    def finish(self) -> list[Result]:
        """Return the results still owed when a file ends or a stream falls silent."""
        return self._take(self.continuity.flush()) + self.settle()

    def settle(self) -> list[Result]:
        """The half of `finish` that follows `continuity.flush`."""
        return self._stages.finish() if self._stages else []

    def relearn(self) -> None:
        """Learn the alarm baselines, and a predictor that no file supplied, again from now."""
        if self._stages:
            self._stages.relearn()
        else:
            (alarms := self._idle_alarms()).relearn()
            self._memory.keep("alarms", alarms.checkpoint())
            self._memory.keep("monitor", {})

    def checkpoint(self) -> Checkpoint:
        """What must outlast a restart: identities, baselines, the learned model, the count."""
        if self._stages:
            self._stages.leave_in(self._memory)
        return self._memory.checkpoint() | prefixed("continuity", self.continuity.checkpoint())

    def restore(self, checkpoint: Checkpoint, earlier: Iterable[Event] = ()) -> None:
        """Resume from `checkpoint`. Call it before the first block.

        `earlier` events fill in what it may lack: the mode numbers in use, and when alarms rose.
        """
        self._memory = memory = Memory(checkpoint)
        self.continuity = memory.resume("continuity", Continuity)
        memory.parts.pop("continuity", None)
        raised_s = {}
        for event in earlier:
            memory.next_mode = max(memory.next_mode, 1 + (event.mode or 0))
            if event.kind == "alarm":
                raised_s[event.mode, event.channel] = event.time_s
        if (alarms := self._idle_alarms()).date(raised_s, else_s=self.continuity.time_s or 0.0):
            memory.keep("alarms", alarms.checkpoint())
        if memory.must_relearn:
            self.relearn()

    def losses(self, now_s: float) -> list[Result]:
        """Say, once, which parts of the checkpoint were of no use. `process` returns these too."""
        details, self._memory.losses = self._memory.losses, []
        return [Event(now_s, now_s, "checkpoint_unusable", detail) for detail in details]

    def _take(self, admitted: Admitted) -> list[Result]:
        results: list[Result] = []
        for item in admitted:
            results += [item] if isinstance(item, Event) else self.analyse(item)
        return results

    def _rebuild(self, block: Block) -> list[Result]:
        """Start stages for this rate and these channels, and return what the old ones owed."""
        return self._start_stages(block.channels, self.layout_for(block))

    def _has_new_context(self, stages: "_Stages") -> bool:
        return bool(self.station and not {*self.station.channels} <= {*stages.layout.context})

    def _start_stages(self, channels: tuple[str, ...], own_layout: Layout) -> list[Result]:
        layout = self.station.added_to(own_layout) if self.station else own_layout
        check_size(layout)
        check_fit(self._model, layout)
        results = []
        if self._stages:
            results = self._stages.finish()
            self._stages.leave_in(self._memory)
            self._stages = None
        self._memory.follow_renaming(layout)
        self._stages = _Stages(
            channels, own_layout, layout, self.settings, self._model, self._memory
        )
        self._stages.station = self.station
        self._stages.alarms.set_epoch(self.epoch_s)
        return results

    def _idle_alarms(self) -> Alarms:
        return self._memory.resume("alarms", lambda: Alarms(NO_CHANNELS, self.settings))

    def _as_block(self, array: ArrayLike) -> Block:
        if self._rate_hz is None:
            raise InputError("An array needs a sample rate. Use Pipeline(rate_hz=...).")
        samples = np.asarray(array, dtype=float)
        samples = samples.reshape(-1, 1) if samples.ndim < 2 else samples
        if not self._columns and samples.shape[1] > MAX_CHANNELS:
            raise InputError(
                f"The array has shape {samples.shape}; (time, channel) is needed, with at most "
                f"{MAX_CHANNELS:,} channels. Transpose it, or pick fewer."
            )
        self._columns = self._columns or tuple(f"ch{i + 1}" for i in range(samples.shape[1]))
        block = _checked(Block(samples, self._rate_hz, self._columns, self._array_index))
        self._array_index += len(samples)
        return block


class _Stages:
    """The stages for one rate and channel list."""

    def __init__(
        self,
        channels: tuple[str, ...],
        own_layout: Layout,
        layout: Layout,
        settings: StreamSettings,
        model: Model | None,
        memory: Memory,
    ) -> None:
        self.layout, self.own_layout = layout, own_layout  # the latter lacks the station's channels
        self.station: Station | None = None
        self.health, self._shaking = SensorHealth(layout), Shaking(layout)
        self.tracker = memory.resume("tracker", lambda: Tracker(layout, settings))
        self.monitor = memory.resume("monitor", lambda: PredictionMonitor(layout, settings, model))
        self.alarms = memory.resume("alarms", lambda: Alarms(layout, settings))
        self.waits_until = np.inf  # the position up to which absent channels may come back
        self._channels, self._offered = channels, tuple[str, ...]()
        self._has_modes = False
        self._spans, self._bursts = Spans(layout), Bursts(own_layout, settings)
        # A predictor that the user supplied needs every sample.
        self._rhythm = Rhythm(layout.rate_hz, False if model else settings.bursts)
        self._faults: dict[str, str] = {}  # of the last burst

    def accept(self, stretch: Stretch) -> bool:
        """Whether these samples suit the rate, and have the same channels or some of them."""
        offered, layout = stretch.block.channels, self.own_layout
        is_whole = stretch.block.file and self._rhythm.stated is not False
        if stretch.block.rate_hz != layout.rate_hz and not is_whole:  # each file has its own
            return False
        if offered == self._offered:
            return True
        if tuple(filter(set(offered).__contains__, self._channels)) != offered:
            return False
        roles = layout.responses, layout.forces, layout.context
        self._offered, self._columns = offered, [Columns(role, among=offered) for role in roles]
        waits_s = zip((ABSENT_S, ABSENT_S, ABSENT_CONTEXT_S), self._columns, strict=True)
        wait_s = min((wait_s for wait_s, columns in waits_s if columns.absent), default=np.inf)
        self.waits_until = np.inf if is_whole else stretch.start + wait_s * layout.rate_hz
        return True

    def process(self, stretch: Stretch, slowdown: int) -> list[Result]:
        by_role = (columns.of(stretch.block.samples) for columns in self._columns)
        segment, file = Segment(stretch.start, stretch.origin_s, *by_role), stretch.block.file
        whole, segment = segment.split(self._rhythm.unfollowed(segment, of_file=bool(file)))
        results = []
        if len(whole.responses):
            owed = [*self.tracker.pause(), *self._spans.finish()]
            results += self.alarms.process(None, _in_order(owed))
            results += self._take_bursts(self._bursts.process(whole, file, stretch.block.rate_hz))
        if len(segment.responses):
            results += self._take_bursts(self._bursts.finish())
        while len(segment.responses):
            head, segment = segment.split(self._spans.room(segment.start))
            results += self._follow(head, slowdown)
        return results

    def take_burst(self, burst: Burst) -> list[Result]:
        if self.station:
            added = self.layout.context[len(self.own_layout.context) :]
            readings = self.station.during(added, burst.start_s, burst.stop_s)
            burst = replace(burst, context=np.concatenate([burst.context, readings]))
        now_s, before, self._faults = burst.stop_s, self._faults, burst.faults
        changes = [
            Event(now_s, now_s, "sensor_recovered", "it works again", channel=channel)
            if channel in before
            else Event(now_s, now_s, "sensor_fault", burst.faults[channel], channel=channel)
            for channel in sorted(before.keys() ^ burst.faults.keys())
        ]
        self.alarms.begin(burst.start_s)
        return self._judge(None, [*changes, *self.tracker.take_burst(burst)])

    def finish(self) -> list[Result]:
        owed = [*self.tracker.finish(), *self.monitor.finish(), *self._spans.finish()]
        owed += self._shaking.finish()
        return self._judge(None, owed) + self._take_bursts(self._bursts.finish())

    def _take_bursts(self, bursts: list[Burst]) -> list[Result]:
        return [result for burst in bursts for result in self.take_burst(burst)]

    def _follow(self, segment: Segment, slowdown: int) -> list[Result]:
        if self.station:
            segment = self.station.beside(segment, self.layout)
        ended = self._spans.finish() if self._spans.ends_before(segment.start) else []
        segment, faults = self.health.process(segment)
        tracks = with_speed(self.tracker.process(segment, slowdown), segment, self.layout)
        self._spans.add(segment, tracks)
        tracks += self._shaking.process(segment, tracks)
        return self._judge(segment, [*ended, *faults, *tracks, *self.monitor.process(segment)])

    def _judge(self, segment: Segment | None, results: list[Result | Reading]) -> list[Result]:
        self._has_modes = self._has_modes or any(isinstance(r, Modes) and r.modes for r in results)
        return self.alarms.process(segment, _in_order(results))

    def leave_in(self, memory: Memory) -> None:
        # Until it follows a mode, a tracker on passing channels knows less than it was given.
        given = memory.parts.get("tracker")
        memory.keep("tracker", self.tracker.checkpoint())
        if given and not self._has_modes:
            memory.keep("tracker", given)
        memory.keep("monitor", self.monitor.checkpoint())
        memory.keep("alarms", self.alarms.checkpoint())

    def relearn(self) -> None:
        self.monitor.relearn()
        self.alarms.relearn()


def _checked(block: Block) -> Block:
    if block.samples.shape[1:] != (len(block.channels),):
        raise InputError(
            f"The array has shape {block.samples.shape}; (time, {len(block.channels)}) is needed."
        )
    if not 0 < block.rate_hz < np.inf:
        raise InputError(f"The sample rate is {block.rate_hz}. Give rate_hz a positive number.")
    return block


def _in_order(results: list[Result | Reading]) -> list[Result | Reading]:
    return sorted(results, key=attrgetter("issued_s"))
