"""Merge channels that are read apart into rows."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats
from modetrack_sources.files import table

Lane = Iterator[tuple[int, NDArray[Any]]]  # (time, channel) arrays in order, by their first index


def side_by_side(
    lanes: Sequence[Lane], widths: Sequence[int], due: int = 0
) -> Iterator[tuple[int, Floats]]:
    """Rows from the index `due`, each piece after the count of rows in front that no lane has.

    Where only some lanes have samples, the others are NaN.
    """
    columns = [slice(*edges) for edges in pairwise(accumulate(widths, initial=0))]
    most = max(1, table.CHUNK_VALUES // sum(widths))
    heads = {i: head for i, lane in enumerate(lanes) if (head := next(lane, None))}
    while heads:
        start = max(due, min(first for first, _ in heads.values()))
        present = [i for i, (first, _) in heads.items() if first <= start]
        edges = (first + len(part) * (first <= start) for first, part in heads.values())
        stop = min(start + most, *edges)
        values = np.empty((stop - start, sum(widths)))
        if len(present) < len(lanes):
            values.fill(np.nan)
        for i in present:
            first, part = heads[i]
            values[:, columns[i]] = part[start - first : stop - first]
        yield start - due, values
        due = stop
        for i in present:
            if heads[i][0] + len(heads[i][1]) == stop:
                del heads[i]
                if head := next(lanes[i], None):
                    heads[i] = head
