"""Replay many files independently, each into a folder of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from modetrack.replay.feeding import Job
from modetrack.replay.index import INDEX, SUMMARY
from modetrack.replay.record import replay_job
from modetrack.replay.spreading import Spread
from modetrack.replay.summary import Summary
from modetrack_sources.errors import InputError


def folder_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem, or as much more of its path as tells it from the others."""
    paths = [path.absolute() for path in files]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is given twice. Name each file once.")
    names = [path.stem.strip(".") or "_" for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths)):
        taken = Counter(name.casefold() for name in [*names, SUMMARY, INDEX])
        names = [
            "_".join(path.parts[1:][-depth:]) if taken[name.casefold()] > 1 else name
            for name, path in zip(names, paths, strict=True)
        ]
    taken = Counter(name.casefold() for name in [*names, SUMMARY, INDEX])
    return [f"{n}_{i}" if taken[n.casefold()] > 1 else n for i, n in enumerate(names, 1)]


def replay_each(jobs: Sequence[Job], spread: Spread) -> Iterator[tuple[Job, Summary]]:
    for job, outcome in spread(replay_job, jobs):
        if isinstance(outcome, Exception):
            outcome = Summary(job.title, problems=[f"{job.title} failed: {outcome!r}"], exit_code=1)
        yield job, outcome
