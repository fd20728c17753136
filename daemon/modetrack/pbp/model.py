"""A trained predictor with all that is needed to use it safely, and its file."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import isclose, isfinite
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from modetrack.pbp.novelty import POOLED, InputRange
from modetrack.pbp.predictors import Predictor
from modetrack.pbp.predictors.force.committee import Committee
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack.pbp.predictors.paper import PaperPredictor
from modetrack.pbp.predictors.past import HorizonPredictor
from modetrack.pbp.run import Run
from modetrack.pbp.scoring import score
from modetrack.pbp.validation import Validation
from modetrack.stage import Checkpoint, Layout
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError

VERSION = 2
VERSION_KEY = "modetrack_model"
MAX_BYTES = 2**29  # unpacked; the largest real model is a hundredth of it
# Clocks differ by parts in a million. This much moves a resonance by a tenth of a 0.1 % damping.
RATE_TOLERANCE = 1e-4
PREDICTORS: dict[str, type[Predictor]] = {
    kind.method: kind for kind in (HorizonPredictor, PaperPredictor, ResonatorPredictor)
}

# Each part's keys in the file, in the order of its constructor's arguments. They are the format,
# and stay as they are when a field is renamed.
KEYS: dict[type, tuple[str, ...]] = {
    HorizonPredictor: ("horizon", "centre", "scale", "maps"),
    PaperPredictor: ("input_basis", "low", "high", "particles", "outputs", "output_bases"),
    ResonatorPredictor: (
        *("force_centre", "force_scale", "centre", "scale", "poles", "entry", "sense"),
        *("readout", "particles", "values", "degree"),
    ),
    Validation: (
        *("samples", "settling", "rmse", "relative_error", "levels", "rmse_at_levels"),
        "tolerated_at_levels",
    ),
    InputRange: ("loudest", "quietest", "loudest_response", "unexcited", "narrowest"),
}


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    layout: Layout
    window: int  # samples to a score
    predictor: Predictor
    validation: Validation
    input_range: InputRange

    @property
    def horizon_s(self) -> float | None:
        """How far ahead it predicts, if it does so from past responses."""
        if isinstance(self.predictor, HorizonPredictor):
            return self.predictor.horizon / self.layout.rate_hz
        return None

    def purpose(self) -> str:
        if self.horizon_s:
            return f"predicts {self.horizon_s:.3g} s ahead from past responses"
        return "predicts from force alone"

    def predict(self, inputs: ArrayLike) -> Floats:
        """The (time, response) predictions for one record of the forces, or else the responses."""
        samples, names = (
            np.asarray(inputs, dtype=float),
            self.layout.forces or self.layout.responses,
        )
        if samples.shape[1:] != (len(names),) or not len(samples):
            raise InputError(
                f"The array has shape {samples.shape}; (time, {len(names)}) is needed."
            )
        run, starts = self.run(), range(0, len(samples), self.window)
        return np.concatenate([run.predict(samples[i : i + self.window]).predicted for i in starts])

    def run(self) -> Run:
        return Run(self.predictor, self.input_range, self.validation.doubt(), self.window)

    @property
    def members(self) -> tuple[Predictor, ...]:
        predictor = self.predictor
        return predictor.members if isinstance(predictor, Committee) else (predictor,)

    def describe(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        layout, validation = self.layout, self.validation
        figures = zip(layout.responses, validation.rmse, validation.relative_error, strict=True)
        return {
            "version": VERSION,
            "method": self.predictor.method,
            "joints": len(getattr(self.members[0], "values", ())),
            "members": len(self.members),
            "rate_hz": layout.rate_hz,
            "channels": [*layout.forces, *layout.responses],
            "responses": list(layout.responses),
            "forces": list(layout.forces),
            "units": dict(layout.units),
            "horizon_s": self.horizon_s,
            "settling_s": validation.settling / layout.rate_hz,
            "window_s": self.window / layout.rate_hz,
            "validation_s": validation.samples / layout.rate_hz,
            "validation": {
                name: {"rmse": float(rmse), "relative_error": float(relative)}
                for name, rmse, relative in figures
                if isfinite(rmse)
            },
        }

    def save(self, path: str | Path) -> None:
        path = Path(path)
        partial = path.with_name(f".{path.name}.partial")
        arrays: dict[str, Any] = self.to_arrays()
        with partial.open("wb") as file:
            np.savez(file, **arrays)
        partial.replace(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(item.file_size for item in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"it unpacks to more than {MAX_BYTES // 2**20} MB.")
            with np.load(path, allow_pickle=False) as arrays:
                return cls.from_arrays(arrays)
        except InputError as error:
            raise InputError(f"{path} cannot be used: {error}") from None
        except OSError as error:
            raise InputError(f"The model {path} cannot be read: {error.strerror}.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise InputError(f"{path} is not a whole model. Make one with `train`.") from None

    def to_arrays(self) -> Checkpoint:
        layout = {
            "rate_hz": self.layout.rate_hz,
            "responses": self.layout.responses,
            "forces": self.layout.forces,
            "units": self.layout.units,
        }
        arrays = {
            VERSION_KEY: np.array(VERSION),
            "layout": np.array(json.dumps(layout)),
            "method": np.array(self.predictor.method),
            "window": np.array(self.window),
            "members": np.array(len(self.members)),
        }
        parts: dict[str, Any] = {
            **{_member_name(n): member for n, member in enumerate(self.members)},
            "validation": self.validation,
            "input_range": self.input_range,
        }
        for name, part in parts.items():
            for key, field in zip(KEYS[type(part)], fields(part), strict=True):
                arrays[f"{name}.{key}"] = np.asarray(getattr(part, field.name))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        def part(name: str, kind: Any) -> Any:
            values = (arrays[f"{name}.{key}"] for key in KEYS[kind])
            return kind(*(value if value.ndim else value.item() for value in values))

        try:
            version = int(arrays[VERSION_KEY])
            if version <= VERSION:
                if version == 1:
                    arrays = _from_format_1(arrays)
                kind, count = PREDICTORS[str(arrays["method"])], int(arrays["members"])
                members = tuple(part(_member_name(n), kind) for n in range(count))
                saved = json.loads(str(arrays["layout"]))
                layout = Layout(
                    float(saved["rate_hz"]),
                    tuple(saved["responses"]),
                    tuple(saved["forces"]),
                    units=tuple((name, unit) for name, unit in saved["units"]),
                )
                model = cls(
                    layout,
                    int(arrays["window"]),
                    Committee(members) if count > 1 else members[0],
                    part("validation", Validation),
                    part("input_range", InputRange),
                )
                model._try_out()
                return model
        except (LookupError, ValueError, TypeError, AttributeError, MemoryError):
            raise InputError("it is damaged, or not a model. Make one with `train`.") from None
        raise InputError(f"its format is {version}, newer than {VERSION}. Upgrade modetrack.")

    def _try_out(self) -> None:
        """Arrays that do not belong together fail here, and not in the middle of a stream."""
        measured = np.zeros((self.window, len(self.layout.responses)))
        inputs = np.zeros((self.window, len(self.layout.forces or self.layout.responses)))
        run = self.run()
        for _ in range(POOLED):
            outlook = run.predict(inputs)
        rms = score(outlook.predicted, measured, self.window, spread=outlook.spread)
        self.validation.expected_errors(rms)


def _member_name(number: int) -> str:
    return f"predictor{number or ''}"


def _from_format_1(arrays: Mapping[str, Any]) -> Checkpoint:
    """It had one predictor, and measured neither the highest errors nor the force's breadth."""
    return dict(arrays) | {
        "members": np.array(1),
        "validation.tolerated_at_levels": arrays["validation.rmse_at_levels"],
        "input_range.narrowest": np.zeros(arrays["input_range.unexcited"].shape[1]),
    }


def mismatch(trained: Layout, stream: Layout) -> str | None:
    """How a stream differs from what a model was trained on, if it does."""
    if not isclose(trained.rate_hz, stream.rate_hz, rel_tol=RATE_TOLERANCE):
        return f"the rate is {stream.rate_hz:.7g} Hz, not {trained.rate_hz:.7g} Hz"
    for role in ("forces", "responses"):
        found, needed = getattr(stream, role), getattr(trained, role)
        if set(found) != set(needed):
            return f"the {role} are {_listed(found)}, not {_listed(needed)}"
    units = dict(stream.units)
    for name, unit in trained.units:
        if name in trained.forces + trained.responses and units.get(name, unit) != unit:
            return f"the unit of {name!r} is {units[name]!r}, not {unit!r}"
    return None


def is_model_file(path: str | Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{VERSION_KEY}.npy" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(map(repr, names)) or "none"
