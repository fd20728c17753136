from functools import cache

import numpy as np
import pytest
from scipy.io import loadmat

from modetrack import Pipeline
from support import data_file, modetrack
from tracking.runs import feed

# Peaks of the measured frequency response; the fourth is the wing's torsion.
F16_PEAKS_HZ = {1: (3.47, 5.18, 6.59, 7.32, 9.18), 7: (3.37, 5.08, 6.40, 7.15, 9.03)}
# DROPBEAR's first mode at each stop of the roller, from ring-down spectra.
ROLLER_V = (1.23, 1.65, 2.08, 2.50, 2.93, 3.37)
MODE_1_HZ = (26.0, 28.2, 30.8, 33.9, 37.6, 42.0)


def test_one_track_follows_the_dropbear_beam_from_26_to_42_hz_and_back(tmp_path):
    path = data_file("dropbear/ds8_slow_10steps_test0.txt")
    done = modetrack(
        "replay", path, "--channels", "Low G Accel", "--band", 15, 60, "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    rows = np.genfromtxt(tmp_path / "tracks.csv", None, delimiter=",", names=True, encoding="utf-8")
    assert len(set(rows["mode"])) == 1

    roller_v, time_s = np.loadtxt(path, skiprows=9, usecols=(2, 3), unpack=True)
    for kind, error in (("live", 0.03), ("settled", 0.02)):
        values = rows[rows["kind"] == kind]
        hz = values["frequency_hz"]
        truth = np.interp(np.interp(values["time_s"], time_s, roller_v), ROLLER_V, MODE_1_HZ)
        assert np.abs(hz / truth - 1).mean() < error, kind
        assert np.diff(values["time_s"]).max() < 1, kind
        assert hz[: hz.argmax()].min() < 29, kind  # it rings only once the roller has left 26 Hz
        assert [hz.max(), hz[-1]] == pytest.approx([42, 26], rel=0.05), kind


@cache
def f16(level, start):
    variables = loadmat(data_file(f"f16/F16Data_FullMSine_Level{level}.mat"))
    samples = np.vstack([variables["Force"], variables["Acceleration"]]).T
    return feed(
        [samples[start:]], rate_hz=400, columns=("Force", "a1", "a2", "a3"), band_hz=(2, 15)
    )


def lasting_hz(level, start):
    """The tracks that span most of the record's 184 s."""
    tracks = f16(level, start).tracks("settled").values()
    return np.array([np.median(values.hz) for values in tracks if np.ptp(values.time_s) > 100])


@pytest.mark.parametrize("level", F16_PEAKS_HZ)
def test_four_of_the_five_f16_peaks_are_tracked(level):
    found = [lasting_hz(level, start) for start in (0, 100, 200)]
    near = (np.abs(hz[:, None] / F16_PEAKS_HZ[level] - 1) < 0.02 for hz in found)
    assert np.median([each.any(axis=0).sum() for each in near]) >= 4, found


@pytest.mark.parametrize("level", F16_PEAKS_HZ)
def test_the_edges_of_the_f16_force_are_not_taken_for_modes(level):
    medians_hz = f16(level, 0).medians_hz()
    assert medians_hz
    assert all(2.3 < hz < 14.3 for hz in medians_hz.values()), medians_hz


@pytest.mark.parametrize("level", [1, 3])
def test_a_sweep_of_the_f16_gives_most_of_its_modes(level):
    variables = loadmat(data_file(f"f16/F16Data_SineSw_Level{level}.mat"))
    pipeline = Pipeline(rate_hz=400, columns=("Force", "a1", "a2", "a3"), band_hz=(2, 15))
    feed([np.vstack([variables["Force"], variables["Acceleration"]]).T], pipeline)
    found_hz = np.array([mode.frequency_hz for mode in pipeline.table()])
    assert (np.abs(found_hz[:, None] / F16_PEAKS_HZ[1] - 1) < 0.02).any(axis=0).sum() >= 3, found_hz


def test_the_f16_torsion_mode_softens_under_load():
    low, high = (
        min(lasting_hz(level, 0), key=lambda hz: abs(hz - peaks[3]))
        for level, peaks in F16_PEAKS_HZ.items()
    )
    assert 0.01 < 1 - high / low < 0.06
