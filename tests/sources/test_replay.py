"""`modetrack replay` and `modetrack inspect`, as a user runs them."""

import csv
import json
import os
import pty
import subprocess
from unittest.mock import ANY

import numpy as np
import pytest
from distributed import LocalCluster

from made_results import table_mode
from modetrack.correlation.shapes import ModalTable
from modetrack.replay.feeding import Job
from modetrack.replay.modal_table import write_table
from modetrack.replay.separate import folder_names, replay_each
from modetrack.replay.spreading import Spread
from modetrack.settings import StreamSettings
from recordings import NAMES, RATE_HZ, noise, ringing, write_csv
from support import MODETRACK, data_file, modetrack

SAMPLES = ringing(30)
BAND = ("--band", 5, 30)
MODES_HEADER = (
    "mode,name,frequency_hz,frequency_std_hz,damping_ratio,damping_std,"
    "lowest_hz,highest_hz,seen,amplitude,complexity"
)


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def replay(*arguments, code=0):
    done = modetrack("replay", *arguments)
    assert done.returncode == code, done.stderr
    return done


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A record with a gap, replayed once."""
    folder = tmp_path_factory.mktemp("whole")
    times = 1.7e9 + np.r_[0:4000, 4100:6100] / RATE_HZ
    done = replay(write_csv(folder / "a.csv", SAMPLES, times), "--out", folder / "out", *BAND)
    return folder, times, done.stdout


def test_replay_writes_its_tables_and_says_what_it_found(whole):
    folder, _, said = whole
    names = {"tracks.csv", "errors.csv", "events.csv", "modes.csv", "shapes.csv", "report.html"}
    assert {path.name for path in (folder / "out").glob("[!.]*")} == {
        *names,
        "trend.csv",
        "backbone.csv",
        "modes.uff",
    }
    settled = [row for row in table(folder / "out/tracks.csv") if row["kind"] == "settled"]
    assert np.median([float(row["frequency_hz"]) for row in settled]) == pytest.approx(12, rel=0.02)
    (gap,) = (row for row in table(folder / "out/events.csv") if row["kind"] == "gap")
    assert 20 <= float(gap["time_s"]) <= 20.5
    assert (folder / "out/errors.csv").read_text().startswith("time_s,channel,rmse,relative_error")
    assert "6,000 samples at 200 Hz" in said
    assert "Responses: left, right" in said


def test_the_modal_table_is_written_and_printed(whole):
    folder, _, said = whole
    (mode,) = table(folder / "out/modes.csv")
    assert ",".join(mode) == MODES_HEADER
    assert float(mode["frequency_hz"]) == pytest.approx(12, rel=0.02)
    assert f"{float(mode['frequency_hz']):.3f} ± " in said
    tracks = [row for row in table(folder / "out/tracks.csv") if row["mode"] == mode["mode"]]
    heard = [float(row["amplitude"]) for row in tracks if row["held"] == "0"]
    assert np.median(heard) == pytest.approx(SAMPLES[:, 0].std(), rel=0.5)
    parts = table(folder / "out/shapes.csv")
    assert [(p["mode"], p["channel"]) for p in parts] == [(mode["mode"], name) for name in NAMES]
    shape = [complex(float(part["real"]), float(part["imag"])) for part in parts]
    assert shape == pytest.approx([1, -0.6], abs=0.05)


def test_names_in_the_tables_stay_text(tmp_path):
    write_table(ModalTable("", ["@a", "b"], [table_mode(3, 5.0, "=1+1")]), None, tmp_path)
    assert table(tmp_path / "modes.csv")[0]["name"] == "'=1+1"
    assert (tmp_path / "shapes.csv").read_text().split()[1:] == ["3,'@a,1,0", "3,b,0,0.5"]


def test_a_record_with_no_mode_gives_bare_headers_and_says_which_name_is_unused(tmp_path):
    (config := tmp_path / "c.toml").write_text('[defaults]\nmodes = [{name = "sway", near_hz = 9}]')
    done = replay(write_csv(tmp_path / "a.csv", noise(100)), "--out", tmp_path, "--config", config)
    assert (tmp_path / "modes.csv").read_text() == f"{MODES_HEADER}\n"
    assert (tmp_path / "shapes.csv").read_text() == "mode,channel,real,imag\n"
    assert "no mode near 9 Hz took the name 'sway'." in done.stdout


def test_joined_parts_give_the_tracks_of_the_whole_despite_a_bad_file(whole, tmp_path):
    folder, times, _ = whole
    cuts = [slice(0, 1500), slice(1500, 4000), slice(4000, None)]
    parts = [
        write_csv(tmp_path / f"{i}.csv", SAMPLES[cut], times[cut]) for i, cut in enumerate(cuts)
    ]
    parts.insert(2, tmp_path / "absent.csv")
    done = replay(*parts, "--join", "--out", tmp_path / "out", *BAND, code=2)
    assert "absent.csv does not exist" in done.stderr
    assert table(tmp_path / "out/tracks.csv") == table(folder / "out/tracks.csv")
    again = replay(*parts[1:], "--join", "--out", tmp_path / "out", "--overwrite", code=2)
    assert "were kept" in again.stderr
    assert table(tmp_path / "out/tracks.csv") == table(folder / "out/tracks.csv")


def test_results_are_replaced_only_when_asked_and_only_by_whole_ones(tmp_path):
    (tmp_path / "tracks.csv").write_text("mine")
    (tmp_path / "predictions.csv").write_text("mine too")
    record = write_csv(tmp_path / "a.csv", SAMPLES[:500])
    assert "--overwrite" in replay(record, "--out", tmp_path, code=2).stderr
    failed = replay(record, "--out", tmp_path, "--overwrite", "--channels", "top", code=2)
    assert "no channel 'top'" in failed.stderr
    assert (tmp_path / "tracks.csv").read_text() == "mine"
    replay(record, "--out", tmp_path, "--overwrite")
    assert (tmp_path / "tracks.csv").read_text().startswith("kind,time_s,issued_s,mode,")
    assert (tmp_path / "predictions.csv").read_text() == "mine too"


def test_a_band_that_the_rate_cannot_show_is_refused(whole, tmp_path):
    done = replay(whole[0] / "a.csv", "--out", tmp_path, "--band", 150, 300, code=2)
    assert "nothing above 100 Hz" in done.stderr


@pytest.fixture(params=["--jobs", "--dask"])
def in_parallel(request):
    if request.param == "--jobs":
        yield "--jobs", 2
        return
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield "--dask", cluster.scheduler_address


def test_one_bad_file_does_not_lose_the_others(whole, tmp_path, in_parallel):
    (tmp_path / "bad.csv").write_text("no numbers here")
    files = whole[0] / "a.csv", tmp_path / "bad.csv", write_csv(tmp_path / "b.csv", ringing(30, 20))
    done = replay(*files, "--out", tmp_path / "out", *BAND, *in_parallel, code=2)
    assert "bad.csv holds no rows of numbers" in done.stderr
    assert table(tmp_path / "out/a/tracks.csv") == table(whole[0] / "out/tracks.csv")
    assert not (tmp_path / "out/bad").exists()
    rows = table(tmp_path / "out/summary.csv")
    for file, true_hz in ((files[0], 12), (files[2], 20)):
        found = [float(row["frequency_hz"]) for row in rows if row["file"] == str(file)]
        assert pytest.approx(true_hz, rel=0.02) in found
    assert [row["file"] for row in rows if row["problem"]] == [str(files[1])]
    assert table(tmp_path / "out/a/modes.csv")[0].items() < (rows[0] | {"complexity": ANY}).items()
    assert '"folder":"b"' in (tmp_path / "out/index.html").read_text()
    assert 0 <= float(rows[0]["from_s"]) < float(rows[0]["to_s"]) <= 30.5


class Fatal:
    """Ends the process that unpickles it, as a crash in a file library would."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_process_that_dies_fails_only_its_own_file(tmp_path):
    record = write_csv(tmp_path / "a.csv", SAMPLES[:300])
    jobs = [
        Job(name, (record,), tmp_path / name, StreamSettings(), model, None)
        for name, model in (("fatal", Fatal()), ("sound", None))
    ]
    codes = {job.title: summary.exit_code for job, summary in replay_each(jobs, Spread(2))}
    assert codes == {"fatal": 1, "sound": 0}


