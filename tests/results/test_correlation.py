"""`compare` and `merge`, on tables whose truth is known."""

import csv

import numpy as np
import pytest

from made_results import modal_table
from modetrack import InputError
from modetrack.cli.commands.compare import compare
from modetrack.cli.commands.merge import merge
from modetrack.correlation.comparison import Comparison
from modetrack.correlation.shapes import complexity, mac_matrix
from modetrack.replay.modal_table import write_table
from modetrack.replay.reading import read_tables
from support import seeds

SINES = np.sin(np.pi * np.outer([1, 2, 3, 4], np.linspace(0.1, 0.93, 8)))
HZ = np.array([2.0, 5.0, 5.1, 9.0])
NAMES = ["=a", *"bcdefgh"]


def saved(folder, hz, shapes, names=NAMES):
    folder.mkdir()
    write_table(modal_table(hz, shapes, names), None, folder)
    return folder


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_compare_follows_two_modes_that_swap_places_and_names_those_with_no_partner(
    tmp_path, capsys
):
    before = saved(tmp_path / "may", HZ[:3], SINES[:3])
    after = saved(tmp_path / "june", [4.947, 5, 9], SINES[[2, 1, 3], ::-1], NAMES[::-1])
    compare(before, after, tmp_path / "out")
    gone, same, fallen, new = rows(tmp_path / "out/pairs.csv")
    assert list(gone.values())[:6] == ["1", "", "2", "", "", ""]
    assert list(new.values())[:6] == ["", "3", "", "9", "", ""]
    assert list(same.values())[:6] == ["2", "2", "5", "5", "0", "1"]
    assert list(fallen.values())[:6] == ["3", "1", "5.1", "4.947", "-0.03", "1"]
    assert float(same["change_std"]) == pytest.approx(0.002 * 2**0.5 / 5)
    assert len(rows(tmp_path / "out/mac.csv")) == 9
    assert "only may has mode 1 at 2 Hz" in capsys.readouterr().out


@pytest.mark.parametrize(("sensors", "shift", "least"), [(1, 0.05, 0.97), (6, 0.08, 0.99)])
def test_modes_that_all_shift_and_come_and_go_are_paired_rightly(sensors, shift, least):
    """With one sensor it is a cable, whose high modes may shift further than half their spacing."""
    right = wrong = possible = 0
    for rng in map(np.random.default_rng, seeds(60)):
        hz, shapes = np.arange(1.0, 15), rng.normal(size=(14, sensors))
        moved = hz * np.exp(rng.uniform(-shift, shift) + 0.003 * rng.normal(size=14))
        noisy = shapes * (1 + 0.1 * rng.normal(size=shapes.shape))
        ours, theirs = (np.flatnonzero(rng.random(14) < 0.85) for _ in range(2))
        tables = modal_table(hz[ours], shapes[ours]), modal_table(moved[theirs], noisy[theirs])
        pairs = [p for p in Comparison(*tables).pairs if p.before and p.after]
        agree = [ours[p.before.mode - 1] == theirs[p.after.mode - 1] for p in pairs]
        right, wrong = right + sum(agree), wrong + len(agree) - sum(agree)
        possible += len({*ours} & {*theirs})
    assert right >= least * possible
    assert wrong <= 0.04 * possible


def test_results_that_cannot_be_compared_are_refused_with_the_cause(tmp_path):
    before, out = saved(tmp_path / "may", HZ, SINES), tmp_path / "out"
    other = saved(tmp_path / "mast", HZ, SINES, list("stuvwxyz"))
    with pytest.raises(InputError, match="may and mast share no channel"):
        compare(before, other, out)
    with pytest.raises(InputError, match=r"has no shapes\.csv"):
        compare(before, tmp_path, out)
    with pytest.raises(InputError, match="holds results that are read"):
        compare(before, before, before, overwrite=True)
    empty = saved(tmp_path / "noise", [], np.empty((0, 8)))
    with pytest.raises(InputError, match="Neither"):
        compare(empty, empty, out)
    compare(before, empty, tmp_path / "all gone")
    assert [row["after_mode"] for row in rows(tmp_path / "all gone/pairs.csv")] == [""] * 4
    (other / "modes.csv").write_text((other / "modes.csv").read_text().replace(",,5.1,", ",,five,"))
    with pytest.raises(InputError, match=r"modes\.csv, row 4: frequency_hz is 'five'"):
        compare(before, other, out)
    assert not out.exists()


