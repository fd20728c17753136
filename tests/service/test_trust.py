"""What a real daemon claims, in receipts, health and alarms, is so."""

import json
import resource
import shutil

import pytest

from accidents import EPOCH_S
from daemon_process import Daemon
from modetrack import InputError
from modetrack.results import Modes
from modetrack.service.history import HistoryReader

SETTINGS = """
[streams.picky]
channels = ["a7"]
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, in_alarm):
    waiting = Daemon(tmp_path_factory.mktemp("trust"), SETTINGS)
    shutil.copytree(in_alarm.state, waiting.state)
    with waiting as running:
        yield running


@pytest.fixture
def sender(daemon, bridge):
    form = {"rate_hz": bridge.rate_hz, "channels": bridge.channels}
    return lambda stream, **options: daemon.publisher(stream, **form | options)


def stored_live(daemon, stream):
    """The time and the mode of each row."""
    results = HistoryReader(daemon.state).results(stream)
    live = (each for each in results if isinstance(each, Modes) and each.kind == "live")
    return [(each.time_s - EPOCH_S, mode.mode) for each in live for mode in each.modes]


def test_after_a_restart_an_alarm_shows_with_its_first_time_though_its_sender_is_away(
    daemon, in_alarm
):
    ((mode, raised_s),) = in_alarm.alarms.items()
    assert daemon.metric("mode_alarm", stream="deck", mode=str(mode)) == 1
    alarms = json.loads(daemon.get("/api/latest?stream=deck")[1])["alarms"]
    assert (mode, raised_s) in [(alarm["mode"], alarm["time_s"]) for alarm in alarms]


def test_a_record_sent_again_is_used_only_for_what_it_has_gained(daemon, sender, bridge):
    for seconds in (40, 40, 60):
        with sender("twice") as publisher:
            publisher.send(bridge.samples[: 50 * seconds], time_s=EPOCH_S)
    assert daemon.metric("samples_total", stream="twice") == 3000
    assert daemon.metric("duplicate_samples_total", stream="twice") == 4000
    rows = stored_live(daemon, "twice")
    assert len(set(rows)) == len(rows)
    assert 55 < max(rows)[0] <= 60


def test_no_receipt_is_given_for_samples_that_another_sender_pushed_aside(daemon, sender, bridge):
    first = sender("shared")
    first.send(bridge.samples[:100])
    daemon.wait_for(lambda: daemon.metric("samples_total", stream="shared") == 100)
    with sender("shared") as second:
        second.send(bridge.samples[1000:1100])
        daemon.wait_for(lambda: daemon.metric("samples_total", stream="shared") == 200)
        first.send(bridge.samples[100:1100])
        with pytest.raises(InputError, match="two senders"):
            first.close()
    assert daemon.metric("refused_samples_total", stream="shared") == 1000


def test_no_receipt_is_given_while_writes_fail_and_a_second_try_is_stored(daemon, sender, bridge):
    def send():
        with sender("unwritten") as publisher:
            publisher.send(bridge.samples[:3000], time_s=EPOCH_S)

    pid, size = daemon.process.pid, resource.RLIMIT_FSIZE
    limits = resource.prlimit(pid, size, (0, resource.RLIM_INFINITY))
    try:
        with pytest.raises(InputError, match="not being written"):
            send()
    finally:
        resource.prlimit(pid, size, limits)
    send()
    rows = stored_live(daemon, "unwritten")
    assert 55 < max(rows)[0] <= 60
    assert len(set(rows)) == len(rows)


def test_a_stream_that_uses_no_samples_shows_in_health_metrics_and_the_page(daemon, sender, bridge):
    def status():
        return json.loads(daemon.get("/api/latest?stream=picky")[1])["status"]

    with sender("picky", lossless=False) as publisher:
        daemon.wait_for(lambda: publisher.send(bridge.samples[:50]) or status().get("problem"))
        code, text = daemon.get("/healthz")
        assert (code, "uses none" in text) == (503, True)
        assert daemon.metric("stream_failed", stream="picky") == 1
    daemon.wait_for(lambda: daemon.get("/healthz")[0] == 200)
