"""What a replay found, in a few figures for each mode."""

import csv
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from modetrack.replay.modal_table import csv_cells
from modetrack.replay.tables import figure, open_csv, safe_text
from modetrack.results import Errors, Event, Modes, Result, TableMode
from modetrack.settings import NamedMode

COLUMNS = (
    "file,mode,name,frequency_hz,lowest_hz,highest_hz,damping_ratio,from_s,to_s,problem,"
    "frequency_std_hz,damping_std,seen,amplitude"
)
SHOWN_ALARMS = 5


@dataclass
class Summary:
    """It is small, whatever the length of the record."""

    title: str
    lines: list[str] = field(default_factory=list)  # what was read, and as what
    problems: list[str] = field(default_factory=list)
    exit_code: int = 0
    epoch_s: float | None = None  # the date of the first sample
    table: list[TableMode] = field(default_factory=list)
    unattached_names: list[NamedMode] = field(default_factory=list)
    from_s: dict[int, float] = field(default_factory=dict)  # each mode's first settled value
    to_s: dict[int, float] = field(default_factory=dict)  # and its last
    events: Counter[str] = field(default_factory=Counter)
    first_alarms: list[Event] = field(default_factory=list)
    errors: dict[str, tuple[float, int]] = field(default_factory=dict)  # sum of squares, count
    _places: dict[int | None, int] = field(default_factory=dict)  # of each mode's newest alarm

    def add(self, results: Iterable[Result]) -> None:
        for result in results:
            if isinstance(result, Modes) and result.kind == "settled":
                for mode in result.modes:
                    self.from_s.setdefault(mode.mode, result.time_s)
                    self.to_s[mode.mode] = result.time_s
            elif isinstance(result, Event):
                self.events[result.kind] += 1
                self._note_alarm(result)
            elif isinstance(result, Errors):
                for error in result.channels:
                    if math.isfinite(error.rmse):
                        squares, count = self.errors.get(error.channel, (0.0, 0))
                        self.errors[error.channel] = squares + error.rmse**2, count + 1

    def _note_alarm(self, event: Event) -> None:
        alarms = self.first_alarms
        if event.kind == "alarm":
            self._places[event.mode] = len(alarms)
            alarms += [event] if len(alarms) < SHOWN_ALARMS else []
        elif event.kind == "alarm_updated" and (n := self._places[event.mode]) < len(alarms):
            alarms[n] = replace(alarms[n], detail=event.detail)

    def fail(self, error: BaseException | str, exit_code: int) -> None:
        self.problems.append(str(error))
        self.exit_code = max(self.exit_code, exit_code)


def write_archive(summaries: Sequence[Summary], path: Path) -> None:
    with open_csv(path) as file:
        writer = csv.DictWriter(file, COLUMNS.split(","), lineterminator="\n")
        writer.writeheader()
        for summary in summaries:
            title = {"file": safe_text(summary.title)}
            for mode in summary.table:
                from_s, to_s = summary.from_s.get(mode.mode), summary.to_s.get(mode.mode)
                times = {"from_s": figure(from_s), "to_s": figure(to_s)}
                writer.writerow(title | csv_cells(mode) | times)
            if not summary.table:
                problem = safe_text(" ".join(summary.problems) or "No mode was found.")
                writer.writerow(title | {"problem": problem})
