"""Files whose channels come in groups, each with its own times."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from modetrack_sources.errors import InputError
from modetrack_sources.files.stated import Rate
from modetrack_sources.files.table import Chunk, Table, ignored


@dataclass(frozen=True)
class Group:
    names: Sequence[str]
    units: Sequence[str]
    rows: int
    chunks: Callable[[], Iterator[Chunk]]  # seconds from the file's start, then the channels
    rate_hz: float | None = None


def largest(groups: Sequence[Group], start_s: float | None, others: Sequence[str] = ()) -> Table:
    """The group with the most samples. `others` names channels that belong to none."""
    group = max(groups, key=lambda group: group.rows * len(group.names), default=None)
    if group is None or not group.rows * len(group.names):
        raise InputError("holds no channel of plain samples. Check that the recording finished.")
    left_out = [*(name for g in groups if g is not group for name in g.names), *others]
    notes = ignored("Channels of another rate or kind", left_out)
    names, units = ["time", *group.names], ["s", *group.units]
    return Table(names, group.chunks, units, Rate(group.rate_hz), start_s, notes)