def test_files_with_one_stem_get_folders_of_their_own(tmp_path):
    files = ["x/a.csv", "y/a.csv", "b.csv", "B.mat", "c.csv", "summary.csv.txt"]
    names = ["x_a.csv", "y_a.csv", "b.csv", "B.mat", "c", "summary.csv.txt"]
    assert folder_names([tmp_path / file for file in files]) == names


def test_names_stay_text_in_spreadsheets_and_terminals(tmp_path):
    samples = np.c_[SAMPLES[:1000, :1], np.zeros(1000)]
    record = write_csv(tmp_path / "a.csv", samples, header="time,[bold]\x1b[2Jx,=1+1")
    said = replay(record, "--out", tmp_path / "out").stdout + modetrack("inspect", record).stdout
    assert said.count("[bold]\ufffd[2Jx") == 2
    assert "'=1+1" in [row["channel"] for row in table(tmp_path / "out/events.csv")]


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [MODETRACK, "replay", write_csv(tmp_path / "a.csv", SAMPLES[:500]), "--out", tmp_path]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"100%" not in shown:  # the terminal raises OSError if the command ends without it
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0


def test_a_model_is_described_and_its_predictions_are_written(tmp_path):
    force = np.random.default_rng(0).normal(size=12000)
    ratio = np.fft.rfftfreq(len(force), 1 / RATE_HZ) / 12
    response = np.fft.irfft(np.fft.rfft(force) / (1 - ratio**2 + 0.1j * ratio))
    record = write_csv(tmp_path / "a.csv", np.c_[force, response], header="time,Force,tip")
    model = tmp_path / "model.npz"
    assert modetrack("train", record, "--out", model, "--method", "linear").returncode == 0
    assert json.loads(modetrack("inspect", model, "--json").stdout)["forces"] == ["Force"]
    replay(record, "--model", model, "--out", tmp_path / "out", *BAND)
    written = np.genfromtxt(tmp_path / "out/predictions.csv", delimiter=",", names=True)[-5000:]
    measured = response[np.rint(written["time_s"] * RATE_HZ).astype(int)]
    assert np.std(written["tip"] - measured) < 0.2 * np.std(measured)
    assert table(tmp_path / "out/errors.csv")[-1]["channel"] == "tip"

    ours, flags = tmp_path / "out/predictions.csv", ("--out", tmp_path / "out", "--overwrite")
    assert "would replace the input" in replay(ours, "--model", model, *flags, code=2).stderr
    replay(ours, *flags)
    assert ours.exists()


