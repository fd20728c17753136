"""Raw samples in rotated TDMS files, under one size cap for all streams."""

import io
import os
import time
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from modetrack.conditioning.continuity import Stretch
from modetrack.service.logs import log
from modetrack.service.state import RECORDINGS, file_name

FILES_PER_CAP = 10  # for each stream, so deleting the oldest file costs it a tenth at most
MAX_FILE_BYTES = 50_000_000
MAX_GROUPS = 1000
IDLE_S = 60.0  # with nothing to record for this long, an old failure is no longer a problem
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
    """`add` only queues, so one thread may add while another writes."""

    def __init__(self, state: Path, *, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.problem: str | None = None
        self.losses = 0  # how often samples were left out
        self._failed_s = 0.0
        self._unsynced: set[Path] = set()
        self._folder = state / RECORDINGS
        self._queue: deque[tuple[str, str, Stretch]] = deque()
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
        self._queue.append((stream, count, stretch))

    def write(self) -> None:
        """Write what was added. What a full disk refuses is a gap in the recording."""
        batch = [self._queue.popleft() for _ in range(len(self._queue))]
        try:
            for stream, count, stretch in batch:
                self._hold(stream, count, stretch)
            for file in self._open.values():
                self._append(file)
        except OSError as error:
            self._fail(error)
        else:
            if self.problem and (batch or time.monotonic() - self._failed_s > IDLE_S):
                log.info("recording_resumed")
                self.problem = None

    def sync(self) -> None:
        """Make what was written outlast a power cut."""
        try:
            while self._unsynced:
                with suppress(FileNotFoundError), self._unsynced.pop().open("r+b") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            self._fail(error)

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

    def _make_room(self, size: int, *, keep: Path) -> None:
        while self._total + size > self.max_bytes:
            if (oldest := next((path for path in self._sizes if path != keep), None)) is None:
                return
            oldest.unlink(missing_ok=True)
            self._unsynced.discard(oldest)
            self._total -= self._sizes.pop(oldest)


def _segment(file: _File) -> bytes:
    """Take the held samples as one TDMS segment, which opens a group if they follow a gap."""
    from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter  # few daemons record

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
