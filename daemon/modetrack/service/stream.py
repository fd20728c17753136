"""One stream in the daemon: its pipeline, its counts, and what happens when it fails."""

import logging
import time
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from modetrack.conditioning.continuity import Admitted, Stretch, gap
from modetrack.pipeline import Pipeline
from modetrack.results import Event, EventKind, Modes, Result
from modetrack.service.backlog import Arrival, Backlog
from modetrack.service.events import SUM_EVERY_S, EventLedger
from modetrack.service.file_pace import FilePace
from modetrack.service.logs import LimitedLog
from modetrack.service.overload import Overload
from modetrack.service.receipts import Receipts
from modetrack.service.setup import Setup
from modetrack.service.stations import Stations
from modetrack.service.storage import Storage
from modetrack.service.usage import Usage
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.wire import Message

CHECKPOINT_EVERY_S = 8.0  # with the wait for the storage thread, under 10 s
SAVED_AT_ONCE = frozenset(
    {"alarm", "alarm_updated", "alarm_cleared", "relearning", "checkpoint_unusable"}
)
RECORDED = frozenset({"alarm", "shaking"})
REFUSALS = frozenset({"second_sender", "stray", "late"})  # events about samples never analysed
RETRY_AFTER_S = 2.0  # a pipeline that keeps failing must not take the others' time
MISSED_BLOCKS = 3  # a sender of long blocks is not silent between them
REMEMBERED_MODES = 100
UNREADABLE = (
    "The stream's checkpoint cannot be read: {}. Trying again; `modetrack relearn` goes on without."
)
NO_SAMPLES = Block(np.empty((0, 0)), 1.0, ())


