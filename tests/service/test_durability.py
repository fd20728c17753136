"""Kills, damaged files and full disks, against a real daemon."""

import json
import random
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from daemon_process import Daemon
from modetrack.results import Modes
from modetrack.service import checkpoint_file
from modetrack.service.history import HistoryReader
from modetrack_sources.simulated import ModalStructure
from support import in_namespace, modetrack

KILLS = 20
TRUTH_HZ = (1.8, 4.4, 7.1, 12.6)


@contextmanager
def live_bridge(daemon, structure=None, speed=100):
    """A sender that goes on whether or not the daemon is there."""
    structure, done = structure or ModalStructure(seed=5), threading.Event()

    def keep_sending():
        form = {"rate_hz": structure.rate_hz, "channels": structure.channels}
        with daemon.publisher("bridge", lossless=False, **form) as publisher:
            while not done.wait(2 / speed):
                publisher.send(structure.read(100).samples)

    (thread := threading.Thread(target=keep_sending)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def identities(daemon, truth_hz=TRUTH_HZ):
    """The identity of each of the four modes, once all are tracked."""

    def all_four():
        gauges = daemon.samples("frequency_hertz")
        near = [[gauge for gauge in gauges if abs(gauge.value / hz - 1) < 0.05] for hz in truth_hz]
        return all(len(n) == 1 for n in near) and [int(n.labels["mode"]) for (n,) in near]

    return daemon.wait_for(all_four)


def stored(state):
    """Read only, so that recovering the log is left to the daemon."""
    with closing(sqlite3.connect(f"file:{HistoryReader(state).path}?mode=ro", uri=True)) as history:
        return set(history.execute("SELECT settled, time_s, mode, frequency_hz FROM tracks"))


def test_kills_at_random_moments_lose_no_identity_and_no_committed_history(tmp_path):
    chance = random.Random(20)
    with Daemon(tmp_path) as daemon, live_bridge(daemon, speed=30):
        first = identities(daemon)
        for _ in range(KILLS):
            committed = stored(daemon.state)
            time.sleep(chance.uniform(0, 1.1))  # anywhere in the cycle of writes
            daemon.kill()
            assert committed <= stored(daemon.state)
            daemon.start()
            assert identities(daemon) == first
            assert not daemon.logged("checkpoint_set_aside", "history_damaged")
    results = HistoryReader(daemon.state).results("bridge")
    read = (each for each in results if isinstance(each, Modes))
    rows = np.array([(mode.mode, mode.frequency_hz) for each in read for mode in each.modes])
    assert len(rows) >= len(committed)
    medians_hz = {int(mode): np.median(rows[rows[:, 0] == mode, 1]) for mode in set(rows[:, 0])}
    for identity, true_hz in zip(first, TRUTH_HZ, strict=True):
        assert [mode for mode, hz in medians_hz.items() if abs(hz / true_hz - 1) < 0.1] == [
            identity
        ]
    with closing(sqlite3.connect(HistoryReader(daemon.state).path)) as history:
        assert history.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_baseline_and_the_model_outlast_a_kill_until_relearn_is_asked(tmp_path):
    damaged_hz = [0.96 * hz for hz in TRUTH_HZ]
    healthy, damaged = ModalStructure(TRUTH_HZ, seed=6), ModalStructure(damaged_hz, seed=6)

    def play(structure, seconds):
        with daemon.publisher("bridge", rate_hz=50, channels=structure.channels) as publisher:
            publisher.send(structure.read(50 * seconds).samples, time_s=1.8e9 + next(clock))

    clock = iter(range(0, 10_000, 1000))
    with Daemon(tmp_path, "[service]\nsilent_after_s = 3600", flags=["--baseline", 300]) as daemon:
        play(healthy, 600)
        assert daemon.metric("events_total", kind="predictor_learned") == 1
        assert daemon.metric("mode_alarm") == 0
        daemon.kill()
        daemon.start()
        play(damaged, 200)  # too short for a new baseline
        assert daemon.metric("mode_alarm") > 0
        assert daemon.metric("prediction_error_ratio") > 0
        assert daemon.metric("events_total", kind="predictor_learned") is None

        before = identities(daemon, damaged_hz)
        assert modetrack("relearn", "brigde", "--state", daemon.state).returncode == 2
        assert modetrack("relearn", "bridge", "--state", daemon.state).returncode == 0
        daemon.wait_for(lambda: daemon.logged("relearning"))
        play(damaged, 600)
        assert daemon.metric("mode_alarm") == 0
        assert daemon.metric("events_total", kind="predictor_learned") == 1
        assert identities(daemon, damaged_hz) == before


def test_a_running_stream_is_saved_again_and_again_and_bad_checkpoints_are_set_aside(tmp_path):
    with Daemon(tmp_path) as daemon, live_bridge(daemon):
        identities(daemon)
        path = daemon.state / "checkpoints/bridge.checkpoint"
        first = daemon.wait_for(lambda: path.exists() and path.read_bytes())
        daemon.wait_for(lambda: path.read_bytes() != first)
        daemon.kill()

        content = path.read_bytes()
        path.write_bytes(content[:-100] + bytes(100))
        _, arrays = checkpoint_file.unpack(content)
        unfit = {key: value for key, value in arrays.items() if key != "alarms.modes"}
        path.with_stem("unfit").write_bytes(checkpoint_file.pack("unfit", unfit))
        daemon.start()
        identities(daemon)
        structure = ModalStructure()
        with daemon.publisher("unfit", rate_hz=50, channels=structure.channels) as publisher:
            publisher.send(structure.read(6000).samples)
        assert len(daemon.samples("frequency_hertz", stream="unfit")) == 4
        assert [entry["level"] for entry in daemon.logged("checkpoint_set_aside")] == ["error"] * 2
        (kept,) = path.parent.glob("bridge.unusable-*")
        assert kept.read_bytes() == content[:-100] + bytes(100)


def test_a_full_disk_stops_the_writing_but_not_the_tracking_and_writing_resumes(tmp_path):
    (tmp_path / "state").mkdir()
    mount = f'mount -t tmpfs -o size=24m small {tmp_path}/state && exec "$@"'
    on_a_small_disk = in_namespace("-rm", mount)

    with (
        Daemon(tmp_path, "[defaults]\nrecord = true", prefix=on_a_small_disk) as daemon,
        live_bridge(daemon),
    ):
        disk = Path(f"/proc/{daemon.process.pid}/root{daemon.state}")  # as the daemon sees it
        first = identities(daemon)

        def fill():
            with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
                while filler.write(bytes(2**16)):
                    pass
            return daemon.metric("storage_healthy") == 0  # the history, checkpoints and recording

        daemon.wait_for(fill)
        status, text = daemon.get("/healthz")
        assert (status, len(json.loads(text)["problems"])) == (503, 3)
        samples = daemon.metric("samples_total")
        daemon.wait_for(lambda: daemon.metric("samples_total") > samples + 1000)
        assert identities(daemon) == first

        (disk / "filler").unlink()
        daemon.wait_for(lambda: daemon.get("/healthz")[0] == 200)
        assert daemon.logged("history_resumed")
        now = json.loads(daemon.get("/api/latest?stream=bridge")[1])["time_s"]

        def newest_stored_s():
            return json.loads(daemon.get("/api/history?stream=bridge")[1])["extent_s"][1]

        daemon.wait_for(lambda: newest_stored_s() > now)
        assert not daemon.logged("storage_failed", "pipeline_failed")
