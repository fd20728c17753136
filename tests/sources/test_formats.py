"""The contract that every format's reader keeps, and each format's own traps."""

import gc
import gzip
import sys
import tempfile
import zipfile

import numpy as np
import pandas
import pytest
import scipy.io
import soundfile

from modetrack_sources import InputError
from modetrack_sources.files import open_recording, packed, table
from recordings import (
    NAMES,
    RATE_HZ,
    START_S,
    WRITERS,
    frame,
    noise,
    read,
    write_csv,
    write_tdms,
    write_uff,
)

SAMPLES = noise(1500)
UNNAMED = {".wav": ("ch1", "ch2"), ".mseed": ("X", "Y")}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / request.param, SAMPLES)
    return tmp_path / request.param


def test_the_rate_names_and_samples_come_back(path, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_VALUES", 700)
    recording, samples, indices = read(path)
    assert recording.rate_hz == RATE_HZ
    assert recording.channels == UNNAMED.get(path.suffix, NAMES)
    assert samples.dtype == np.float64
    np.testing.assert_array_equal(samples, SAMPLES)
    np.testing.assert_array_equal(indices, np.arange(len(SAMPLES)))
    assert recording.fraction_read == 1


def test_a_recording_can_be_read_twice(path):
    recording, first, _ = read(path)
    np.testing.assert_array_equal(np.vstack([b.samples for b in recording.blocks()]), first)


def test_the_extension_does_not_matter(path):
    np.testing.assert_array_equal(read(path.rename(path.with_suffix(".dat")))[1], SAMPLES)


def test_a_given_rate_wins_and_the_disagreement_is_reported(path):
    recording = open_recording(path, rate_hz=250)
    assert recording.rate_hz == 250
    assert any("250 Hz" in note and "200 Hz" in note for note in recording.notes)


def test_a_cut_file_gives_true_samples_or_a_message(path):
    whole = path.read_bytes()
    for size in np.random.default_rng(1).integers(1, len(whole), 6):
        path.write_bytes(whole[:size])
        try:
            samples = read(path)[1][:-1]  # text cut within a number still reads as one
        except InputError as error:
            assert str(path) in str(error) and str(error).isprintable()
        else:
            true = SAMPLES[: len(samples), : samples.shape[1]]
            np.testing.assert_array_equal(samples, np.where(np.isnan(samples), np.nan, true))


@pytest.mark.parametrize("rate_hz", [0, -1, np.nan, np.inf])
def test_an_impossible_rate_is_refused(tmp_path, rate_hz):
    with pytest.raises(InputError, match="--rate"):
        open_recording(write_tdms(tmp_path / "a.tdms", SAMPLES), rate_hz=rate_hz)


def test_a_rate_is_never_guessed(tmp_path):
    np.save(tmp_path / "bare.npy", SAMPLES)
    with pytest.raises(InputError, match=r"no sample rate.*--rate HZ"):
        open_recording(tmp_path / "bare.npy")
    assert open_recording(tmp_path / "bare.npy", rate_hz=5).channels == ("ch1", "ch2")


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "objects.npz", a=np.array([{}] * 20))
    with pytest.raises(InputError, match="cannot be read"):
        open_recording(tmp_path / "objects.npz", rate_hz=5)


def test_shorter_arrays_are_named_as_ignored(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"acc": SAMPLES, "psd": np.ones(64), "dt": 0.005})
    recording = open_recording(tmp_path / "a.mat")
    assert (recording.channels, recording.rate_hz) == (("acc1", "acc2"), RATE_HZ)
    assert "'psd'" in recording.notes[0]


def test_repeated_runs_in_one_array_follow_each_other(tmp_path):
    runs = noise(4 * 50, 3).T.reshape(3, 4, 50)
    scipy.io.savemat(tmp_path / "a.mat", {"Force": runs[0], "acc": runs[1:], "Fs": 400})
    recording, samples, indices = read(tmp_path / "a.mat")
    assert recording.channels == ("Force", "acc1", "acc2")
    np.testing.assert_array_equal(samples, noise(4 * 50, 3))
    assert np.flatnonzero(np.diff(indices) > 1).tolist() == [49, 99, 149]
    scipy.io.savemat(tmp_path / "a.mat", {"acc": runs, "Fs": 400})
    with pytest.raises(InputError, match="axes are unclear"):
        open_recording(tmp_path / "a.mat")


