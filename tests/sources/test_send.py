"""`modetrack send` with files and devices, into a real daemon or a plain socket."""

import csv
import os
import pty
import subprocess
import time
import tty
from contextlib import suppress

import numpy as np
import pytest

from daemon_process import PATIENCE_S, Daemon
from recordings import NAMES, RATE_HZ, START_S, noise, ringing, write_csv, write_tdms
from support import modetrack, unavailable


def lines(samples, first=0):
    return "".join(f"{first + i},{a},{b}\r\n" for i, (a, b) in enumerate(samples))


def test_a_file_reaches_the_daemon_whole_and_its_recording_replays_alike(tmp_path):
    times = np.r_[0:4000, 4100:6100] / RATE_HZ
    samples = np.c_[ringing(30), ringing(30, 20, seed=1), ringing(30, 31, seed=2)]
    record = write_csv(tmp_path / "deck.csv", samples, times, "time,a,b,c,d,e,f")
    config = "[service]\nrecording_mb = 1\n[defaults]\nrecord = true\n"
    with Daemon(tmp_path, config) as daemon:
        done = modetrack("send", record, "--to", daemon.listen, "--speed", 0)
        assert "6,000 samples sent, 100 missing" in done.stdout, done.stderr
        assert daemon.metric("samples_total", stream="deck") == 6000
        assert daemon.metric("lost_samples_total", stream="deck") == 100
        daemon.stop()
    recorded = sorted(daemon.state.rglob("*.tdms"))
    assert len(recorded) > 1
    tracks = []
    for files, out in (([record], tmp_path / "file"), (recorded, tmp_path / "recording")):
        assert modetrack("replay", *files, "--join", "--out", out).returncode == 0
        tracks.append(list(csv.reader((out / "tracks.csv").read_text().splitlines())))
    assert tracks[0] == tracks[1] and len(tracks[0]) > 10


def test_a_paced_file_takes_at_least_its_time(receiver, tmp_path):
    with receiver.sender(write_csv(tmp_path / "a.csv", noise(800)), "--speed", 8) as process:
        began_s = time.monotonic()
        np.testing.assert_array_equal(receiver.take(800)[0], noise(800))
        assert time.monotonic() - began_s > 0.5
        assert len(receiver.blocks) > 20
        assert process.wait(PATIENCE_S) == 0


def test_only_the_channels_asked_for_are_sent(receiver, tmp_path):
    with receiver.sender(write_csv(tmp_path / "a.csv", noise(50)), "--channels", "right"):
        np.testing.assert_array_equal(receiver.take(50)[0], noise(50)[:, 1:])
    assert receiver.blocks[0].channels == ("right",)


