"""What `replay` and `export` do to the folder that they write in."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from distributed import LocalCluster

from modetrack import InputError, Pipeline
from modetrack.replay.outputs import replacing
from modetrack.replay.tables import ResultTables
from modetrack.results import Event
from recordings import ringing, write_csv
from support import MODETRACK, modetrack

NAMES = ("a.csv", "b.csv", "c.csv", "d.csv")
KILLED = """
import os, pathlib, sys
from modetrack.replay.outputs import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    (draft / "a.csv").write_text("half")
    os._exit(9)
"""


def write(folder, *names, known=NAMES, spare=()):
    with replacing(folder, known, spare) as draft:
        for name in names:
            (draft / name).write_text("ours")


def listed(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_only_our_own_unchanged_file_is_removed_for_being_stale(tmp_path):
    write(tmp_path, "a.csv", "b.csv", "c.csv")
    (tmp_path / "b.csv").write_text("edited")
    (tmp_path / "d.csv").write_text("ours")  # but we did not write it
    write(tmp_path, "other.csv", known=["other.csv"])
    assert listed(tmp_path) == [*NAMES, "other.csv"]
    write(tmp_path, spare=[tmp_path / ".." / tmp_path.name / "c.csv"])
    assert listed(tmp_path) == [*NAMES[1:], "other.csv"]


def test_a_killed_run_changes_nothing_and_the_next_clears_its_draft_but_no_live_one(tmp_path):
    write(tmp_path, "a.csv")
    (mine := tmp_path / ".partial-notes").mkdir()
    with replacing(tmp_path) as live:
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == 9
        assert (tmp_path / "a.csv").read_text() == "ours"
        assert len(list(tmp_path.glob(".partial-*"))) == 3
        write(tmp_path, "a.csv")
        assert set(tmp_path.glob(".partial-*")) == {mine, live.parent}


def test_dask_with_no_workers_says_so_and_goes_on_when_one_comes(tmp_path):
    record = write_csv(tmp_path / "a.csv", ringing(2))
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        command = [MODETRACK, "replay", record, "--out", tmp_path, "--dask"]
        with subprocess.Popen([*command, cluster.scheduler_address], stderr=subprocess.PIPE) as run:
            said = run.stderr.readline()
            cluster.scale(1)
    assert b"has no workers" in said
    assert "tracks.csv" in listed(tmp_path)


def test_too_many_channels_are_refused_unless_some_are_picked(tmp_path):
    names = [f"c{i}" for i in range(3000)]
    samples = np.random.default_rng(0).standard_normal((20, 3000))
    np.savetxt(tmp_path / "a.csv", samples, "%.3f", ",", header=",".join(names), comments="")
    done = modetrack("replay", tmp_path / "a.csv", "--rate", 100, "--out", tmp_path / "out")
    assert (done.returncode, "1,024" in done.stderr) == (2, True)
    assert listed(tmp_path) == ["a.csv"]
    Pipeline(rate_hz=100, columns=names, channels=names[:3]).process(samples)
    with pytest.raises(InputError, match="--context"):
        Pipeline(rate_hz=100, columns=names[:200], context=names[1:200]).process(samples[:, :200])


@pytest.mark.parametrize("start", ["", " ", "a\r", "a\n", "a\t", "a;", 'a;"', "\ra\r\n"])
@pytest.mark.parametrize("separator", ",;\t")
def test_no_name_becomes_a_formula_however_a_spreadsheet_cuts_the_line(tmp_path, start, separator):
    name = f"{start}=1+1"
    with ResultTables(tmp_path, [name]) as tables:
        tables.add([Event(0, 0, "sensor_fault", name, channel=name)])
    for file, lines in (("events.csv", 2), ("predictions.csv", 1)):
        rows = list(csv.reader((tmp_path / file).read_text().splitlines(), delimiter=separator))
        assert len(rows) == lines
        assert any("=1+1" in cell for cell in rows[-1][-2:])
        assert not any(cell.strip(' "').startswith("=") for row in rows for cell in row)
