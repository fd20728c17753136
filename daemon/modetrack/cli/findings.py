"""What a replay found, on the terminal, in the order of the report."""

import math
from collections.abc import Sequence

from modetrack.cli.terminal import print_table, say
from modetrack.correlation.shapes import ModalTable
from modetrack.replay.modal_table import HEADINGS, KEY, terminal_cells
from modetrack.replay.notices import LEFT_OUT
from modetrack.replay.summary import Summary


def print_findings(summary: Summary) -> None:
    for notice in summary.notices:
        if notice.title != LEFT_OUT:  # those go to the standard error
            say(str(notice))
            for detail in notice.details:
                say(f"  {detail}")
    print_modes(summary.table)
    for sentence in summary.verdict:
        say(sentence)
    if summary.errors:
        rmse = (f"{name} {math.sqrt(s / n):.4g}" for name, (s, n) in summary.errors.items())
        say(f"Prediction RMSE over the record: {', '.join(rmse)}")
    if summary.events:
        say(f"Events: {', '.join(f'{n} {kind}' for kind, n in summary.events.most_common())}")


def print_modes(table: ModalTable) -> None:
    if table.modes:
        print_table(HEADINGS, map(terminal_cells, table.modes))
        say(KEY)


def print_each(summaries: Sequence[Summary]) -> None:
    for summary in summaries:
        for notice in summary.notices:
            say(f"{summary.title}: {notice}")
    rows = (
        [summary.title, *row]
        for summary in summaries
        for row in [*map(terminal_cells, summary.table.modes)]
        or [["failed" if summary.problems else "none"]]
    )
    print_table(("File", *HEADINGS), rows)
    if any(summary.table.modes for summary in summaries):
        say(KEY)
