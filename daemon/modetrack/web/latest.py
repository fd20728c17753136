"""What is newest about one stream, as results and as JSON."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from modetrack.curves import BACKBONE_BINS, CAMPBELL_BINS, STANDSTILL_RPM, Curves, Point
from modetrack.results import (
    Errors,
    Event,
    Mode,
    Modes,
    Prediction,
    Result,
    Spectrum,
    TableMode,
    Trend,
)
from modetrack.settings import NamedMode
from modetrack.stage import Layout
from modetrack.web.timeline import EVENT_FIELDS, Json, numbers

PREDICTED_SAMPLES = 512  # about one to a pixel of the plot
RECENT_EVENTS = 50
SHAKING_EVENTS = 101  # of one strong event: for the stream, and for each mode


class Latest:
    """One thread may `take` while others read: readers copy each container in a single step."""

    def __init__(self) -> None:
        self.layout: Layout | None = None
        self.live: Modes | None = None
        self.spectrum: Spectrum | None = None
        self.errors: Errors | None = None
        self.table: Json | None = None
        self.trend_s: float | None = None  # of the newest stretch
        self.is_archive = False  # whether that stretch was a file
        self.unattached_names: Sequence[NamedMode] = ()
        self.faults: dict[str | None, Event] = {}  # by channel
        self.alarms: dict[tuple[int | None, str | None], Event] = {}  # by mode and channel
        self.backbone = Curves(BACKBONE_BINS)
        self.campbell = Curves(CAMPBELL_BINS, STANDSTILL_RPM)
        self._shaking: deque[Event] = deque(maxlen=SHAKING_EVENTS)
        self._events: deque[Event] = deque(maxlen=RECENT_EVENTS)
        self._predictions: deque[Prediction] = deque()
        self._predicted_samples = 0

    def take(self, layout: Layout | None, results: Iterable[Result]) -> None:
        if layout is not self.layout and layout is not None:
            self._adopt(layout)
        for result in results:
            if isinstance(result, Modes):
                self._take_modes(result)
            elif isinstance(result, Prediction):
                self._take_prediction(result)
            elif isinstance(result, Spectrum):
                self.spectrum = result
            elif isinstance(result, Errors):
                self.errors = result
            elif isinstance(result, Trend):
                self.trend_s, self.is_archive = result.time_s, result.file is not None
            elif isinstance(result, Event):
                self._take_event(result)

    def summary(self) -> Json:
        """Enough for a line of the overview."""
        layout, live, errors = self.layout, self.live, self.errors
        issued_s = [result.issued_s for result in (live, errors, self.spectrum) if result]
        return {
            "time_s": max(issued_s, default=None),
            "rate_hz": layout and layout.rate_hz,
            "responses": layout.responses if layout else (),
            "modes": [describe_mode(mode) for mode in live.modes] if live else [],
            "unattached_names": [named.model_dump() for named in self.unattached_names],
            "errors": errors and _describe_errors(errors),
            "alarms": [describe_event(event) for event in self.alarms.copy().values()],
            "faults": [describe_event(event) for event in self.faults.copy().values()],
        }

    def detail(self, channel: str | None = None) -> Json:
        """The prediction is that of `channel`, of the first if there is none such, or of all."""
        layout, live, spectrum = self.layout, self.live, self.spectrum
        return self.summary() | {
            "forces": layout.forces if layout else (),
            "context": layout.context if layout else (),
            "units": dict(layout.units) if layout else {},
            "modes_time_s": live and live.time_s,
            "modes": [describe_mode(mode, with_shape=True) for mode in live.modes] if live else [],
            "table": self.table,
            "trend_s": self.trend_s,
            "shaking": [
                describe_event(whole) | {"modes": [describe_event(event) for event in of_modes]}
                for whole, of_modes in strong_events(self._shaking.copy())[-1:]
            ],
            "spectrum": spectrum and _describe_spectrum(spectrum),
            "prediction": _describe_predictions(list(self._predictions), channel),
            "events": [describe_event(event) for event in self._events.copy()],
        }

    def curves(self, modes: Sequence[TableMode]) -> Json:
        return {
            "backbone": _describe_curves(self.backbone, modes, "amplitude"),
            "campbell": _describe_curves(self.campbell, modes, "rpm"),
        }

    def _adopt(self, layout: Layout) -> None:
        # The stages were rebuilt. They announce again the faults that still hold.
        self.table = None
        self.layout, self.live, self.spectrum, self.errors = layout, None, None, None
        self.faults = {}
        self._predictions, self._predicted_samples = deque(), 0

    def _take_modes(self, result: Modes) -> None:
        if result.kind == "live":
            self.live = result
        for mode in result.modes:
            # A track whose damping is still negative has only just begun.
            if result.kind == "settled" and mode.amplitude > 0 and mode.damping_ratio > 0:
                self.backbone.add(mode, mode.amplitude)
            if result.rpm is not None:
                self.campbell.add(mode, abs(result.rpm))

    def _take_prediction(self, prediction: Prediction) -> None:
        kept = self._predictions
        kept.append(prediction)
        self._predicted_samples += len(prediction.measured)
        while self._predicted_samples - len(kept[0].measured) >= PREDICTED_SAMPLES:
            self._predicted_samples -= len(kept.popleft().measured)

    def _take_event(self, event: Event) -> None:
        self._events.append(event)
        match event.kind:
            case "shaking":
                self._shaking.append(event)
            case "sensor_fault":
                self.faults[event.channel] = event
            case "sensor_recovered":
                self.faults.pop(event.channel, None)
            case "alarm":
                self.alarms.setdefault((event.mode, event.channel), event)
            case "alarm_updated":
                if raised := self.alarms.get(key := (event.mode, event.channel)):
                    self.alarms[key] = replace(raised, detail=event.detail)
            case "alarm_cleared":
                self.alarms.pop((event.mode, event.channel), None)


def strong_events(shaking: Collection[Event]) -> list[tuple[Event, list[Event]]]:
    """The stream's own summaries, each with those of the modes that were issued nearest to it."""
    groups: list[tuple[Event, list[Event]]] = [(e, []) for e in shaking if e.mode is None]
    for event in shaking:
        if groups and event.mode is not None:
            min(groups, key=lambda group: abs(group[0].issued_s - event.issued_s))[1].append(event)
    return groups


