"""One table and one page for files that were replayed each by itself."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from modetrack.correlation.pairing import pair
from modetrack.correlation.shapes import ModalTable
from modetrack.replay.feeding import Job
from modetrack.replay.modal_table import csv_cells
from modetrack.replay.notices import left_out
from modetrack.replay.summary import Summary
from modetrack.replay.tables import figure, open_csv, safe_text
from modetrack.results import Mode, TableMode, Trend
from modetrack.web.page import index_page
from modetrack.web.trend import ThinnedTrend

SUMMARY, INDEX = "summary.csv", "index.html"
COLUMNS = (
    "file,mode,name,frequency_hz,lowest_hz,highest_hz,damping_ratio,from_s,to_s,problem,"
    "frequency_std_hz,damping_std,seen,amplitude"
)
MOST_MODES = 100  # that the trend keeps in mind


def write_index(work: Sequence[tuple[Job, Summary]], title: str, folder: Path) -> None:
    _write_summary([summary for _, summary in work], folder / SUMMARY)
    is_dated = all(summary.epoch_s is not None for _, summary in work if not summary.problems)
    work = sorted(work, key=lambda both: both[1].epoch_s or 0) if is_dated else work
    trend, files = ThinnedTrend(), []
    tables = _linked([summary.table for _, summary in work])
    for number, ((job, summary), modes) in enumerate(zip(work, tables, strict=True), 1):
        time_s = summary.epoch_s if is_dated else number
        if modes and time_s is not None:
            trend.add(Trend(time_s, time_s, time_s, time_s, modes, {}, job.name))
        files.append(
            {
                "name": job.name,
                "folder": None if summary.problems else job.folder.name,
                "time_s": time_s,
                "modes": [{"mode": m.mode, "frequency_hz": m.frequency_hz} for m in modes],
                "notices": [{"tone": n.tone, "title": n.title} for n in summary.notices],
            }
        )
    problems = [problem for _, summary in work for problem in summary.problems]
    notices = [asdict(notice) for notice in left_out(problems, SUMMARY)]
    content = {"files": files, "is_dated": is_dated, "trend": trend.describe(), "notices": notices}
    (folder / INDEX).write_bytes(index_page(title, content))


def _linked(tables: Sequence[ModalTable]) -> Iterator[tuple[Mode, ...]]:
    """Each table's modes under common numbers, by pairing them with the last sighting of each."""
    known: dict[tuple[str, ...], dict[int, TableMode]] = {}
    count = 0
    for table in tables:
        last = known.setdefault(tuple(table.channels), {})
        numbers, earlier = list(last), ModalTable("", table.channels, list(last.values()))
        partners, modes = pair(table.modes, earlier.modes, table.shapes(), earlier.shapes()), []
        for place, m in enumerate(table.modes):
            count += place not in partners
            number = numbers[partners[place]] if place in partners else count
            last.pop(number, None)
            last[number] = m
            figures = m.frequency_hz, m.frequency_std_hz, m.damping_ratio
            modes.append(Mode(number, *figures, (), name=m.name, amplitude=m.amplitude))
        for number in list(last)[:-MOST_MODES]:
            del last[number]
        yield tuple(modes)


def _write_summary(summaries: Sequence[Summary], path: Path) -> None:
    with open_csv(path) as file:
        writer = csv.DictWriter(file, COLUMNS.split(","), lineterminator="\n")
        writer.writeheader()
        for summary in summaries:
            title = {"file": safe_text(summary.title)}
            for mode in summary.table.modes:
                from_s, to_s = summary.from_s.get(mode.mode), summary.to_s.get(mode.mode)
                times = {"from_s": figure(from_s), "to_s": figure(to_s)}
                writer.writerow(title | csv_cells(mode) | times)
            if not summary.table.modes:
                problem = safe_text(" ".join(summary.problems) or "No mode was found.")
                writer.writerow(title | {"problem": problem})
