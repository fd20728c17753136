"""Write the merged results of set-ups whose sensors roved."""

from pathlib import Path

import numpy as np

from modetrack.correlation.merging import Merger
from modetrack.geometry import Geometry
from modetrack.replay.modal_table import MODES, REPORT, SHAPES, UFF, write_table
from modetrack.replay.notices import listing, not_placed
from modetrack.replay.outputs import replacing
from modetrack.replay.tables import figure, safe_text, write_csv
from modetrack.settings import StreamSettings
from modetrack.web.findings import Findings, Notice
from modetrack.web.report import Report

SETUPS = "setups.csv"
OUTPUTS = (MODES, SHAPES, UFF, SETUPS, REPORT)


def write_merged(merger: Merger, geometry: Geometry | None, folder: Path) -> Findings:
    table = merger.table
    findings = Findings(
        table,
        "merged",
        [*_gaps(merger), *not_placed(table.channels, geometry)],
        [f"{len(merger.setups)} set-ups. References: {', '.join(merger.references)}"],
        geometry=geometry,
    )
    rows = (
        (merged.mode, safe_text(setup.name), own.mode, figure(own.frequency_hz))
        for merged, sightings in zip(table.modes, merger.sightings, strict=True)
        for number, place in sightings.items()
        for setup in [merger.setups[number]]
        for own in [setup.modes[place]]
    )
    with replacing(folder) as draft:
        write_table(table, geometry, draft)
        write_csv(draft / SETUPS, ("mode", "setup", "setup_mode", "frequency_hz"), rows)
        Report(table.name, StreamSettings()).write(draft / REPORT, findings)
    return findings


def _gaps(merger: Merger) -> list[Notice]:
    found = []
    for mode, sightings in zip(merger.table.modes, merger.sightings, strict=True):
        if missing := np.isnan(mode.shape).sum():
            lacking = [s.name for number, s in enumerate(merger.setups) if number not in sightings]
            cause = f"it was not found in {listing(lacking)}"
            text = f"mode {mode.mode}, at {mode.frequency_hz:.4g} Hz, lacks {missing} of the "
            text += f"{len(mode.shape)} channels: "
            text += cause if lacking else "they were faulty, or the references are near its nodes"
            found.append(Notice("warn", "Shape not whole", f"{text}."))
    return found
