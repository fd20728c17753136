"""Starting, reloading and stopping, as systemd and an operator see them."""

import socket
import subprocess

import pytest
import zmq

from daemon_process import Daemon
from modetrack.results import Modes
from modetrack.service.history import HistoryReader
from modetrack_sources import Block, InputError, wire
from support import ROOT, modetrack, program

UNITS = ["modetrack.service", "modetrack@.service"]
FREE = ["--listen", "tcp://127.0.0.1:0", "--publish", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"]


def frames(stream, record, start, end, **marks):
    block = Block(record.samples[start:end], record.rate_hz, record.channels, start, "r")
    return wire.encode(wire.Message(stream, block, **marks))


def test_systemd_hears_ready_the_watchdog_and_a_stop_that_drains(tmp_path, bridge):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        with Daemon(tmp_path, env={"NOTIFY_SOCKET": str(tmp_path / "notify")}) as daemon:
            assert [systemd.recv(100) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
            daemon.sender().send_multipart(frames("bridge", bridge, 0, 5000))
            daemon.wait_for(lambda: daemon.metric("samples_total"))
            systemd.setblocking(False)
            with pytest.raises(BlockingIOError):  # make room: its queue is short
                while systemd.recv(100):
                    pass
            systemd.settimeout(60)
            port = int(daemon.url.rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as idle_browser:
                idle_browser.sendall(b"GET / HTT")
                assert daemon.stop() == 0
            assert b"STOPPING=1" in iter(lambda: systemd.recv(100), b"")
    results = HistoryReader(daemon.state).results("bridge")
    settled_s = [r.time_s for r in results if isinstance(r, Modes) and r.kind == "settled"]
    live_s = [r.time_s for r in HistoryReader(daemon.state).results("bridge")]
    assert max(settled_s) > max(live_s) - 1  # what was still owed is there
    assert [entry["event"] for entry in daemon.logged()][-1] == "stopped"


def test_a_reload_applies_good_settings_and_keeps_the_old_ones_otherwise(tmp_path, bridge):
    def tracked_after(start, end):
        sender.send_multipart(frames("bridge", bridge, start, end))
        daemon.wait_for(lambda: daemon.metric("samples_total") == end)
        return {round(s.value): s.labels["mode"] for s in daemon.samples("frequency_hertz")}

    with Daemon(tmp_path) as daemon:
        sender = daemon.sender()
        every = tracked_after(0, 6000)
        assert every.keys() == {2, 4, 7, 13}
        assert daemon.reload("[streams.bridge]\nband_hz = [3, 9]")["event"] == "reloaded"
        assert tracked_after(6000, 12_000) == {4: every[4], 7: every[7]}
        for bad, cause in [
            ("[streams.bridge]\nbnad_hz = [1, 3]", "Did you mean band_hz?"),
            ("[streams.bridge]\nmodel = 'absent.npz'", "absent.npz"),
            ("[service]\nconnect = ['ipc://x']", "Restart instead"),
        ]:
            assert cause in daemon.reload(bad)["error"]
        assert daemon.metric("config_reload_ok") == 0
        assert tracked_after(12_000, 15_000) == {4: every[4], 7: every[7]}
        assert daemon.metric("lost_samples_total") == 0


def test_a_silent_stream_settles_leaves_the_metrics_and_gives_way_to_a_new_one(tmp_path, bridge):
    with Daemon(tmp_path, "[service]\nmax_streams = 1\nsilent_after_s = 3600") as daemon:
        sender, reader = daemon.sender(), daemon.subscribe("events/")
        sender.send_multipart(frames("first", bridge, 0, 5000))
        daemon.wait_for(lambda: daemon.metric("mode_tracked") == 4)
        with pytest.raises(InputError, match="max_streams"):
            daemon.publisher("second", rate_hz=50, channels=["a"]).close()
        assert daemon.metric("rejected_messages_total", reason="max_streams") == 1

        daemon.reload("[service]\nmax_streams = 1\nsilent_after_s = 0.3")
        daemon.wait_for(lambda: reader.events("first", "stream_silent"))
        assert daemon.metric("frequency_hertz") is None
        assert (daemon.metric("mode_tracked"), daemon.metric("stream_silent")) == (0, 1)

        sender.send_multipart(frames("second", bridge, 0, 10))
        daemon.wait_for(lambda: daemon.metric("samples_total", stream="second") == 10)
        assert daemon.metric("samples_total", stream="first") is None


def test_two_daemons_share_neither_a_state_folder_nor_an_address(tmp_path):
    with Daemon(tmp_path, flags=["--listen", f"ipc://{tmp_path}/in"]) as daemon:
        second = modetrack("run", *FREE, "--state", daemon.state)
        assert second.returncode == 2
        assert "Another daemon is using the state folder" in second.stderr
        taken = {"--listen": daemon.listen, "--http": daemon.url.removeprefix("http://")}
        for flag, address in taken.items():
            second = modetrack("run", *FREE, flag, address, "--state", tmp_path / "other")
            assert second.returncode == 1
            assert f"Address already in use. Choose another with {flag}." in second.stderr
        daemon.sender()  # the first still listens


def test_a_sender_that_binds_is_heard_again_after_a_message_that_broke_the_link(tmp_path, bridge):
    with zmq.Context() as context, context.socket(zmq.PUB) as sender:
        sender.linger = 0
        sender.bind("tcp://127.0.0.1:0")
        settings = f"[service]\nconnect = ['{sender.last_endpoint.decode()}']\nsilent_after_s = 0.5"
        with Daemon(tmp_path, settings) as daemon:

            def heard(stream):
                sender.send_multipart(frames(stream, bridge, 0, 10))
                return daemon.metric("samples_total", stream=stream)

            daemon.wait_for(lambda: heard("before"))
            sender.send_multipart([b"samples/huge/", bytes(17 * 2**20)])
            daemon.wait_for(lambda: heard("after"))


@pytest.mark.parametrize("unit", [*UNITS, "modetrack-send@.service"])
def test_the_units_are_valid_and_hardened(unit, tmp_path):
    text = (ROOT / "systemd" / unit).read_text()
    installed = tmp_path / unit.replace("@", "@rig")
    installed.write_text(text.replace("/opt/modetrack/bin/modetrack", program("true")))
    for check in ("verify --recursive-errors=no", "security --offline=true --threshold=25"):
        command = [program("systemd-analyze"), *check.split(), installed]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_the_template_differs_from_the_plain_unit_only_by_its_instance():
    plain, template = ((ROOT / "systemd" / unit).read_text() for unit in UNITS)
    assert template.replace("/%i.", "/config.").replace("-%i", "").replace(" (%i)", "") == plain
