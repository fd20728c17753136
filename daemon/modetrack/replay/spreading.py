"""Do one piece of work for each item: here, in several processes, or on a Dask cluster.

Outcomes come as they are ready. Whatever one item raises is its outcome, and the others go on.
"""

import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra

DASK_TIMEOUT_S, DASK_LOOK_S = 10, 2
DASK_TASKS = 512  # under way at once
Item = TypeVar("Item")
Value = TypeVar("Value")
Outcomes = Iterator[tuple[Item, Value | Exception]]


@dataclass(frozen=True)
class Spread:
    processes: int = 1
    dask: str | None = None  # a scheduler's address
    warn: Callable[[str], None] = warnings.warn

    def __call__(
        self, work: Callable[[Item], Value], items: Sequence[Item]
    ) -> Outcomes[Item, Value]:
        if self.dask:
            return _on_dask(work, items, self.dask, self.warn)
        if self.processes > 1:
            return _in_processes(work, items, self.processes)
        return ((item, _outcome(partial(work, item))) for item in items)


def _in_processes(
    work: Callable[[Item], Value], items: Sequence[Item], count: int
) -> Outcomes[Item, Value]:
    interrupted = []
    pool = ProcessPoolExecutor(min(count, len(items)), multiprocessing.get_context("spawn"))
    try:
        futures = {pool.submit(work, item): item for item in items}
        for future in as_completed(futures):
            item = futures.pop(future)
            if isinstance(future.exception(), BrokenProcessPool) and len(items) > 1:
                interrupted.append(item)
            else:
                yield item, _outcome(future.result)
    finally:
        pool.shutdown(cancel_futures=True)
    # A process that dies takes the whole pool with it. Halving finds the item to blame.
    for half in filter(None, (interrupted[::2], interrupted[1::2])):
        yield from _in_processes(work, half, count)


def _on_dask(
    work: Callable[[Item], Value], items: Sequence[Item], address: str, warn: Callable[[str], None]
) -> Outcomes[Item, Value]:
    distributed = import_extra("distributed", extra="dask")
    try:
        client = distributed.Client(address, timeout=DASK_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check --dask."
        ) from None
    with client:
        futures: dict[Any, Item] = {}
        waiting, idle = iter(items), False
        while True:
            for item in islice(waiting, DASK_TASKS - len(futures)):
                futures[client.submit(work, item, pure=False)] = item
            if not futures:
                return
            was_idle, idle = idle, not client.nthreads()
            if idle and not was_idle:
                warn(f"The Dask scheduler at {address} has no workers. Waiting for one to join.")
            with suppress(TimeoutError):
                done, _ = distributed.wait(list(futures), DASK_LOOK_S, "FIRST_COMPLETED")
                for future in done:
                    yield futures.pop(future), _outcome(future.result)


def _outcome(result: Callable[[], Value]) -> Value | Exception:
    try:
        return result()
    except Exception as error:
        return error
