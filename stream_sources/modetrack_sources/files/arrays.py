"""NumPy's .npy and .npz, and arrays that a library has loaded."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from modetrack_sources.files.table import Table, check_loadable
from modetrack_sources.files.variables import MIN_SAMPLES, table_of

LOADED_WHOLE = "Save it as MAT v7.3, HDF5 or .npy, which are streamed."


def read_numpy(path: Path) -> Table:
    if not zipfile.is_zipfile(path):
        return table_of(dict(flattened({"": np.load(path, mmap_mode="r")})), [])
    with zipfile.ZipFile(path) as archive:
        check_loadable(sum(member.file_size for member in archive.infolist()), LOADED_WHOLE)
    with np.load(path) as arrays:
        return table_of(dict(flattened(dict(arrays))), [])


def flattened(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every array under its path. The elements of a struct array or a cell array are numbered."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
            items = value if isinstance(value, list) else list(value.ravel())
            if (value := _gathered(items)) is None:
                yield from flattened({f"{name}{i}": v for i, v in enumerate(items, 1)}, prefix)
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | int | float | str) and not name.startswith("__"):
            yield prefix + name, np.asanyarray(value)


def _gathered(items: list[Any]) -> Any:
    """Texts as one array, or structs of one sample each as an array for each field."""
    if all(isinstance(item, str) or getattr(item, "size", 1) == 0 for item in items):
        return np.array([item if isinstance(item, str) else "" for item in items])
    if all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        fields = {field: [item[field] for item in items] for field in items[0]}
        if all(by_field(getattr(v, "size", 1) for v in values) for values in fields.values()):
            return {field: np.array(values) for field, values in fields.items()}
    return None


def by_field(sizes: Iterable[int]) -> bool:
    """Whether the elements of a struct array, with values of these sizes, are one sample each."""
    counts = list(sizes)
    return len(counts) >= MIN_SAMPLES and set(counts) == {1}
