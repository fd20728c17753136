"""Time records in Universal File Format datasets 58 and 58b."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyuff

from modetrack_sources.errors import InputError
from modetrack_sources.files.stated import rate_of_interval, seconds_in
from modetrack_sources.files.table import Table, sliced

MAX_BYTES = 1 << 30  # pyuff loads the whole file
FUNCTION, GENERAL, TIME_RESPONSE, TIME_AXIS = 58, 0, 1, 17
EXCITATION_FORCE = 13
PADDED_END = b"    -1".ljust(80)  # of a dataset


def read_uff(path: Path) -> Table:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"is over the limit of {MAX_BYTES >> 30} GB for UFF. Export it in parts.")
    functions = datasets(path, [FUNCTION])
    alike = defaultdict(list)
    for function in filter(_is_time_record, functions):
        if len(function["data"]) < function["num_pts"]:
            raise InputError(
                f"has {len(function['data']):,} of the {function['num_pts']:,} samples that "
                f"{function['id1']!r} declares. Export it again."
            )
        alike[function["num_pts"], function["abscissa_inc"], function["x"][0]].append(function)
    if not alike:
        held = "spectra or other functions" if functions else "no whole dataset 58"
        raise InputError(f"holds no time record, only {held}. Export the time responses.")
    record = max(alike.values(), key=lambda group: len(group) * group[0]["num_pts"])
    notes = []
    if ignored := len(functions) - len(record):
        notes.append(f"{ignored} functions of another kind, rate or length are ignored.")

    first = record[0]
    names = [channel_name(function) for function in record]
    units = [_stated(function["ordinate_axis_units_lab"]) for function in record]
    columns = [function["data"] for function in record]
    time_unit = _stated(first["abscissa_axis_units_lab"]) or "s"
    rate = rate_of_interval(first["abscissa_inc"], seconds_in(time_unit) or 1)
    if not first["abscissa_spacing"]:  # each sample has its own time
        names, units, columns = ["time", *names], [time_unit, *units], [first["x"], *columns]

    def read(start: int, stop: int) -> Any:
        return np.column_stack([column[start:stop] for column in columns])

    return Table(names, sliced(read, first["num_pts"], len(names)), units, rate, notes=notes)


def datasets(
    path: Path, types: Sequence[int], *, header_only: bool = False
) -> list[dict[str, Any]]:
    with path.open("rb") as handle:
        handle.seek(max(0, path.stat().st_size - len(PADDED_END)))
        unended = handle.read() == PADDED_END
    with TemporaryDirectory() as folder:
        if unended:  # pyuff would pass over the last dataset in silence
            (copy := Path(folder) / "ended").write_bytes(path.read_bytes() + b"\n")
        file = pyuff.UFF(str(copy if unended else path))
        places = np.flatnonzero(np.isin(file.get_set_types(), types)).tolist()
        return [file.read_sets(place, header_only) for place in places]


def _is_time_record(function: dict[str, Any]) -> bool:
    kind = function["func_type"]
    timed = kind == GENERAL and function["abscissa_spec_data_type"] == TIME_AXIS
    return (kind == TIME_RESPONSE or timed) and np.isrealobj(function["data"])


def channel_name(function: dict[str, Any]) -> str:
    name = _stated(function["id1"]) or _stated(function["rsp_ent_name"])
    is_force = function["ordinate_spec_data_type"] == EXCITATION_FORCE
    return f"{name} force".strip() if is_force and "force" not in name.lower() else name


def _stated(text: str) -> str:
    return "" if text.strip().upper() == "NONE" else text.strip()
