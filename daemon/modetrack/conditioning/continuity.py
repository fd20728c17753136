"""The door: put blocks in order, and account for every sample that is missing or extra."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from modetrack.conditioning.clock import STEP_S, SampleClock
from modetrack.conditioning.landmarks import Landmarks
from modetrack.conditioning.strays import (
    MOST_HELD,
    QUIET_S,
    WAIT_BLOCKS,
    WAIT_S,
    Arrived,
    Early,
    Rewind,
    slack,
)
from modetrack.results import Event, EventKind
from modetrack.stage import Checkpoint, version_of
from modetrack_sources.block import Block

VERSION = 2
MAX_LEAP = 2**32  # positions skip no further than this, which keeps times exact
REMEMBERED = 64  # gaps and ended runs
REMEMBERED_RECORDS = 256
LONG_LEAP_S = 60.0  # if the stamps show next to none of such a gap, it is the index that moved


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    """New samples in order. The first is at position `start`, at `origin_s + start / rate_hz`."""

    block: Block
    start: int
    origin_s: float

    def time_s(self, row: int = 0) -> float:
        return self.origin_s + (self.start + row) / self.block.rate_hz


Admitted = list[Event | Stretch]


class Continuity:
    """Turns the blocks of one stream, as they arrive, into stretches and events.

    Positions only rise. They skip wherever samples are lost or a sender starts again, so no
    model sees two unrelated samples as neighbours. One block never moves the count far, in
    either direction, and several that agree always do.
    """

    def __init__(self) -> None:
        self.run = ""
        self._clock: SampleClock | None = None
        self._channels: tuple[str, ...] = ()
        self._index = self._position = 0  # of the next sample due
        self._message, self._heard_s = 0, math.nan  # of the newest block
        self._used_message, self._used_s = 0, -math.inf  # of the newest that was used
        self._stored = False
        self._early = Early()
        self._rewind: Rewind | None = None
        self._landmarks = Landmarks(0, math.nan, 0)
        self._records: deque[Landmarks] = deque(maxlen=REMEMBERED_RECORDS)  # earlier counts
        self._gaps: deque[range] = deque(maxlen=REMEMBERED)
        self._ended_runs: deque[str] = deque(maxlen=REMEMBERED)

    @property
    def stamped_rate_hz(self) -> float | None:
        """The rate that the timestamps show, while it contradicts the declared one."""
        return self._clock.stamped_rate_hz if self._clock else None

    @property
    def time_s(self) -> float | None:
        """Of the sample due."""
        return self._clock.time_s(self._position) if self._clock else None

    @property
    def is_waiting(self) -> bool:
        return bool(self._early.blocks or (self._rewind and self._rewind.held))

    def admit(self, block: Block, arrived_s: float, *, stored: bool = False) -> Admitted:
        """Take one block. `arrived_s` is the Unix time of its arrival, or 0 if there is none.

        An empty block only tells the time, which may end the wait for a missing one. `stored`
        samples come from a file, which may have been sent before under another run.
        """
        if not len(block.samples):
            return self._give_up(before_s=arrived_s - WAIT_S)
        is_piece = arrived_s == self._heard_s != 0 and block.time_s is None
        self._message += not is_piece
        self._heard_s, self._stored = arrived_s, stored
        return self._place(Arrived(block.index, self._message, block, arrived_s))

    def flush(self) -> Admitted:
        """Stop waiting, and make the best of the blocks that are held."""
        rewind = self._rewind
        if rewind and rewind.is_new and rewind.first.index <= self._landmarks.first:
            return self._begin_again(rewind.held) + self.flush()
        admitted = self._end_rewind()
        while self._early.blocks:
            admitted += self._skip(final=True)
        return admitted

    def expect_again(self) -> None:
        """Some samples of this record were not kept, so a second sending must not be skipped."""
        self._landmarks.first_stamp_s = math.nan

    def checkpoint(self) -> Checkpoint:
        if self._clock is None:
            return {}
        records = [*self._records, self._landmarks]
        return {
            "version": np.array(VERSION),
            "run": np.array([self.run]),
            "channels": np.array(self._channels),
            "next": np.array([self._index, self._position]),
            "clock": np.array([self._clock.rate_hz, self._clock.time_s(self._position)]),
            "stamped": np.array(self._clock.is_stamped),
            "record_spans": np.array([(each.first, each.end) for each in records]),
            "record_stamps_s": np.array([each.first_stamp_s for each in records]),
            "record_marks": np.array(
                [(row, *mark) for row, each in enumerate(records) for mark in each.marks.items()]
            ),
        }

    def restore(self, saved: Checkpoint) -> None:
        if version_of(saved, VERSION) == 1:
            saved = saved | {
                "stamped": np.array(False),
                "record_spans": np.array([(0, saved["next"][0])]),
                "record_stamps_s": np.array([math.nan]),
                "record_marks": np.empty(0),
            }
        (self.run,) = saved["run"].tolist()
        self._channels = tuple(saved["channels"].tolist())
        self._index, self._position = saved["next"].tolist()
        rate_hz, time_s = saved["clock"].tolist()
        self._clock = SampleClock(rate_hz, self._position, time_s, stamped=bool(saved["stamped"]))
        spans = zip(saved["record_spans"].tolist(), saved["record_stamps_s"].tolist(), strict=True)
        records = [Landmarks(first, stamp_s, end) for (first, end), stamp_s in spans]
        for row, index, checksum in saved["record_marks"].tolist():
            records[row].marks[index] = checksum
        self._landmarks = records.pop()
        self._records.extend(records)
        self._gaps.append(range(self._landmarks.first))

    def _place(self, arrived: Arrived) -> Admitted:
        block, rewind = arrived.block, self._rewind
        if self._clock is None or block.run != self.run:
            return self._change_run(arrived)
        if block.index < self._index or (rewind and rewind.is_new and block.index == rewind.end):
            return self._place_old(arrived)
        admitted = self._end_rewind() if rewind else []
        if block.index > self._index:
            self._early.add(arrived)
            return admitted + (self._skip() if self._early.waited_enough(arrived.arrived_s) else [])
        return admitted + self._go_on(arrived)

    def _go_on(self, arrived: Arrived) -> Admitted:
        """Use a block that holds the sample due, and any that were waiting for it."""
        due = self._index
        admitted = self._take(arrived)
        if early := self._early.blocks:
            if early[0].index - self._index <= slack(early[0].block):
                detail = "came out of order and were put back"
                admitted.append(self._counted("reordered", self._index - due, detail))
            admitted += self._release()
            overtaken = self._early.pop_all(before_message=arrived.message - 2 * WAIT_BLOCKS)
            admitted += map(self._stray, overtaken)
        return admitted

    def _release(self) -> Admitted:
        admitted: Admitted = []
        while self._early.blocks and self._early.blocks[0].index <= self._index:
            admitted += self._take(self._early.pop())
        return admitted

    def _give_up(self, *, before_s: float) -> Admitted:
        admitted: Admitted = []
        rewind = self._rewind
        is_stale = rewind and rewind.held and rewind.held[-1].arrived_s < before_s
        if rewind and is_stale and not rewind.is_new and rewind.end > self._landmarks.first:
            admitted += self._drop_held(rewind)
        while self._early.any_before(before_s) and (skipped := self._skip()):
            admitted += skipped
        return admitted

    def _skip(self, *, final: bool = False) -> Admitted:
        """Give up the oldest gap, unless it rests on one block that leaps further than time did."""
        assert self._clock
        ahead, rate_hz = self._early.blocks[0], self._clock.rate_hz
        lost = ahead.index - self._index
        passed_s = max(ahead.arrived_s - self._used_s, 0) if self._used_s > 0 else 0
        if lost > passed_s * rate_hz + slack(ahead.block):
            if ahead.message < self._used_message:  # the count has gone on without it
                return [self._stray(self._early.pop())]
            if self._early.messages == 1 and not final and len(self._early.blocks) < MOST_HELD:
                return []
        began_s, stamp_s = self._clock.time_s(self._position), ahead.block.time_s
        if stamp_s is not None and max(10 * abs(stamp_s - began_s), LONG_LEAP_S) < lost / rate_hz:
            return self._end_rewind() + self._begin_again(self._early.pop_all())
        self._gaps.append(range(self._index, ahead.index))
        self._index = ahead.index
        self._position += min(lost, MAX_LEAP)
        if lost > MAX_LEAP:
            self._clock = SampleClock(rate_hz, self._position, began_s + lost / rate_hz)
        return [gap(began_s, self._clock.time_s(self._position), lost, rate_hz), *self._release()]

    def _place_old(self, arrived: Arrived) -> Admitted:
        block, rewind, admitted = arrived.block, self._rewind, Admitted()
        agrees = self._landmarks.agree_with(block)
        if rewind and rewind.is_new and not rewind.repeats and agrees and self._is_old(block):
            return self._take(arrived)  # a repeat says nothing for a new count
        if rewind is None or not rewind.goes_on_with(block, agrees=agrees):
            admitted += self._end_rewind()
            rewind = self._rewind = Rewind(arrived)
        rewind.repeats |= bool(agrees)
        rewind.is_new |= agrees is False or self._counts_anew(arrived, rewind)
        rewind.end = block.index + len(block.samples)
        if rewind.end > self._index and not rewind.is_new:  # it only overlaps
            return admitted + self._end_rewind() + self._go_on(arrived)
        rewind.held.append(arrived)
        is_full = len(rewind.held) >= MOST_HELD
        never_used = is_full and not rewind.repeats and any(block.index in g for g in self._gaps)
        opens = rewind.is_new and not self._used_message and block.index <= self._landmarks.first
        if opens or never_used or rewind.is_sustained(arrived, live=not self._stored):
            return admitted + self._begin_again(rewind.held)
        may_open = block.index <= self._landmarks.first  # the next block will tell
        if is_full or (rewind.repeats and not rewind.is_new and not may_open):
            admitted += self._drop_held(rewind)
        return admitted

    def _is_old(self, block: Block) -> bool:
        return block.index + len(block.samples) <= self._index

    def _counts_anew(self, arrived: Arrived, rewind: Rewind) -> bool:
        """Whether an old index is a sender's new beginning, though no sample contradicts."""
        assert self._clock
        block, first = arrived.block, self._landmarks.first
        unhurried = rewind.is_unhurried(arrived)  # else it may be a buffer that is sent again
        if block.index < first - slack(block):
            return unhurried
        if block.time_s is None:
            return unhurried and rewind.first.index <= first and self._is_quiet(rewind.first)
        is_recount = block.index <= first and not self._landmarks.begin_with(block)
        if not (is_recount if rewind.repeats else unhurried):
            return False
        if not self._clock.is_stamped or block.time_s <= self._clock.newest_stamp_s:
            return False
        behind_s = (self._index - block.index) / self._clock.rate_hz
        ahead_s = block.time_s - self._clock.time_s(self._position)
        return ahead_s > max(STEP_S - behind_s, -STEP_S)

    def _end_rewind(self) -> Admitted:
        rewind, self._rewind = self._rewind, None
        return self._drop_held(rewind) if rewind else []

    def _drop_held(self, rewind: Rewind) -> Admitted:
        held, rewind.held = rewind.held, []
        if rewind.is_new:
            return list(map(self._stray, held))
        return [event for each in held for event in self._take(each)]

    def _is_quiet(self, arrived: Arrived) -> bool:
        """Whether the run had brought nothing new for a while when this came."""
        block = arrived.block
        return arrived.arrived_s - self._used_s > QUIET_S + len(block.samples) / block.rate_hz

    def _change_run(self, arrived: Arrived) -> Admitted:
        block = arrived.block
        resumes = arrived.arrived_s > 0 and block.index > 0 and block.run in self._ended_runs
        if resumes and not self._is_quiet(arrived):
            detail = "of an earlier run were dropped; two senders may share this name"
            return [self._counted("second_sender", len(block.samples), detail)]
        admitted = self.flush()
        known = (*self._records, self._landmarks) if self._stored else ()
        if record := next((each for each in known if each.begin_with(block)), None):
            return admitted + self._return_to(record, block) + self._place(arrived)
        return admitted + self._begin_run(arrived)

    def _return_to(self, record: Landmarks, block: Block) -> Admitted:
        """A record is being sent again. Go on from its end, so that the rest are duplicates."""
        is_present = record is self._landmarks
        if not is_present:
            self._records.remove(record)
        self._switch(block.run, record)
        if is_present:
            return []
        time_s = record.first_stamp_s + (record.end - record.first) / block.rate_hz
        return self._set_clock(replace(block, time_s=time_s), arrived_s=0.0)

    def _begin_again(self, held: list[Arrived]) -> Admitted:
        """These blocks are a new count within the same run."""
        self._rewind = None
        admitted = self.flush() + self._begin_run(held[0])
        return admitted + [item for each in held[1:] for item in self._place(each)]

    def _begin_run(self, arrived: Arrived) -> Admitted:
        block, restarted = arrived.block, self._clock is not None
        stamp_s = math.nan if block.time_s is None else block.time_s
        self._switch(block.run, Landmarks(block.index, stamp_s, block.index))
        changes = self._set_clock(block, arrived.arrived_s)
        if restarted and not block.file:  # each file of an archive is a run
            changes.insert(0, self._event("restart", "the sender began a new run"))
        return changes + self._take(arrived)

    def _switch(self, run: str, landmarks: Landmarks) -> None:
        if self._clock:
            self._ended_runs.append(self.run)
        if landmarks is not self._landmarks and not math.isnan(self._landmarks.first_stamp_s):
            self._records.append(self._landmarks.summary())
        self.run, self._landmarks, self._index = run, landmarks, landmarks.end
        self._gaps.clear()
        self._gaps.append(range(landmarks.first))

    def _set_clock(self, block: Block, arrived_s: float) -> Admitted:
        """Start the clock and the channel list afresh, and report how they changed."""
        before, channels = self._clock, self._channels
        ended_s = before.time_s(self._position) if before else 0.0
        time_s = (arrived_s or ended_s) if block.time_s is None else block.time_s
        if self._stored and block.time_s is None and before and not before.is_stamped:
            time_s = max(time_s, ended_s)  # an undated file that came quickly reaches ahead
        if before:
            self._position += round(min(max((time_s - ended_s) * block.rate_hz, 1), MAX_LEAP))
        stamped = block.time_s is not None or bool(before and before.is_stamped and not arrived_s)
        self._clock = SampleClock(block.rate_hz, self._position, time_s, stamped=stamped)
        self._channels = block.channels
        changes: Admitted = []
        if before and before.rate_hz != block.rate_hz and not block.file:
            detail = f"the rate changed from {before.rate_hz:.10g} to {block.rate_hz:.10g} Hz"
            changes.append(self._event("rate_changed", detail))
        if before and channels != block.channels:
            changes.append(self._event("channels_changed", _difference(channels, block.channels)))
        return changes

    def _take(self, arrived: Arrived) -> Admitted:
        """Use a block that starts at or before the sample due."""
        assert self._clock
        block, admitted = arrived.block, Admitted()
        if old := min(self._index - block.index, len(block.samples)):
            admitted += self._account_for(range(block.index, block.index + old))
            if old == len(block.samples):
                return admitted
            block = without_first(block, old)
        if block.rate_hz != self._clock.rate_hz:
            admitted += self._set_clock(block, arrived_s=0.0)
        elif block.channels != self._channels:
            detail, self._channels = _difference(self._channels, block.channels), block.channels
            admitted.append(self._event("channels_changed", detail))
        finding = None
        if block.time_s is not None:
            finding = self._clock.follow_stamp(self._position, block.time_s)
        elif arrived.arrived_s and arrived.message > self._used_message:
            finding = self._clock.follow_arrival(self._position, arrived.arrived_s)
        if finding:
            admitted.append(self._event(*finding))
        admitted.append(Stretch(block, self._position, self._clock.origin_s))
        self._landmarks.note(block)
        self._index += len(block.samples)
        self._position += len(block.samples)
        if arrived.message > self._used_message:
            self._used_message, self._used_s = arrived.message, arrived.arrived_s
        return admitted

    def _account_for(self, old: range) -> Admitted:
        late = sum(len(range(max(g.start, old.start), min(g.stop, old.stop))) for g in self._gaps)
        counts: list[tuple[EventKind, int, str]] = [
            ("late", late, "came too late to be used"),
            ("duplicate", len(old) - late, "came twice and were used once"),
        ]
        return [self._counted(kind, samples, what) for kind, samples, what in counts if samples]

    def _stray(self, arrived: Arrived) -> Event:
        detail = f"were dropped: their index, {arrived.index}, does not fit those around them"
        return self._counted("stray", len(arrived.block.samples), detail)

    def _counted(self, kind: EventKind, samples: int, what: str) -> Event:
        return self._event(kind, f"{samples} samples {what}", samples)

    def _event(self, kind: EventKind, detail: str, samples: int = 0) -> Event:
        assert self._clock
        now_s = self._clock.time_s(self._position)
        return Event(now_s, now_s, kind, detail, samples=samples)


def gap(began_s: float, ended_s: float, lost: int, rate_hz: float) -> Event:
    detail = f"{lost} samples ({lost / rate_hz:.4g} s) were lost"
    return Event(began_s, ended_s, "gap", detail, samples=lost)


def without_first(block: Block, first: int) -> Block:
    time_s = None if block.time_s is None else block.time_s + first / block.rate_hz
    return replace(block, samples=block.samples[first:], index=block.index + first, time_s=time_s)


def _difference(old: tuple[str, ...], new: tuple[str, ...]) -> str:
    changes = [
        f"{what} {', '.join(sorted(names))}"
        for what, names in (("added", set(new) - set(old)), ("removed", set(old) - set(new)))
        if names
    ]
    return f"the channels changed: {'; '.join(changes) or 'their order differs'}"