def test_inspect_shows_gaps_and_faulty_channels(tmp_path):
    good = ringing(30)[:, 0]
    samples = np.c_[good, np.zeros(6000), np.clip(good, -good.std(), good.std()), noise(6000, 1)]
    samples[10:15, 3] = np.nan
    times = np.r_[0:4000, 4100:6100] / RATE_HZ
    record = write_csv(tmp_path / "a.csv", samples, times, "time,good (g),dead,clipped,holed")
    facts = json.loads(modetrack("inspect", record, "--json").stdout)
    assert (facts["rate_hz"], facts["samples"], facts["duration_s"]) == (200, 6000, 30.5)
    assert facts["channels"] == ["good (g)", "dead", "clipped", "holed"]
    assert facts["units"] == ["g", "", "", ""]
    assert facts["gaps"] == [{"time_s": 20, "samples": 100}]
    details = list(facts["details"].values())
    assert [list(detail["faults"]) for detail in details] == [[], ["dead"], ["clipped"], []]
    assert details[0]["std"] == pytest.approx(good.std())
    assert details[3]["missing"] == 5


@pytest.mark.parametrize("suffix", ["csv", "mat"])
def test_the_published_f16_files_need_no_flags(suffix):
    done = modetrack("inspect", data_file(f"f16/F16Data_FullMSine_Level1.{suffix}"), "--json")
    roles = {name: detail["role"] for name, detail in json.loads(done.stdout)["details"].items()}
    responses = {f"Acceleration{i}": "response" for i in (1, 2, 3)}
    assert roles == {"Force": "force", "Voltage": "not used", **responses}


def test_a_streams_section_that_does_not_apply_is_pointed_out(tmp_path):
    (config := tmp_path / "config.toml").write_text("[streams.deck]\nband_hz = [5, 30]")
    flags = write_csv(tmp_path / "a.csv", SAMPLES[:500]), "--config", config, "--overwrite"
    assert "--stream" in replay(*flags, "--out", tmp_path / "out").stderr
    assert not replay(*flags, "--out", tmp_path / "out", "--stream", "deck").stderr
