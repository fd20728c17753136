"""What a replay found, in a few figures."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from modetrack.correlation.shapes import ModalTable
from modetrack.results import Errors, Event, Modes, Result
from modetrack.web.findings import Notice

KEPT_EVENTS = 200  # of each kind that is told, the newest
LONG_OUTAGE = 0.1  # of the record
TOLD = ("shaking", "unstable", "tone")

Names = tuple[str, ...]


@dataclass
class Outage:
    """A channel's faults."""

    first: Event
    since_s: float | None = None  # while it lasts
    earlier_s: float = 0.0

    def seconds(self, end_s: float) -> float:
        return self.earlier_s + (0.0 if self.since_s is None else end_s - self.since_s)


@dataclass
class OddFiles:
    """Those of an archive whose channels differ from the usual ones in one way."""

    first: str
    last: str = ""
    count: int = 0


@dataclass
class Summary:
    """It is small, whatever the length of the record."""

    title: str
    lines: list[str] = field(default_factory=list)  # what was read
    roles: list[str] = field(default_factory=list)  # and as what
    problems: list[str] = field(default_factory=list)
    exit_code: int = 0
    epoch_s: float | None = None  # the date of the first sample
    end_s: float = 0.0
    samples: int = 0
    lost_samples: int = 0
    table: ModalTable = ModalTable("", (), ())  # noqa: RUF009
    notices: list[Notice] = field(default_factory=list)
    verdict: list[str] = field(default_factory=list)
    from_s: dict[int, float] = field(default_factory=dict)  # each mode's first settled value
    to_s: dict[int, float] = field(default_factory=dict)  # and its last
    judged_s: dict[int | None, float] = field(default_factory=dict)  # when each chart began
    events: Counter[str] = field(default_factory=Counter)
    told: dict[str, deque[Event]] = field(
        default_factory=lambda: {kind: deque(maxlen=KEPT_EVENTS) for kind in TOLD}
    )
    alarms: dict[tuple[int | None, str | None], Event] = field(default_factory=dict)  # still on
    ended: deque[tuple[Event, Event]] = field(default_factory=lambda: deque(maxlen=KEPT_EVENTS))
    outages: dict[str, Outage] = field(default_factory=dict)
    # By the usual channels that they lack, and the others that they have.
    odd_files: dict[tuple[Names, Names], OddFiles] = field(default_factory=dict)
    errors: dict[str, tuple[float, int]] = field(default_factory=dict)  # sum of squares, count

    def add(self, results: Iterable[Result]) -> None:
        for result in results:
            if isinstance(result, Modes) and result.kind == "settled":
                for mode in result.modes:
                    self.from_s.setdefault(mode.mode, result.time_s)
                    self.to_s[mode.mode] = result.time_s
            elif isinstance(result, Event):
                self._add_event(result)
            elif isinstance(result, Errors):
                for error in result.channels:
                    if math.isfinite(error.rmse):
                        squares, count = self.errors.get(error.channel, (0.0, 0))
                        self.errors[error.channel] = squares + error.rmse**2, count + 1

    def faulty_channels(self) -> list[str]:
        """Those that were out for so long that their part of a shape cannot be trusted."""
        least_s = LONG_OUTAGE * self.end_s
        return [c for c, outage in self.outages.items() if outage.seconds(self.end_s) > least_s]

    def compare_channels(self, file: str, own: Sequence[str], usual: Sequence[str]) -> None:
        if {*own} != {*usual}:
            key = tuple(sorted({*usual} - {*own})), tuple(sorted({*own} - {*usual}))
            odd = self.odd_files.setdefault(key, OddFiles(file))
            odd.last, odd.count = file, odd.count + 1

    def fail(self, error: BaseException | str, exit_code: int) -> None:
        self.problems.append(str(error))
        self.exit_code = max(self.exit_code, exit_code)

    def _add_event(self, event: Event) -> None:
        self.events[event.kind] += 1
        key, channel = (event.mode, event.channel), event.channel or ""
        match event.kind:
            case "alarm":
                self.alarms.setdefault(key, event)
            case "alarm_updated" if key in self.alarms:
                self.alarms[key] = replace(self.alarms[key], detail=event.detail)
            case "alarm_cleared" if key in self.alarms:
                self.ended.append((self.alarms.pop(key), event))
            case "baseline_learned":
                self.judged_s.setdefault(event.mode, event.time_s)
            case "gap":
                self.lost_samples += event.samples
            case "sensor_fault":
                if (outage := self.outages.setdefault(channel, Outage(event))).since_s is None:
                    outage.since_s = event.time_s
            case "sensor_recovered" if channel in self.outages:
                outage = self.outages[channel]
                outage.earlier_s, outage.since_s = outage.seconds(event.time_s), None
            case kind if kind in TOLD:
                self.told[kind].append(event)
