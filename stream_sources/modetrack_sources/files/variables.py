"""Find the record among a file's named arrays, with its channels' names, units and rate.

A name is a path, in which an attribute begins with @.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.errors import InputError
from modetrack_sources.files.stated import Rate, rate_of_setting
from modetrack_sources.files.table import Chunk, Table, ignored, sliced, unix_seconds
from modetrack_sources.files.timebase import TIME_NAME, time_name, words

MIN_SAMPLES = 16  # shorter arrays are settings, not measurements
UNREADABLE = "Strings, tables and other objects, which only MATLAB can read,"
_LABELS = ("channels", "channelnames", "channame", "channames", "names", "columns", "labels")
_OWN_LABELS = ("name", "label", "channel", "channelname")
_UNITS: tuple[str, ...] = ("units", "unit")
_TIME_UNITS = ("timeunit", "timeunits", "tunit", "xunit", "xunits")


def _leaf(name: str) -> str:
    return name.rpartition("/")[2].removeprefix("@")


def _key(name: str) -> str:
    """`Channel_Names` and `channelNames` are the same."""
    return _leaf(name).lower().replace("_", "")


def _is_time(name: str) -> bool:
    return _leaf(name) == "t" or bool(TIME_NAME.search(words(_leaf(name))))


def table_of(variables: Mapping[str, Any], notes: list[str]) -> Table:
    """The arrays of the greatest length are the record. Their longest axis is time."""
    series = {
        name: array
        for name, array in variables.items()
        if array.dtype.kind in "fiuMm"
        and "@" not in name
        and max(array.shape, default=0) >= MIN_SAMPLES
        and min(array.shape) > 0
    }
    if not series:
        raise InputError(
            f"holds no measurement: it has no vector or matrix of {MIN_SAMPLES} or more real "
            f"samples. Save the time record as a numeric array. {' '.join(notes)}".strip()
        )
    rows = max(max(array.shape) for array in series.values())
    record = {name: array for name, array in series.items() if max(array.shape) == rows}
    notes = notes + ignored("Shorter arrays", (name for name in series if name not in record))

    runs = _count_runs(record, rows)
    if runs > 1:
        notes.append(f"It holds {runs} runs, with a gap of one sample put between them.")

    labels, leaves = _Labels(variables), Counter(map(_leaf, record))
    widths = [math.prod(array.shape) // (rows * runs) for array in record.values()]
    names: list[str] = []
    units: list[str] = []
    for (name, array), width in zip(record.items(), widths, strict=True):
        is_time = _is_time(name)
        stem = _leaf(name) if is_time or max(leaves.values()) == 1 else name
        numbered = [stem and f"{stem}{i + 1}" for i in range(width)] if width > 1 else [stem]
        found = labels.own(name, _LABELS, width) or (not is_time and labels.names(name, width))
        if array.dtype.kind in "Mm":
            names += map(time_name, found or numbered)
            units += ["s"] * width
        else:
            names += found or numbered
            units += labels.units(name, width, is_time)

    def read(run: int, start: int, stop: int) -> NDArray[Any]:
        parts = [_rows(a, start, stop).reshape(stop - start, runs, -1) for a in record.values()]
        return np.hstack([part[:, run] for part in parts]) if parts[1:] else parts[0][:, run]

    def chunks() -> Iterator[Chunk]:
        on_disk = not any(isinstance(array, np.ndarray) for array in record.values())
        for run in range(runs):
            of_run = sliced(partial(read, run), rows, runs * len(names), fresh=on_disk)
            for i, chunk in enumerate(of_run()):
                yield Chunk(chunk.values, (run + chunk.fraction_read) / runs, int(run and not i))

    rate = _stated_rate(variables, labels, left_out=set(series) - set(record))
    return Table(names, chunks, units, rate, notes=notes)


def _rows(array: Any, start: int, stop: int) -> NDArray[Any]:
    axis = int(np.argmax(array.shape))
    part = array[(slice(None),) * axis + (slice(start, stop),)]
    rows: NDArray[Any] = np.moveaxis(unix_seconds(part), axis, 0)
    return rows.swapaxes(1, 2) if rows.ndim == 3 and axis == 2 else rows


def _count_runs(record: Mapping[str, Any], rows: int) -> int:
    """Repeated tests are stored as (channel, run, time) beside a force of (run, time)."""
    shapes = {name: [size for size in a.shape if size > 1] for name, a in record.items()}
    cubes = [name for name, shape in shapes.items() if len(shape) > 2]
    if not cubes:
        return 1
    runs: int = shapes[cubes[0]][1]
    flat = [sorted(shape) for shape in shapes.values() if len(shape) <= 2]
    alike = all(len(record[name].shape) == 3 and shapes[name][1] == runs for name in cubes)
    if runs == rows or not alike or not flat or any(shape != [runs, rows] for shape in flat):
        raise InputError(
            f"has an array of shape {record[cubes[0]].shape}, whose axes are unclear. "
            "Save it as a matrix of time and channel."
        )
    return runs


def texts(array: Any) -> list[str]:
    items = np.ravel(array[()]).tolist()
    return [
        (item.decode(errors="replace") if isinstance(item, bytes) else str(item)).strip()
        for item in items
    ]


class _Labels:
    """The texts of a file, which may be an array's attributes, its neighbours, or anywhere."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._texts = {
            (name.rpartition("/")[0], _key(name)): array
            for name, array in variables.items()
            if array.dtype.kind in "OSU"
        }
        self._lists = [array for (_, key), array in self._texts.items() if key in _LABELS]
        self._arrays_in = Counter(
            name.rpartition("/")[0]
            for name, array in variables.items()
            if max(array.shape, default=0) >= MIN_SAMPLES
            and array.dtype.kind not in "OSU"
            and not _is_time(name)
        )

    def own(self, owner: str, keys: tuple[str, ...], count: int) -> list[str]:
        """The first of these texts under `owner` that holds `count` strings."""
        found = (self._texts.get((owner, key)) for key in keys)
        return next((texts(a) for a in found if a is not None and math.prod(a.shape) == count), [])

    def names(self, name: str, width: int) -> list[str]:
        parent = name.rpartition("/")[0]
        if width == 1:  # a struct with one signal, as in ch(2).name beside ch(2).data
            alone = parent and self._arrays_in[parent] == 1
            return self.own(parent, _OWN_LABELS, 1) if alone else []
        anywhere = (texts(array) for array in self._lists if math.prod(array.shape) == width)
        return self.own(parent, _LABELS, width) or next(anywhere, [])

    def units(self, name: str, width: int, is_time: bool) -> list[str]:
        parent = name.rpartition("/")[0]
        places = [(name, _UNITS), (parent, tuple(_key(name) + word for word in _UNITS))]
        if is_time or self._arrays_in[parent] == 1:
            places.append((parent, _TIME_UNITS if is_time else _UNITS))
        for owner, keys in places:
            if found := self.own(owner, keys, width) or self.own(owner, keys, 1) * width:
                return found
        return [""] * width


def _stated_rate(variables: Mapping[str, Any], labels: _Labels, left_out: set[str]) -> Rate:
    rates = []
    for name, array in variables.items():
        is_number = array.dtype.kind in "fiu" and math.prod(array.shape) == 1
        if not is_number or name.partition("/@")[0] in left_out:
            continue
        written = str(np.ravel(array[()])[0])  # as short as its own precision allows
        if float(written) > 0:
            unit = labels.units(name, 1, is_time=True)[0]
            leaf = _leaf(name)
            rates.append(rate_of_setting(leaf, written, unit) or rate_of_setting(leaf, written))
    stated = sorted(filter(None, rates), key=lambda rate: bool(rate.remark))
    sure = [rate for rate in stated if not rate.remark] or stated
    if any(abs((rate.hz or 0) - (sure[0].hz or 0)) > 1e-3 * (rate.hz or 0) for rate in sure):
        return Rate(remark="it states several rates that differ")
    return sure[0] if sure else Rate()
