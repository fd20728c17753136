"""Replay one record, which may span several files, into one folder."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from modetrack.cli.modal_table import MODES, SHAPES, write_table
from modetrack.cli.outputs import replacing
from modetrack.cli.summary import Summary
from modetrack.cli.tables import HEADERS, PREDICTIONS, ResultTables
from modetrack.cli.terminal import describe_roles
from modetrack.pbp import Model
from modetrack.pipeline import Pipeline
from modetrack.results import Result
from modetrack.settings import StreamSettings
from modetrack.web.report import Report
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.files import open_recording, records
from modetrack_sources.files.join import Joiner
from modetrack_sources.files.pacing import cut

REPORT = "report.html"
OUTPUTS = (*HEADERS, MODES, SHAPES, PREDICTIONS, REPORT)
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


def replay_job(job: Job, on_progress: Callable[[float], None] = lambda _: None) -> Summary:
    """A job that fails says so in its summary, and leaves earlier results as they were."""
    summary, was_there = Summary(job.title), job.folder.exists()
    try:
        with replacing(job.folder, OUTPUTS, job.spare) as draft, threadpool_limits(1):
            _replay(job, draft, summary, on_progress)
            if summary.exit_code and any((job.folder / p.name).exists() for p in draft.iterdir()):
                raise InputError(
                    f"The record is not complete, so the results in {job.folder} were kept. "
                    "Leave out what cannot be read, or choose another --out."
                )
        if not job.model and (job.folder / PREDICTIONS).exists():
            summary.lines.append(f"{job.folder / PREDICTIONS} is not from this run, and was left.")
    except (InputError, OSError) as error:
        summary = Summary(job.title, problems=summary.problems)
        summary.fail(error, 2 if isinstance(error, InputError) else 1)
        if not was_there:
            with suppress(OSError):
                job.folder.rmdir()
    return summary


def _replay(job: Job, folder: Path, summary: Summary, on_progress: Callable[[float], None]) -> None:
    pipeline = Pipeline(job.settings, model=job.model)
    report = Report(job.title, job.settings, notes=summary.lines)
    with ResultTables(folder, job.model.layout.responses if job.model else ()) as tables:

        def keep(results: list[Result]) -> None:
            tables.add(results)
            summary.add(results)
            report.add(pipeline.layout, results)

        channels: tuple[str, ...] = ()
        for block in _blocks(job, summary, on_progress):
            keep(pipeline.process(block))
            channels = block.channels
        keep(pipeline.finish())
    if pipeline.layout is None:
        raise InputError("None of the files could be read, so nothing was written.")
    summary.lines.extend(describe_roles(pipeline.layout, channels))
    summary.table, summary.unattached_names = pipeline.table(), pipeline.unattached_names()
    write_table(summary.table, pipeline.layout.responses, folder)
    report.write(folder / REPORT, summary.table, summary.unattached_names)


def _blocks(job: Job, summary: Summary, on_progress: Callable[[float], None]) -> Iterator[Block]:
    joiner = Joiner()
    for number, paths in enumerate(parts := records(job.files, job.rate_hz)):
        path = paths[0]
        try:
            recording, samples, done = open_recording(paths, rate_hz=job.rate_hz), 0, 0.0
            if (band_hz := job.settings.band_hz) and band_hz[0] >= recording.rate_hz / 2:
                raise InputError(
                    f"{path} shows nothing above {recording.rate_hz / 2:g} Hz, half its rate, "
                    f"but the band begins at {band_hz[0]:g} Hz. Check --band and --rate."
                )
            for block in joiner.blocks(recording):
                for piece in cut(block, BLOCK_ROWS):
                    yield piece
                    share = (piece.index + len(piece.samples) - block.index) / len(block.samples)
                    fraction = done + share * (recording.fraction_read - done)
                    on_progress((number + fraction) / len(parts))
                samples, done = samples + len(block.samples), recording.fraction_read
        except InputError as error:
            if len(parts) == 1:
                raise
            summary.fail(error, 2)
            joiner.mark_break()
            continue
        size = f"{samples:,} samples at {recording.rate_hz:.7g} Hz"
        summary.lines.append(f"{path.name}: {size} ({samples / recording.rate_hz:,.1f} s)")
        summary.lines.extend(f"  {note}" for note in recording.notes)
