"""The settings together with the files they name, all read and found sound."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from modetrack.config import Config
from modetrack.geometry import Geometry, load_geometry
from modetrack.service.security import Credentials, load_credentials
from modetrack_sources.errors import InputError

if TYPE_CHECKING:
    from modetrack.pbp import Model

FIXED_AT_START = {
    "service": ("listen", "connect", "publish", "http", "state"),
    "security": ("secret_key",),
}


@dataclass(frozen=True, slots=True)
class ModelFile:
    """Two are equal when they were read from the same, unchanged file."""

    path: Path
    modified_ns: int
    model: "Model" = field(compare=False)


class Setup:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.credentials: Credentials = load_credentials(config)
        self._models: dict[Path | None, ModelFile] = {}
        for stream in (None, *config.streams):
            if (path := config.model_path(stream)) and path not in self._models:
                self._models[path] = _load_model(path, stream)
        paths = {config.section(stream).geometry for stream in (None, *config.streams)}
        self._geometries = {path: load_geometry(path) for path in paths if path}

    def geometry(self, stream: str) -> Geometry | None:
        path = self.config.section(stream).geometry
        return self._geometries[path] if path else None

    def model_file(self, stream: str) -> ModelFile | None:
        return self._models.get(self.config.model_path(stream))

    def check_may_follow(self, running: "Setup") -> None:
        for table, keys in FIXED_AT_START.items():
            new, old = getattr(self.config, table), getattr(running.config, table)
            for key in keys:
                if getattr(new, key) != getattr(old, key):
                    raise InputError(f"{table}.{key} cannot change in a reload. Restart instead.")


def _load_model(path: Path, stream: str | None) -> ModelFile:
    from modetrack.pbp import Model  # loads numba, which `check` seldom needs

    try:
        return ModelFile(path, path.stat().st_mtime_ns, Model.load(path))
    except (InputError, OSError) as error:
        table = f"streams.{stream}" if stream else "defaults"
        raise InputError(f"{table}.model: {error}") from None
