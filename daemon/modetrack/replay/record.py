"""Replay one record, which may span several files, into one folder."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from modetrack.correlation.shapes import ModalTable, with_missing
from modetrack.pipeline import Pipeline
from modetrack.replay.feeding import Feed, Job
from modetrack.replay.modal_table import (
    BACKBONE,
    MODES,
    REPORT,
    SHAPES,
    UFF,
    write_backbone,
    write_table,
)
from modetrack.replay.notices import notices, verdict
from modetrack.replay.outputs import replacing
from modetrack.replay.spreading import Spread
from modetrack.replay.summary import Summary
from modetrack.replay.tables import HEADERS, PREDICTIONS, ResultTables
from modetrack.stage import describe_roles
from modetrack.web.findings import Findings
from modetrack.web.report import Report
from modetrack_sources.errors import InputError

OUTPUTS = (*HEADERS, MODES, SHAPES, UFF, BACKBONE, PREDICTIONS, REPORT)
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
    report = Report(job.name, job.settings)
    feed = Feed(job, pipeline, summary, on_progress)
    with ResultTables(folder, job.model.layout.responses if job.model else ()) as tables:
        for results in feed.results(spread, folder):
            tables.epoch_s = summary.epoch_s
            tables.context = pipeline.layout.context if pipeline.layout else ()
            tables.add(results)
            summary.add(results)
            feed.rejections.add(results)
            report.add(pipeline.layout, results)
    if (layout := pipeline.layout) is None:
        raise InputError("None of the files could be read, so nothing was written.")
    summary.roles = describe_roles(layout, feed.channels)
    table = ModalTable(job.name, layout.responses, pipeline.table())
    summary.table = table = with_missing(table, summary.faulty_channels())
    summary.notices = notices(summary, job.settings, pipeline.unattached_names(), job.geometry)
    summary.verdict = verdict(summary)
    write_table(table, job.geometry, folder)
    write_backbone(table, report.backbone, folder)
    spectra = feed.singular_values
    evidence = {
        "singular_values": spectra and spectra.describe(job.settings.band_hz),
        "file": feed.example and feed.example.name,
        "rejected": feed.rejections.describe(table.modes),
    }
    findings = Findings(
        table,
        "archive" if feed.example else "record",
        summary.notices,
        [*summary.lines, *(role for role in summary.roles if role.startswith("Not used"))],
        summary.verdict,
        evidence,
        job.geometry,
        summary.epoch_s,
    )
    report.write(folder / REPORT, findings)
