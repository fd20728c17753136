"""Geometry tables and UFF files in, and modes.uff out."""

from dataclasses import replace

import numpy as np
import pytest
import pyuff
import xlsxwriter

from made_results import table_mode
from modetrack import InputError
from modetrack.geometry import load_geometry
from modetrack.geometry.uff import write_modes

TABLE = """channel,point,x,y,z,direction,joined_to
,foot,0,0,0,fixed,roof
ost,roof,0,0,2.5,-x,Süd
skew,roof,0,0,2.5,1 1 0,
Süd,,0,4,2.5,z,
"""
CHANNELS = ["ost [g]", "skew", "Süd"]
SHAPE = np.array([[1, 0, 0.5j]])
MOTION = np.array([[0, 0, 0], [-1, 1, 0], [0, 0, 0.5j]])


def loaded(folder, text, encoding="utf-8"):
    (folder / "g.csv").write_bytes(text.encode(encoding))
    return load_geometry(folder / "g.csv")


def as_workbook(folder):
    with xlsxwriter.Workbook(folder / "g.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(TABLE.splitlines()):
            sheet.write_row(number, 0, line.split(","))
    return load_geometry(folder / "g.xlsx")


@pytest.mark.parametrize(
    "saved",
    [
        lambda folder: loaded(folder, TABLE),
        lambda folder: loaded(folder, TABLE.replace("\n", ",,\r\n") + ",,,\r\n", "utf-8-sig"),
        lambda folder: loaded(folder, TABLE.replace(",", ";").replace(".", ","), "cp1252"),
        lambda folder: loaded(folder, TABLE.replace(",", "\t"), "utf-16"),
        lambda folder: loaded(folder, TABLE.replace("x,y,z", "X (m), Y (m), Z (m)")),
        lambda folder: loaded(folder, "Mast; 2027\n\n" + TABLE.replace("-x", "\N{MINUS SIGN}x")),
        lambda folder: loaded(folder, "Directions, east\n" + TABLE.replace(",", ";")),
        lambda folder: loaded(folder, "Sensor,Node,x_m,y_m,Height,Dir,Joins" + TABLE[39:]),
        lambda folder: loaded(folder, TABLE.replace("0,0,2.5,1 1 0", ',,,"(1, 1, 0)"')),
        lambda folder: loaded(folder, TABLE.replace("-x", "\N{EN DASH}x")),
        lambda folder: loaded(
            folder,
            TABLE.replace("-x,Süd", '-x,"102,103"')
            .replace("Süd,,", "Süd,103,")
            .replace("roof", "102"),
        ),
        as_workbook,
    ],
)
def test_a_table_as_spreadsheets_save_it_moves_each_point_along_its_sensors(saved, tmp_path):
    geometry = saved(tmp_path)
    assert geometry.points.tolist() == [[0, 0, 0], [0, 0, 2.5], [0, 4, 2.5]]
    assert geometry.lines == [(0, 1), (1, 2)]
    assert geometry.motions(CHANNELS, SHAPE)[0] == pytest.approx(MOTION)


def test_a_point_with_a_dead_sensor_or_none_has_no_motion(tmp_path):
    motion = loaded(tmp_path, TABLE).motions(["ost", "skew"], np.array([[np.nan, 1 + 0j]]))[0]
    assert np.isnan(motion).all(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("0,4,", "0,four,", "Row 5: y is 'four'"),
        ("0,4,", "0,,", "Row 5: y is ''"),
        ("0,4,", "0,inf,", "Row 5: y is 'inf'"),
        ("0,4,", '0,"4,000",', "Row 5: 4,000 could be thousands or decimals"),
        (TABLE, "channel\tx\tdirection\nost\t1,500\tz", "Row 2: 1,500 could be thousands"),
        (TABLE, "channel;x;direction\nost;1.500;z", "Row 2: 1.500 could be thousands"),
        (TABLE, "channel,x,level,direction\nost,0,3,x\nskew,0,6,x", "Row 3: .* 'level' is not"),
        ("x,y,z", "x (m),y (m),z (mm)", "Row 1: .* differ in their unit"),
        ("-x,Süd", '-x,"Süd', "Row 3: a quotation mark"),
        (",foot", "foot,", "Row 2: a support has no channel"),
        ("-x", "up", "Row 3: the direction is 'up'"),
        ("1 1 0", "0 0 0", "Row 4: the direction"),
        ("1 1 0", "1,1,0", "Row 4: it has more cells"),
        ("skew", "ost", "Row 4: 'ost' is in row 3 too"),
        ("skew,roof,0", "skew,roof,1", "Row 4: 'roof' has another position"),
        ("fixed,roof", "fixed,top", "Row 2: it is joined to 'top'"),
        ("direction", "way", "needs a row"),
        (TABLE, "", "needs a row"),
        ("skew", "skwe", "row 4: there is no channel 'skwe'. These have no row: 'skew'"),
    ],
)
def test_a_slip_is_refused_with_its_row(right, wrong, message, tmp_path):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, TABLE.replace(right, wrong)).check(CHANNELS)


def test_one_table_serves_a_set_up_with_fewer_sensors_or_a_strain_gauge(tmp_path):
    geometry = loaded(tmp_path, TABLE)
    geometry.check(["ost"])
    geometry.check([*CHANNELS, "strain"])
    assert geometry.unplaced([*CHANNELS, "strain"]) == ["strain"]


def test_pyuff_reads_the_modes_back_and_their_file_is_a_geometry_itself(tmp_path):
    mode = replace(table_mode(7, 5.25, "flügel\n    -1"), shape=(0.5j, 0, 1j))
    dead = replace(mode, mode=8, shape=(1, 0, complex("nan")))
    write_modes(path := tmp_path / "modes.uff", [mode, dead], CHANNELS, loaded(tmp_path, TABLE))
    _, nodes, _, first, second = pyuff.UFF(str(path)).read_sets()
    assert nodes["z"] == [0, 2.5, 2.5]
    assert [first[key] for key in ("type", "mode_n", "freq", "modal_damp_vis")] == [
        55,
        7,
        5.25,
        0.02,
    ]
    motion = np.column_stack([first[key] for key in ("r1", "r2", "r3")])
    assert motion == pytest.approx(np.array([[0, 0, 0], [-0.5, 0.5, 0], [0, 0, 1]]))
    assert second["node_nums"].tolist() == [1, 2]

    again = load_geometry(path)
    assert again.lines == [(0, 1), (1, 2)]
    motions = again.motions(["roof 2:-X", "2y", "N3:+Z (g)"], np.array([[1, 1, 0.5j]]))
    assert motions[0, 1:] == pytest.approx(MOTION[1:])
    with pytest.raises(InputError, match="End each name in its node and axis"):
        again.check(CHANNELS)


def test_a_uff_record_tells_each_channels_node_and_direction(tmp_path):
    write_modes(path := tmp_path / "g.uff", [], CHANNELS, loaded(tmp_path, TABLE))
    function = {"type": 58, "func_type": 1, "id1": "tip", "rsp_node": 3, "rsp_dir": -2}
    function |= {"ref_node": 0, "ref_dir": 0, "data": np.ones(9), "x": np.arange(9.0)}
    function |= {"abscissa_spacing": 1, "orddenom_spec_data_type": 0}
    pyuff.UFF(str(tmp_path / "record.uff")).write_sets(function, "overwrite")
    assert load_geometry(path, [tmp_path / "record.uff"]).sensor("tip")[:2] == (2, (0, -1, 0))
    with pytest.raises(InputError, match="holds no nodes"):
        load_geometry(tmp_path / "record.uff")
