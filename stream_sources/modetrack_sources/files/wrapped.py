"""One channel that is printed several samples to a line, as Fortran programs do."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from modetrack_sources.block import Floats
from modetrack_sources.files.table import Chunk, Table

LEAST_ROWS = 32


def is_wrapped(rows: Floats) -> bool:
    """Whether each row runs on into the next as smoothly as its cells run into each other.

    Among sensors, each column is nearer to its own past than to another's.
    """
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < LEAST_ROWS or rows.shape[1] < 3 or np.abs(rows).max() > 1e100:
        return False
    along = np.mean(np.diff(rows, axis=1) ** 2, axis=0)
    around = np.mean((rows[1:, 0] - rows[:-1, -1]) ** 2)
    down = np.mean(np.diff(rows, axis=0) ** 2, axis=0)
    steps = np.append(along, around)
    return bool(0 < steps.max() < min(3 * steps.min(), down.min() / 2))


def unwrapped(table: Table) -> Table:
    def chunks() -> Iterator[Chunk]:
        for chunk in table.chunks():
            yield chunk._replace(values=chunk.values.reshape(-1, 1))

    width = len(table.names)
    table.notes.append(f"Its rows run on into each other: they are one channel, {width} to a line.")
    return replace(table, names=[""], units=(), chunks=chunks)
