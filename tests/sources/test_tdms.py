"""TDMS files as LabVIEW and DAQmx write them, and as crashes leave them."""

import numpy as np
import pytest
from nptdms import ChannelObject, RootObject, TdmsChannel, TdmsWriter

from modetrack_sources import InputError
from modetrack_sources.files import open_recording, table, tdms, tdms_segments
from recordings import NAMES, noise, read, write_tdms

SAMPLES = noise(1500)
START, START_S = np.datetime64("2024-01-01T00:00:00", "us"), 1704067200


def wave(group, name, samples, start_s=0.0, **properties):
    timing = {"wf_increment": 0.01, "wf_start_time": START + round(1e6 * start_s)}
    return ChannelObject(group, name, np.ascontiguousarray(samples), timing | properties)


def written(path, *segments):
    for segment in segments:
        with TdmsWriter(str(path), "a") as writer:
            writer.write_segment(segment)
    return path


def test_tdms_cut_anywhere_gives_its_whole_samples_and_a_warning(tmp_path):
    path = write_tdms(tmp_path / "a.tdms", SAMPLES[:60] + 2, rows_per_write=20)
    whole = path.read_bytes()
    last_segment = whole.rindex(b"TDSm")
    for size in range(last_segment + 1, len(whole), 7):
        path.write_bytes(whole[:size])
        recording, samples, _ = read(path)
        assert 40 <= len(samples) < 60
        np.testing.assert_array_equal(samples, SAMPLES[: len(samples)] + 2)
        assert "cut short" in recording.notes[0]


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("cut_bytes", [0, 1003])
def test_a_huge_tdms_segment_is_read_in_slices(tmp_path, monkeypatch, interleaved, cut_bytes):
    scaling = {
        "wf_increment": 0.01,
        "NI_Number_Of_Scales": 1,
        "NI_Scale[0]_Scale_Type": "Linear",
        "NI_Scale[0]_Linear_Slope": 0.5,
        "NI_Scale[0]_Linear_Y_Intercept": 1.0,
    }
    with TdmsWriter(str(path := tmp_path / "a.tdms")) as writer:
        for part in np.split((SAMPLES * 64).astype(np.int16), 2):
            columns = zip(NAMES, part.T.copy(), strict=True)
            writer.write_segment([ChannelObject("run", n, c, scaling) for n, c in columns])
    content = bytearray(path.read_bytes())
    content[4] |= 0x20 * interleaved  # a flag in the first segment's lead-in
    path.write_bytes(content[: len(content) - cut_bytes])
    by_nptdms = read(path)[1]
    assert interleaved or np.array_equal(by_nptdms, SAMPLES[: len(by_nptdms)] * 32 + 1)

    monkeypatch.setattr(tdms_segments, "LARGE_WRITE_BYTES", 100)
    monkeypatch.setattr(table, "CHUNK_VALUES", 700)
    monkeypatch.delattr(TdmsChannel, "read_data")
    np.testing.assert_array_equal(read(path)[1], by_nptdms)


def test_a_huge_tdms_segment_that_cannot_be_sliced_is_refused(tmp_path, monkeypatch):
    times = np.datetime64("2024-01-01", "us") + np.arange(1500) * np.timedelta64(5, "ms")
    with TdmsWriter(str(path := tmp_path / "a.tdms")) as writer:
        channels = ("when", times), ("a", SAMPLES[:, 0].copy())
        writer.write_segment([ChannelObject("run", *channel) for channel in channels])
    assert open_recording(path).rate_hz == 200
    monkeypatch.setattr(tdms_segments, "MAX_LOADED_BYTES", 10_000)
    with pytest.raises(InputError, match=r"in one write.*the limit is"):
        open_recording(path)


def test_tdms_groups_that_start_later_are_runs_with_a_gap_between(tmp_path):
    with TdmsWriter(str(tmp_path / "a.tdms")) as writer:
        for second in (0, 10):
            start = np.datetime64(f"2024-01-01T00:00:{second:02}")
            properties = {"wf_increment": 0.01, "wf_start_time": start}
            writer.write_segment([ChannelObject(f"run {second}", "a", np.ones(100), properties)])
    np.testing.assert_array_equal(read(tmp_path / "a.tdms")[2], np.r_[0:100, 1000:1100])


