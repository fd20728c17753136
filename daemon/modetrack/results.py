"""What a pipeline returns. These definitions feed the wire, the CSV files and the history.

`time_s` is the moment described and `issued_s` the time of the newest sample that had arrived.
"""

from dataclasses import dataclass
from typing import Literal

from modetrack_sources.block import Floats

EventKind = Literal[
    # Modes
    "mode_found", "mode_lost", "tone", "unstable", "shaking",
    # Alarms and what they rest on
    "alarm", "alarm_updated", "alarm_cleared", "baseline_learned", "predictor_learned",
    "relearning", "unfamiliar_input", "familiar_input", "unfamiliar_context", "familiar_context",
    "sensor_fault", "sensor_recovered",
    # The flow of samples
    "gap", "reordered", "late", "duplicate", "stray", "restart", "second_sender", "rate_changed",
    "channels_changed", "clock_step", "clock_drift", "rate_mismatch", "rate_agrees", "bad_file",
    # The daemon
    "stream_silent", "stream_resumed", "stream_error", "samples_unused", "stream_recovered",
    "checkpoint_unusable", "overload", "overload_cleared", "reconfigured", "webhook_ready",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Mode:
    mode: int  # lasts across crossings, dropouts and restarts
    frequency_hz: float
    frequency_std_hz: float
    damping_ratio: float
    shape: tuple[float, ...]  # one value per response; the largest is 1
    compensated_hz: float | None = None  # the frequency at the baseline's mean context
    name: str | None = None
    amplitude: float = 0.0  # its RMS at the response that moves most, in that channel's unit
    held: bool = False  # whether the value is carried over, because the mode is not heard


@dataclass(frozen=True, slots=True)
class Modes:
    """A live result lists every tracked mode; a settled one lists those due at `time_s`."""

    kind: Literal["live", "settled"]
    time_s: float
    issued_s: float
    modes: tuple[Mode, ...]
    rpm: float | None = None  # the shaft's speed at `time_s`; only live results have it


@dataclass(frozen=True, slots=True)
class Limit:
    """What the trend's chart holds a mode against."""

    mode: int
    baseline_hz: float  # what `compensated_hz` should be
    limit_ratio: float | None  # the least lasting change that it finds; None while it is not judged


@dataclass(frozen=True, slots=True)
class Trend:
    """One estimate of each mode from a whole stretch: a file, a burst, or an hour of a stream."""

    time_s: float  # its middle
    issued_s: float
    start_s: float
    stop_s: float
    modes: tuple[Mode, ...]
    context: dict[str, float]  # the mean of each channel; NaN if it had no reading
    file: str | None = None
    limits: tuple[Limit, ...] = ()


@dataclass(frozen=True, slots=True)
class TableMode:
    """One row of the modal table: a mode over a whole record."""

    mode: int
    frequency_hz: float  # the mean, if it moved,
    frequency_std_hz: float  # and how well that is known
    damping_ratio: float
    damping_std: float
    lowest_hz: float
    highest_hz: float
    seen: float  # the share of the time
    amplitude: float
    shape: tuple[complex, ...]  # one value per response; the largest is 1
    name: str | None = None


@dataclass(frozen=True, slots=True)
class RejectedPole:
    frequency_hz: float
    damping_ratio: float
    reason: str


@dataclass(frozen=True, slots=True, eq=False)
class Spectrum:
    """The frozen-time PSD summed over the responses, and the poles not taken for modes."""

    time_s: float
    issued_s: float
    frequency_hz: Floats  # rising, about evenly spaced in log frequency; widens as data accrues
    psd: Floats  # units squared per hertz
    rejected: tuple[RejectedPole, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """Predicted and measured responses, each (time, channel), from `time_s` on."""

    time_s: float
    issued_s: float
    rate_hz: float
    channels: tuple[str, ...]
    predicted: Floats
    measured: Floats


@dataclass(frozen=True, slots=True)
class ChannelError:
    channel: str
    rmse: float
    relative_error: float  # RMSE over the RMS of the measured response
    expected_error: float  # the relative error seen in validation at this level of excitation
    tolerated_error: float = 0.0  # a healthy window of training reached about this, at this level


@dataclass(frozen=True, slots=True)
class Errors:
    """Prediction errors over a stretch that ends at `time_s`."""

    time_s: float
    issued_s: float
    channels: tuple[ChannelError, ...]
    novelty: float  # how far the input lies from training; above 1 it is outside


@dataclass(frozen=True, slots=True)
class Event:
    time_s: float
    issued_s: float
    kind: EventKind
    detail: str
    mode: int | None = None
    channel: str | None = None
    samples: int = 0  # how many samples a gap, duplicate or the like concerns


Result = Modes | Trend | Spectrum | Prediction | Errors | Event
