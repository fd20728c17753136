"""Feed the files of one record to a pipeline, as a stream or as an archive."""

from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

from modetrack.pbp import Model
from modetrack.pipeline import Pipeline
from modetrack.replay.campaign import Campaign
from modetrack.replay.spreading import Spread
from modetrack.replay.summary import Summary
from modetrack.replay.weather import read_station
from modetrack.results import Event, Modes, Result, Trend
from modetrack.settings import StreamSettings
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.files import open_recording, records
from modetrack_sources.files.join import Joiner
from modetrack_sources.files.pacing import cut
from modetrack_sources.files.sample import Sample, by_date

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


class Feed:
    """Feeds a job's files to the pipeline, and yields what comes of them."""

    def __init__(
        self, job: Job, pipeline: Pipeline, summary: Summary, on_progress: Callable[[float], None]
    ) -> None:
        self._job, self._pipeline, self._summary = job, pipeline, summary
        self._on_progress = on_progress
        self._starts: list[tuple[float, str]] = []
        self.channels: tuple[str, ...] = ()

    def archive(self, sample: Sample, spread: Spread, folder: Path) -> Iterator[list[Result]]:
        job, used, now_s = self._job, 0, 0.0
        self._check_band(job.files[0], sample.rate_hz)
        if job.context_file:
            read_station(job.context_file, 0.0)  # a fault in it should not wait for all the files
        campaign, self.channels = (
            Campaign(job.files, sample, job.settings, job.rate_hz),
            sample.channels,
        )
        for one in campaign.in_order(spread, folder, self._on_progress):
            if one.problem:
                yield self._refuse(one.problem, now_s)
                continue
            if not used:
                self._begin(campaign.first_s)
            used, now_s = used + 1, one.bursts[-1].stop_s
            for burst in one.bursts:
                results = self._pipeline.take_burst(burst, campaign.layout)
                yield [r for r in results if not (isinstance(r, Modes) and r.kind == "live")]
        lines = self._summary.lines
        lines.append(f"{used:,} files over {now_s / 86400:,.1f} days, each identified as a whole")
        lines.extend(f"  {n:,} of them: {note}" for note, n in campaign.notes.most_common(NOTES))

    def stream(self) -> Iterator[list[Result]]:
        job, joiner, lines = self._job, Joiner(), self._summary.lines
        parts = records(job.files, job.rate_hz)
        if parts[1:]:
            parts = [(path,) for path in by_date(job.files, job.rate_hz)]
        for number, paths in enumerate(parts):
            try:
                recording, samples, done = open_recording(paths, rate_hz=job.rate_hz), 0, 0.0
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
                    yield self._named(self._pipeline.process(piece))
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

    def _named(self, results: list[Result]) -> list[Result]:
        """Each stretch of the trend gets the name of the file that holds its middle."""
        for place, result in enumerate(results):
            if isinstance(result, Trend):
                after = bisect(self._starts, result.time_s, key=itemgetter(0))
                results[place] = replace(result, file=self._starts[max(after - 1, 0)][1])
        return results

    def _begin(self, epoch_s: float | None) -> None:
        self._summary.epoch_s, self._pipeline.epoch_s = epoch_s, epoch_s or 0.0
        if self._job.context_file:
            self._pipeline.station = read_station(self._job.context_file, epoch_s)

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
