"""The modal table as CSV files and as rows for the terminal."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

from modetrack.replay.tables import figure, open_csv, safe_text
from modetrack.results import TableMode
from modetrack.web.table import FIGURES

MODES, SHAPES = "modes.csv", "shapes.csv"
HEADINGS = ("Mode", "Frequency (Hz)", "Damping (%)", "Range (Hz)", "Seen (%)", "Amplitude")
KEY = "± gives the 95 % interval. For a mode that moved, the frequency is the mean."
Z_95 = 1.96


def write_table(table: Sequence[TableMode], responses: Sequence[str], folder: Path) -> None:
    with open_csv(folder / MODES) as file:
        writer = csv.DictWriter(file, ("mode", "name", *FIGURES), lineterminator="\n")
        writer.writeheader()
        writer.writerows(map(csv_cells, table))
    with open_csv(folder / SHAPES) as file:
        shapes = csv.writer(file, lineterminator="\n")
        shapes.writerow(("mode", "channel", "real", "imag"))
        shapes.writerows(
            (mode.mode, safe_text(channel), figure(value.real), figure(value.imag))
            for mode in table
            for channel, value in zip(responses, mode.shape, strict=True)
        )


def csv_cells(mode: TableMode) -> dict[str, str]:
    figures = {name: figure(getattr(mode, name)) for name in FIGURES}
    return {"mode": str(mode.mode), "name": safe_text(mode.name), **figures}


def terminal_cells(mode: TableMode) -> list[str]:
    return [
        f"{mode.mode} {mode.name or ''}".strip(),
        _with_interval(mode.frequency_hz, mode.frequency_std_hz, digits=5),
        _with_interval(100 * mode.damping_ratio, 100 * mode.damping_std, digits=3),
        f"{_significant(mode.lowest_hz, 5)} to {_significant(mode.highest_hz, 5)}",
        f"{100 * mode.seen:.0f}",
        _significant(mode.amplitude, 3),
    ]


def _with_interval(value: float, std: float, *, digits: int) -> str:
    return f"{_significant(value, digits)} ± {_significant(Z_95 * std, 2)}"


def _significant(value: float, digits: int) -> str:
    """Rounded as the page does, with no exponent."""
    if not math.isfinite(value):
        return "-"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}"
