"""One stream's history as the CSV files that `replay` also writes."""

import csv
import re
import time
from collections import Counter
from datetime import UTC, date, datetime
from itertools import chain
from pathlib import Path

from modetrack.durations import duration_s
from modetrack.replay.outputs import replacing
from modetrack.replay.tables import HEADERS, ResultTables, figure, open_csv, safe_text
from modetrack.results import Errors, Event, Modes, Trend
from modetrack.service.history import HistoryReader
from modetrack.service.history.schema import ERRORS, TRACKS
from modetrack_sources.errors import InputError

MEANS = {"track_means.csv": TRACKS, "error_means.csv": ERRORS}
OUTPUTS = (*HEADERS, *MEANS)


def parse_time(text: str, flag: str, *, day_end: bool = False) -> float:
    """Unix seconds. A time with no zone is local, and a bare date is its day's start or end."""
    text = text.strip()
    if (ago_s := duration_s(text.removesuffix(" ago"))) is not None:
        return time.time() - ago_s
    # A year, a date without dashes or milliseconds must not pass for seconds.
    if re.fullmatch(r"(0|\d{9,10})(\.\d*)?", text):
        return float(text)
    try:
        if day_end and len(text) <= len("2027-03-01"):
            return datetime.combine(date.fromisoformat(text), datetime.max.time()).timestamp()
        if not text.isdigit() or len(text) == len("20270301"):
            return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"{flag} {text!r} is not a time. Give a date such as 2027-03-01 or 2027-03-01T08:00Z, "
        "Unix seconds, or a time ago such as 90min, 12h or 7d."
    )


def export_stream(
    reader: HistoryReader, stream: str, start_s: float, end_s: float, folder: Path
) -> str:
    """Write the files, and return what to tell the user."""
    rows: Counter[type] = Counter()
    with replacing(folder, OUTPUTS) as draft:
        with ResultTables(draft) as tables:
            tables.epoch_s, tables.context = 0.0, reader.context_channels(stream, start_s, end_s)
            for result in reader.results(stream, start_s, end_s):
                tables.add([result])
                rows[type(result)] += 1
        # These come second, so that what the daemon trims meanwhile is in both, not in neither.
        means = [n for n in MEANS if _write_means(reader, stream, start_s, end_s, draft / n)]
    text = f"{rows[Modes]:,} track values, {rows[Errors]:,} errors and {rows[Event]:,} events"
    text += f" are in {folder}"
    text += f", with the trend of {rows[Trend]:,} stretches." if rows[Trend] else "."
    if means:
        text += f" Of earlier times the size cap has left only means: see {' and '.join(means)}."
    elif not rows and (extent := reader.extent(stream)):
        first, last = (datetime.fromtimestamp(s, UTC).isoformat("T", "seconds") for s in extent)
        text += f" The history runs from {first} to {last}."
    return text


def _write_means(
    reader: HistoryReader, stream: str, start_s: float, end_s: float, path: Path
) -> bool:
    series = MEANS[path.name]
    rows = reader.means(series, stream, start_s, end_s)
    if (first := next(rows, None)) is None:
        return False
    with open_csv(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(series.summary_columns().split(", "))
        for key, count, first_s, last_s, *values in chain([first], rows):
            times = f"{first_s:.6f}", f"{last_s:.6f}"
            writer.writerow((safe_text(str(key)), count, *times, *map(figure, values)))
    return True
