"""The ways in which people keep a record in MATLAB, as version 5 and as version 7.3."""

import h5py
import numpy as np
import pytest
import scipy.io

from modetrack_sources import InputError
from modetrack_sources.files import open_recording
from recordings import RATE_HZ, noise, read

SAMPLES = noise(300)
NAMES = ("Force", "Brücke")
TIMES = np.arange(300) / RATE_HZ


def write_v5(path, variables):
    def converted(value):
        if isinstance(value, dict):
            return {field: converted(item) for field, item in value.items()}
        if isinstance(value, list):  # a struct array
            return np.array([tuple(item.values()) for item in value], [(f, "O") for f in value[0]])
        return np.fromiter(value, object) if isinstance(value, tuple) else value

    scipy.io.savemat(path, converted(variables))


def write_v73(path, variables):
    """A tuple is a cell array, whose items MATLAB stores under #refs#."""

    def referred(group, name, items):
        refs = file.require_group("#refs#")
        stored = [store(refs, str(len(refs)), item).ref for item in items]
        return group.create_dataset(name, data=np.array(stored, h5py.ref_dtype)[:, None])

    def store(group, name, value):
        if isinstance(value, dict | list):
            item, kind = group.create_group(name), "struct"
            for field in value if isinstance(value, dict) else ():
                store(item, field, value[field])
            for field in value[0] if isinstance(value, list) else ():
                referred(item, field, [element[field] for element in value])
        elif isinstance(value, tuple):
            item, kind = referred(group, name, value), "cell"
        elif isinstance(value, str):
            letters = np.frombuffer(value.encode("utf-16-le"), "<u2")
            item, kind = group.create_dataset(name, data=letters[:, None]), "char"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(value).T * 1.0), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file")


@pytest.fixture(params=[write_v5, write_v73])
def saved(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return save


def each(**fields):
    return [{"name": n, "data": c, **fields} for n, c in zip(NAMES, SAMPLES.T, strict=True)]


LAYOUTS = {
    "names in a cell array": {"data": SAMPLES, "channel_names": NAMES, "Fs": 200},
    "a struct": {"test": {"y": SAMPLES, "channelNames": NAMES, "dt": 0.005}},
    "a struct for each channel": {"ch": each(fs=200)},
    "each with its times": {"ch": each(time=TIMES)},
    "an interval named in ms": {"data": SAMPLES, "names": NAMES, "dt_ms": 5},
    "an interval with its unit": {"data": SAMPLES, "names": NAMES, "dt": 5, "dt_unit": "ms"},
    "a bare interval and a rate": {"data": SAMPLES, "names": NAMES, "dt": 5, "Fs": 200},
    "times with their unit": {"data": SAMPLES, "names": NAMES, "t": 1e3 * TIMES, "time_unit": "ms"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_names_rate_and_samples_come_back(saved, layout):
    recording, samples, _ = read(saved(**LAYOUTS[layout]))
    assert (recording.channels, recording.rate_hz) == (NAMES, RATE_HZ)
    np.testing.assert_array_equal(samples, SAMPLES)


def test_units_are_read(saved):
    assert open_recording(saved(y=SAMPLES, units=("N", "g"), Fs=200)).units == ("N", "g")
    assert open_recording(saved(ch=each(unit="g", fs=200))).units == ("g", "g")


def test_a_struct_for_each_sample_is_a_table(saved):
    log = [{"t": t, "a": a} for t, a in zip(TIMES[:40], SAMPLES[:40, 0], strict=True)]
    recording, samples, _ = read(saved(log=log))
    assert (recording.channels, recording.rate_hz) == (("a",), RATE_HZ)
    np.testing.assert_array_equal(samples, SAMPLES[:40, :1])


def test_an_interval_that_may_be_in_milliseconds_is_refused_or_doubted(saved):
    with pytest.raises(InputError, match=r"dt is 5.*seconds or milliseconds.*--rate"):
        open_recording(saved(data=SAMPLES, dt=5.0))
    assert (
        "no unit, and is taken for seconds" in open_recording(saved(data=SAMPLES, dt=0.25)).notes[0]
    )


def test_names_that_only_matlab_can_read_are_reported(tmp_path):
    write_v73(path := tmp_path / "a.mat", {"data": SAMPLES, "Fs": 200, "names": np.arange(6)})
    with h5py.File(path, "r+") as file:
        file["names"].attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=3)
    assert "only MATLAB can read, are ignored: 'names'" in open_recording(path).notes[0]
