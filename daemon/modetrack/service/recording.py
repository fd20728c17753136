"""Raw samples in rotated TDMS files, under one size cap for all streams."""

import io
import os
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path

import numpy as np

from modetrack.conditioning.continuity import Stretch
from modetrack.service.logs import log
from modetrack.service.recent import Recent
from modetrack.service.state import RECENT, RECORDINGS, file_name

FILES_PER_CAP = 10  # for each stream, so deleting the oldest file costs it a tenth at most
MAX_FILE_BYTES = 50_000_000
MAX_GROUPS = 1000
IDLE_S = 60.0  # with nothing to record for this long, an old failure is no longer a problem
RECENT_SHARE = 0.25  # of the cap, for recent samples that do not fit in memory
# Of an event's past, in one `write`. An alarm waits for that before it is saved and published.
CATCH_UP_BYTES = 4_000_000
OUR_FILES = f"*/{'[0-9]' * 8}-*Z.tdms"


@dataclass(slots=True)
class _File:
    """The file that a stream is adding to. Each stretch without a gap is one TDMS group."""

    path: Path
    form: tuple[object, ...]
    count: str
    size: int = 0
    groups: int = 0
    end: int | None = None  # the position after its last sample
    held: list[Stretch] = field(default_factory=list)  # without a gap, and not yet written