def _describe_curves(curves: Curves, modes: Sequence[TableMode], against: str) -> list[Json]:
    described = []
    for mode in modes:
        if points := list(curves.points([mode.mode])):
            _, *columns = zip(*points, strict=True)
            figures = ([float(f"{value:.6g}") for value in column] for column in columns)
            series = dict(zip((against, *Point._fields[2:]), figures, strict=True))
            described.append({"mode": mode.mode, "name": mode.name, **series})
    return described


def describe_mode(mode: Mode, *, with_shape: bool = False) -> Json:
    described: Json = {
        "mode": mode.mode,
        "name": mode.name,
        "frequency_hz": _finite(mode.frequency_hz),
        "frequency_std_hz": _finite(mode.frequency_std_hz),
        "damping_ratio": _finite(mode.damping_ratio),
        "compensated_hz": _finite(mode.compensated_hz),
        "amplitude": _finite(mode.amplitude),
        "held": mode.held,
    }
    return described | {"shape": numbers(mode.shape, digits=3)} if with_shape else described


def describe_event(event: Event) -> Json:
    return {name: getattr(event, name) for name in EVENT_FIELDS}


def _describe_errors(errors: Errors) -> Json:
    channels = [
        {
            "channel": error.channel,
            "rmse": _finite(error.rmse),
            "relative_error": _finite(error.relative_error),
            "expected_error": _finite(error.expected_error),
        }
        for error in errors.channels
    ]
    return {"time_s": errors.time_s, "novelty": _finite(errors.novelty), "channels": channels}


def _describe_spectrum(spectrum: Spectrum) -> Json:
    return {
        "time_s": spectrum.time_s,
        "frequency_hz": numbers(spectrum.frequency_hz),
        "psd": [_finite(float(f"{value:.3g}")) for value in spectrum.psd.tolist()],
        "rejected": [
            {name: _finite(value) for name, value in asdict(pole).items()}
            for pole in spectrum.rejected
        ],
    }


def _describe_predictions(predictions: list[Prediction], channel: str | None) -> Json | None:
    """The newest samples that follow one another without a gap."""
    if not predictions:
        return None
    run = [newest := predictions.pop()]
    for earlier in reversed(predictions):
        jump = (run[-1].time_s - earlier.time_s) * newest.rate_hz - len(earlier.measured)
        if earlier.channels != newest.channels or abs(jump) > 0.5:
            break
        run.append(earlier)
    predicted = np.concatenate([part.predicted for part in reversed(run)])[-PREDICTED_SAMPLES:]
    measured = np.concatenate([part.measured for part in reversed(run)])[-PREDICTED_SAMPLES:]
    if channel is not None and channel not in newest.channels:
        channel = newest.channels[0]
    return {
        "time_s": newest.time_s + (len(newest.measured) - len(measured)) / newest.rate_hz,
        "rate_hz": newest.rate_hz,
        "channels": [
            {"channel": name, "predicted": numbers(ours), "measured": numbers(theirs)}
            for name, ours, theirs in zip(newest.channels, predicted.T, measured.T, strict=True)
            if channel in (None, name)
        ],
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
