"""Read a recording through, and describe it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import is_zipfile

import numpy as np

from modetrack.cli.terminal import print_table, progress_bar, say
from modetrack.conditioning.health import LARGEST, SensorHealth
from modetrack.roles import assign_roles
from modetrack.settings import StreamSettings
from modetrack.stage import Segment
from modetrack_sources.block import Floats
from modetrack_sources.files import Recording

if TYPE_CHECKING:
    from modetrack.pbp import Model

LISTED_GAPS = 100
PRINTED_GAPS = 5


class _Statistics:
    """Of each channel, passing over missing values."""

    def __init__(self, width: int) -> None:
        self.count = np.zeros(width, int)
        self.mean, self.squares = np.zeros(width), np.zeros(width)  # about the mean
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)

    def add(self, samples: Floats) -> None:
        known = np.abs(samples) < LARGEST
        count = known.sum(axis=0)
        mean = samples.sum(axis=0, where=known) / np.maximum(count, 1)
        share = count / np.maximum(self.count + count, 1)
        self.squares += (np.where(known, samples - mean, 0) ** 2).sum(axis=0)
        self.squares += (mean - self.mean) ** 2 * self.count * share  # Chan's pairwise update
        self.mean += (mean - self.mean) * share
        self.count += count
        self.low = np.minimum(self.low, samples.min(axis=0, where=known, initial=np.inf))
        self.high = np.maximum(self.high, samples.max(axis=0, where=known, initial=-np.inf))

    def of(self, i: int) -> dict[str, float | None]:
        std = np.sqrt(self.squares[i] / max(1, self.count[i]))
        figures = {"min": self.low[i], "max": self.high[i], "mean": self.mean[i], "std": std}
        return {name: float(value) if self.count[i] else None for name, value in figures.items()}


def model_in(path: Path) -> "Model | None":
    if not is_zipfile(path):
        return None  # without loading the predictor's libraries
    from modetrack.pbp import Model, is_model_file

    return Model.load(path) if is_model_file(path) else None


def describe(recording: Recording, settings: StreamSettings) -> dict[str, Any]:
    """Plain values, fit for JSON. Faults are those that the daemon would report."""
    names, rate_hz = recording.channels, recording.rate_hz
    layout = assign_roles(rate_hz, names, recording.units, settings)
    moving = (*layout.responses, *layout.forces)  # a temperature may rightly stand still
    columns = [names.index(name) for name in moving]
    health, statistics = SensorHealth(layout), _Statistics(len(names))
    faults: dict[str, dict[str, float]] = {name: {} for name in names}
    gaps, gap_count, samples, end = [], 0, 0, 0
    end_s, block_hz = 0.0, rate_hz
    with progress_bar(recording.path.name) as on_progress:
        for block in recording.blocks():
            if block.index > end:
                gap_count += 1
                if gap_count <= LISTED_GAPS:
                    gaps.append({"time_s": round(end_s, 9), "samples": block.index - end})
            end_s += (block.index - end) / block_hz + len(block.samples) / block.rate_hz
            block_hz = block.rate_hz
            samples, end = samples + len(block.samples), block.index + len(block.samples)
            statistics.add(block.samples)
            by_role = np.split(block.samples[:, columns], [len(layout.responses)], axis=1)
            segment = Segment(block.index, 0.0, by_role[0], by_role[1], block.samples[:, :0])
            for event in health.process(segment)[1]:
                if event.kind == "sensor_fault" and event.channel:
                    faults[event.channel].setdefault(event.detail.split(":")[0], event.time_s)
            on_progress(recording.fraction_read)
    for name, i in zip(moving, columns, strict=True):
        if samples > 1 and statistics.low[i] == statistics.high[i]:
            faults[name] = {"dead": 0.0}

    roles = {"response": layout.responses, "force": layout.forces, "context": layout.context}
    role_of = {name: role for role, members in roles.items() for name in members}
    units = recording.units or ("",) * len(names)
    return {
        "rate_hz": rate_hz,
        "samples": samples,
        "duration_s": round(end_s, 9),
        "start_s": recording.start_s if recording.is_dated else None,
        "channels": list(names),
        "units": list(units),
        "lost_samples": end - samples,
        "gap_count": gap_count,
        "gaps": gaps,
        "details": {
            name: {
                "role": role_of.get(name, "not used"),
                **statistics.of(i),
                "missing": samples - int(statistics.count[i]),
                "faults": faults[name],  # kind: when it was first reported, in seconds
            }
            for i, name in enumerate(names)
        },
        "notes": recording.notes,
    }


def print_recording(facts: dict[str, Any]) -> None:
    say(f"{facts['samples']:,} samples at {facts['rate_hz']:.7g} Hz ({facts['duration_s']:,.6g} s)")
    if facts["start_s"]:
        start = datetime.fromtimestamp(facts["start_s"], UTC)
        say(f"Starts at {start.isoformat(' ', 'milliseconds').removesuffix('+00:00')} UTC")
    for note in facts["notes"]:
        say(note)
    rows = []
    for (name, detail), unit in zip(facts["details"].items(), facts["units"], strict=True):
        figures = ("" if detail[k] is None else f"{detail[k]:.4g}" for k in ("min", "max", "std"))
        faults = [f"{kind} at {time_s:.1f} s" for kind, time_s in detail["faults"].items()]
        faults += [f"{detail['missing']:,} without a value"] if detail["missing"] else []
        rows.append([name, unit, detail["role"], *figures, ", ".join(faults) or "ok"])
    print_table(("Channel", "Unit", "Role", "Min", "Max", "Std", "Condition"), rows)
    first = (f"{g['samples']:,} at {g['time_s']:.3f} s" for g in facts["gaps"][:PRINTED_GAPS])
    more = ", ..." if facts["gap_count"] > PRINTED_GAPS else ""
    lost = f"{facts['gap_count']:,}, with {facts['lost_samples']:,} samples lost"
    say(f"Gaps: {lost} ({', '.join(first)}{more})" if facts["gaps"] else "Gaps: none")


def print_model(facts: dict[str, Any]) -> None:
    print_table(("Model", ""), ([key, _shown(value)] for key, value in facts.items() if value))


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_shown(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    return f"{value:.5g}" if isinstance(value, float) else str(value)
