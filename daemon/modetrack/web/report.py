"""A self-contained page for a finished record, drawn by the dashboard's code."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from modetrack.curves import Curves
from modetrack.results import Errors, Event, Modes, Result, Spectrum, Trend
from modetrack.series import ERROR_VALUES, SUMMARY
from modetrack.settings import StreamSettings
from modetrack.stage import Layout
from modetrack.web.condensing import Condenser
from modetrack.web.findings import Findings
from modetrack.web.latest import Latest, describe_event
from modetrack.web.page import report_page
from modetrack.web.shapes import describe_shapes
from modetrack.web.table import describe_table
from modetrack.web.timeline import Json, Timeline, pack
from modetrack.web.trend import ThinnedTrend

# Each series ends with at most this many points, and no fewer than half as many if it had them.
TRACK_POINTS = 2000
ERROR_POINTS = 500
SPECTRA = 400
EVENTS_OF_A_KIND = 200  # the first half and the last half, so that gaps cannot crowd out an alarm
MOST_MODES = 200


class Report:
    """Takes a record's results as they come, in memory that does not grow with its length."""

    def __init__(self, title: str, settings: StreamSettings) -> None:
        self._title, self._settings = title, settings
        self._latest = Latest()
        self._tracks = {"live": Condenser(TRACK_POINTS), "settled": Condenser(TRACK_POINTS)}
        self._errors = Condenser(ERROR_POINTS)
        self._channels: dict[str, int] = {}
        self._names: dict[int, str | None] = {}
        self._spectra: list[Spectrum] = []
        self._spectrum_step_s = 0.0
        self._first_events: list[Event] = []
        self._last_events: dict[str, deque[Event]] = {}
        self._event_counts: Counter[str] = Counter()
        self._end_s = 0.0
        self._trend = ThinnedTrend()

    def add(self, layout: Layout | None, results: Sequence[Result]) -> None:
        self._latest.take(layout, results)
        for result in results:
            if isinstance(result, Modes):
                self._add_modes(result)
            elif isinstance(result, Trend):
                self._trend.add(result)
            elif isinstance(result, Errors):
                self._add_errors(result)
            elif isinstance(result, Spectrum):
                self._add_spectrum(result)
            elif isinstance(result, Event):
                self._add_event(result)
        if results:
            self._end_s = max(self._end_s, results[-1].issued_s)

    @property
    def backbone(self) -> Curves:
        return self._latest.backbone

    def write(self, path: Path, findings: Findings) -> None:
        table, timeline = findings.table, self._timeline()
        self._latest.table = describe_table(table.modes, self._end_s)
        shown = {int(mode) for rows in (timeline.settled, timeline.live) for mode in rows[:, 0]}
        latest = self._latest.detail() | {"stream": self._title, "spectrum": None}
        content = {
            "kind": findings.kind,
            "notices": [asdict(notice) for notice in findings.notices],
            "notes": list(findings.notes),
            "verdict": list(findings.verdict),
            "latest": latest | {"errors": self._errors_of_record()},
            "pictures": describe_shapes(table, findings.geometry)
            | self._latest.curves(table.modes),
            "evidence": findings.evidence,
            "history": timeline.describe(),
            "trend": self._trend.describe(),
            "epoch_s": findings.epoch_s,
            "settings": self._settings.model_dump(mode="json"),
            "modes_omitted": len(self._names) - len(shown),
        }
        path.write_bytes(report_page(self._title, content))

    def _errors_of_record(self) -> Json:
        """The mean of each figure over the time for which it was known."""
        rows = self._errors.rows()
        keys, values = rows[:, 0].astype(int), rows[:, 1 + len(SUMMARY) :]
        weights = np.isfinite(values) * rows[:, 1:2]
        sums, counts = np.zeros((2, len(self._channels), len(ERROR_VALUES)))
        np.add.at(sums, keys, np.where(weights, values, 0) * weights)
        np.add.at(counts, keys, weights)
        means = np.ma.masked_array(sums / counts.clip(min=1), counts == 0).tolist()
        channels = [
            {"channel": channel, **dict(zip(ERROR_VALUES, own, strict=True))}
            for channel, own in zip(self._channels, means, strict=True)
        ]
        return {"channels": channels}

    def _timeline(self) -> Timeline:
        settled, live = self._tracks["settled"].rows(), self._tracks["live"].rows()
        live = live[~np.isin(live[:, 0], settled[:, 0])]
        counts: Counter[float] = Counter()
        for mode, count in np.vstack([settled, live])[:, :2].tolist():
            counts[mode] += count
        longest = [mode for mode, _ in counts.most_common(MOST_MODES)]
        events = self._first_events + [e for kept in self._last_events.values() for e in kept]
        return Timeline(
            start_s=0.0,
            end_s=self._end_s,
            settled=settled[np.isin(settled[:, 0], longest)],
            live=live[np.isin(live[:, 0], longest)],
            names={mode: name for mode, name in self._names.items() if name},
            errors=self._errors.rows(),
            channels=list(self._channels),
            spectra=[packed for packed in map(pack, self._spectra) if packed],
            events=[describe_event(event) for event in sorted(events, key=lambda e: e.time_s)],
            events_omitted=self._event_counts.total() - len(events),
        )

    def _add_modes(self, result: Modes) -> None:
        series = self._tracks[result.kind]
        for mode in result.modes:
            self._names[mode.mode] = mode.name
            values = mode.frequency_hz, mode.frequency_std_hz, mode.damping_ratio
            series.add((mode.mode, result.time_s, *values, mode.compensated_hz or np.nan))

    def _add_errors(self, result: Errors) -> None:
        for error in result.channels:
            key = self._channels.setdefault(error.channel, len(self._channels))
            values = error.relative_error, error.rmse, error.expected_error, result.novelty
            self._errors.add((key, result.time_s, *values))

    def _add_spectrum(self, spectrum: Spectrum) -> None:
        kept = self._spectra
        if not kept or spectrum.time_s - kept[-1].time_s >= self._spectrum_step_s:
            kept.append(spectrum)
        if len(kept) > SPECTRA:
            del kept[1::2]
            self._spectrum_step_s = float(np.median(np.diff([each.time_s for each in kept])))

    def _add_event(self, event: Event) -> None:
        self._event_counts[event.kind] += 1
        half = EVENTS_OF_A_KIND // 2
        if self._event_counts[event.kind] <= half:
            self._first_events.append(event)
        else:
            self._last_events.setdefault(event.kind, deque(maxlen=half)).append(event)
