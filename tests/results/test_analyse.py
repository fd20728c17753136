"""`modetrack.analyse`, and through it what a replay tells of a record."""

import json
import re
from datetime import UTC, datetime

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

from modetrack import Block, InputError, analyse, analysis
from modetrack.replay.evidence import SingularValues
from modetrack.stage import Layout
from modetrack_sources.files import sample
from modetrack_sources.files.loaded import recording_of
from recordings import RATE_HZ, noise, ringing, write_csv
from support import ROOT, modetrack, seeds

SAMPLES = ringing(20)
NAMES = ["-left <b>", "right"]
START = datetime(2027, 3, 1, 7, tzinfo=UTC)
TABLES = ("modes", "shapes", "tracks", "trend", "errors", "events", "backbone")


@pytest.fixture(scope="module")
def frame():
    dates = pd.date_range("2027-03-01 08:00", periods=len(SAMPLES), freq="5ms", tz="Europe/Rome")
    return pd.DataFrame(SAMPLES, dates, NAMES).assign(remark="calm")


@pytest.fixture(scope="module")
def result(frame):
    return analyse(frame, band_hz=(5, 30))


def content(result, folder):
    result.save(folder)
    return json.loads(
        re.search(r'id="content">(.*?)</script>', (folder / "report.html").read_text())[1]
    )


def test_a_dataframe_gives_the_files_of_replay_and_keeps_its_names_and_dates(
    frame, result, tmp_path
):
    frame.to_parquet(tmp_path / "a.parquet")
    done = modetrack("replay", tmp_path / "a.parquet", "--band", 5, 30, "--out", tmp_path / "cli")
    assert done.returncode == 0, done.stderr
    for name in TABLES:
        ours, theirs = (
            pd.DataFrame(getattr(result, name)),
            pd.read_csv(tmp_path / f"cli/{name}.csv"),
        )
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))
        for column in ours.select_dtypes("number"):
            np.testing.assert_allclose(ours[column], theirs[column].astype(float), rtol=1e-12)
    assert result.modes["frequency_hz"] == pytest.approx([12], rel=0.02)
    assert result.shapes["channel"].tolist() == NAMES
    assert result.start == START
    assert "Columns that hold no numbers are ignored: 'remark'." in result.notes
    assert str(result.events["date"][0]).startswith("2027-03-01T07:00")
    result.save(tmp_path / "saved")
    assert (tmp_path / "saved/modes.csv").read_text() == (tmp_path / "cli/modes.csv").read_text()
    with pytest.raises(InputError, match="overwrite=True"):
        result.save(tmp_path / "saved")


def test_an_array_gives_the_same_and_shows_progress_on_long_work(result, monkeypatch, capsys):
    monkeypatch.setattr(analysis, "QUICK_S", 0)
    plain = analyse(SAMPLES, RATE_HZ, columns=NAMES, band_hz=(5, 30))
    assert plain.tracks["frequency_hz"].tolist() == result.tracks["frequency_hz"].tolist()
    assert plain.start is None
    assert "%|" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changed", "rate_hz"),
    [
        (lambda frame: frame.set_axis(frame.index.astype(str)), None),
        (lambda frame: frame.reset_index(names="when").astype({"when": str}), None),
        (lambda frame: frame.set_index("remark", append=True), None),
        (lambda frame: frame.tz_localize(None).to_period("ms"), None),
        (lambda frame: frame.astype({"right": str}).convert_dtypes(), None),
        (lambda frame: frame.set_axis(pd.Index(np.arange(500) * 5.0, name="tau_ms")), None),
        (lambda frame: frame.set_axis(pd.Index(np.arange(500) * 7, name="key")), RATE_HZ),
        (lambda frame: frame.reset_index(drop=True), RATE_HZ),
    ],
)
def test_any_kind_of_frame_gives_its_channels_and_rate_and_dropped_rows_are_a_gap(
    frame, changed, rate_hz
):
    source = changed(frame[:500])
    blocks = list(recording_of(source.drop(source.index[200:250]), rate_hz).blocks())
    assert (blocks[0].channels, blocks[0].rate_hz) == (tuple(NAMES), RATE_HZ)
    kept = np.delete(SAMPLES[:500], np.s_[200:250], axis=0)
    assert np.vstack([block.samples for block in blocks]) == pytest.approx(kept)
    assert blocks[-1].index == (0 if source.index.name == "key" else 250)


def test_the_backbone_holds_the_settled_values_that_were_heard(result):
    tracks = pd.DataFrame(result.tracks).query("kind == 'settled' & held == 0 & damping_ratio > 0")
    tracks = tracks[tracks["mode"].isin(result.modes["mode"]) & (tracks.amplitude > 0)]
    means = tracks.groupby(np.floor(3 * np.log2(tracks.amplitude))).frequency_hz.agg(
        ["mean", "size"]
    )
    assert result.backbone["values"].tolist() == means["size"].tolist()
    assert result.backbone["frequency_hz"] == pytest.approx(means["mean"].tolist())


