"""Dewesoft's .d7d and .dxd, through dwdatareader and the maker's own library within it."""

import locale
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from modetrack_sources.extras import import_extra
from modetrack_sources.files import table
from modetrack_sources.files.table import Chunk, Table
from modetrack_sources.files.vendors.groups import Group, largest


def read_dewesoft(path: Path) -> Table:
    dewesoft = import_extra("dwdatareader", extra="formats")
    with _opened(dewesoft, path) as file:
        alike, others = defaultdict(list), []
        for key, channel in file.items():
            # Only synchronous channels have a rate. The others are messages of a bus, or GPS.
            if (
                type(channel) is dewesoft.DWChannel
                and channel.array_size == 1
                and channel.sample_rate
            ):
                alike[channel.sample_rate, channel.number_of_samples].append(key)
            else:
                others.append(key)
        groups = [
            Group(
                keys, [file[k].unit for k in keys], rows, partial(_chunks, dewesoft, path, keys), hz
            )
            for (hz, rows), keys in alike.items()
        ]
        return largest(groups, file.info.start_store_time.timestamp(), others)


@contextmanager
def _opened(dewesoft: Any, path: Path) -> Iterator[Any]:
    """The maker's library sets the whole process's locale, which would garble later text."""
    before = locale.setlocale(locale.LC_ALL)
    try:
        with dewesoft.DWFile(str(path)) as file:
            locale.setlocale(locale.LC_ALL, before)
            yield file
    finally:
        locale.setlocale(locale.LC_ALL, before)


def _chunks(dewesoft: Any, path: Path, keys: list[str]) -> Iterator[Chunk]:
    with _opened(dewesoft, path) as file:
        rate_hz, rows = file[keys[0]].sample_rate, file[keys[0]].number_of_samples
        step = max(1, table.CHUNK_VALUES // len(keys))
        for start in range(0, rows, step):
            # It finds the first sample by truncating time times rate, even after a pause.
            parts = [file[key].scaled((start + 0.5) / rate_hz, count=step) for key in keys]
            values = np.column_stack([parts[0][0], *(samples for _, samples in parts)])
            yield Chunk(values, (start + len(values)) / rows)