@pytest.mark.parametrize("stray", [b"\n", b"\r\n"])
def test_uff_58b_with_a_stray_newline_after_the_data_is_read(tmp_path, stray):
    write_uff(path := tmp_path / "a.uff", SAMPLES, binary=1)
    tail = SAMPLES[-4:, 1].tobytes()
    assert path.read_bytes().count(tail) == 1
    path.write_bytes(path.read_bytes().replace(tail, tail + stray))
    np.testing.assert_array_equal(read(path)[1], SAMPLES)


@pytest.mark.parametrize("format_", ["WAV", "RF64"])
def test_a_sound_file_that_is_cut_short_says_so(tmp_path, format_):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES, 200, "PCM_16", format=format_)
    assert not open_recording(path).notes
    path.write_bytes(path.read_bytes()[:-2000])
    recording, samples, _ = read(path)
    np.testing.assert_array_equal(samples, SAMPLES[:1000])
    assert "cut short" in recording.notes[0]


@pytest.mark.parametrize(
    "start", [b"", b"\x89PNG\r\n\x1a\n", b"%PDF-1.7\n", b"PAR1", b"\x1f\x8b\x08"]
)
def test_a_file_that_nothing_reads_gets_a_plain_message(tmp_path, start):
    (path := tmp_path / "a.dat").write_bytes(start + np.random.default_rng(0).bytes(5000))
    with pytest.raises(
        InputError, match=r"no format that modetrack reads|cannot be read"
    ) as caught:
        open_recording(path)
    assert str(caught.value).isascii() and "\\x" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [
        ("record.xlsx", "python_calamine", "python-calamine"),
        ("record.parquet", "pyarrow.parquet", "pyarrow"),
        ("record.mf4", "asammdf", "asammdf"),
        ("record.mseed", "obspy", "obspy"),
    ],
)
def test_without_the_extra_the_message_gives_the_command(
    tmp_path, monkeypatch, name, module, package
):
    WRITERS[name](tmp_path / name, SAMPLES)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f'`formats`. Run: .* -m pip install "{package}"'):
        open_recording(tmp_path / name)


def test_a_workbook_is_read_as_people_lay_it_out(tmp_path):
    with pandas.ExcelWriter(path := tmp_path / "a.xlsx", engine="xlsxwriter") as book:
        frame(SAMPLES[:3]).to_excel(book, sheet_name="About")
        frame(SAMPLES, dated=True).to_excel(book, sheet_name="Run", startrow=3, startcol=1)
        book.sheets["Run"].write(0, 0, "Deck, span 2")
        book.sheets["Run"].write_formula(10, 2, "=1/0", None, "#DIV/0!")
    recording, samples, _ = read(path)
    assert (recording.channels, recording.rate_hz, recording.start_s) == (NAMES, RATE_HZ, START_S)
    assert np.argwhere(samples != SAMPLES).tolist() == [[6, 0]] and np.isnan(samples[6, 0])
    assert any("'About'" in note for note in recording.notes)


def test_an_archive_that_unpacks_beyond_the_limit_is_refused_and_leaves_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(packed, "SURE_BYTES", 1 << 20)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"0,0\n" * 2_000_000))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../../a.csv", b"0,0\n" * 2_000_000)
    (tmp_path / "deep.gz").write_bytes(gzip.compress(gzip.compress(gzip.compress(b"1\n2\n"))))
    for name, message in ("a.gz", "unpacks to"), ("a.zip", "unpacks to"), ("deep.gz", "2 times"):
        with pytest.raises(InputError, match=message):
            open_recording(tmp_path / name)
    WRITERS["record.csv.gz"](tmp_path / "b.gz", SAMPLES)
    assert len(read(tmp_path / "b.gz")[1]) == len(SAMPLES)
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_zip_of_successive_records_is_not_taken_for_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for day in ("monday.csv", "tuesday.csv"):
            archive.write(write_csv(tmp_path / day, SAMPLES), day)
    with pytest.raises(InputError, match=r"same channels.*--join"):
        open_recording(tmp_path / "a.zip")


def test_uff_with_no_final_line_end_keeps_its_last_channel(tmp_path):
    write_uff(path := tmp_path / "a.uff", noise(100))
    path.write_bytes(path.read_bytes().rstrip() + b" " * 74)
    np.testing.assert_array_equal(read(path)[1], noise(100))