class Recordings:
    """All but `write` and `sync` only queue, so one thread may add while another writes."""

    def __init__(self, state: Path, *, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.problem: str | None = None
        self.losses = 0  # how often samples were left out
        self._failed_s = 0.0
        self._unsynced: set[Path] = set()
        self._folder = state / RECORDINGS
        self._queue: deque[tuple[Callable[[], None], int]] = deque()  # each with its bytes
        self._recent = Recent(state / RECENT)
        self._appends = 0
        self._open: dict[str, _File] = {}
        found = sorted(self._folder.glob(OUR_FILES), key=_number)
        self._sizes = {path: path.stat().st_size for path in found}  # oldest first
        self._total = sum(self._sizes.values())
        self._number = max(map(_number, found), default=0)

    @staticmethod
    def new_count() -> str:
        """A name for one count of positions. Files that share it join sample for sample."""
        return uuid.uuid4().hex

    def add(self, stream: str, count: str, stretch: Stretch) -> None:
        self._queue.append((partial(self._hold, stream, count, stretch), 0))

    def offer(self, stream: str, count: str, stretch: Stretch) -> None:
        """Add it only if the stream has an event within some minutes of it."""
        step = partial(self._recent.add, stream, (count, stretch))
        self._queue.append((step, stretch.block.samples.nbytes))

    def note_event(self, stream: str) -> None:
        self._queue.append((partial(self._recent.keep, stream), 0))

    def forget(self, stream: str) -> None:
        """Let go of what was only offered."""
        self._queue.append((partial(self._recent.forget, stream), 0))

    def write(self, *, everything: bool = False) -> None:
        """Write what was added. What a full disk refuses is a gap in the recording."""
        batch = [self._queue.popleft() for _ in range(len(self._queue))]
        self._recent.max_disk_bytes = round(RECENT_SHARE * self.max_bytes)
        most = inf if everything else CATCH_UP_BYTES + sum(size for _, size in batch)
        before, losses = self._appends, self.losses
        batch.append((partial(self._write_held, most), 0))
        for step, _ in batch:
            try:
                step()
            except OSError as error:
                self._fail(error)
        has_worked = self._appends > before or time.monotonic() - self._failed_s > IDLE_S
        if self.problem and has_worked and self.losses == losses:
            log.info("recording_resumed")
            self.problem = None

    def close(self) -> None:
        self._recent.clear_disk()

    def sync(self) -> None:
        """Make what was written outlast a power cut."""
        try:
            while self._unsynced:
                with suppress(FileNotFoundError), self._unsynced.pop().open("r+b") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            self._fail(error)

    def _write_held(self, most: float) -> None:
        for stream, counted, begins in self._recent.owed():
            if begins and (earlier := self._open.pop(stream, None)):
                self._append(earlier)
            for count, stretch in counted:
                self._hold(stream, count, stretch)
                most -= stretch.block.samples.nbytes
            self._append(self._open[stream])
            if most <= 0:
                break
        for file in self._open.values():
            self._append(file)
        if self._recent.disk_bytes:
            self._make_room(0)

    def _fail(self, error: OSError) -> None:
        self._open.clear()
        if not self.problem:
            log.error("recording_not_written", error=str(error))
        self.problem = f"Raw samples are not being recorded: {error.strerror}."
        self._failed_s, self.losses = time.monotonic(), self.losses + 1

    def _hold(self, stream: str, count: str, stretch: Stretch) -> None:
        block, file = stretch.block, self._open.get(stream)
        form = (count, block.run, block.rate_hz, block.channels, block.units)
        if file and file.held and stretch.start != _end(file.held[-1]):
            self._append(file)
        if file and (file.form != form or self._is_full(file)):
            self._append(file)
            file = None
        if file is None:
            self._number += 1
            began = time.gmtime(min(max(stretch.time_s(), 0), 1e10))
            name = f"{self._number:08d}-{time.strftime('%Y%m%dT%H%M%SZ', began)}.tdms"
            file = self._open[stream] = _File(self._folder / file_name(stream) / name, form, count)
        file.held.append(stretch)
        file.size += block.samples.nbytes

    def _is_full(self, file: _File) -> bool:
        most = min(MAX_FILE_BYTES, self.max_bytes / (FILES_PER_CAP * len(self._open)))
        return file.size >= most or file.groups >= MAX_GROUPS

    def _append(self, file: _File) -> None:
        if not file.held:
            return
        if not file.path.exists():  # new, or taken away by the cap or by the user
            file.end, file.groups = None, 0
            self._total -= self._sizes.pop(file.path, 0)
        before = self._sizes.get(file.path, 0)
        segment = _segment(file)
        self._make_room(len(segment), keep=file.path)
        try:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            with file.path.open("ab") as output:
                output.write(segment)
        except OSError:
            with suppress(OSError):
                os.truncate(file.path, before) if before else file.path.unlink()
            raise
        file.size = self._sizes[file.path] = before + len(segment)
        self._total += len(segment)
        self._unsynced.add(file.path)
        self._appends += 1

    def _make_room(self, size: int, *, keep: Path | None = None) -> None:
        while self._total + self._recent.disk_bytes + size > self.max_bytes:
            if (oldest := next((path for path in self._sizes if path != keep), None)) is None:
                return
            oldest.unlink(missing_ok=True)
            self._unsynced.discard(oldest)
            self._total -= self._sizes.pop(oldest)


def _segment(file: _File) -> bytes:
    """Take the held samples as one TDMS segment, which opens a group if they follow a gap."""
    from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter  # slow to import

    from modetrack_sources.files.tdms import RECORDING_FORMAT

    held, file.held = file.held, []
    first, block = held[0], held[0].block
    columns = np.concatenate([stretch.block.samples for stretch in held]).T.copy()
    begins = first.start != file.end
    file.groups += begins
    file.end = _end(held[-1])
    group = f"stretch {file.groups}"
    objects = []
    if begins:
        objects += [
            RootObject({"modetrack_format": RECORDING_FORMAT, "modetrack_count": file.count}),
            GroupObject(
                group,
                {
                    "modetrack_index": np.int64(first.start),
                    "modetrack_rate_hz": block.rate_hz,
                    "modetrack_time_s": first.time_s(),
                },
            ),
        ]
    units = block.units or [""] * len(columns)
    for name, unit, column in zip(block.channels, units, columns, strict=True):
        properties = {"wf_increment": 1 / block.rate_hz, "unit_string": unit} if begins else None
        objects.append(ChannelObject(group, name, column, properties))
    segment = io.BytesIO()
    with TdmsWriter(segment) as writer:
        writer.write_segment(objects)
    return segment.getvalue()


def _end(stretch: Stretch) -> int:
    return stretch.start + len(stretch.block.samples)


def _number(path: Path) -> int:
    return int(path.name[:8])
