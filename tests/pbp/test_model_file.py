"""Model files, and the command that makes them."""

import json

import numpy as np
import pytest

from modetrack.pbp import Model, is_model_file
from modetrack_sources.errors import InputError
from support import modetrack


def write_csv(path, rig, samples):
    header = ",".join(rig.layout.forces + rig.layout.responses)
    np.savetxt(path, samples, delimiter=",", header=header, comments="")
    return path


def test_a_saved_model_predicts_as_before(rig, tmp_path):
    samples = rig.samples(100)
    model = rig.train(samples, method="linear" if rig.forces else "auto")
    model.save(tmp_path / "m")
    loaded = Model.load(tmp_path / "m")
    assert is_model_file(tmp_path / "m")
    assert loaded.describe() == model.describe()
    assert rig.scores(loaded, samples) == rig.scores(model, samples) != []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modetrack_model": 3}, "newer"),
        ({"method": "other"}, "damaged"),
        ({"layout": np.array([{}], dtype=object)}, "damaged"),
        ({"predictor.entry": np.zeros((2, 3))}, "damaged"),
        ({"predictor.readout": np.zeros((3, 3))}, "damaged"),
        ({"validation.levels": np.zeros(2)}, "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(model, tmp_path, change, message):
    np.savez(tmp_path / "m.npz", **model.to_arrays() | change)
    with pytest.raises(InputError, match=message):
        Model.load(tmp_path / "m.npz")


def test_a_cut_missing_or_foreign_file_is_refused(model, tmp_path):
    model.save(tmp_path / "cut.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "cut.npz").read_bytes()[:-500])
    np.savez(tmp_path / "foreign.npz", samples=np.zeros(3))
    for name in ("cut.npz", "missing.npz", "foreign.npz"):
        assert not is_model_file(tmp_path / name)
        with pytest.raises(InputError, match=name):
            Model.load(tmp_path / name)


def test_train_writes_a_model_that_inspect_describes(shaken, tmp_path):
    files = [write_csv(tmp_path / f"{n}.csv", shaken, shaken.samples(60, seed=n)) for n in (0, 1)]
    done = modetrack("train", *files, "--rate", 100, "--method", "linear", "--out", tmp_path / "m")
    assert done.returncode == 0, done.stderr
    assert "Training: 100 %" in done.stderr
    facts = json.loads(modetrack("inspect", tmp_path / "m", "--json").stdout)
    assert (facts["rate_hz"], facts["forces"]) == (100, ["force"])
    assert facts["validation"]["a2"]["relative_error"] < 0.05


def test_train_refuses_unlike_files_and_never_overwrites_a_record(shaken, ambient, tmp_path):
    one, other = (
        write_csv(tmp_path / f"{r.forces}.csv", r, r.samples(5)) for r in (shaken, ambient)
    )
    before = other.read_bytes()
    for out, message in ((tmp_path / "m", "0.csv the forces are none"), (other, "not a model")):
        done = modetrack("train", one, other, "--rate", 100, "--out", out)
        assert done.returncode == 2
        assert message in done.stderr
    assert other.read_bytes() == before
