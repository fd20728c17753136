"""Seismic files, and records that come as a file for each channel."""

import json
import pickle
from pathlib import Path

import numpy as np
import obspy
import pytest

from modetrack_sources import InputError
from modetrack_sources.files import are_simultaneous, open_recording, records, seismic
from recordings import RATE_HZ, START_S, noise, read, ringing, write_csv, write_seismic
from support import modetrack

SAMPLES = noise(2000)
OBSPY = Path(obspy.__file__).parent / "io"


@pytest.mark.parametrize("format_", ["SAC", "SACXY", "SLIST", "TSPAIR", "SH_ASC"])
@pytest.mark.parametrize("rate_hz", [None, RATE_HZ])
def test_a_trace_is_one_dated_channel_however_it_is_printed(tmp_path, format_, rate_hz):
    path = write_seismic(tmp_path / "a[1].txt", [("HNZ", SAMPLES[:, 0], 0)], format_)
    recording, samples, _ = read(path, rate_hz=rate_hz)
    assert (recording.channels, recording.rate_hz, recording.start_s) == (
        ("HNZ",),
        RATE_HZ,
        START_S,
    )
    np.testing.assert_array_equal(samples, SAMPLES[:, :1])


@pytest.mark.parametrize(
    "name",
    [
        "kinemetrics/tests/data/BX456_MOLA-02351.evt",
        "nied/tests/data/test.knet",
        "gse2/tests/data/acc.gse",
        "mseed/tests/data/fullseed.mseed",
        "seg2/tests/data/20130107_103041000.CET.3c.cont.0.seg2.gz",
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_recorders_file_gives_each_of_obspys_traces(name):
    recording, samples, _ = read(OBSPY / name)
    traces = obspy.read(OBSPY / name)
    assert recording.rate_hz == pytest.approx(traces[0].stats.sampling_rate)
    for column, trace in zip(samples.T, traces, strict=True):
        np.testing.assert_allclose(column[~np.isnan(column)], trace.data * trace.stats.calib)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_knet_text_survives_an_editor_of_windows(tmp_path, encoding):
    original = OBSPY / "nied/tests/data/test.knet"
    (tmp_path / "a.EW").write_text(original.read_text(), encoding, newline="\r\n")
    np.testing.assert_array_equal(read(tmp_path / "a.EW")[1], read(original)[1])


def test_records_that_are_swapped_or_repeated_are_put_in_order_and_used_once(tmp_path):
    whole = write_seismic(tmp_path / "a", [("Z", SAMPLES[:, 0], 0)], reclen=512).read_bytes()
    parts = [whole[i : i + 512] for i in range(0, len(whole), 512)]
    order = [3, 0, 1, 2, 2, 5, 4, 0, 1, *range(6, len(parts))]
    (tmp_path / "a").write_bytes(b"".join(parts[i] for i in order))
    recording, samples, indices = read(tmp_path / "a")
    np.testing.assert_array_equal(samples, SAMPLES[:, :1])
    assert indices[-1] == 1999 and "left out" in recording.notes[0]


@pytest.mark.parametrize("kept_bytes", [seismic.KEPT_BYTES, 0])
def test_files_in_any_order_make_one_record_by_their_clocks(tmp_path, monkeypatch, kept_bytes):
    monkeypatch.setattr(seismic, "KEPT_BYTES", kept_bytes)
    x, y = SAMPLES.T
    traces = [("X", x[1200:], 6), ("X", x[:1000], 0), ("Y", y[40:1000], 0.2), ("Y", y[1200:], 6)]
    paths = [write_seismic(tmp_path / str(i), [trace]) for i, trace in enumerate(traces)]
    assert records(paths) == [tuple(paths)]
    assert [are_simultaneous(paths[i : i + 2]) for i in range(3)] == [False, True, False]
    recording, samples, indices = read(paths)
    expected = np.c_[x, np.r_[np.full(40, np.nan), y[40:]]]
    assert (recording.channels, recording.start_s) == (("X", "Y"), START_S)
    np.testing.assert_array_equal(indices, np.r_[0:1000, 1200:2000])
    np.testing.assert_array_equal(samples, expected[indices])


def test_tables_of_one_channel_each_are_aligned_too(tmp_path):
    times = START_S + np.arange(2000) / RATE_HZ
    paths = [
        write_csv(tmp_path / "deck.csv", SAMPLES[:, :1], times, "time,deck"),
        write_csv(tmp_path / "pier.csv", SAMPLES[30:, 1:], times[30:], "time,pier"),
    ]
    assert records(paths) == [tuple(paths)]
    assert records(paths[:1] * 2) == [(paths[0],)] * 2
    recording, samples, _ = read(paths)
    assert (recording.channels, recording.start_s) == (("deck", "pier"), START_S)
    np.testing.assert_array_equal(samples[30:], SAMPLES[30:])


def test_the_commands_take_a_file_for_each_channel_with_no_flag(tmp_path):
    traces = zip("XY", ringing(5).T, (0, 0), strict=True)
    paths = [write_seismic(tmp_path / f"{trace[0]}.sac", [trace], "SAC") for trace in traces]
    facts = json.loads(modetrack("inspect", *paths, "--json").stdout)
    assert (facts["channels"], facts["start_s"]) == (["X", "Y"], START_S)
    assert "Responses: X, Y" in modetrack("replay", *paths, "--out", tmp_path / "out").stdout
    assert (tmp_path / "out/tracks.csv").exists()


def test_obspys_pickles_are_never_loaded(tmp_path):
    (tmp_path / "a").write_bytes(pickle.dumps(obspy.Stream([obspy.Trace(SAMPLES[:, 0])]), 2))
    with pytest.raises(InputError, match="no format that modetrack reads"):
        open_recording(tmp_path / "a")