def test_a_recording_from_a_newer_release_is_refused(tmp_path):
    with TdmsWriter(str(tmp_path / "a.tdms")) as writer:
        writer.write_segment([RootObject({"modetrack_format": tdms.RECORDING_FORMAT + 1})])
    with pytest.raises(InputError, match="newer modetrack"):
        open_recording(tmp_path / "a.tdms")


@pytest.mark.parametrize(("unit", "increment"), [("ms", 5.0), ("ms", 1.0), ("us", 250.0)])
def test_the_unit_of_the_increment_is_read(tmp_path, unit, increment):
    channel = wave("run", "a", SAMPLES[:, 0], wf_increment=increment, wf_xunit_string=unit)
    recording = open_recording(written(tmp_path / "a.tdms", [channel]))
    assert recording.rate_hz == {"ms": 1e3, "us": 1e6}[unit] / increment


def test_an_unknown_unit_of_the_increment_is_a_stated_doubt(tmp_path):
    channel = wave("run", "a", SAMPLES[:, 0], wf_xunit_string="ticks")
    assert "'ticks'" in open_recording(written(tmp_path / "a.tdms", [channel])).notes[-1]


@pytest.mark.parametrize("later_s", [0, 0.25])
def test_namesakes_on_two_devices_stay_apart_and_are_aligned(tmp_path, later_s):
    channels = [wave("Dev1", "ai0", SAMPLES[:, 0]), wave("Dev2", "ai0", SAMPLES[:, 1], later_s)]
    recording, samples, _ = read(written(tmp_path / "a.tdms", channels))
    assert (recording.channels, recording.start_s) == (("Dev1/ai0", "Dev2/ai0"), START_S)
    absent = np.full(round(100 * later_s), np.nan)
    expected = np.c_[np.r_[SAMPLES[:, 0], absent], np.r_[absent, SAMPLES[:, 1]]]
    np.testing.assert_array_equal(samples, expected)


def test_each_channel_of_a_group_has_its_own_start(tmp_path):
    channels = [wave("run", "a", SAMPLES[40:, 0], 0.4), wave("run", "b", SAMPLES[:, 0])]
    recording, samples, _ = read(written(tmp_path / "a.tdms", channels))
    np.testing.assert_array_equal(samples[40:, 0], samples[40:, 1])
    assert np.isnan(samples[:40, 0]).all() and "0.4 s apart" in recording.notes[0]


@pytest.mark.parametrize(
    ("starts_s", "firsts"),
    [
        ((0, 5, 60), (0, 500, 6000)),
        ((0, 0, 0), (0, 500, 1000)),
        ((0, 4.98, 10.005), (0, 500, 1000)),
        ((60, 0, 5), (0, 501, 1001)),
    ],
    ids=["an appended session", "one start repeated", "stamped by the host", "a clock set back"],
)
def test_each_write_is_placed_by_its_start(tmp_path, starts_s, firsts):
    parts = zip(np.split(SAMPLES, 3), starts_s, strict=True)
    segments = [[wave("run", n, c, s) for n, c in zip(NAMES, p.T, strict=True)] for p, s in parts]
    recording, samples, indices = read(written(tmp_path / "a.tdms", *segments))
    np.testing.assert_array_equal(samples, SAMPLES)
    np.testing.assert_array_equal(indices, np.add.outer(firsts, np.arange(500)).ravel())
    assert recording.start_s == START_S + starts_s[0]


def test_a_session_at_another_rate_is_not_read_at_the_first_one(tmp_path):
    first, second = (
        wave("run", "a", SAMPLES[:, 0]),
        wave("run", "a", np.ones(99), 60, wf_increment=0.002),
    )
    recording, samples, _ = read(written(tmp_path / "a.tdms", [first], [second]))
    assert (recording.rate_hz, len(samples)) == (100, 1500)
    assert "another rate" in recording.notes[0]


def test_a_file_that_grows_while_it_is_opened_gives_what_it_had(tmp_path, monkeypatch):
    path, samples = tmp_path / "a.tdms", noise(3000)
    content = write_tdms(path, samples).read_bytes()
    path.write_bytes(content[: len(content) // 2 - 800])
    note_timing = tdms_segments.SegmentedFile._note_timing

    def grow(_, *arguments):
        path.write_bytes(content)
        note_timing(*arguments)

    monkeypatch.setattr(tdms_segments.SegmentedFile, "_note_timing", grow)
    np.testing.assert_array_equal((found := read(path)[1]), samples[: len(found)])
    assert 1000 <= len(found) < 1500
