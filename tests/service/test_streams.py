"""Many streams, sound and faulty, through one real daemon."""

import json
import signal
import time

import msgpack
import numpy as np
import pytest
import zmq

from daemon_process import Daemon, issued, received
from malformed import malformed, mutated
from modetrack import Block, InputError, Pipeline
from modetrack_sources import wire

EPOCH_S = 1.8e9
SETTINGS = """
[service]
silent_after_s = 3600
[streams.narrow]
band_hz = [3, 9]
modes = [{name = "deck <torsion>", near_hz = 4.4}]
[streams.picky]
channels = ["absent"]
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("streams"), SETTINGS) as running:
        yield running


@pytest.fixture(scope="module")
def reader(daemon):
    return daemon.subscribe("modes/", "events/", "psd/exact/", "errors/exact/")


@pytest.fixture(scope="module")
def send(daemon, bridge):
    """Sends 50 samples from `index` with nothing but pyzmq and msgpack."""
    sender = daemon.sender()

    def sent(stream, index, **changes):
        fields = {"v": 1, "run": "r", "index": index, "rate_hz": 50, "channels": bridge.channels}
        fields["data"] = bridge.samples[index % 20_000 :][:50].tolist()
        sender.send_multipart([f"samples/{stream}/".encode(), msgpack.packb(fields | changes)])

    return sent


def play(daemon, stream, record, seconds=120):
    with daemon.publisher(stream, rate_hz=record.rate_hz, channels=record.channels) as publisher:
        publisher.send(record.samples[: round(seconds * record.rate_hz)], time_s=EPOCH_S)


def test_the_daemon_gives_what_a_pipeline_gives_however_the_samples_are_cut(daemon, reader, bridge):
    samples, pipeline = bridge.samples[:16_000], Pipeline()
    whole = Block(samples, bridge.rate_hz, bridge.channels, time_s=EPOCH_S)
    expected = issued(pipeline.process(whole) + pipeline.finish())
    cuts = np.cumsum([1] * 500 + [27] * 100 + [10_000])
    with daemon.publisher("exact", rate_hz=bridge.rate_hz, channels=bridge.channels) as publisher:
        for start, part in zip([0, *cuts], np.split(samples, cuts), strict=True):
            publisher.send(part, time_s=EPOCH_S + start / bridge.rate_hz)
    daemon.wait_for(lambda: len(received(reader, "exact")) >= len(expected))
    assert len(expected) > 1000
    np.testing.assert_allclose(received(reader, "exact"), expected, rtol=1e-9)

    modes = next(result for result in reader.read("modes/exact/") if result["modes"])
    assert modes.keys() == {"v", "kind", "time_s", "issued_s", "modes", "rpm"}
    assert len(modes["modes"][0]["shape"]) == 6
    spectrum = reader.read("psd/exact/")[-1]
    assert len(spectrum["psd"]) == len(spectrum["frequency_hz"]) > 50
    assert [c["channel"] for c in reader.read("errors/exact/")[-1]["channels"]] == [
        *bridge.channels
    ]


def test_each_stream_has_its_own_settings_and_one_that_fails_stops_no_other(daemon, reader, bridge):
    with pytest.raises(InputError, match="There is no channel 'absent'"):
        play(daemon, "picky", bridge)
    for stream in ("narrow", "plain"):
        play(daemon, stream, bridge)
    (error,) = daemon.wait_for(lambda: reader.events("picky", "stream_error"))
    assert "'absent'" in error["detail"]
    assert daemon.metric("stream_failed", stream="picky") == 1
    for stream, truth_hz in (("narrow", [4.4, 7.1]), ("plain", [1.8, 4.4, 7.1, 12.6])):
        found_hz = sorted(s.value for s in daemon.samples("frequency_hertz", stream=stream))
        assert found_hz == pytest.approx(truth_hz, rel=0.02)
    assert daemon.metric("mode_info", stream="narrow", name="deck <torsion>") == 1


def test_skipped_repeated_and_swapped_blocks_are_counted_exactly(daemon, reader, send):
    first = 2**33
    for block in (0, 1, 3, 2, 4, 4, 6, 7, 8, 9, 10, 11):
        send("faulty", first + 50 * block)
    (gap,) = daemon.wait_for(lambda: reader.events("faulty", "gap"))
    assert (gap["samples"], gap["issued_s"] - gap["time_s"]) == (50, pytest.approx(1))
    daemon.wait_for(lambda: daemon.metric("samples_total", stream="faulty") == 550)
    assert daemon.metric("lost_samples_total", stream="faulty") == 50
    assert daemon.metric("duplicate_samples_total", stream="faulty") == 50
    assert daemon.metric("events_total", stream="faulty", kind="reordered") == 1


def test_restarts_changes_and_clock_steps_are_events(daemon, reader, send):
    for index in range(0, 400, 50):
        send("changing", index, time_s=EPOCH_S + index / 50 + 3600 * (index >= 200))
    send("changing", 0, run="second")
    send("changing", 50, run="second", rate_hz=64)
    send("changing", 100, run="second", rate_hz=64, channels=list("uvwxyz"))
    kinds = ["clock_step", "restart", "rate_changed", "channels_changed"]
    daemon.wait_for(lambda: reader.events("changing", kinds[-1]))
    assert [event["kind"] for event in reader.events("changing", "gap", *kinds)] == kinds


def test_a_rate_that_the_stamps_contradict_is_an_event_and_a_metric(daemon, reader, send):
    for index in range(0, 1000, 50):
        send("hasty", index, rate_hz=100, time_s=EPOCH_S + index / 1000)
    (event,) = daemon.wait_for(lambda: reader.events("hasty", "rate_mismatch"))
    assert "100 Hz" in event["detail"]
    assert "1000 Hz" in event["detail"]
    assert daemon.metric("declared_rate_hertz", stream="hasty") == 100
    assert daemon.metric("stamped_rate_hertz", stream="hasty") == pytest.approx(1000, rel=1e-4)


def test_a_flood_of_gaps_is_summed_and_still_exact(daemon, reader, send):
    for index in range(0, 2001 * 3, 3):
        send("leaky", index, data=[[0.0] * 6], end=index == 6000)
    daemon.wait_for(lambda: sum(e["samples"] for e in reader.events("leaky", "gap")) == 4000)
    assert len(reader.events("leaky", "gap")) < 500
    assert daemon.metric("events_total", stream="leaky", kind="gap") == 2000


def test_what_a_sender_drops_while_the_daemon_is_paused_is_counted_exactly(daemon):
    samples = np.random.default_rng(0).standard_normal((200, 2))
    sender = daemon.socket(zmq.XPUB)
    sender.xpub_nodrop, sender.sndhwm, sender.sndbuf = True, 5, 4096
    sender.connect(daemon.listen)
    sender.recv()

    def send_block(number, flags=0, **marks):
        block = Block(samples, 10_000, ("a", "b"), 200 * number)
        sender.send_multipart(wire.encode(wire.Message("paused", block, **marks)), flags)

    send_block(0)
    daemon.process.send_signal(signal.SIGSTOP)
    dropped = 0
    try:
        for number in range(1, 3000):
            try:
                send_block(number, zmq.DONTWAIT)
            except zmq.Again:
                dropped += 200
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    send_block(3000, end=True)
    daemon.wait_for(lambda: daemon.metric("samples_total", stream="paused") == 600_200 - dropped)
    daemon.wait_for(lambda: daemon.metric("lost_samples_total", stream="paused") == dropped > 0)


def test_a_reader_that_never_reads_holds_nothing_up(daemon, bridge):
    stuck = daemon.subscribe("modes/unread/", rcvhwm=1, rcvbuf=1024)
    play(daemon, "unread", bridge, seconds=300)
    assert daemon.metric("samples_total", stream="unread") == 15_000
    stuck.socket.close()


@pytest.mark.parametrize("name", ["..", r"..\..\up", '<b a="1">', "Brücke 1", "NARROW", "-rf"])
def test_a_name_stays_text_and_stays_in_the_state_folder(daemon, bridge, name):
    before = set(daemon.state.parent.rglob("*"))
    play(daemon, name, bridge, seconds=1)
    assert daemon.metric("samples_total", stream=name) == 50
    made = [path for path in set(daemon.state.parent.rglob("*")) - before if "+" in path.name]
    assert [path.parent for path in made] == [daemon.state / "checkpoints"]


def test_a_hundred_thousand_malformed_messages_are_counted_and_do_no_harm(daemon, bridge):
    sender, began_s = daemon.sender(), time.monotonic()
    before = daemon.metric("rejected_messages_total")
    for frames in malformed(100_000, seed=2):
        sender.send_multipart(frames)
    daemon.wait_for(lambda: daemon.metric("rejected_messages_total") == before + 100_000)
    periods = 1 + (time.monotonic() - began_s) / 10
    assert 0 < len(daemon.logged("message_rejected")) <= len(wire.REASONS) * periods

    for frames in mutated(2000, seed=2):
        sender.send_multipart(frames)
    play(daemon, "after", bridge)
    assert len(daemon.samples("frequency_hertz", stream="after")) == 4
    assert not daemon.logged("pipeline_failed", "storage_failed")


def test_extreme_streams_within_the_limits_do_not_fail(daemon):
    random = np.random.default_rng(3)
    odd = random.choice([0, 1, np.nan, np.inf, -1e308, 1e99, 5e-324], (3000, 3))
    for rate_hz, samples in ((0.1, odd), (1e6, odd), (100, random.standard_normal((100, 1024)))):
        names = [f"c{i}" for i in range(samples.shape[1])]
        with daemon.publisher(f"edge {rate_hz}", rate_hz=rate_hz, channels=names) as publisher:
            publisher.send(samples)
        assert daemon.metric("stream_errors_total", stream=f"edge {rate_hz}") == 0


def test_health_is_served_but_pages_are_not_under_a_foreign_host_name(daemon):
    status, text = daemon.get("/healthz")
    assert (status, json.loads(text)) == (200, {"status": "ok", "problems": []})
    assert daemon.get("/", Host="localhost:1234")[0] == 200
    assert daemon.get("/api/streams", Host="rebound.invalid")[0] == 403
