"""Accelerograms of the PEER database (AT2) and of California's CSMIP (V2), which ObsPy lacks.

Both print one channel several samples to a line.
"""

import re
from datetime import datetime
from pathlib import Path

import numpy as np

from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError
from modetrack_sources.files.cells import UNIX_EPOCH
from modetrack_sources.files.decoding import decoded
from modetrack_sources.files.stated import rate_of_interval
from modetrack_sources.files.table import check_loadable
from modetrack_sources.files.traces import Trace, held

# In columns of fixed width, only a sign may part two numbers.
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_ACCELERATION = re.compile(
    r"^ *(?P<count>\d+) points of acc\w* data equally spaced at +(?P<step>[\d.]+) sec"
    r"(?:.*?in (?P<unit>[\w/]+))?(?:.*\((?P<across>\d+)[fe](?P<width>\d+)\.\d+\))?.*\n",
    re.I | re.M,
)
_START = re.compile(
    r"(?:start|trigger) time: *(\d+)/ *(\d+)/ *(\d+), *(\d+): *(\d+): *([\d.]+)", re.I
)


def read_peer(path: Path, set_bytes: int) -> list[Trace]:
    _, _, quantity, sizes, body = _text(path, set_bytes).split("\n", 4)
    count, step = _NUMBER.findall(sizes)[:2]
    unit = re.search(r"UNITS OF ([\w/]+)", quantity, re.I)
    samples = _counted(np.array(_NUMBER.findall(body), float), int(count))
    return [held(path.stem, unit[1].lower() if unit else "", rate_of_interval(step), None, samples)]


def read_csmip(path: Path, set_bytes: int) -> list[Trace]:
    """Each channel has a header, and then its acceleration, velocity and displacement."""
    traces: list[Trace] = []
    for part in re.split(r"(?m)^/&.*", _text(path, set_bytes)):
        if not (found := _ACCELERATION.search(part)):
            continue
        header, count = part[: found.start()], int(found["count"])
        across, width = int(found["across"] or 8), int(found["width"] or 10)
        lines = part[found.end() :].split("\n")[: -(-count // across)]
        cells = [line[i : i + width] for line in lines for i in range(0, len(line.rstrip()), width)]
        channel = re.search(r"chan +(\d+)", header, re.I)
        name = f"ch{channel[1]}" if channel else f"{path.stem} {len(traces) + 1}"
        rate, samples = rate_of_interval(found["step"]), _counted(np.array(cells, float), count)
        traces.append(held(name, found["unit"] or "cm/sec2", rate, _start_s(header), samples))
    if not traces:
        raise InputError("has no line such as `3000 points of accel data`. Give the V2 file.")
    return traces


def _text(path: Path, set_bytes: int) -> str:
    check_loadable(set_bytes)
    return decoded(path.read_bytes()).replace("\r\n", "\n")


def _counted(samples: Floats, count: int) -> Floats:
    if len(samples) < count:
        raise InputError(f"has {len(samples):,} of the {count:,} samples that it declares.")
    return samples[:count]


def _start_s(header: str) -> float | None:
    if not (found := _START.search(header)):
        return None
    month, day, year, hour, minute = map(int, found.groups()[:5])
    year += 0 if year > 99 else 2000 if year < 70 else 1900
    return (datetime(year, month, day, hour, minute) - UNIX_EPOCH).total_seconds() + float(found[6])
