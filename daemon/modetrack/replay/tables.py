"""Results as CSV files."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import lru_cache
from math import isnan
from pathlib import Path
from typing import Self, TextIO

import numpy as np

from modetrack.results import Errors, Event, Modes, Prediction, Result, Trend
from modetrack_sources.limits import MAX_TIME_S

TREND = "trend.csv"
HEADERS = {
    "tracks.csv": "kind,time_s,issued_s,mode,frequency_hz,frequency_std_hz,damping_ratio,"
    "compensated_hz,name,amplitude,held",
    "errors.csv": "time_s,channel,rmse,relative_error,expected_error,novelty",
    "events.csv": "time_s,kind,mode,detail,channel,date",
    TREND: "time_s,mode,frequency_hz,frequency_std_hz,damping_ratio,date,file,amplitude",
}
AFTER_CONTEXT = ("compensated_hz", "baseline_hz", "limit_ratio", "name")
PREDICTIONS = "predictions.csv"

# Whatever the quotes say, some spreadsheets begin a cell after one of these, or after a semicolon.
CELL_BREAKS = re.compile(r"[\x00-\x1f\x85\u2028\u2029]")
FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')
MARKED_FORMULA = re.compile(r"""(^|;)'(?=[\s"]*[=+\-@])""")


@lru_cache(maxsize=4096)
def safe_text(text: str | None) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return FORMULA.sub(r"\1'", CELL_BREAKS.sub(" ", text)) if text else ""


@lru_cache(maxsize=4096)
def original_text(cell: str) -> str:
    """Without the marks that `safe_text` put in."""
    return MARKED_FORMULA.sub(r"\1", cell)


def figure(value: float | None) -> str:
    return "" if value is None or value != value else f"{value:.8g}"


def open_csv(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="replace", newline="")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with open_csv(path) as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


class ResultTables:
    """Writes the files in HEADERS, and PREDICTIONS if the `predicted` channels are given."""

    def __init__(self, folder: Path, predicted: Sequence[str] = ()) -> None:
        headers = {name: header.split(",") for name, header in HEADERS.items()}
        if predicted:
            headers[PREDICTIONS] = ["time_s", *map(safe_text, predicted)]
        with ExitStack() as stack:
            self._files = {name: stack.enter_context(open_csv(folder / name)) for name in headers}
            self._closing = stack.pop_all()
        self._writers = {n: csv.writer(f, lineterminator="\n") for n, f in self._files.items()}
        self._trend_header = headers.pop(TREND)  # it waits until the context is known
        for name, header in headers.items():
            self._writers[name].writerow(header)
        self.epoch_s: float | None = None  # the Unix time at which `time_s` is zero
        self.context: Sequence[str] = ()
        self._columns: Sequence[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._closing:
            self._begin_trend()

    def add(self, results: Iterable[Result]) -> None:
        for result in results:
            if isinstance(result, Modes):
                self._add_modes(result)
            elif isinstance(result, Trend):
                self._add_trend(result)
            elif isinstance(result, Errors):
                self._add_errors(result)
            elif isinstance(result, Event):
                row = result.kind, result.mode, safe_text(result.detail), safe_text(result.channel)
                self._writers["events.csv"].writerow(
                    (f"{result.time_s:.6f}", *row, self._date(result.time_s))
                )
            elif isinstance(result, Prediction) and PREDICTIONS in self._files:
                self._add_prediction(result)

    def _date(self, time_s: float) -> str:
        if self.epoch_s is None or not 0 <= self.epoch_s + time_s <= MAX_TIME_S:
            return ""
        return f"{datetime.fromtimestamp(self.epoch_s + time_s, UTC):%Y-%m-%dT%H:%M:%SZ}"

    def _begin_trend(self) -> Sequence[str]:
        if self._columns is None:
            self._columns, ours = self.context, {*self._trend_header, *AFTER_CONTEXT}
            names = (safe_text(f"context_{n}" if n in ours else n) for n in self.context)
            self._writers[TREND].writerow((*self._trend_header, *names, *AFTER_CONTEXT))
        return self._columns

    def _add_trend(self, trend: Trend) -> None:
        context = [figure(trend.context.get(name)) for name in self._begin_trend()]
        where = self._date(trend.time_s), safe_text(trend.file)
        limits = {limit.mode: (limit.baseline_hz, limit.limit_ratio) for limit in trend.limits}
        for m in trend.modes:
            values = map(figure, (m.frequency_hz, m.frequency_std_hz, m.damping_ratio))
            judged = map(figure, (m.compensated_hz, *limits.get(m.mode, (None, None))))
            row = m.mode, *values, *where, figure(m.amplitude), *context, *judged, safe_text(m.name)
            self._writers[TREND].writerow((f"{trend.time_s:.6f}", *row))

    def _add_modes(self, result: Modes) -> None:
        when = result.kind, f"{result.time_s:.6f}", f"{result.issued_s:.6f}"
        for m in result.modes:
            values = m.frequency_hz, m.frequency_std_hz, m.damping_ratio, m.compensated_hz
            # Rows of an older history have neither.
            heard = ("", "") if isnan(m.amplitude) else (figure(m.amplitude), int(m.held))
            row = *when, m.mode, *map(figure, values), safe_text(m.name), *heard
            self._writers["tracks.csv"].writerow(row)

    def _add_errors(self, result: Errors) -> None:
        for error in result.channels:
            values = error.rmse, error.relative_error, error.expected_error, result.novelty
            row = f"{result.time_s:.6f}", safe_text(error.channel), *map(figure, values)
            self._writers["errors.csv"].writerow(row)

    def _add_prediction(self, result: Prediction) -> None:
        rows, width = result.predicted.shape
        table = np.column_stack(
            [result.time_s + np.arange(rows) / result.rate_hz, result.predicted]
        )
        text = ("%.7f" + ",%.7g" * width + "\n") * rows % tuple(table.ravel().tolist())
        self._files[PREDICTIONS].write(text.replace("nan", ""))
