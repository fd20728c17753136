"""The modal table as JSON."""

import math
from collections.abc import Sequence

import numpy as np

from modetrack.results import TableMode
from modetrack.web.timeline import Json, numbers

FIGURES = (  # in the order of their columns in modes.csv
    "frequency_hz",
    "frequency_std_hz",
    "damping_ratio",
    "damping_std",
    "lowest_hz",
    "highest_hz",
    "seen",
    "amplitude",
)


def describe_table(table: Sequence[TableMode], time_s: float | None) -> Json:
    return {"time_s": time_s, "modes": [describe_row(mode) for mode in table]}


def describe_row(mode: TableMode) -> Json:
    figures = {name: getattr(mode, name) for name in FIGURES}
    real, imag = numbers([np.real(mode.shape), np.imag(mode.shape)])
    return {
        "mode": mode.mode,
        "name": mode.name,
        **{name: value if math.isfinite(value) else None for name, value in figures.items()},
        "shape": {"real": real, "imag": imag},
    }
