"""Results as the maps that go out on ZeroMQ. Their keys are the fields of `modetrack.results`."""

from typing import Any

import msgpack
import numpy as np

from modetrack.results import Errors, Event, Modes, Result, Spectrum, Trend
from modetrack_sources.wire import VERSION

TOPICS: dict[type, str] = {
    Modes: "modes",
    Errors: "errors",
    Spectrum: "psd",
    Event: "events",
    Trend: "trend",
}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return {name: getattr(value, name) for name in value.__slots__}


_packer = msgpack.Packer(default=_plain)


def encode(result: Result) -> bytes:
    payload: bytes = _packer.pack({"v": VERSION} | _plain(result))
    return payload
