"""What the pipeline hands to each of its stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError
from modetrack_sources.limits import MAX_CHANNELS

LARGEST_READING = 1e9  # meters send 9.9e37 for an open input, which would swamp the sums
MAX_CONTEXT_CHANNELS = 100  # each mode's baseline grows with their square

# What a stage must not forget over a restart: numeric or text arrays, never objects.
# Channel names go under keys that end in "channels", where the pipeline can rename them.
Checkpoint = dict[str, NDArray[Any]]


def version_of(part: Checkpoint, newest: int) -> int:
    """Each stage numbers its own format. One from a later release is refused."""
    version = int(part.get("version", 1))
    if version > newest:
        raise InputError(f"a newer modetrack wrote it (format {version}; this reads {newest})")
    return version


def prefixed(name: str, part: Checkpoint) -> Checkpoint:
    return {f"{name}.{key}": value for key, value in part.items()}


def parts_of(checkpoint: Checkpoint) -> dict[str, Checkpoint]:
    """The reverse of `prefixed`, for every name at once."""
    parts: dict[str, Checkpoint] = {}
    for key, value in checkpoint.items():
        name, _, rest = key.partition(".")
        parts.setdefault(name, {})[rest] = value
    return parts


@dataclass(frozen=True, slots=True)
class Layout:
    """A stream's rate, and its channels by role."""

    rate_hz: float
    responses: tuple[str, ...]
    forces: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    units: tuple[tuple[str, str], ...] = ()  # (channel, unit), where the source states one
    rpm: str | None = None  # the context channel that holds the shaft's speed


def describe_roles(layout: Layout, channels: Sequence[str]) -> list[str]:
    roles = {"Responses": layout.responses, "Force": layout.forces, "Context": layout.context}
    used = {name for names in roles.values() for name in names}
    roles["Not used"] = tuple(name for name in channels if name not in used)
    return [f"{role}: {', '.join(names)}" for role, names in roles.items() if names]


def check_size(layout: Layout) -> None:
    count = len(layout.responses) + len(layout.forces) + len(layout.context)
    if count > MAX_CHANNELS:
        raise InputError(
            f"There are {count:,} channels, and the limit is {MAX_CHANNELS:,}. "
            "Pick some with --channels."
        )
    if len(layout.context) > MAX_CONTEXT_CHANNELS:
        raise InputError(
            f"There are {len(layout.context):,} context channels, and the limit is "
            f"{MAX_CONTEXT_CHANNELS}. Pick some with --context."
        )


@dataclass(frozen=True, slots=True)
class Reading:
    """What the last `seconds` alone say of a mode. The tracker makes readings for the alarms.

    They are far noisier than live values, but they do not lag, and no two share a sample.
    """

    issued_s: float
    mode: int
    seconds: float
    log_hz: float
    information: float  # the inverse variance of `log_hz`; zero while the mode is not heard


def shortest_reading_s(baseline_s: float | None) -> float:
    return min(1.0, baseline_s / 50) if baseline_s else 1.0


@dataclass(frozen=True, slots=True, eq=False)
class Segment:
    """Samples without a gap, each array (time, channel). NaN marks a missing or faulty value.

    A position counts samples, lost ones too, so a `start` beyond the last segment's end is a gap.
    The first segment may start anywhere. Position p was sampled at `origin_s + p / rate_hz`.
    """

    start: int
    origin_s: float
    responses: Floats
    forces: Floats
    context: Floats

    def split(self, rows: int) -> tuple["Segment", "Segment"]:
        arrays, rows = (self.responses, self.forces, self.context), min(rows, len(self.responses))
        return (
            Segment(self.start, self.origin_s, *(array[:rows] for array in arrays)),
            Segment(self.start + rows, self.origin_s, *(array[rows:] for array in arrays)),
        )


class Means:
    """Of each context channel's readings. They are added in order, so block cuts cannot matter."""

    def __init__(self, channels: int) -> None:
        self._sums, self._counts = np.zeros(channels), np.zeros(channels)

    def add(self, readings: Floats) -> None:
        if readings.size:
            known = np.abs(readings) < LARGEST_READING
            self._sums = np.vstack([self._sums, np.where(known, readings, 0)]).cumsum(axis=0)[-1]
            self._counts += known.sum(axis=0)

    def values(self) -> Floats:
        """NaN for a channel with no reading."""
        return self._sums / np.where(self._counts, self._counts, np.nan)
