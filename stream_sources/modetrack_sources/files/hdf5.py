"""HDF5, with the conventions of MATLAB (MAT v7.3) and of pandas."""

import pickletools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from modetrack_sources.files.arrays import by_field
from modetrack_sources.files.table import Table, ignored
from modetrack_sources.files.variables import UNREADABLE, table_of, texts

MAX_DEPTH = 32  # links and references may form a loop
MAX_ITEMS = 100_000
_MATLAB_NUMBERS = ("double", "single", "int", "uint")

Variables = Iterator[tuple[str, Any]]


def read_hdf5(path: Path) -> Table:
    file = h5py.File(path, "r")  # closes when the last of its datasets is dropped
    walk = _Walk(file)
    variables = {name.lstrip("/"): value for name, value in walk.variables("", file, 0)}
    return table_of(variables, ignored(UNREADABLE, walk.objects))


class _View:
    """One field of a compound dataset, or one that holds times, read on demand."""

    def __init__(self, dataset: Any, field: str | None = None, dtype: str | None = None) -> None:
        stored = dataset.dtype[field] if field else dataset.dtype
        self._source = dataset.fields(field) if field else dataset
        self.shape, self.dtype = dataset.shape + stored.shape, np.dtype(dtype or stored.base)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self._source[index]).view(self.dtype)


class _Walk:
    def __init__(self, file: Any) -> None:
        self._file = file
        self._seen: set[Any] = set()
        self.objects: list[str] = []  # MATLAB's own, whose contents it does not document

    def variables(self, name: str, item: Any, depth: int) -> Variables:
        if item is None or item.id in self._seen or depth > MAX_DEPTH:
            return
        self._seen.add(item.id)
        matlab_class = _attribute(item, "MATLAB_class")
        if "MATLAB_object_decode" in item.attrs:
            self.objects.append(name.lstrip("/"))
        elif _attribute(item, "pandas_type"):
            yield from _pandas_variables(name, item)
        elif isinstance(item, h5py.Group):
            yield from _attributes(name, item)
            for key in item:
                if not key.startswith("#") and isinstance(
                    item.get(key, getlink=True), h5py.HardLink
                ):
                    yield from self.variables(f"{name}/{key}", item[key], depth + 1)
        elif not isinstance(item, h5py.Dataset) or not item.size or "MATLAB_empty" in item.attrs:
            return
        elif matlab_class == "char":
            yield name, _characters(item)
        elif h5py.check_ref_dtype(item.dtype) is h5py.Reference:
            if item.size <= MAX_ITEMS:
                yield from self._referred(name, item, matlab_class == "cell", depth)
        elif item.dtype.names and "imag" not in item.dtype.names:
            yield from _attributes(name, item)
            yield from ((f"{name}/{field}", _View(item, field)) for field in item.dtype.names)
        elif _is_number(item):
            yield from _attributes(name, item)
            yield name, item

    def _referred(self, name: str, references: Any, is_cell: bool, depth: int) -> Variables:
        """A cell array, or one field of all the elements of a struct array."""
        items = [self._file[reference] for reference in references[()].ravel() if reference]
        if is_cell and all(_attribute(item, "MATLAB_class") == "char" for item in items):
            yield name, np.array([_characters(item)[0] for item in items])
        elif by_field(getattr(item, "size", 0) * _is_number(item) for item in items):
            yield name, np.array([item[()].item() for item in items])
        else:
            struct, _, field = name.rpartition("/")
            for number, item in enumerate(items, 1):
                element = f"{name}{number}" if is_cell else f"{struct}{number}/{field}"
                yield from self.variables(element, item, depth + 1)


def _attribute(item: Any, key: str) -> str:
    return "".join(texts(np.asarray(item.attrs[key]))) if key in item.attrs else ""


def _is_number(item: Any) -> bool:
    return (_attribute(item, "MATLAB_class") or "double").startswith(_MATLAB_NUMBERS)


def _attributes(name: str, item: Any) -> Variables:
    return ((f"{name}/@{key}", np.asarray(value)) for key, value in item.attrs.items())


def _characters(item: Any) -> Any:
    """MATLAB keeps text as UTF-16, and every matrix transposed."""
    rows: Any = [] if "MATLAB_empty" in item.attrs else np.atleast_2d(item[()].T).astype("<u2")
    return np.array([row.tobytes().decode("utf-16-le", "replace") for row in rows] or [""])


def _pandas_variables(name: str, group: Any) -> Variables:
    """The index, and a block of columns for each type."""
    if "table" in group:
        dataset = group["table"]
        for field in dataset.dtype.names:
            is_index = field == "index"
            kind = _attribute(dataset, "index_kind" if is_index else f"{field}_dtype")
            yield f"{name}/{field}", _View(dataset, field, _time_type(kind))
            labels = _index_label(group) if is_index else _strings_in(dataset, f"{field}_kind")
            yield f"{name}/{field}/@columns", np.array(labels)
        return
    for key, dataset in group.items():
        if key in ("axis1", "index"):
            yield f"{name}/{key}", _View(dataset, dtype=_time_type(_attribute(dataset, "kind")))
            yield f"{name}/{key}/@columns", np.array([_plain(dataset, "name")])
        elif key.endswith("values"):
            yield (
                f"{name}/{key}",
                _View(dataset, dtype=_time_type(_attribute(dataset, "value_type"))),
            )
            items = group.get(key.replace("values", "items")) if key != "values" else None
            labels = [_plain(group, "name")] if items is None else texts(items)
            yield f"{name}/{key}/@columns", np.array(labels)


def _time_type(kind: str) -> str | None:
    if not kind.startswith(("datetime64", "timedelta64")):
        return None
    unit = kind.partition("[")[2].partition(",")[0].rstrip("]") or "ns"
    return f"{'M' if kind.startswith('date') else 'm'}8[{unit}]"


def _plain(item: Any, key: str) -> str:
    text = _attribute(item, key)
    return "" if text == "N." else text  # None, pickled


def _index_label(group: Any) -> list[str]:
    words = _strings_in(group, "info")
    named = "index_name" in words and words[words.index("index_name") + 1 :]
    return named[:1] if named and named[0] not in ("freq", "tz", "type", "names") else [""]


def _strings_in(item: Any, key: str) -> list[str]:
    """PyTables pickles its lists. Loading one could run code, so its strings are picked out."""
    operations = pickletools.genops(bytes(item.attrs[key]))
    return [argument for _, argument, _ in operations if isinstance(argument, str)]
