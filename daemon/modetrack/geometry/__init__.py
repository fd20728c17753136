"""Where the sensors are on the structure, and which way each one points."""

from collections.abc import Sequence
from pathlib import Path

from modetrack.geometry.sheet import read_sheet
from modetrack.geometry.structure import Geometry
from modetrack_sources.errors import InputError
from modetrack_sources.files.formats import UFF, format_of
from modetrack_sources.files.table import blaming

__all__ = ["Geometry", "load_geometry"]


def load_geometry(path: Path, records: Sequence[Path] = ()) -> Geometry:
    """A table or a UFF file. For the latter, UFF `records` may tell each channel's node."""
    if not path.is_file():
        raise InputError(f"The geometry {path} does not exist. Give the path of a table or UFF.")
    with blaming(path):
        if (format_ := format_of(path)) != UFF:
            return read_sheet(path, format_)
        from modetrack.geometry.uff import read_geometry

        return read_geometry(path, [r for r in records if r.is_file() and format_of(r) == UFF])
