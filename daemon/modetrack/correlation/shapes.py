"""Shapes as the rows of a matrix, in which NaN marks a channel with no value."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from modetrack.results import TableMode
from modetrack_sources.block import Floats

Complexes = NDArray[np.complex128]

MISSING = complex(np.nan, np.nan)


@dataclass(frozen=True)
class ModalTable:
    name: str
    channels: Sequence[str]
    modes: Sequence[TableMode]

    def shapes(self, channels: Sequence[str] | None = None) -> Complexes:
        """At its own channels, or at these."""
        whole = np.pad(matrix(self.modes, len(self.channels)), [(0, 0), (0, 1)])
        whole[:, -1] = MISSING
        columns = {channel: column for column, channel in enumerate(self.channels)}
        return whole[:, [columns.get(channel, -1) for channel in channels or self.channels]]


def matrix(table: Sequence[TableMode], channels: int) -> Complexes:
    return np.array([mode.shape for mode in table], complex).reshape(len(table), channels)


def with_missing(table: ModalTable, faulty: Collection[str | None]) -> ModalTable:
    """The tracker gives a channel that is out exactly zero, which would pass for a node."""
    shapes = table.shapes()
    out = (shapes == 0) | np.array([channel in faulty for channel in table.channels], bool)
    out[out.all(axis=1)] = shapes[out.all(axis=1)] == 0
    rows = zip(table.modes, largest_one(np.where(out, MISSING, shapes)).tolist(), strict=True)
    return replace(table, modes=[replace(mode, shape=tuple(shape)) for mode, shape in rows])


@np.errstate(invalid="ignore", divide="ignore")
def largest_one(shapes: Complexes) -> Complexes:
    if not shapes.size:
        return shapes
    largest = np.nan_to_num(np.abs(shapes)).argmax(axis=1, keepdims=True)
    return shapes / np.take_along_axis(shapes, largest, axis=1)


@np.errstate(invalid="ignore", divide="ignore")
def mac_matrix(ours: Complexes, theirs: Complexes) -> Floats:
    """The modal assurance criterion of each pair, over the channels that both have."""
    a, b = np.nan_to_num(ours), np.nan_to_num(theirs)
    sizes = (np.abs(a) ** 2 @ np.isfinite(theirs).T) * (np.isfinite(ours) @ np.abs(b.T) ** 2)
    mac: Floats = np.minimum(np.abs(a.conj() @ b.T) ** 2 / sizes, 1.0)
    return mac


@np.errstate(invalid="ignore")
def complexity(shapes: Complexes) -> Floats:
    """One less the modal phase collinearity: 0 for a standing wave, 1 for a travelling one."""
    collinear = np.abs(np.nansum(shapes**2, axis=1)) / np.nansum(np.abs(shapes) ** 2, axis=1)
    share: Floats = np.maximum(1 - collinear**2, 0.0)
    return share


def upright(shapes: Complexes) -> Complexes:
    """Turned so that the real part holds as much of each as it can."""
    turn = np.exp(-0.5j * np.angle(np.nansum(shapes**2, axis=1, keepdims=True)))
    turned: Complexes = shapes * turn
    return turned


def realised(shapes: Complexes) -> Floats:
    """The nearest real shapes, with the largest entry 1."""
    return largest_one(upright(shapes).real.astype(complex)).real


@np.errstate(invalid="ignore", divide="ignore")
def scale_to(target: Complexes, shape: Complexes) -> complex:
    """The factor that fits `shape` to `target` by least squares."""
    both = np.isfinite(target) & np.isfinite(shape)
    return complex(np.vdot(shape[both], target[both]) / np.vdot(shape[both], shape[both]))