def test_a_missing_sensor_counts_in_neither_the_mac_nor_the_complexity():
    standing, travelling = np.array([[1j, -2j, np.nan, 1j]]), np.array([[1, 1j, -1, -1j]])
    assert mac_matrix(standing, np.array([[1, -2, 50, 1 + 0j]])) == pytest.approx(1)
    assert complexity(np.vstack([standing, travelling])) == pytest.approx([0, 1])


@pytest.mark.parametrize("is_named", [True, False])
def test_roving_set_ups_merge_into_whole_shapes(is_named, tmp_path):
    places, folders = [[0, 3, 1, 2], [4, 5, 0, 3], [0, 6, 3, 7]], []
    for number, own in enumerate(places):
        names = [NAMES[place] for place in own] if is_named else ["ch1", "ch2", "ch3", "ch4"]
        found = slice(0, 3 if number == 1 else 4)
        shapes = SINES[found, own] * np.exp(2j * number)
        folders.append(
            saved(tmp_path / f"s{number}", HZ[found] * (1 + number / 100), shapes, names)
        )
    if not is_named:
        with pytest.raises(InputError, match="do not tell which sensors stayed"):
            merge(folders, tmp_path / "out")
    merge(folders, tmp_path / "out", None if is_named else ["ch1,ch3,ch1", "ch2,ch4,ch3"])
    (table,) = read_tables([tmp_path / "out"])
    assert table.channels[3:5] == (["c", "e"] if is_named else ["s0/ch4", "s1/ch1"])
    truth = SINES[:, [0, 3, 1, 2, 4, 5, 6, 7]] + 0j
    assert mac_matrix(table.shapes(), truth).diagonal() == pytest.approx(1)
    assert np.argwhere(np.isnan(table.shapes())).tolist() == [[3, 4], [3, 5]]
    assert [mode.frequency_hz for mode in table.modes] == pytest.approx(1.01 * HZ)
    assert table.modes[0].frequency_std_hz == pytest.approx(0.02 / 3**0.5)


def test_a_set_up_whose_references_lie_at_a_node_is_left_out_of_that_shape(tmp_path):
    first = saved(tmp_path / "a", [5], [[0.01, 1]], ["ref", "x"])
    second = saved(tmp_path / "b", [5], [[0.02, 1]], ["ref", "y"])
    merge([first, second], tmp_path / "out")
    assert [row["real"] for row in rows(tmp_path / "out/shapes.csv")] == ["0.02", "", "1"]


def test_sensors_that_are_not_the_same_are_refused_by_merge_and_told_by_compare(tmp_path, capsys):
    first = saved(tmp_path / "a", HZ, SINES[:, [0, 3, 6, 1]], list("pqrs"))
    second = saved(tmp_path / "b", HZ, SINES[:, [3, 6, 0, 2]], list("pqrt"))
    with pytest.raises(InputError, match=r"references of b are not those.* 4 frequencies agree"):
        merge([first, second], tmp_path / "out")
    merge([first, second], tmp_path / "out", ["p,r", "q,p", "r,q"])
    capsys.readouterr()
    compare(first, second, tmp_path / "change")
    assert capsys.readouterr().out.startswith("The sensors may differ")
    compare(first, first, tmp_path / "none")
    assert "may differ" not in capsys.readouterr().out


def test_merge_makes_up_no_frequency_between_two_modes_that_look_alike(tmp_path):
    first = saved(tmp_path / "a", [2, 5, 9], SINES[:3, [0, 3, 6, 1]], list("pqrs"))
    second = saved(tmp_path / "b", [2, 5, 11], SINES[:3, [0, 3, 6, 2]], list("pqrt"))
    merge([first, second], tmp_path / "out")
    assert [row["frequency_hz"] for row in rows(tmp_path / "out/modes.csv")] == [
        "2",
        "5",
        "9",
        "11",
    ]
    other = saved(tmp_path / "mast", [30], SINES[:1, :4], list("pqru"))
    with pytest.raises(InputError, match="mast has no mode in common"):
        merge([first, second, other], tmp_path / "all")
