"""The Universal File Format: geometry in, and normal modes out."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from modetrack.correlation.shapes import matrix, realised
from modetrack.geometry.structure import Geometry, Sensor, along, in_a_row
from modetrack.results import TableMode
from modetrack_sources.errors import InputError
from modetrack_sources.files.uff import FUNCTION, channel_name, datasets

HEADER, NODES, WIDE_NODES, LINES, ELEMENTS, SYSTEMS, AT_NODES = 151, 15, 2411, 82, 2412, 2420, 55
NORMAL_MODE, TRANSLATIONS, DISPLACEMENT = 2, 2, 8
TRACE_NODES = 250  # the most that one dataset 82 may hold


def read_geometry(path: Path, records: Sequence[Path]) -> Geometry:
    sets = datasets(path, (NODES, WIDE_NODES, LINES, ELEMENTS, SYSTEMS))
    lists = [each for each in sets if each["type"] in (NODES, WIDE_NODES)]
    if not lists:
        raise InputError("holds no nodes, in dataset 15 or 2411. Export the geometry too.")
    nodes, systems, *axes = (
        np.concatenate([each[key] for each in lists]) for key in ("node_nums", "disp_cs", *"xyz")
    )
    frames = [m for each in sets if each["type"] == SYSTEMS for m in each["CS_matrices"]]
    if np.ptp(systems) or not all(np.allclose(frame[:3], np.eye(3)) for frame in frames):
        raise InputError("has local coordinate systems. Export it in the global one.")
    if not np.isfinite(axes).all():
        raise InputError("has a node with no position. Export it again.")
    places = {int(node): place for place, node in enumerate(nodes)}
    edges = {(min(edge), max(edge)) for each in sets for edge in _edges(each)}
    if unknown := {node for edge in edges for node in edge} - {*places}:
        raise InputError(f"has a line to node {min(unknown)}, which it does not define.")
    sensors = {}
    for file in (path, *records[:1]):
        for function in datasets(file, (FUNCTION,), header_only=True):
            node, way = function["rsp_node"], function["rsp_dir"]
            if node in places and 1 <= abs(way) <= 3:
                direction = along("xyz"[abs(way) - 1], reverse=way < 0)
                sensors[channel_name(function)] = Sensor(places[node], direction)
    lines = [(places[a], places[b]) for a, b in sorted(edges)]
    numbers = nodes.astype(int).tolist()
    return Geometry(path.name, np.column_stack(axes), lines, sensors, nodes=numbers)


def _edges(dataset: dict[Any, Any]) -> Iterator[tuple[int, int]]:
    if dataset["type"] == LINES:  # a zero lifts the pen
        yield from (pair for pair in pairwise(map(int, dataset["nodes"])) if all(pair))
    elif dataset["type"] == ELEMENTS:
        for kind in (key for key in dataset if isinstance(key, int)):
            for element in dataset[kind]:
                yield from pairwise([*element["nodes_nums"], element["nodes_nums"][0]])


def write_modes(
    path: Path, table: Sequence[TableMode], channels: Sequence[str], geometry: Geometry | None
) -> None:
    """With no geometry, each channel is a node that moves along z."""
    drawn = geometry or in_a_row(channels)
    nodes = np.array(drawn.nodes or range(1, len(drawn.points) + 1))
    about = "Normal modes from vibration records"
    sets = [{"type": HEADER, "model_name": "NONE", "description": about, "db_app": "modetrack"}]
    sets[0]["program"] = "modetrack"
    if geometry:
        sets.append({"type": NODES, "node_nums": nodes, **_by(*"xyz", columns=drawn.points)})
        trace = [node for a, b in drawn.lines for node in (0, nodes[a], nodes[b])]
        step = TRACE_NODES - TRACE_NODES % 3
        for number, start in enumerate(range(0, len(trace), step), 1):
            part = np.array(trace[start : start + step])
            sets.append({"type": LINES, "trace_num": number, "nodes": part})
    shapes = realised(matrix(table, len(channels)))
    for mode, motion in zip(
        table, drawn.motions(channels, shapes.astype(complex)).real, strict=True
    ):
        known = np.isfinite(motion).all(axis=1)
        name = f"Mode {mode.mode} {mode.name or ''}".encode("ascii", "replace").decode()
        sets.append(
            {
                "type": AT_NODES,
                "id1": " ".join(name.replace("-1", "_1").split())[:80],
                "analysis_type": NORMAL_MODE,
                "data_ch": TRANSLATIONS,
                "spec_data_type": DISPLACEMENT,
                "load_case": 1,
                "mode_n": mode.mode,
                "freq": mode.frequency_hz,
                "modal_damp_vis": mode.damping_ratio,
                "node_nums": nodes[known],
                **_by("r1", "r2", "r3", columns=motion[known]),
            }
        )
    # pyuff reads its whole file again after each dataset, so each is written by itself.
    parts = []
    for dataset in sets:
        pyuff.UFF(str(path)).write_sets(dataset, "overwrite")
        parts.append(path.read_bytes())
    path.write_bytes(b"".join(parts))


def _by(*names: str, columns: Any) -> dict[str, Any]:
    return dict(zip(names, columns.T, strict=True))
