"""Shapes as JSON: by channel, on the structure, and against each other."""

from collections.abc import Sequence

import numpy as np

from modetrack.correlation.comparison import Comparison, Pair
from modetrack.correlation.shapes import (
    Complexes,
    ModalTable,
    complexity,
    mac_matrix,
    realised,
    scale_to,
    upright,
)
from modetrack.geometry.structure import Geometry, in_a_row
from modetrack.web.table import describe_row
from modetrack.web.timeline import Json, numbers

MOST_IN_ONE_PLOT = 5  # shapes; beyond these, each gets a picture of its own too


def describe_shapes(table: ModalTable, geometry: Geometry | None) -> Json:
    shapes = table.shapes()
    unplaced = geometry.unplaced(table.channels) if geometry else []
    if not geometry or len(unplaced) == len(table.channels):
        is_crowded = len(table.modes) > MOST_IN_ONE_PLOT and len(table.channels) > 1
        geometry = in_a_row(table.channels) if is_crowded else None
    modes: list[Json] = [
        {"mode": m.mode, "name": m.name, "frequency_hz": m.frequency_hz, "shape": numbers(shape)}
        for m, shape in zip(table.modes, realised(shapes), strict=True)
    ]
    for mode, share in zip(modes, numbers(complexity(shapes).round(4)), strict=True):
        mode["complexity"] = share
    if geometry:
        for mode, motion in zip(modes, _motions(geometry, table.channels, shapes), strict=True):
            mode["motion"] = motion
    return {
        "channels": table.channels,
        "unplaced": unplaced,
        "modes": modes,
        "mac": numbers(mac_matrix(shapes, shapes), digits=4),
        "structure": geometry and _describe_structure(geometry, table.channels),
    }


def describe_comparison(comparison: Comparison, geometry: Geometry | None) -> Json:
    sides, channels = (comparison.before, comparison.after), comparison.channels
    drawn = geometry or in_a_row(channels)

    def motions(pair: Pair) -> list[Json | None]:
        first, second = (
            ModalTable("", side.channels, [mode]).shapes(channels) if mode else None
            for side, mode in zip(sides, (pair.before, pair.after), strict=True)
        )
        if first is None or second is None:
            return [None if s is None else _motions(drawn, channels, s)[0] for s in (first, second)]
        first = upright(first)
        both = np.vstack([first, second * scale_to(first[0], second[0])])
        return [*_motions(drawn, channels, both, turn=False)]

    return {
        "before": _describe_side(sides[0]),
        "after": _describe_side(sides[1]),
        "channels": channels,
        "mac": numbers(comparison.mac, digits=4),
        "structure": _describe_structure(drawn, channels),
        "pairs": [
            {
                "before": pair.before and pair.before.mode,
                "after": pair.after and pair.after.mode,
                **{n: numbers([getattr(pair, n)])[0] for n in ("change_ratio", "change_std")},
                "motions": motions(pair),
            }
            for pair in comparison.pairs
        ],
    }


def _describe_side(table: ModalTable) -> Json:
    return {"name": table.name, "modes": [describe_row(mode) for mode in table.modes]}


def _describe_structure(geometry: Geometry, channels: Sequence[str]) -> Json:
    """The points are centred, and their largest extent is 1."""
    points = geometry.points - (geometry.points.min(axis=0) + geometry.points.max(axis=0)) / 2
    sensors = [(channel, sensor) for channel in channels if (sensor := geometry.sensor(channel))]
    return {
        "points": (points / (np.ptp(points, axis=0).max() or 1)).round(5).tolist(),
        "is_stand_in": not geometry.name,
        "lines": geometry.lines,
        "fixed": geometry.fixed,
        "sensors": [{"channel": c, "point": s.point, "direction": s.direction} for c, s in sensors],
    }


def _motions(
    geometry: Geometry, channels: Sequence[str], shapes: Complexes, *, turn: bool = True
) -> list[Json]:
    """Of the points whose motion is known."""
    described = []
    for motion in geometry.motions(channels, upright(shapes) if turn else shapes):
        (known,) = np.isfinite(motion).all(axis=1).nonzero()
        real, imag = (part.round(3).tolist() for part in (motion[known].real, motion[known].imag))
        described.append({"points": known.tolist(), "real": real, "imag": imag})
    return described
