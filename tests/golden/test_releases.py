"""Files that each release wrote with `make.py`. Every later version must open them whole."""

import csv
import json
import lzma
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from alarms_feed import events
from daemon_process import Daemon
from golden.make import END_S, EPOCH_S, LOSS, RATE_HZ, SETTINGS, deck, model_input, ramp
from made_results import modes as made_modes
from modetrack import Pipeline
from modetrack.cli.exporting import export_stream
from modetrack.pbp import Model
from modetrack.results import Errors, Modes
from modetrack.service import checkpoint_file
from modetrack.service.history import History, HistoryReader
from modetrack_sources import wire
from modetrack_sources.files import open_recording
from support import modetrack

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/facts.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def facts(release):
    return json.loads((release / "facts.json").read_text())


def resumed(release, losses, seconds):
    """What follows from the checkpoint if the deck's two modes now have these losses."""
    pipeline = Pipeline(baseline_s=300, modes=[{"name": "torsion", "near_hz": 5}])
    pipeline.restore(checkpoint_file.unpack((release / "deck.checkpoint").read_bytes())[1])
    return pipeline.process(deck(lambda _: losses, END_S, END_S + seconds, seed=1))


def test_a_checkpoint_keeps_its_identities_baselines_predictor_and_alarm(release, facts):
    results = resumed(release, (0, LOSS), 200)
    (alarm,) = facts["alarms"]
    assert [(e.kind, e.mode) for e in events(results) if e.mode] == [("alarm", alarm["mode"])]
    assert not events(results, "baseline_learned", "predictor_learned", "checkpoint_unusable")
    assert any(isinstance(result, Errors) for result in results)
    late = [r for r in results if isinstance(r, Modes) and r.time_s > EPOCH_S + END_S + 100]
    for identity, healthy_hz in facts["baselines_hz"].items():
        modes = [mode for result in late for mode in result.modes if mode.mode == int(identity)]
        expected_hz = healthy_hz * (1 - LOSS * (int(identity) == alarm["mode"]))
        assert np.mean([m.compensated_hz for m in modes]) == pytest.approx(expected_hz, rel=0.02)
        assert {m.name for m in modes} == {"torsion" if int(identity) == alarm["mode"] else None}


def test_its_baselines_still_judge(release, facts):
    """The mode in alarm has healed, and the other one is damaged."""
    healed = facts["alarms"][0]["mode"]
    (other,) = {*map(int, facts["baselines_hz"])} - {healed}
    last = {event.mode: event for event in events(resumed(release, (0.05, 0), 400))}
    assert (last[healed].kind, last[other].kind) == ("alarm_cleared", "alarm")
    assert f"from {facts['baselines_hz'][str(other)]:.4g} to" in last[other].detail


def test_a_daemon_goes_on_in_its_state_folder_and_exports_every_old_row(release, facts, tmp_path):
    state = tmp_path / "state"
    (state / "checkpoints").mkdir(parents=True)
    shutil.copy(release / "deck.checkpoint", state / "checkpoints")
    history = lzma.decompress((release / "history.sqlite.xz").read_bytes())
    (state / "history.sqlite").write_bytes(history)
    later = deck(lambda _: (0, LOSS), END_S + 10, END_S + 70, seed=2)
    with Daemon(tmp_path, SETTINGS) as daemon:
        (alarm,) = json.loads(daemon.get("/api/latest?stream=deck")[1])["alarms"]
        assert alarm["time_s"] == facts["alarms"][0]["time_s"]
        with daemon.publisher("deck", rate_hz=RATE_HZ, channels=later.channels) as publisher:
            publisher.send_block(later)
        assert daemon.metric("mode_alarm", mode=str(facts["alarms"][0]["mode"])) == 1
    until = ("--to", EPOCH_S + END_S - 0.01)
    modetrack("export", "--state", state, "--stream", "deck", *until, "--out", tmp_path, check=True)
    for name in ("tracks.csv", "errors.csv", "events.csv"):
        with lzma.open(release / f"{name}.xz", "rt") as then, (tmp_path / name).open() as now:
            old, new = list(csv.DictReader(then)), csv.DictReader(now)
            assert [{key: row[key] for key in old[0]} for row in new] == old


def test_a_history_is_read_as_it_is_and_takes_newer_rows_once_upgraded(release, tmp_path):
    stored = lzma.decompress((release / "history.sqlite.xz").read_bytes())
    (tmp_path / "history.sqlite").write_bytes(stored)
    with lzma.open(release / "tracks.csv.xz", "rt") as then:
        old = [{"amplitude": "", "held": ""} | row for row in csv.DictReader(then)]

    def exported():
        export_stream(HistoryReader(tmp_path), "deck", -np.inf, np.inf, tmp_path / "out")
        with (tmp_path / "out/tracks.csv").open() as now:
            return list(csv.DictReader(now))

    assert exported() == old
    assert (tmp_path / "history.sqlite").read_bytes() == stored
    with closing(History(tmp_path, max_bytes=10**8)) as history:
        history.add("deck", [made_modes(EPOCH_S + 2 * END_S, 5.0, amplitude=0.5, held=True)])
    *kept, new = exported()
    assert kept == old
    assert (new["amplitude"], new["held"]) == ("0.5", "1")


def test_a_recording_keeps_its_samples_gap_names_and_date(release):
    recording = open_recording(release / "recording.tdms")
    blocks, written = list(recording.blocks()), [ramp(0, 100), ramp(150, 50)]
    assert (recording.channels, recording.units) == (written[0].channels, written[0].units)
    assert (recording.rate_hz, recording.start_s) == (RATE_HZ, EPOCH_S)
    assert [(b.index, b.samples.tolist()) for b in blocks] == [
        (b.index, b.samples.tolist()) for b in written
    ]


@pytest.mark.parametrize("name", ["horizon", "linear", "auto", "paper"])
def test_a_model_predicts_as_it_did(release, facts, name):
    model, known = Model.load(release / f"{name}.npz"), facts["models"][name]
    described = model.describe() | {"version": known["described"]["version"]}
    assert {key: described[key] for key in known["described"]} == known["described"]
    # Some predictors work in single precision, whose rounding depends on the processor.
    np.testing.assert_allclose(
        model.predict(model_input(model))[-5:], known["predicted"], atol=1e-3
    )


def test_a_message_reads_as_it_was_sent(release):
    message = wire.decode([b"samples/short/", (release / "message.msgpack").read_bytes()])
    sent = ramp(150, 3)
    assert message.wants_receipt
    np.testing.assert_array_equal(message.block.samples, sent.samples)
    for field in ("rate_hz", "channels", "index", "run", "time_s", "units"):
        assert getattr(message.block, field) == getattr(sent, field)
