"""A file that is sent, sent again or followed: each sample counts once, at its time."""

import json
import os
import subprocess
import time

import numpy as np
import pytest

from daemon_process import PATIENCE_S, Daemon
from modetrack_sources import Block
from modetrack_sources.files import open_recording, text
from modetrack_sources.files.dating import GivenDates, by_count
from recordings import RATE_HZ, START_S, noise, ringing, write_csv, write_seismic, write_tdms
from support import MODETRACK, modetrack


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        yield running


def counts(daemon, stream):
    """The samples that were used, those that came twice, and the newest result's date."""
    names = "samples_total", "duplicate_samples_total"
    found = json.loads(daemon.get("/api/streams")[1])["streams"]
    newest_s = next((each["time_s"] for each in found if each["stream"] == stream), None)
    return [*(daemon.metric(name, stream=stream) or 0 for name in names), newest_s]


def near(time_s):
    """The newest result may have been issued a little before the newest sample."""
    return pytest.approx(time_s - 1, abs=1.01)


def send(daemon, *arguments):
    done = modetrack("send", *arguments, "--to", daemon.listen, "--speed", 0)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_dated_file_keeps_its_dates_and_counts_once(daemon, tmp_path):
    times_s = START_S + np.r_[0:1000, 5000:6000] / RATE_HZ
    record = write_csv(tmp_path / "dated.csv", ringing(10), times_s)
    for _ in range(2):
        send(daemon, record)
    assert counts(daemon, "dated") == [2000, 2000, near(START_S + 30)]
    began_s = time.time()
    send(daemon, record, "--now")
    *numbers, ended_s = counts(daemon, "dated")
    assert numbers == [4000, 2000] and began_s - 2 < ended_s < time.time()


def test_an_undated_file_ends_now_and_counts_once_and_the_next_one_follows_it(daemon, tmp_path):
    first, second = (write_csv(tmp_path / f"{n}.csv", ringing(30, seed=n)) for n in (1, 2))
    began_s = time.time()
    send(daemon, first, "--stream", "undated")
    assert began_s - 2 < (ended_s := counts(daemon, "undated")[2]) < time.time()
    assert "--now" in send(daemon, first, "--stream", "undated")
    assert counts(daemon, "undated") == [6000, 6000, pytest.approx(ended_s, abs=2)]
    send(daemon, second, "--stream", "undated")
    assert counts(daemon, "undated") == [12000, 6000, pytest.approx(ended_s + 30, abs=2)]


@pytest.mark.parametrize("write", [write_csv, write_tdms])
def test_a_followed_file_has_its_past_in_the_past_and_resumes_once(daemon, tmp_path, write):
    samples, log, stream = ringing(20), tmp_path / "log", write.__name__
    changed_s = time.time() - 3600
    for rows in (3000, 4000):  # the logger goes on while the sender is away
        os.utime(write(log, samples[:rows]), (changed_s + rows / RATE_HZ,) * 2)
        command = [MODETRACK, "send", log, "--follow", "--stream", stream, "--to", daemon.listen]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                daemon.wait_for(lambda rows=rows: counts(daemon, stream)[0] >= rows)
            finally:
                process.terminate()
            assert process.wait(PATIENCE_S) == 0
    assert counts(daemon, stream) == [4000, 3000, near(changed_s + 20)]


def test_a_pause_of_a_logger_that_writes_no_times_shows_in_the_dates(receiver, tmp_path):
    log, changed_s = tmp_path / "log.csv", time.time() - 3600
    log.write_text("a,b\n" + "0.5,1\n0.25,-1\n" * 50)
    os.utime(log, (changed_s, changed_s))
    with receiver.sender(log, "--follow", "--rate", 100), log.open("a") as file:
        receiver.take(100)
        print("0.5,1", file=file, flush=True)
        receiver.take(101)
    assert receiver.blocks[0].time_s == pytest.approx(changed_s - 1, abs=0.01)
    assert receiver.blocks[-1].time_s == pytest.approx(log.stat().st_mtime, abs=0.1)


def test_a_file_for_each_channel_is_one_dated_stream(receiver, tmp_path):
    samples = noise(400)
    files = [write_seismic(tmp_path / n, [(n, samples[:, i], 0)]) for i, n in enumerate("XY")]
    with receiver.sender(*files, "--speed", 20):
        np.testing.assert_array_equal(receiver.take(400)[0], samples)
    for block in receiver.blocks:
        assert block.time_s == pytest.approx(START_S + block.index / RATE_HZ, abs=1e-5)


def test_dates_go_by_each_parts_own_rate():
    parts = [(0, 100), (150, 100), (250, 50), (350, 50)]
    blocks = (Block(np.zeros((100, 1)), hz, ("a",), index) for index, hz in parts)
    assert [block.time_s for block in by_count(blocks, 10)] == [10, 11.5, 12.5, 14.5]


def start_s(path, proposed_s, told):
    given = GivenDates("ipc://unused", "a", told.append)
    return given.start_s(open_recording(path), lambda _: proposed_s, anew=False)


@pytest.mark.parametrize("rows", [30, 5000])
def test_a_file_is_known_again_if_it_has_grown_but_not_if_it_differs(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(text, "PIECE_CHARS", 999)
    samples, path = noise(2 * rows), tmp_path / "a.csv"
    path.write_bytes(write_csv(path, samples[:rows]).read_bytes()[:-3])  # within a number
    assert start_s(path, 1, []) == 1
    assert start_s(write_csv(path, samples), 2, []) == 1
    samples[rows - 1] += 1
    assert start_s(write_csv(path, samples), 3, []) == 3


def test_a_file_is_dated_even_if_its_date_cannot_be_kept(tmp_path, monkeypatch):
    record, told = write_csv(tmp_path / "a.csv", noise(30)), []
    monkeypatch.setenv("XDG_STATE_HOME", str(record))
    assert start_s(record, 7, told) == 7
    assert len(told) == 1 and "count as a new one" in told[0]