class Stream:
    """Each verb returns the results to pass on, and none raises for a fault of the pipeline."""

    def __init__(
        self, name: str, setup: Setup, storage: Storage, stations: Stations | None = None
    ) -> None:
        self.name, self._stations = name, stations or Stations(storage)
        self.backlog, self.overload, self.events = Backlog(), Overload(), EventLedger(name)
        self.samples = self.dropped_samples = 0
        self.modes: dict[int, None] = {}  # identities seen, oldest first
        self.alarms: list[Event] = []  # those that are on; a new list after each change
        self.arrived_s: float | None = None  # Unix time of the newest samples
        self.silent = False
        self.idle_s = 0.0
        self._storage = storage
        self._log = LimitedLog(lines=1)
        self._receipts, self._usage, self._file_pace = Receipts(), Usage(), FilePace()
        self._heard_run: str | None = None
        self._error: str | None = None
        self._interval_s = self._unsaved_s = self._retry_s = 0.0
        self._unsaved = self._owes_results = self._is_loaded = self._is_sending = False
        self._skipped: tuple[float, int] | None = None  # since when, and how many samples
        self._count = storage.recordings.new_count()
        self._adopt(setup)
        self.pipeline = Pipeline()

    @property
    def problem(self) -> str | None:
        return self._error or self._usage.problem

    @property
    def age_s(self) -> float:
        """Of the newest samples. For those from before a restart, only their date tells."""
        dated_s = self.pipeline.continuity.time_s if self.arrived_s is None else None
        return self.idle_s if dated_s is None else max(self.idle_s, time.time() - dated_s)

    @property
    def uses_no_samples(self) -> bool:
        """Whether samples are arriving, and none of them comes to anything."""
        return self._is_sending and self.problem is not None

    def start(self) -> list[Result]:
        return self._account(self._load())

    def heard(self, block: Block, unix_s: float) -> None:
        if count := len(block.samples):
            self._interval_s = min(self.idle_s, count / block.rate_hz) or self._interval_s
            if block.file:
                self._interval_s = self._file_pace.interval_s(block)
            self.arrived_s = unix_s
            if not self.silent:  # else it must first date the end of the silence
                self.idle_s = 0.0

    def process(self, arrival: Arrival, now_s: float) -> list[Result]:
        message, results = arrival.message, self._load()
        block, count = message.block, len(message.block.samples)
        if message.lossless:
            self._receipts.note(message, self._storage.losses)
        if count:
            self._is_sending = True
            self._note_run(message)
            self._usage.offer(arrival.unix_s)
            if self.silent:
                results.append(self._event("stream_resumed", "samples are arriving again"))
                self.silent, self.idle_s = False, 0.0
        lag_s = now_s - arrival.sent_s
        fresh = self.overload.admits(count / block.rate_hz, lag_s, lossless=message.lossless)
        if self._is_loaded:
            run = self.pipeline.continuity.run
            admitted = self.pipeline.continuity.admit(
                block, arrival.unix_s, stored=message.lossless
            )
            results += self._take(admitted, run, block.run, skip=not fresh or now_s < self._retry_s)
        else:
            self.dropped_samples += count  # they show as a gap once the count is known again
            self._receipts.spoil(block.run, str(self._error))
        results = self._account(results + self._review_usage())
        if message.end:
            self._is_sending = False
            results += self.finish()
        return results

    def receipt(self, end: Message) -> str | None:
        """Store all there is. Returns why the run that `end` closes is not whole, if it is not."""
        unstored = self._storage.sync(recording=self._section.record is True)
        problem = self._receipts.settle(end, self._storage.losses) or self._error or unstored
        if problem and end.block.run == self.pipeline.continuity.run:
            self.pipeline.continuity.expect_again()
            self._unsaved = True
        return problem

    def finish(self) -> list[Result]:
        """Issue what is still owed, and save."""
        run = self.pipeline.continuity.run
        return self._settle(self._take(self.pipeline.continuity.flush(), run, run))

    def tend(self, elapsed_s: float, silent_after_s: float) -> list[Result]:
        """Do what depends on the passing of time, not of samples."""
        results = self._load()
        before = self.overload.slowdown
        self.overload.review(elapsed_s, idle=not self.backlog)
        if before == 1 < self.overload.slowdown:
            detail = f"results are {self.overload.lag_s:.1f} s behind, so updates come less often"
            results.append(self._event("overload", detail))
        elif before > 1 == self.overload.slowdown:
            results.append(self._event("overload_cleared", "updates come at the full rate again"))

        door = self.pipeline.continuity
        if door.is_waiting and not self.backlog:
            results += self._take(door.admit(NO_SAMPLES, time.time()), door.run, door.run)

        results = self._account(results)
        self._unsaved_s += elapsed_s
        if self._unsaved_s >= CHECKPOINT_EVERY_S:
            results += self._account(self._save())

        self.idle_s += 0.0 if self.backlog else elapsed_s
        if not self.silent and self.idle_s > max(silent_after_s, MISSED_BLOCKS * self._interval_s):
            self.silent, self._is_sending, self._usage = True, False, Usage()
            results += self.finish()
            results += self._report("stream_silent", f"no samples for {self.idle_s:.0f} s")
        return results + self._sums(elapsed_s)

    def reconfigure(self, setup: Setup) -> list[Result]:
        """Take on new settings, keeping identities and baselines."""
        before = self._settings, self._model_file
        self._adopt(setup)
        if before == (self._settings, self._model_file):
            return []
        self._unsaved = True
        results = self._settle([])
        self._is_loaded = False
        results += self._account(self._load())
        return results + self._report("reconfigured", "new settings are in use")

    def relearn(self) -> list[Result]:
        def start_over() -> list[Result]:
            self.pipeline.relearn()
            return [self._event("relearning", "the baselines are being learned again")]

        results = self._load()
        if not self._is_loaded:
            self._storage.checkpoints.set_aside(self.name, move=True)
            results += self._load()
        return self._account(results + (self._guarded(start_over) if self._is_loaded else []))

    def _note_run(self, message: Message) -> None:
        block, opening = message.block, None
        if block.run != self._heard_run:
            if message.lossless and block.time_s is not None:
                opening = round(block.time_s, 3), zlib.crc32(block.samples[0].tobytes())
            self._heard_run = block.run
            self._storage.history.begin_run(self.name, opening)

    def _adopt(self, setup: Setup) -> None:
        self._section = setup.config.section(self.name)
        if self._section.record != "events":
            self._storage.recordings.forget(self.name)
        self._settings = setup.config.stream(self.name)
        self._model_file = setup.model_file(self.name)

    def _load(self) -> list[Result]:
        """Resume from the checkpoint, unless that is done. Until then, nothing replaces it."""
        if self._is_loaded:
            return []
        try:
            saved = self._storage.checkpoints.load(self.name)
        except OSError as error:
            return self._fail(UNREADABLE.format(error.strerror))
        door = self.pipeline.continuity
        model = self._model_file.model if self._model_file else None
        self.pipeline = Pipeline(self._settings, model=model)
        self.pipeline.restore(saved, self._storage.earlier_events(self.name))
        if door.time_s is not None:  # it has counted on since the checkpoint
            self.pipeline.continuity = door
        self._is_loaded, self.alarms = True, self.pipeline.alarms()
        results = self.pipeline.losses(self._now_s())
        if self._error and self._error.startswith(UNREADABLE.partition("{")[0]):
            self._error = None
            results.append(self._event("stream_recovered", "its checkpoint has been read"))
        return results

    def _take(
        self, admitted: Admitted, run: str, offered: str, *, skip: bool = False
    ) -> list[Result]:
        """Count, record and analyse what the door let in. It was on `run` when `offered` came."""
        results: list[Result] = []
        for item in admitted:
            if isinstance(item, Event):
                results.append(item)
                self._usage.excuse = item.detail
                if item.kind in REFUSALS:
                    whose = offered if item.kind == "second_sender" else run
                    self._receipts.spoil(whose, f"{item.detail}.")
                continue
            self.samples += len(item.block.samples)
            if self._section.record == "events":
                self._storage.recordings.offer(self.name, self._count, item)
            elif self._section.record:
                self._storage.recordings.add(self.name, self._count, item)
            self._unsaved = True
            if not skip and self._is_loaded:
                results += self._guarded(partial(self._analyse, item))
            if skip or self._error:
                self._skip(item)
        return results

    def _analyse(self, stretch: Stretch) -> list[Result]:
        self.pipeline.slowdown, layout = self.overload.slowdown, self.pipeline.layout
        self.pipeline.station = self._stations.get(self._section.context_stream)
        results = self.pipeline.analyse(stretch)
        self._owes_results = True
        if self.pipeline.layout is not layout:
            self.alarms = self.pipeline.alarms()
        if self._skipped:
            (began_s, count), self._skipped = self._skipped, None
            results.insert(0, gap(began_s, stretch.time_s(), count, stretch.block.rate_hz))
        if self.pipeline.is_blind:
            self._usage.excuse = "every response is faulty"
        else:
            self._usage.use()
        if self._error:
            self._error = None
            results.append(self._event("stream_recovered", "samples are being processed again"))
        return results

    def _skip(self, stretch: Stretch) -> None:
        count, (began_s, so_far) = (
            len(stretch.block.samples),
            self._skipped or (stretch.time_s(), 0),
        )
        self.dropped_samples += count
        self._skipped = began_s, so_far + count
        self._usage.excuse = "the daemon cannot keep up"
        self._receipts.spoil(stretch.block.run, self._error or "Some of its samples were dropped.")
        self.pipeline.continuity.expect_again()

    def _review_usage(self) -> list[Result]:
        if self._error or not self._usage.review():
            return []
        if problem := self._usage.problem:
            return [self._event("samples_unused", problem)]
        return [self._event("stream_recovered", "samples are being used again")]

    def _settle(self, results: list[Result]) -> list[Result]:
        if self._owes_results:
            self._owes_results = False
            results += self._guarded(self.pipeline.settle)
        results = self._account(results) + self._sums(SUM_EVERY_S)
        return results + self._account(self._save())

    def _guarded(self, step: Callable[[], list[Result]]) -> list[Result]:
        try:
            return step()
        except InputError as error:  # the settings do not suit these samples; the state is sound
            return self._fail(str(error))
        except Exception as error:
            self._log.write("", logging.ERROR, "pipeline_failed", stream=self.name, exc_info=error)
            self._is_loaded = self._unsaved = self._owes_results = False
            self._retry_s = time.monotonic() + RETRY_AFTER_S
            problem = f"An internal error stopped the stream, which will resume: {error!r:.300}"
            return self._fail(problem) + self._load()

    def _fail(self, problem: str) -> list[Result]:
        known, self._error = self._error is not None, problem
        return [] if known else [self._event("stream_error", problem)]

    def _save(self) -> list[Result]:
        def hand_over() -> list[Result]:
            if self._storage.history.problem:  # its rows may never be written
                self.pipeline.continuity.expect_again()
            self._storage.checkpoints.put(self.name, self.pipeline.checkpoint())
            return []

        due, self._unsaved, self._unsaved_s = self._unsaved and self._is_loaded, False, 0.0
        return self._guarded(hand_over) if due else []

    def _account(self, results: list[Result]) -> list[Result]:
        """Count the results. A new identity or alarm reaches the disk before anyone hears of it."""
        passed: list[Result] = []
        urgent = damaged = False
        for result in results:
            if isinstance(result, Event):
                urgent |= result.kind in SAVED_AT_ONCE
                if result.kind in RECORDED and not _is_repeat(result):
                    self._storage.recordings.note_event(self.name)
                damaged |= result.kind == "checkpoint_unusable"
                if result.mode is not None and result.mode not in self.modes:
                    urgent |= self._meet(result.mode)
                if not self.events.enter(result):
                    continue
            elif isinstance(result, Modes):
                for mode in result.modes:
                    if mode.mode not in self.modes:
                        urgent |= self._meet(mode.mode)
            passed.append(result)
        self._storage.history.add(self.name, [each for each in passed if not _is_repeat(each)])
        if damaged:
            self._storage.checkpoints.set_aside(self.name)
        if urgent and self._is_loaded:
            self.alarms, self._unsaved = self.pipeline.alarms(), True
            passed += self._account(self._save())
            self._storage.write_checkpoint(self.name)
        return passed

    def _sums(self, elapsed_s: float) -> list[Event]:
        sums = self.events.sums(elapsed_s)
        self._storage.history.add(self.name, sums)
        return sums

    def _meet(self, mode: int) -> bool:
        self.modes[mode] = None
        if len(self.modes) > REMEMBERED_MODES:
            del self.modes[next(iter(self.modes))]
        return True

    def _report(self, kind: EventKind, detail: str) -> list[Result]:
        return self._account([self._event(kind, detail)])

    def _now_s(self) -> float:
        """On the samples' clock, like the events that ours will be read beside."""
        door_s = self.pipeline.continuity.time_s
        return time.time() if door_s is None else door_s + self.idle_s

    def _event(self, kind: EventKind, detail: str) -> Event:
        now_s = self._now_s()
        return Event(now_s, now_s, kind, detail)


def _is_repeat(result: Result) -> bool:
    """An alarm that is issued again after a restart is in the history already."""
    return isinstance(result, Event) and result.kind == "alarm" and result.time_s < result.issued_s