def test_the_evidence_peaks_at_the_mode_and_the_errors_are_the_whole_records(result, tmp_path):
    shown = content(result, tmp_path)
    spectrum = shown["evidence"]["singular_values"]
    assert spectrum["frequency_hz"][np.argmax(spectrum["db"][0])] == pytest.approx(12, rel=0.03)
    means = pd.DataFrame(result.errors).groupby("channel").relative_error.mean()
    errors = {
        each["channel"]: each["relative_error"] for each in shown["latest"]["errors"]["channels"]
    }
    assert errors and errors == pytest.approx(means.to_dict())


def test_the_singular_values_of_white_noise_are_its_density_in_every_octave():
    """With few segments the second value reads low, so the record is long."""
    samples = np.random.default_rng(seeds(1)[0]).normal(size=(400_000, 2)) * [10, 1]
    values = SingularValues(Layout(100.0, ("a", "b")))
    for part in np.array_split(samples, 7):
        values.add(Block(part, 100.0, ("a", "b"), 0))
    found = values.describe(None)
    hz, db = np.array(found["frequency_hz"]), np.array(found["db"])
    assert np.diff(hz).min() > 0
    for low in (1, 3, 7, 15, 30):
        assert db[:, (hz > low) & (hz < 1.6 * low)].mean(axis=1) == pytest.approx([3, -17], abs=0.7)


@pytest.mark.parametrize(
    ("samples", "settings", "why"),
    [
        (noise(100), {}, "the record is short, with 100 samples"),
        (noise(2500), {}, "no lasting peak stands above the noise"),
        (noise(2500), {"band_hz": (40, 60)}, "no peak from 40 to 60 Hz"),
        (np.zeros((2500, 2)), {}, "every response is faulty"),
    ],
)
def test_where_no_mode_is_found_the_reason_is_given(samples, settings, why):
    found = analyse(samples, RATE_HZ, **settings)
    assert found.notices[0].startswith(f"No mode was found: {why}")
    assert list(pd.DataFrame(found.modes))[:3] == ["mode", "name", "frequency_hz"]


def test_what_was_left_out_is_said_first_and_a_dead_sensor_is_no_node(tmp_path, monkeypatch):
    samples, opened = np.c_[SAMPLES[:2000], np.zeros(2000)], []
    times = 1.8e9 + np.arange(2000) / RATE_HZ
    parts = [
        write_csv(tmp_path / f"{n}.csv", samples[cut], times[cut], "time,a,b,dead")
        for n, cut in enumerate(np.split(np.arange(2000), 4))
    ]
    real = sample.open_recording
    monkeypatch.setattr(sample, "open_recording", lambda p, **k: opened.append(p) or real(p, **k))
    with pytest.warns(UserWarning, match="gone.csv does not exist"):
        found = analyse([*parts, tmp_path / "gone.csv"], baseline_s="1h", band_hz=(5, 30))
    titles = [re.split(":| at ", notice)[0] for notice in found.notices]
    assert titles == ["Left out", "Nothing was judged", "Sensor fault"]
    assert np.isnan(found.shapes["real"]).tolist() == [False, False, True]
    assert "Not judged" in repr(found)
    assert [sum(str(part) in str(each) for each in opened) for part in parts[1:]] == [1, 1, 1]
    assert content(found, tmp_path / "out")["latest"]["stream"] == "0.csv to gone.csv"


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        (SAMPLES, {}, "has no sample rate.* Pass rate_hz"),
        (SAMPLES.T, {"rate_hz": 200}, "Transpose it"),
        (SAMPLES + 0j, {"rate_hz": 200}, "Give real numbers"),
        (SAMPLES, {"rate_hz": 200, "columns": ["a"]}, "2 channels, but `columns` has 1"),
        (SAMPLES, {"rate_hz": 200, "force": "hammer"}, "no channel 'hammer'"),
        (SAMPLES, {"rate_hz": 200, "bandhz": (1, 2)}, "Did you mean band_hz"),
        (SAMPLES, {"rate_hz": 200, "band_hz": (9, 2)}, "^band_hz.*lower edge first"),
        ("absent.csv", {}, "absent.csv does not exist"),
        (SAMPLES, {"fs": 200}, "Did you mean rate_hz"),
        (SAMPLES, {"rate_hz": 200, "band_hz": np.array([9, 2])}, "^band_hz.*lower edge first"),
        (SAMPLES, {"rate_hz": 200, "geometry": pd.DataFrame()}, "geometry takes a path"),
        ([SAMPLES, SAMPLES], {"rate_hz": 200}, "Only paths can be joined"),
        ({"a": SAMPLES}, {"rate_hz": 200}, "not a dict"),
        (iter([ROOT / "absent.csv"]), {}, "absent.csv does not exist"),
        ([], {}, "at least one path"),
    ],
)
def test_a_mistake_is_named_in_the_words_of_the_call(source, keywords, message):
    with pytest.raises(InputError, match=message):
        analyse(source, **keywords)


def test_the_example_notebook_runs_and_its_result_draws_itself(tmp_path):
    notebook = nbformat.read(ROOT / "examples/analyse.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out]
    drawn = outputs[0]["data"]["text/html"]
    found_hz = [float(hz) for hz in re.findall(r"<tr><td>\d+</td><td>([\d.]+) ±", drawn)]
    assert found_hz == pytest.approx([1.8, 4.4, 7.1, 12.6], rel=0.03)
    assert "<iframe" in drawn
    assert (tmp_path / "results/modes.uff").exists()
