"""What the history, the dashboard's API and the report cost: python benchmarks/history.py"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from modetrack.results import ChannelError, Errors, Event, Mode, Modes, Result, Spectrum
from modetrack.service.history import History, HistoryReader
from modetrack.settings import StreamSettings
from modetrack.stage import Layout
from modetrack.web import Board
from modetrack.web.api import Api, encoded
from modetrack.web.findings import Findings
from modetrack.web.report import Report

START_S = 1_800_000_000
MONTH_S = 31 * 86400
LAYOUT = Layout(50.0, tuple(f"sensor {i}" for i in range(6)))
FREQUENCY_HZ = np.geomspace(0.2, 25, 256)
RANDOM = np.random.default_rng(0)


def results_at(time_s: float, updates: int = 1) -> list[Result]:
    """One second of a six-channel stream with four modes."""
    results: list[Result] = []
    for i in range(updates):
        found = enumerate(RANDOM.normal([2, 5, 9, 14], 0.01).tolist(), 1)
        modes = tuple(Mode(mode, hz, hz / 300, hz / 900, (1.0,) * 6) for mode, hz in found)
        now_s = time_s + i / updates
        results += Modes("live", now_s, now_s, modes), Modes("settled", now_s - 5, now_s, modes)
    errors = tuple(ChannelError(name, 0.3, RANDOM.random(), 0.2) for name in LAYOUT.responses)
    spectrum = Spectrum(time_s, time_s, FREQUENCY_HZ, RANDOM.random(256), ())
    return [*results, Errors(time_s, time_s, errors, 0.4), spectrum]


def cpu_s(work: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def show(label: str, value: float, unit: str) -> None:
    print(f"{label:<58}{value:>9.2f} {unit}", flush=True)


def fleet(folder: Path) -> None:
    """200 streams with five updates a second, committed every 5 s to a history at its cap."""
    board, history = Board(), History(folder, max_bytes=50_000_000)
    costs = []
    for second in range(90):
        blocks = [(f"stream {i}", results_at(START_S + second + 0.1, 5)) for i in range(200)]
        posting = sum(cpu_s(board.update, name, LAYOUT, results) for name, results in blocks)
        adding = sum(cpu_s(history.add, *block) for block in blocks)
        committing = cpu_s(history.commit) if second % 5 == 4 else 0
        costs.append((posting, adding, committing, history.size_bytes))
    posting, adding, committing, _ = np.mean(costs[-20:], axis=0)
    results = sum(len(results) for _, results in blocks)
    show("Board.update, per result", 1e6 * posting / results, "us")
    show("History.add, per result", 1e6 * adding / results, "us")
    show("History.commit, per second of 200 streams (9,400 rows)", 1e3 * committing, "ms")
    show("Largest size under a cap of 50 MB", np.max(costs) / 1e6, "MB")
    api = Api(board, HistoryReader(folder))
    show("/api/streams, 200 streams", 1e3 * cpu_s(lambda: encoded(api.streams({}), 2)), "ms")
    history.close()


def month(folder: Path) -> None:
    """Results every 30 s fill the rollups that long plots read. The last 5 hours are dense,
    the last 15 minutes have 50 updates a second, and a bad link has left 200,000 events.
    """
    history = History(folder, max_bytes=2_000_000_000)
    dense_s = MONTH_S - 5 * 3600
    for second in [*range(0, dense_s, 30), *range(dense_s, MONTH_S)]:
        updates = 50 if second > MONTH_S - 900 else 1
        history.add("bridge", results_at(START_S + second + 0.1, updates))
        if second % (30_000 if second < dense_s else 100) == 0:
            history.commit()
    gaps = np.linspace(START_S, START_S + MONTH_S - 1, 200_000).tolist()
    history.add("bridge", [Event(time_s, time_s, "gap", "12 samples lost") for time_s in gaps])
    history.close()
    reader = HistoryReader(folder)
    api = Api(Board(), reader)
    spans = {"minute": 60, "5 minutes": 300, "hour": 3600, "day": 86400, "week": 7 * 86400}
    for label, span_s in (spans | {"month": MONTH_S}).items():
        query = {"stream": "bridge", "span": str(span_s)}
        cost = cpu_s(lambda query=query: encoded(api.history(query), 4))
        show(f"/api/history, the last {label}", 1e3 * cost, "ms")
    started = time.process_time()
    rows = sum(1 for _ in reader.results("bridge"))
    show(
        f"Reading all {rows:,} rows back, per row",
        1e6 * (time.process_time() - started) / rows,
        "us",
    )


def report(folder: Path) -> None:
    for seconds in (600, 6000):
        page, path = Report("bridge", StreamSettings()), folder / "report.html"
        adding = sum(cpu_s(page.add, LAYOUT, results_at(i + 5.0, 20)) for i in range(seconds))
        show(f"Report of {seconds} s: adding, per second of data", 1e3 * adding / seconds, "ms")
        show(f"Report of {seconds} s: writing", 1e3 * cpu_s(page.write, path, Findings()), "ms")
        show(f"Report of {seconds} s: size", path.stat().st_size / 1e6, "MB")


if __name__ == "__main__":
    for benchmark in (fleet, month, report):
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
