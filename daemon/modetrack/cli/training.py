"""What `modetrack train` does before and after the fit."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from modetrack.cli.terminal import print_table, progress_bar, say, warn
from modetrack.pbp import Model, Record, is_model_file
from modetrack.pbp.model import mismatch
from modetrack.pbp.records import Progress
from modetrack.roles import assign_roles
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, check_size, describe_roles
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError
from modetrack_sources.files import Recording, open_recording

# Over all the files. These keep training within 2 GB and a few minutes.
MOST_SAMPLES, MOST_VALUES = 3_000_000, 16_000_000


def check_destination(out: Path) -> None:
    """Before the work, not after it."""
    if out.exists() and not is_model_file(out):
        raise InputError(f"{out} exists and is not a model. Give --out another name.")
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{out.parent} cannot be written to. Give --out another place.")


def read_records(
    files: Sequence[Path], settings: StreamSettings, rate_hz: float | None
) -> tuple[Layout, list[Record]]:
    """The first file sets the roles, and each stretch between gaps is a record."""
    layout, records = None, []
    for path in files:
        recording = open_recording(path, rate_hz=rate_hz)
        try:
            found = assign_roles(recording.rate_hz, recording.channels, recording.units, settings)
            check_size(found)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        if layout is None:
            layout = found
            for line in describe_roles(layout, recording.channels):
                say(line)
        if difference := mismatch(layout, found):
            raise InputError(
                f"In {path} {difference} as in {files[0]}. "
                "Train on records of one set-up, or name the channels that they share."
            )
        layout = replace(layout, units=tuple((dict(found.units) | dict(layout.units)).items()))
        names, split = layout.responses + layout.forces, len(layout.responses)
        most = min(MOST_SAMPLES, MOST_VALUES // len(names)) // len(files)
        records += [Record(s[:, :split], s[:, split:]) for s in _stretches(recording, names, most)]
        for note in recording.notes:
            warn(f"{path}: {note}")
    assert layout is not None
    return layout, records


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere, a line for each tenth."""
    if sys.stderr.isatty():
        with progress_bar("Training") as show:
            yield show
        return
    shown = 0

    def print_tenths(done: float) -> None:
        nonlocal shown
        if int(10 * done) > shown:
            shown = int(10 * done)
            warn(f"Training: {10 * shown} %")

    yield print_tenths


def print_summary(model: Model, out: Path) -> None:
    facts = model.describe()
    say(f"Wrote {out}, which {model.purpose()}. On {facts['validation_s']:.4g} s held out:")
    rows = [
        (name, f"{figures['rmse']:.4g}", f"{100 * figures['relative_error']:.1f} %")
        for name, figures in facts["validation"].items()
    ]
    print_table(("Response", "RMSE", "Relative error"), rows)
    for name in model.layout.responses:
        if name not in facts["validation"]:
            warn(f"{name} is constant or mostly missing, and will not be predicted.")


def _stretches(recording: Recording, names: Sequence[str], most: int) -> list[Floats]:
    columns = [recording.channels.index(name) for name in names]
    runs: list[list[Floats]] = []
    expected, room = None, most
    for block in recording.blocks():
        if block.rate_hz != recording.rate_hz:
            continue  # a model holds for one rate
        if block.index != expected:
            runs.append([])
        runs[-1].append(block.samples[:room, columns])
        expected, room = block.index + len(block.samples), room - len(block.samples)
        if room < 0:
            warn(f"{recording.path}: training uses only its first {most:,} samples.")
            break
    return [np.concatenate(run) for run in runs]
