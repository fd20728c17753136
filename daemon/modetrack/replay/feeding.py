"""Feed the files of one record to a pipeline, as a stream or as an archive."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from operator import itemgetter
from pathlib import Path

from modetrack.geometry import Geometry
from modetrack.pbp import Model
from modetrack.pipeline import Pipeline
from modetrack.replay.campaign import Campaign
from modetrack.replay.evidence import Rejections, SingularValues
from modetrack.replay.spreading import Spread
from modetrack.replay.summary import Summary
from modetrack.replay.weather import Weather
from modetrack.results import Event, Modes, Result, Trend
from modetrack.settings import StreamSettings
from modetrack.stage import Layout
from modetrack_sources.block import Block
from modetrack_sources.days import DAY_S
from modetrack_sources.errors import InputError
from modetrack_sources.files import Recording, records
from modetrack_sources.files.join import Joiner
from modetrack_sources.files.pacing import cut
from modetrack_sources.files.sample import (
    Files,
    Opener,
    Sample,
    as_archive,
    by_date,
    by_record,
    open_dated,
)

LISTED_FILES, NOTES = 50, 5
BLOCK_ROWS = 8192  # bounds the results in hand, and moves the progress bar


@dataclass(frozen=True)
class Job:
    title: str
    files: tuple[Path, ...]
    folder: Path
    settings: StreamSettings
    model: Model | None
    rate_hz: float | None
    spare: tuple[Path, ...] = ()  # inputs that have the name of an output
    context_file: Path | None = None
    geometry: Geometry | None = None
    recording: Recording | None = None  # in place of a file, if the samples are in memory

    @property
    def name(self) -> str:
        return name_of(self.files)


def name_of(files: Sequence[Path]) -> str:
    return files[0].name + (f" to {files[-1].name}" if files[1:] else "")


class Feed:
    """Feeds a job's files to the pipeline, and yields what comes of them."""

    def __init__(
        self, job: Job, pipeline: Pipeline, summary: Summary, on_progress: Callable[[float], None]
    ) -> None:
        self._job, self._pipeline, self._summary = job, pipeline, summary
        self._on_progress = on_progress
        self._starts: list[tuple[float, str]] = []
        self._opener = Opener(job.rate_hz)
        self._weather = Weather(job.context_file) if job.context_file else None
        self.channels: tuple[str, ...] = ()
        self.singular_values: SingularValues | None = None
        self.rejections = Rejections()
        self.example: Path | None = None  # the file of an archive that those are of

    def results(self, spread: Spread, folder: Path) -> Iterator[list[Result]]:
        job, stated = self._job, self._job.settings.bursts
        if job.recording and stated:
            raise InputError("bursts=True is for dated files. Give their paths.")
        may_be_archive = stated is not False and not job.model and (job.files[1:] or stated)
        if may_be_archive:
            parts = by_record(job.files, self._opener)
            if sample := as_archive(parts, self._opener, surely=bool(stated)):
                return self._archive(parts, sample, spread, folder)
        return self._stream()

    def _archive(
        self, parts: list[Files], sample: Sample, spread: Spread, folder: Path
    ) -> Iterator[list[Result]]:
        self._opener = Opener(self._job.rate_hz)  # lets go of the files that it looked at
        job, used, now_s = self._job, [], 0.0
        self._check_band(job.files[0], sample.rate_hz)
        campaign = Campaign(parts, sample, job.settings, job.rate_hz)
        self.channels = sample.channels
        self._check_geometry(campaign.layout)
        for number, one in enumerate(campaign.in_order(spread, folder, self._on_progress)):
            if not number and campaign.first_s < inf:
                self._begin(campaign.first_s)
            if one.problem:
                has_date = one.start_s < inf and campaign.first_s < inf
                yield self._refuse(
                    one.problem, one.start_s - campaign.first_s if has_date else now_s
                )
                continue
            used.append(one.files)
            self._summary.compare_channels(one.path.name, one.channels, sample.channels)
            self._summary.end_s = now_s = one.bursts[-1].stop_s
            self._summary.samples += round((now_s - one.bursts[0].start_s) * sample.rate_hz)
            for burst in one.bursts:
                self.rejections.add_look(burst.rejected)
                results = self._pipeline.take_burst(burst, campaign.layout)
                yield [r for r in results if not (isinstance(r, Modes) and r.kind == "live")]
        lines = self._summary.lines
        count = sum(map(len, used))
        what = f"{count:,} files" + (f" in {len(used):,} records" if count > len(used) else "")
        lines.append(f"{what} over {now_s / DAY_S:,.1f} days, each identified as a whole")
        lines.extend(f"  {n:,} of them: {note}" for note, n in campaign.notes.most_common(NOTES))
        if used:
            self._take_example(used[len(used) // 2], campaign.layout)

    def _take_example(self, files: Files, layout: Layout) -> None:
        """Weather would blur the peaks of a mean over all the files."""
        self.example = files[0]
        with suppress(InputError):  # it may have been moved since
            recording = open_dated(files, self._job.rate_hz)
            self.singular_values = SingularValues(replace(layout, rate_hz=recording.rate_hz))
            for block in recording.blocks():
                self.singular_values.add(block)

    def _stream(self) -> Iterator[list[Result]]:
        job, joiner, lines = self._job, Joiner(), self._summary.lines
        parts = records(job.files, job.rate_hz)
        if parts[1:]:
            parts = [(path,) for path in by_date(job.files, self._opener)]
        for number, paths in enumerate(parts):
            try:
                recording, samples, done = job.recording or self._opener.take(paths), 0, 0.0
                self._check_band(paths[0], recording.rate_hz)
            except InputError as error:
                yield self._skip(error, joiner, is_all=not parts[1:])
                continue
            is_dated = recording.date_by_name()
            if not self.channels:
                self._begin(recording.start_s if is_dated else None)
            for block in _or_error(joiner.blocks(recording)):
                if isinstance(block, InputError):
                    yield self._skip(block, joiner, is_all=not parts[1:])
                    break
                if not samples:
                    self._starts.append((block.index / block.rate_hz, paths[0].name))
                for piece in cut(block, BLOCK_ROWS):
                    self.channels = piece.channels
                    yield self._process(piece)
                    share = (piece.index + len(piece.samples) - block.index) / len(block.samples)
                    fraction = done + share * (recording.fraction_read - done)
                    self._on_progress((number + fraction) / len(parts))
                samples, done = samples + len(block.samples), recording.fraction_read
            else:
                if number < LISTED_FILES:
                    size = f"{samples:,} samples at {recording.rate_hz:.7g} Hz"
                    lines.append(f"{paths[0].name}: {size} ({samples / recording.rate_hz:,.1f} s)")
                    lines.extend(f"  {note}" for note in recording.notes)
        if len(parts) > LISTED_FILES:
            lines.append(f"and {len(parts) - LISTED_FILES:,} more files")
        yield self._named(self._pipeline.finish())

    def _process(self, block: Block) -> list[Result]:
        results, summary = self._pipeline.process(block), self._summary
        if not self.singular_values and (layout := self._pipeline.layout):
            self._check_geometry(layout)
            self.singular_values = SingularValues(layout)
        if self.singular_values:
            self.singular_values.add(block)
        summary.samples += len(block.samples)
        summary.end_s = self._pipeline.continuity.time_s or 0.0
        return self._named(results)

    def _check_geometry(self, layout: Layout) -> None:
        if self._job.geometry:
            self._job.geometry.check(layout.responses, self.channels)

    def _named(self, results: list[Result]) -> list[Result]:
        """Each stretch of the trend gets the name of the file that holds its middle."""
        for place, result in enumerate(results):
            if isinstance(result, Trend):
                after = bisect(self._starts, result.time_s, key=itemgetter(0))
                results[place] = replace(result, file=self._starts[max(after - 1, 0)][1])
        return results

    def _begin(self, epoch_s: float | None) -> None:
        self._summary.epoch_s, self._pipeline.epoch_s = epoch_s, epoch_s or 0.0
        if self._weather:
            self._pipeline.station = self._weather.station(epoch_s)

    def _check_band(self, path: Path, rate_hz: float) -> None:
        if (band_hz := self._job.settings.band_hz) and band_hz[0] >= rate_hz / 2:
            raise InputError(
                f"{path} shows nothing above {rate_hz / 2:g} Hz, half its rate, "
                f"but the band begins at {band_hz[0]:g} Hz. Check --band and --rate."
            )

    def _skip(self, error: InputError, joiner: Joiner, *, is_all: bool) -> list[Result]:
        if is_all:
            raise error
        joiner.mark_break()
        return self._refuse(str(error), self._pipeline.continuity.time_s or 0.0)

    def _refuse(self, problem: str, now_s: float) -> list[Result]:
        self._summary.fail(problem, 2)
        return [Event(now_s, now_s, "bad_file", problem)]


def _or_error(blocks: Iterator[Block]) -> Iterator[Block | InputError]:
    """A fault of the file is told from one of the settings, which the pipeline raises."""
    try:
        yield from blocks
    except InputError as error:
        yield error
