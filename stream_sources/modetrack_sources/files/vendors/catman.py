"""HBK catman's .bin, through apread."""

from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from modetrack_sources.days import DAY_S
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra
from modetrack_sources.files.clock import rises
from modetrack_sources.files.decoding import decoded
from modetrack_sources.files.table import Table, check_loadable, sliced
from modetrack_sources.files.timebase import SPREADSHEET_1970
from modetrack_sources.files.vendors.groups import Group, largest


def read_catman(path: Path) -> Table:
    check_loadable(path.stat().st_size)
    channels = _load(path)
    alike = defaultdict(list)
    for channel in channels:
        if len(channel.data) < channel.length:
            raise InputError(f"is cut short, within the channel {channel.Name!r}. Copy it again.")
        alike[channel.length, channel.extHeader["dt"]].append(channel)
    day = channels[0].extHeader["T0"] if channels else 0
    start_s = (day - SPREADSHEET_1970) * DAY_S if day > SPREADSHEET_1970 else None
    return largest([_group(found, step_ms) for (_, step_ms), found in alike.items()], start_s)


def _load(path: Path) -> list[Any]:
    apread = import_extra("apread", extra="formats")
    # Left to itself, it draws a progress bar, asks at the terminal which channel is the time, and
    # calls every channel "unknown" whose name is in catman's own Windows encoding.
    with (
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
        patch.object(apread.APReader, "connect"),
        patch("apread.binaryReader.BinaryReader.read_string", _read_string),
    ):
        return list(apread.APReader(str(path)).Channels)


def _read_string(reader: Any, size: int) -> str:
    return decoded(reader.read(size).partition(b"\0")[0])


def _group(channels: list[Any], step_ms: float) -> Group:
    times = [c for c in channels if c.unit == "s" and rises(c.data[:4096])]
    measured = [c for c in channels if c not in times]

    def read(start: int, stop: int) -> Any:
        # An export in single precision leaves the times too coarse to use.
        exact = times and times[0].precision == 8
        seconds = times[0].data[start:stop] if exact else np.arange(start, stop) * step_ms / 1e3
        return np.column_stack([seconds, *(c.data[start:stop] for c in measured)])

    rows, rate_hz = channels[0].length, 1e3 / step_ms if step_ms > 0 else None
    chunks = sliced(read, rows, 1 + len(measured))
    return Group([c.Name for c in measured], [c.unit for c in measured], rows, chunks, rate_hz)
