"""Parquet, through pyarrow."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra
from modetrack_sources.files import cells, table
from modetrack_sources.files.stated import Rate, rate_of_setting
from modetrack_sources.files.table import Chunk, Table, ignored, unix_seconds
from modetrack_sources.files.timebase import time_name


def read_parquet(path: Path) -> Table:
    parquet = import_extra("pyarrow.parquet", extra="formats")
    from pyarrow import types

    with parquet.ParquetFile(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    if not rows:
        raise InputError("holds no samples. Check that the export finished.")
    numbers = [f.name for f in schema if types.is_integer(f.type) or types.is_floating(f.type)]
    times = [f.name for f in schema if types.is_timestamp(f.type) or types.is_duration(f.type)]
    texts = [name for name in schema.names if name not in numbers + times]
    if texts:
        with parquet.ParquetFile(path) as file:
            first = next(file.iter_batches(1, columns=texts))
        times += [name for name in texts if cells.kind(str(first[name][0])) == "iso"]
    used = [name for name in schema.names if name in numbers + times]

    def chunks() -> Iterator[Chunk]:
        done, step = 0, max(1, table.CHUNK_VALUES // len(used))
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            for batch in file.iter_batches(step, columns=used, use_threads=False):
                values = np.empty((batch.num_rows, len(used)))
                for i, name in enumerate(used):
                    values[:, i] = _numbers(batch[name], name in texts)
                done += batch.num_rows
                yield Chunk(values, done / rows)

    if not numbers:
        raise InputError("holds no column of numbers. Save one column for each channel.")
    names = ["" if name.startswith("__index_level") else name for name in used]
    names = [
        time_name(shown) if n in times else shown for n, shown in zip(used, names, strict=True)
    ]
    units = ["s" if name in times else "" for name in used]
    notes = ignored("Columns that hold no numbers", (name for name in texts if name not in used))
    return Table(names, chunks, units, _stated_rate(schema.metadata or {}), notes=notes)


def _numbers(column: Any, is_text: bool) -> Any:
    if is_text:
        return [cells.iso_time(cell) if cell else np.nan for cell in column.to_pylist()]
    return unix_seconds(column.to_numpy(zero_copy_only=False))


def _stated_rate(metadata: dict[bytes, bytes]) -> Rate:
    settings = {key.decode("latin-1"): value.decode("latin-1") for key, value in metadata.items()}
    settings |= json.loads(settings.get("PANDAS_ATTRS", "{}"))
    numbers = {key: cells.number(str(value), False) for key, value in settings.items()}
    rates = (rate_of_setting(key, repr(value)) for key, value in numbers.items() if value)
    return next(filter(None, rates), Rate())
