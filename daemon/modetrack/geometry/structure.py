"""Points, the lines between them, and the motion that a shape gives them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from modetrack.correlation.shapes import Complexes
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError
from modetrack_sources.roles import without_unit

Vector = tuple[float, ...]

MOST_POINTS, MOST_LINES = 5000, 20_000
AXES: dict[str, Vector] = {"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1)}
PARALLEL = 0.05  # radians; sensors that differ by less measure one direction
_NODE_AND_AXIS = re.compile(r"(?<![\d.])(\d+)[:_ ]?([+-]?)([xyz])([+-]?)$", re.IGNORECASE)


class Sensor(NamedTuple):
    point: int
    direction: Vector  # of unit length
    row: int = 0  # of the table that gave it


@dataclass(frozen=True, eq=False)
class Geometry:
    name: str  # of its file; a stand-in has none
    points: Floats  # (point, axis)
    lines: Sequence[tuple[int, int]]
    sensors: Mapping[str, Sensor]
    fixed: Sequence[int] = ()  # supports
    nodes: Sequence[int] = ()  # the points' numbers, if a UFF file gave them

    def __post_init__(self) -> None:
        if len(self.points) > MOST_POINTS or len(self.lines) > MOST_LINES:
            raise InputError(
                f"has {len(self.points):,} points and {len(self.lines):,} lines; the limits are "
                f"{MOST_POINTS:,} and {MOST_LINES:,}. Give an outline through the sensors."
            )

    def sensor(self, channel: str) -> Sensor | None:
        """Numbered nodes also take a channel whose name ends like `12:+Z`."""
        bare = without_unit(channel)
        if listed := self.sensors.get(channel) or self.sensors.get(bare):
            return listed
        if (found := _NODE_AND_AXIS.search(bare)) and int(found[1]) in self.nodes:
            direction = along(found[3], reverse="-" in found[2] + found[4])
            return Sensor(self.nodes.index(int(found[1])), direction)
        return None

    def unplaced(self, channels: Sequence[str]) -> list[str]:
        return [channel for channel in channels if not self.sensor(channel)]

    def check(self, responses: Sequence[str], others: Sequence[str] = ()) -> None:
        """It may serve other set-ups too, but a spare row beside a spare channel is a slip."""
        unplaced = self.unplaced(responses)
        known = {name for c in (*responses, *others) for name in (c, without_unit(c))}
        is_useless = len(unplaced) == len(responses)
        for name, sensor in self.sensors.items() if unplaced else ():
            close = get_close_matches(name, [without_unit(c) for c in unplaced], n=1, cutoff=0.5)
            if sensor.row and name not in known and (close or is_useless):
                raise InputError(
                    f"{self.name}, row {sensor.row}: there is no channel {name!r}. "
                    f"These have no row: {', '.join(map(repr, unplaced[:20]))}."
                )
        if is_useless:
            cure = "End each name in its node and axis, as in 12:+Z." if self.nodes else "Add rows."
            raise InputError(f"{self.name} places no response, such as {responses[0]!r}. {cure}")

    def motions(self, channels: Sequence[str], shapes: Complexes) -> Complexes:
        """(mode, point, axis) from (mode, channel).

        A direction that no sensor sees stays still. NaN marks a point with no sensor, or with one
        that has no value.
        """
        at: dict[int, dict[int, Vector]] = defaultdict(dict)
        for column, channel in enumerate(channels):
            if sensor := self.sensor(channel):
                at[sensor.point][column] = sensor.direction
        motions = np.full((len(shapes), len(self.points), 3), np.nan * (1 + 1j))
        motions[:, list(self.fixed)] = 0
        for point, directions in at.items():
            inverse = np.linalg.pinv(np.array([*directions.values()], float), PARALLEL / 2)
            motions[:, point] = (shapes[:, list(directions), None] * inverse.T).sum(axis=1)
        return motions


def along(axis: str, *, reverse: bool) -> Vector:
    return tuple(-part if reverse else part for part in AXES[axis.lower()])


def in_a_row(channels: Sequence[str]) -> Geometry:
    """In place of a geometry: the channels side by side along x, each moving along z."""
    points = np.outer(np.arange(len(channels)), AXES["x"]).astype(float)
    sensors = {channel: Sensor(n, AXES["z"]) for n, channel in enumerate(channels)}
    return Geometry("", points, [(n - 1, n) for n in range(1, len(channels))], sensors)