@pytest.mark.parametrize("write", [write_csv, write_tdms])
def test_follow_keeps_up_with_a_file_that_grows_by_any_number_of_bytes(receiver, tmp_path, write):
    samples = noise(3000)
    content, growing = write(tmp_path / "whole", samples).read_bytes(), tmp_path / "growing"
    cuts = np.sort(np.random.default_rng(0).integers(len(content) // 3, len(content), 12))
    growing.write_bytes(content[: cuts[0]])
    with receiver.sender(growing, "--follow") as process, growing.open("ab", 0) as file:
        receiver.take(500)
        for start, stop in zip(cuts, [*cuts[1:], None], strict=True):
            file.write(content[start:stop])
            time.sleep(0.03)
        received, indices = receiver.take(3000)
        process.terminate()
        assert "3,000 samples sent." in process.communicate(timeout=PATIENCE_S)[0]
        assert process.returncode == 0
    np.testing.assert_array_equal(received, samples)
    np.testing.assert_array_equal(indices, np.arange(3000))


def test_lines_on_standard_input_are_sent_as_they_come(receiver):
    samples = noise(400)
    with receiver.sender("-", "--rate", 50, stdin=subprocess.PIPE) as process:
        print("n,left,right\n" + lines(samples[:300]), end="", file=process.stdin, flush=True)
        receiver.take(300)
        process.communicate(lines(samples[300:], first=307), PATIENCE_S)
        received, indices = receiver.take(400)
    assert (receiver.blocks[0].channels, receiver.blocks[0].rate_hz) == (NAMES, 50)
    np.testing.assert_array_equal(received, samples)
    np.testing.assert_array_equal(indices, np.r_[0:300, 307:407])


def test_a_serial_port_turns_an_overflow_into_a_counted_gap(receiver):
    device, port = pty.openpty()
    tty.setraw(port)
    os.set_blocking(device, False)
    flags = "--rate", 100, "--names", "left,right"
    with receiver.sender(f"serial:{os.ttyname(port)}", *flags):
        # Like a real device, this one talks before anybody listens. It sends its own count.
        sent = 0
        while not receiver.socket.poll(20):
            assert sent < 10**6
            rows = np.arange(sent, sent + 10)
            with suppress(BlockingIOError):
                os.write(device, lines(np.c_[rows % 7 / 8, -rows], sent).encode())
                sent += 10
        rows = np.arange(sent + 40, sent + 240)
        overflow = f"{sent},0.\xff5,0.25,-3\r\n"  # two lines run together; 40 are lost in all
        os.write(device, (overflow + lines(np.c_[rows % 7 / 8, -rows], rows[0])).encode("latin-1"))
        count = 1
        while -receiver.take(count)[0][-1, 1] < rows[-1]:
            count += 1
        received, indices = receiver.take(count)
    os.close(device), os.close(port)
    assert receiver.blocks[0].channels == NAMES
    assert np.diff(indices)[-200] == 41
    np.testing.assert_array_equal(indices - indices[0], received[0, 1] - received[:, 1])


@pytest.mark.parametrize("counted", [False, True])
def test_a_serial_cable_that_is_pulled_and_put_back_leaves_a_gap(receiver, tmp_path, counted):
    rate_hz, cable, began_s = 1000, tmp_path / "cable", time.monotonic()

    def plug_in():
        device, port = pty.openpty()
        tty.setraw(port)
        os.set_blocking(device, False)
        cable.unlink(missing_ok=True)
        cable.symlink_to(os.ttyname(port))
        return device, port

    def talk(device, until):
        """The device keeps its pace, heard or not. Each row holds minus its number."""
        number = round((time.monotonic() - began_s) * rate_hz)
        while not until():
            assert number < PATIENCE_S * rate_hz
            first, number = number, round((time.monotonic() - began_s) * rate_hz)
            text = "".join(f"{n}," * counted + f"0.5,{-n}\n" for n in range(first, number))
            with suppress(BlockingIOError):
                os.write(device, text.encode())
            if receiver.socket.poll(10):
                receiver.take(1 + sum(len(block.samples) for block in receiver.blocks))

    def newest():
        return -receiver.blocks[-1].samples[-1, 1] if receiver.blocks else 0

    ends = plug_in()
    with receiver.sender(f"serial:{cable}", "--rate", rate_hz, stderr=subprocess.PIPE) as process:
        talk(ends[0], lambda: len(receiver.blocks) > 10)
        os.write(ends[0], b"0.")  # cut within a number
        os.close(ends[0]), os.close(ends[1])
        assert "is away" in process.stderr.readline()
        time.sleep(1)
        ends, back = plug_in(), (time.monotonic() - began_s) * rate_hz
        talk(ends[0], lambda: newest() > back + 700)
        assert any("is back" in line for line in process.stderr)
    os.close(ends[0]), os.close(ends[1])
    received, indices = receiver.take(sum(len(block.samples) for block in receiver.blocks))
    assert set(received[:, 0]) == {0.5}
    lost, told = -np.diff(received[:, 1]), np.diff(indices)
    assert np.argmax(told) == np.argmax(lost) and lost.max() > rate_hz
    assert told.max() == pytest.approx(lost.max(), rel=0 if counted else 0.5)


def test_standard_input_from_a_loop_that_sleeps_is_resampled_and_keeps_its_dates(receiver):
    times_s = np.cumsum(0.01 + np.random.default_rng(0).exponential(0.0015, 1200))
    text = "".join(f"{START_S + t:.6f},{np.sin(2 * np.pi * 7 * t)}\n" for t in times_s)
    with receiver.sender("-", stdin=subprocess.PIPE) as process:
        print("time,a\n" + text, end="", file=process.stdin, flush=True)
        received, indices = receiver.take(1000)
        assert "resampled" in process.communicate(timeout=PATIENCE_S)[0]
    new_s = receiver.blocks[0].time_s - START_S + indices / receiver.blocks[0].rate_hz
    assert np.std(received[:, 0] - np.sin(2 * np.pi * 7 * new_s)) < 0.01


def test_an_alsa_device_sends_its_samples_at_its_rate(receiver, tmp_path):
    try:
        import sounddevice  # noqa: F401
    except OSError:
        unavailable("needs the PortAudio library")
    ramp = np.arange(400_000) % 2**15 / 2**15
    np.c_[ramp, -ramp].astype("<f4").tofile(tmp_path / "input.raw")
    (tmp_path / ".asoundrc").write_text(
        f'pcm.rig {{ type file; slave.pcm {{ type null }}; file "/dev/null"; '
        f'infile "{tmp_path}/input.raw"; format raw }}'
    )
    env = os.environ | {"HOME": str(tmp_path)}
    with receiver.sender("audio:rig", "--rate", 8000, "--names", "left,right", env=env):
        received, indices = receiver.take(8000)
    assert (receiver.blocks[0].channels, receiver.blocks[0].rate_hz) == (NAMES, 8000)
    np.testing.assert_array_equal(received, np.c_[ramp, -ramp][indices])
    refused = modetrack("send", "audio:absent", "--to", f"ipc://{tmp_path}/unused", env=env)
    assert refused.returncode == 2 and "'rig'" in refused.stderr
