"""The webhook, against a real HTTP server on loopback."""

import base64
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from daemon_process import wait_for
from modetrack.config import Config
from modetrack.results import Event
from modetrack.service import webhook
from modetrack.service.security import load_credentials
from modetrack_sources.errors import InputError
from webhook_receiver import SECRET, Receiver


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def hook(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_WAIT_S", 0.01)
    with closing(webhook.Webhook()) as made:
        made.direct(receiver.url)
        wait_for(lambda: made.outcomes["delivered"])
        receiver.requests.clear()
        yield made


def events(*kinds, channel=None):
    return [Event(n, n, kind, "so it is", channel=channel) for n, kind in enumerate(kinds)]


def test_posts_are_retried_in_order_and_no_log_holds_the_secret(hook, receiver):
    receiver.statuses += [503, None, 429]
    with capture_logs() as logs:
        hook.tell("<!channel>", events("alarm", "gap", "alarm_cleared"))
        wait_for(lambda: hook.outcomes["delivered"] == 3)
    assert receiver.kinds() == ["alarm", "alarm_cleared"]
    assert receiver.posts[1]["stream"] == "<!channel>"
    assert receiver.posts[1]["text"] == "&lt;!channel&gt;: alarm: so it is"
    login = "Basic " + base64.b64encode(f"rig:{SECRET}@".encode()).decode()
    assert set(receiver.requests[:4]) == {(f"/hook/{SECRET}", login, receiver.posts[1]["id"])}
    assert [entry["event"] for entry in logs] == ["webhook_retried"] * 3
    assert SECRET not in repr(logs)


@pytest.mark.parametrize("status", [302, 404, 500])
def test_a_refused_or_overdue_post_is_dropped_and_holds_up_no_other(
    hook, receiver, monkeypatch, status
):
    if status == 500:
        monkeypatch.setattr(webhook, "GIVE_UP_S", 0)
    receiver.statuses.append(status)
    hook.tell("deck", events("alarm", "shaking"))
    wait_for(lambda: hook.outcomes["delivered"] == 2)
    assert (receiver.kinds(), hook.outcomes["dropped"]) == (["shaking"], 1)


def test_strong_shaking_is_one_post_however_many_modes_it_moved(hook, receiver):
    shaking = [Event(0, 0, "shaking", "so it is", mode) for mode in (None, 1, 2)]
    hook.tell("deck", [*shaking, Event(1, 1, "alarm", "it fell", 2)])
    wait_for(lambda: "alarm" in receiver.kinds())
    assert receiver.kinds() == ["shaking", "alarm"]


def test_only_a_lasting_fault_is_posted_and_then_its_end(hook, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "LASTING_S", 0.5)
    hook.tell("deck", events("stream_silent", "stream_resumed", "stream_recovered"))
    hook.tell("deck", events("sensor_fault", "sensor_fault", channel="a1"))
    hook.tell("deck", events("sensor_recovered", channel="a2") + events("alarm"))
    wait_for(lambda: len(receiver.kinds()) == 2)
    hook.tell("deck", events("sensor_recovered", channel="a1"))
    wait_for(lambda: len(receiver.kinds()) == 3)
    assert receiver.kinds() == ["alarm", "sensor_fault", "sensor_recovered"]


def test_behind_a_server_that_hangs_faults_give_way_to_alarms(hook, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "MOST_WAITING", 5)
    monkeypatch.setattr(webhook, "LASTING_S", 0)
    receiver.answering.clear()
    hook.tell("deck", events("alarm"))
    hook.tell("deck", events(*["stream_silent", "stream_resumed"] * 20, "shaking"))
    receiver.answering.set()
    wait_for(lambda: "shaking" in receiver.kinds())
    assert (receiver.kinds()[0], len(receiver.kinds())) == ("alarm", 5)


@pytest.mark.parametrize(
    ("text", "mode", "message"),
    [
        (f"https://example.invalid/{SECRET}", 0o644, "chmod 600"),
        (f"http://example.invalid/{SECRET}", 0o600, "not encrypted"),
        (f"https://rig:{SECRET}/", 0o600, "one address"),
        (f"https://{SECRET}@a!b/ and more", 0o600, "one address"),
        (f"ftp://example.invalid/{SECRET}", 0o600, "one address"),
    ],
)
def test_an_unsafe_or_malformed_address_is_refused_unquoted(tmp_path, text, mode, message):
    (path := tmp_path / "url").write_text(text)
    path.chmod(mode)
    with pytest.raises(InputError, match=message) as refusal:
        load_credentials(Config(service={"webhook_file": path}))
    assert SECRET not in str(refusal.value)
