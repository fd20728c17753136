"""Replay one record, which may span several files, into one folder."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from modetrack.pipeline import Pipeline
from modetrack.replay.feeding import Feed, Job
from modetrack.replay.modal_table import MODES, SHAPES, write_table
from modetrack.replay.outputs import replacing
from modetrack.replay.spreading import Spread
from modetrack.replay.summary import Summary
from modetrack.replay.tables import HEADERS, PREDICTIONS, ResultTables
from modetrack.stage import describe_roles
from modetrack.web.report import Report
from modetrack_sources.errors import InputError
from modetrack_sources.files.sample import as_archive

REPORT = "report.html"
OUTPUTS = (*HEADERS, MODES, SHAPES, PREDICTIONS, REPORT)
HERE = Spread()


def replay_job(
    job: Job, on_progress: Callable[[float], None] = lambda _: None, spread: Spread = HERE
) -> Summary:
    """A job that fails says so in its summary, and leaves earlier results as they were."""
    summary, was_there = Summary(job.title), job.folder.exists()
    try:
        with replacing(job.folder, OUTPUTS, job.spare) as draft, threadpool_limits(1):
            _replay(job, draft, summary, on_progress, spread)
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


def _replay(
    job: Job, folder: Path, summary: Summary, on_progress: Callable[[float], None], spread: Spread
) -> None:
    pipeline = Pipeline(job.settings, model=job.model)
    report = Report(job.title, job.settings, notes=summary.lines)
    stated, sample = job.settings.bursts, None
    if stated is not False and not job.model and (job.files[1:] or stated):
        sample = as_archive(job.files, job.rate_hz, surely=bool(stated))
    feed = Feed(job, pipeline, summary, on_progress)
    with ResultTables(folder, job.model.layout.responses if job.model else ()) as tables:
        for results in feed.archive(sample, spread, folder) if sample else feed.stream():
            tables.epoch_s = report.epoch_s = summary.epoch_s
            tables.context = pipeline.layout.context if pipeline.layout else ()
            tables.add(results)
            summary.add(results)
            report.add(pipeline.layout, results)
    if pipeline.layout is None:
        raise InputError("None of the files could be read, so nothing was written.")
    summary.lines.extend(describe_roles(pipeline.layout, feed.channels))
    summary.table, summary.unattached_names = pipeline.table(), pipeline.unattached_names()
    write_table(summary.table, pipeline.layout.responses, folder)
    report.is_archive, report.problems = bool(sample), summary.problems
    report.write(folder / REPORT, summary.table, summary.unattached_names)
