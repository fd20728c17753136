"""ASAM MDF 3 and 4, through asammdf."""

from collections.abc import Iterator
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from modetrack_sources.extras import import_extra
from modetrack_sources.files import table
from modetrack_sources.files.table import Chunk, Table
from modetrack_sources.files.vendors.groups import Group, largest

TIME_MASTER = 1  # a group may be sampled by angle, distance or index instead
READ_VALUES = 1 << 21  # each read seeks from the group's first block, so reads are large


def read_mdf(path: Path) -> Table:
    asammdf = import_extra("asammdf", extra="formats")
    groups, others = [], []
    with path.open("rb") as handle, asammdf.MDF(handle) as file:
        for number, group in enumerate(file.groups):
            master = file.masters_db.get(number)
            timed = (
                master is not None
                and getattr(group.channels[master], "sync_type", TIME_MASTER) == TIME_MASTER
            )
            wanted = [(None, number, i) for i in range(len(group.channels)) if i != master]
            plain = {}
            for key, signal in zip(wanted, file.select(wanted, record_count=1), strict=True):
                if timed and signal.samples.ndim == 1 and signal.samples.dtype.kind in "fiu":
                    plain[key] = signal
                else:
                    others.append(signal.name)
            rows = group.channel_group.cycles_nr
            names, units = [s.name for s in plain.values()], [s.unit for s in plain.values()]
            groups.append(
                Group(names, units, rows, partial(_chunks, asammdf, path, [*plain], rows))
            )
        start = file.header.start_time
    return largest(groups, start.replace(tzinfo=start.tzinfo or UTC).timestamp(), others)


def _chunks(asammdf: Any, path: Path, wanted: list[Any], rows: int) -> Iterator[Chunk]:
    step, piece = (max(1, values // len(wanted)) for values in (READ_VALUES, table.CHUNK_VALUES))
    with path.open("rb") as handle, asammdf.MDF(handle) as file:
        for start in range(0, rows, step):
            signals = file.select(wanted, record_offset=start, record_count=step, copy_master=False)
            columns = [signals[0].timestamps, *map(_valid_samples, signals)]
            for first in range(0, len(columns[0]), piece):
                values = np.stack([c[first : first + piece] for c in columns], 1, dtype=float)
                yield Chunk(values, (start + first + len(values)) / rows)


def _valid_samples(signal: Any) -> Any:
    invalid = signal.invalidation_bits
    return signal.samples if invalid is None else np.where(invalid, np.nan, signal.samples)
