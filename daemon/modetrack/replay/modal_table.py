"""The modal table as files and as rows for the terminal."""

import math
from pathlib import Path

from modetrack.correlation.shapes import ModalTable, complexity
from modetrack.curves import Curves, Point
from modetrack.geometry import Geometry
from modetrack.geometry.uff import write_modes
from modetrack.replay.tables import figure, safe_text, write_csv
from modetrack.results import TableMode
from modetrack.web.table import FIGURES

MODES, SHAPES, UFF, BACKBONE = "modes.csv", "shapes.csv", "modes.uff", "backbone.csv"
REPORT = "report.html"
HEADINGS = ("Mode", "Frequency (Hz)", "Damping (%)", "Range (Hz)", "Seen (%)", "Amplitude")
KEY = "± gives the 95 % interval. For a mode that moved, the frequency is the mean."
Z_95 = 1.96


def write_table(table: ModalTable, geometry: Geometry | None, folder: Path) -> None:
    rows = (
        [*csv_cells(mode).values(), figure(round(share, 6))]
        for mode, share in zip(table.modes, complexity(table.shapes()), strict=True)
    )
    write_csv(folder / MODES, ("mode", "name", *FIGURES, "complexity"), rows)
    parts = (
        (mode.mode, safe_text(channel), figure(value.real), figure(value.imag))
        for mode in table.modes
        for channel, value in zip(table.channels, mode.shape, strict=True)
    )
    write_csv(folder / SHAPES, ("mode", "channel", "real", "imag"), parts)
    write_modes(folder / UFF, table.modes, table.channels, geometry)


def write_backbone(table: ModalTable, backbone: Curves, folder: Path) -> None:
    names = {mode.mode: safe_text(mode.name) for mode in table.modes}
    rows = ((p.mode, names[p.mode], *map(figure, p[1:])) for p in backbone.points(names))
    write_csv(folder / BACKBONE, ("mode", "name", "amplitude", *Point._fields[2:]), rows)


def csv_cells(mode: TableMode) -> dict[str, str]:
    figures = {name: figure(getattr(mode, name)) for name in FIGURES}
    return {"mode": str(mode.mode), "name": safe_text(mode.name), **figures}


def terminal_cells(mode: TableMode) -> list[str]:
    return [
        f"{mode.mode} {mode.name or ''}".strip(),
        _with_interval(mode.frequency_hz, mode.frequency_std_hz, digits=5),
        _with_interval(100 * mode.damping_ratio, 100 * mode.damping_std, digits=3),
        f"{significant(mode.lowest_hz, 5)} to {significant(mode.highest_hz, 5)}",
        f"{100 * mode.seen:.0f}",
        significant(mode.amplitude, 3),
    ]


def _with_interval(value: float, std: float, *, digits: int) -> str:
    return f"{significant(value, digits)} ± {significant(Z_95 * std, 2)}"


def significant(value: float, digits: int) -> str:
    """Rounded as the page does, with no exponent."""
    if not math.isfinite(value):
        return "-"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}"
