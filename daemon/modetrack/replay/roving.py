"""Write the merged results of set-ups whose sensors roved."""

from collections import defaultdict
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
    by_cause = defaultdict(list)
    for mode, sightings in zip(merger.table.modes, merger.sightings, strict=True):
        if np.isnan(mode.shape).any():
            lacking = [s.name for number, s in enumerate(merger.setups) if number not in sightings]
            cause = "a sensor was faulty, or the references are near a node"
            cause = f"not found in {listing(lacking)}" if lacking else cause
            by_cause[cause].append(f"mode {mode.mode} at {mode.frequency_hz:.4g} Hz")
    return [
        Notice("warn", "Shapes not whole", f"{', '.join(modes)} ({cause}).")
        for cause, modes in by_cause.items()
    ]
