"""`modetrack replay`."""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from modetrack.cli import options
from modetrack.garbage import seldom_collected
from modetrack_sources.errors import InputError

if TYPE_CHECKING:
    from modetrack.replay.feeding import Job
    from modetrack.replay.spreading import Spread
    from modetrack.replay.summary import Summary

MANY_FILES, SHOWN_PROBLEMS = 100, 20


@seldom_collected()
def replay(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Recorded files, folders or patterns.")
    ],
    out: options.Out,
    config: options.Config = None,
    stream: Annotated[
        str | None, Option(metavar="NAME", help="Use this stream's section of the settings.")
    ] = None,
    model: options.ModelFile = None,
    rate: options.Rate = None,
    channels: options.Channels = None,
    force: options.Force = None,
    context: options.Context = None,
    rpm: options.Rpm = None,
    context_file: Annotated[
        Path | None, Option(metavar="FILE", help="Dated context, such as a weather station's.")
    ] = None,
    geometry: options.GeometryFile = None,
    band: options.Band = None,
    max_lag: options.MaxLag = None,
    baseline: options.Baseline = None,
    join: Annotated[bool, Option("--join", help="The files are one record, by date.")] = False,
    bursts: Annotated[
        bool | None,
        Option(
            "--bursts/--tracks", help="One estimate a file, as for an archive, or whole tracks."
        ),
    ] = None,
    jobs: Annotated[int, Option(metavar="N", min=1, help="Replay N files at a time.")] = 1,
    dask: Annotated[
        str | None, Option(metavar="ADDRESS", help="Replay on this Dask scheduler's workers.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Track the modes in recorded files, and write CSV tables and a report."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # also binds a BLAS loaded later, and child processes
    from modetrack.cli.terminal import warn
    from modetrack.config import load_config, with_flags
    from modetrack.geometry import load_geometry
    from modetrack.pbp import Model
    from modetrack.replay.feeding import Job, name_of
    from modetrack.replay.outputs import check_out
    from modetrack.replay.record import OUTPUTS
    from modetrack.replay.spreading import Spread
    from modetrack.replay.tables import PREDICTIONS
    from modetrack_sources.files import are_simultaneous
    from modetrack_sources.files.listing import listed

    if jobs > 1 and dask:
        raise InputError("--jobs and --dask exclude each other. Give one of them.")
    sections = load_config(config)
    if stream and stream not in sections.streams:
        raise InputError(f"The settings have no stream {stream!r}. Check --stream and --config.")
    if sections.streams and not stream:
        warn(f"Only the defaults of {config} apply. To use a stream's section, give --stream.")
    roles = {"channels": channels, "force": force, "context": context, "rpm": rpm}
    settings = with_flags(
        sections.stream(stream),
        **roles,
        band=band,
        max_lag=max_lag,
        baseline=baseline,
        bursts=bursts,
    )
    model = model or sections.model_path(stream)
    predictor = Model.load(model) if model else None

    geometry = geometry or sections.section(stream).geometry
    others = [path for path in (model, config, context_file, geometry) if path]
    files, spread = (
        listed(files, but=[*others, *(out / name for name in OUTPUTS)]),
        Spread(jobs, dask, warn),
    )
    if dask:  # its workers have working directories of their own
        files, out = [path.absolute() for path in files], out.absolute()
        context_file = context_file and context_file.absolute()
    inputs = [*files, *others]
    spare = tuple(path for path in inputs if path.resolve().name in OUTPUTS)
    structure = load_geometry(geometry, files) if geometry else None
    rest = settings, predictor, rate, spare, context_file, structure
    if join or len(files) == 1 or are_simultaneous(files):
        work, outputs = [Job(name_of(files), tuple(files), out, *rest)], []
    else:
        from modetrack.replay.index import INDEX, SUMMARY
        from modetrack.replay.separate import folder_names

        if len(files) > MANY_FILES:
            warn(f"Each of {len(files):,} files gets a report of 5 MB. For one trend, pass --join.")
        named = zip(files, folder_names(files), strict=True)
        work = [Job(str(path), (path,), out / n, *rest) for path, n in named]
        outputs = [out / SUMMARY, out / INDEX]
    names = [name for name in OUTPUTS if predictor or not overwrite or name != PREDICTIONS]
    outputs += [job.folder / name for job in work for name in names]
    check_out(out, outputs, overwrite=overwrite, inputs=inputs)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no draft is left

    summaries = _replay_many(work, out, spread) if work[1:] else [_replay_one(work[0], spread)]
    raise Exit(max(summary.exit_code for summary in summaries))


def _replay_one(job: "Job", spread: "Spread") -> "Summary":
    from modetrack.cli.findings import print_findings
    from modetrack.cli.terminal import progress_bar, say
    from modetrack.replay.record import replay_job

    with progress_bar(job.title) as on_progress:
        if spread.dask and not job.files[1:]:
            from modetrack.replay.separate import replay_each

            ((_, summary),) = replay_each([job], spread)
        else:
            summary = replay_job(job, on_progress, spread)
    _tell(summary)
    if summary.lines:
        print_findings(summary)
        say(f"The results are in {job.folder}")
    return summary


def _replay_many(work: "list[Job]", out: Path, spread: "Spread") -> "list[Summary]":
    from modetrack.cli.findings import print_each
    from modetrack.cli.terminal import progress_bar, say
    from modetrack.replay import separate
    from modetrack.replay.feeding import name_of
    from modetrack.replay.index import write_index
    from modetrack.replay.outputs import replacing

    by_folder = {}
    with progress_bar(f"{len(work)} files") as on_progress:
        for job, summary in separate.replay_each(work, spread):
            by_folder[job.folder] = summary
            _tell(summary)
            on_progress(len(by_folder) / len(work))
    summaries = [by_folder[job.folder] for job in work]
    with replacing(out) as draft:
        title = name_of([job.files[0] for job in work])
        write_index(list(zip(work, summaries, strict=True)), title, draft)
    print_each(summaries)
    say(f"The results are in {out}")
    return summaries


def _tell(summary: "Summary") -> None:
    from modetrack.cli.terminal import say, warn

    for line in (*summary.lines, *summary.roles):
        say(line)
    for problem in summary.problems[:SHOWN_PROBLEMS]:
        warn(problem)
    if more := len(summary.problems[SHOWN_PROBLEMS:]):
        warn(f"{more:,} more files could not be used. See bad_file in events.csv.")
