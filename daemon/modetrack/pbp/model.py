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

from modetrack.pbp.novelty import STRAY_SHARE, InputRange
from modetrack.pbp.predictors import Predictor
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack.pbp.predictors.paper import PaperPredictor
from modetrack.pbp.predictors.past import HorizonPredictor
from modetrack.pbp.scoring import score
from modetrack.pbp.validation import Validation
from modetrack.stage import Checkpoint, Layout
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError

VERSION = 1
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
    Validation: ("samples", "settling", "rmse", "relative_error", "levels", "rmse_at_levels"),
    InputRange: ("loudest", "quietest", "loudest_response", "unexcited"),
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
        run, starts = Run(self), range(0, len(samples), self.window)
        return np.concatenate([run.predict(samples[i : i + self.window]) for i in starts])

    def describe(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        layout, validation = self.layout, self.validation
        figures = zip(layout.responses, validation.rmse, validation.relative_error, strict=True)
        return {
            "version": VERSION,
            "method": self.predictor.method,
            "joints": len(getattr(self.predictor, "values", ())),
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
        }
        parts: dict[str, Any] = {
            "predictor": self.predictor,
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
                    part("predictor", PREDICTORS[str(arrays["method"])]),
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
        predicted = self.predict(inputs)
        self.validation.expected_error(score(predicted, measured, self.window).predicted)


class Run:
    """A model at work on unbroken samples, a window at a time."""

    def __init__(self, model: Model) -> None:
        self.novelty = 0.0  # of the last window
        self.fair = False  # whether the last window's error is the structure's, and not a start's
        self._model, self._state = model, model.predictor.start()
        self._doubt, self._stray = model.validation.doubt(), 0.0

    def predict(self, inputs: Floats) -> Floats:
        model, predictor = self._model, self._model.predictor
        predicted = predictor.predict(inputs, self._state)
        level = predicted.std(axis=0) if model.layout.forces else np.empty(0)
        if self._stray > STRAY_SHARE and isinstance(predictor, ResonatorPredictor):
            # The response at frequencies never excited is a guess, and a guess is worse than none.
            predicted = predictor.centre + (1 - self._stray) ** 2 * (predicted - predictor.centre)
        whole, excess = len(inputs) == model.window, 0.0
        if whole:
            self.novelty, excess, self._stray = model.input_range.judge(inputs, level)
        self.fair = not self._doubt.spoils(inputs, excess) and whole
        return predicted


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
