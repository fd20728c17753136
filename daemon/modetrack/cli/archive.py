"""Replay many files independently: here, in several processes, or on a Dask cluster."""

import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from pathlib import Path

from modetrack.cli.replaying import Job, replay_job
from modetrack.cli.summary import Summary
from modetrack.cli.terminal import warn
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra

SUMMARY = "summary.csv"
DASK_TIMEOUT_S, DASK_LOOK_S = 10, 2
Finished = Iterator[tuple[Job, Summary]]


def folder_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem, or as much more of its path as tells it from the others."""
    paths = [path.absolute() for path in files]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is given twice. Name each file once.")
    names = [path.stem.strip(".") or "_" for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths)):
        taken = Counter(name.casefold() for name in [*names, SUMMARY])
        names = [
            "_".join(path.parts[1:][-depth:]) if taken[name.casefold()] > 1 else name
            for name, path in zip(names, paths, strict=True)
        ]
    taken = Counter(name.casefold() for name in [*names, SUMMARY])
    return [f"{n}_{i}" if taken[n.casefold()] > 1 else n for i, n in enumerate(names, 1)]


def in_turn(jobs: Sequence[Job]) -> Finished:
    for job in jobs:
        yield job, _summary(job, partial(replay_job, job))


def in_processes(jobs: Sequence[Job], count: int) -> Finished:
    interrupted = []
    pool = ProcessPoolExecutor(min(count, len(jobs)), multiprocessing.get_context("spawn"))
    try:
        futures = {pool.submit(replay_job, job): job for job in jobs}
        for future in as_completed(futures):
            job = futures[future]
            if isinstance(future.exception(), BrokenProcessPool) and len(jobs) > 1:
                interrupted.append(job)
            else:
                yield job, _summary(job, future.result)
    finally:
        pool.shutdown(cancel_futures=True)
    # A process that dies takes the whole pool with it. Halving finds the file to blame.
    for half in filter(None, (interrupted[::2], interrupted[1::2])):
        yield from in_processes(half, count)


def on_dask(jobs: Sequence[Job], address: str) -> Finished:
    distributed = import_extra("distributed", extra="dask")
    try:
        client = distributed.Client(address, timeout=DASK_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check --dask."
        ) from None
    with client:
        futures = {client.submit(replay_job, job, pure=False): job for job in jobs}
        idle = False
        while futures:
            was_idle, idle = idle, not client.nthreads()
            if idle and not was_idle:
                warn(f"The Dask scheduler at {address} has no workers. Waiting for one to join.")
            with suppress(TimeoutError):
                done, _ = distributed.wait(list(futures), DASK_LOOK_S, "FIRST_COMPLETED")
                for future in done:
                    yield futures[future], _summary(futures.pop(future), future.result)


def _summary(job: Job, result: Callable[[], Summary]) -> Summary:
    try:
        return result()
    except Exception as error:  # whatever one file does, the others' results are kept
        return Summary(job.title, problems=[f"{job.title} failed: {error!r}"], exit_code=1)
