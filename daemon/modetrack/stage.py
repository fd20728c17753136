"""What the pipeline hands to each of its stages."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from modetrack_sources.block import Floats

# What a stage must not forget over a restart: numeric or text arrays, never objects.
Checkpoint = dict[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class Layout:
    """A stream's rate, and its channels by role."""

    rate_hz: float
    responses: tuple[str, ...]
    forces: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    units: tuple[tuple[str, str], ...] = ()  # (channel, unit), where the source states one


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
