"""What a replay found, on the terminal."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from modetrack.cli.terminal import print_table, say
from modetrack.replay.modal_table import HEADINGS, KEY, terminal_cells
from modetrack.replay.summary import Summary


def print_findings(summary: Summary) -> None:
    if summary.table:
        print_table(HEADINGS, map(terminal_cells, summary.table))
        say(KEY)
    else:
        say("No mode was found. The report shows the spectrum, and why poles were rejected.")
    for named in summary.unattached_names:
        say(f"No mode near {named.near_hz:g} Hz took the name {named.name!r}.")
    if summary.errors:
        rmse = (f"{name} {math.sqrt(s / n):.4g}" for name, (s, n) in summary.errors.items())
        say(f"Prediction RMSE: {', '.join(rmse)}")
    if summary.events:
        say(f"Events: {', '.join(f'{n} {kind}' for kind, n in summary.events.most_common())}")
    for alarm in summary.first_alarms:
        when = f"{alarm.time_s:.1f} s"
        if summary.epoch_s is not None:
            date = datetime.fromtimestamp(summary.epoch_s + alarm.time_s, UTC)
            when += f" ({date:%Y-%m-%d %H:%M} UTC)"
        say(f"Alarm at {when}: {alarm.detail}")


def print_archive(summaries: Sequence[Summary]) -> None:
    rows = (
        [summary.title, *row]
        for summary in summaries
        for row in [*map(terminal_cells, summary.table)]
        or [["failed" if summary.problems else "none"]]
    )
    print_table(("File", *HEADINGS), rows)
    if any(summary.table for summary in summaries):
        say(KEY)
