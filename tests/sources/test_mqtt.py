"""`send mqtt://` against a real mosquitto on loopback."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from paho.mqtt import publish

from daemon_process import wait_for
from modetrack_sources import Block, InputError, wire
from modetrack_sources.devices.messages import open_messages
from modetrack_sources.devices.mqtt import Credentials, mqtt_link
from recordings import NAMES, START_S, noise
from support import modetrack, program

PASSWORD = "p@ss/wörd#1"
SAMPLES = noise(300)
ROWS = SAMPLES.tolist()
DATES_S = START_S + np.arange(300) / 100


class Broker:
    """It has a plain port, one with TLS, and one that also wants a client's certificate."""

    def __init__(self, folder):
        self.folder, self.certificate = folder, folder / "certificate.pem"
        self.key, self.password = folder / "key.pem", folder / "password.txt"
        self.password.write_text(f"{PASSWORD}\r\n", "utf-8-sig")  # as Notepad saves it
        making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = ["-keyout", self.key, "-out", self.certificate]
        for command in (
            [program("openssl"), *making.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files],
            [program("mosquitto_passwd"), "-c", "-b", folder / "users", "rig", PASSWORD],
        ):
            subprocess.run(command, check=True, capture_output=True)
        with ExitStack() as held:
            free = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            self.ports = self.plain, self.tls, self.mutual = [s.getsockname()[1] for s in free]
        tls = f"certfile {self.certificate}\nkeyfile {self.key}\ncafile {self.certificate}"
        (folder / "mosquitto.conf").write_text(
            f"{'user root' * (os.geteuid() == 0)}\npassword_file {folder / 'users'}\n"
            f"log_dest none\nlistener {self.plain} 127.0.0.1\n"
            f"listener {self.tls} 127.0.0.1\n{tls}\n"
            f"listener {self.mutual} 127.0.0.1\n{tls}\nrequire_certificate true\n"
        )

    def start(self):
        self.process = subprocess.Popen(
            [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
        )

        def listens():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.mutual)) == 0

        wait_for(listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def publish(self, topic, payloads, retain=False):
        messages = [(topic, payload, 0, retain) for payload in payloads]
        user = {"username": "rig", "password": PASSWORD}
        publish.multiple(messages, "127.0.0.1", self.plain, auth=user)

    @contextmanager
    def sender(self, receiver, url, *flags):
        flags = *flags, "--password-file", self.password
        with receiver.sender(url, *flags, stderr=subprocess.PIPE) as process:
            assert "Subscribed" in process.stderr.readline()
            yield process


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    started = Broker(tmp_path_factory.mktemp("broker"))
    started.start()
    yield started
    started.kill()


def own(first, last, run="boot 1"):
    block = Block(SAMPLES[first:last], 100, NAMES, first, run, DATES_S[first], ("g", "g"))
    return wire.encode(wire.Message("rig", block))[1]


def objects(**more):
    return [dict(zip(NAMES, row, strict=True)) | more for row in ROWS]


def dated(form):
    return [{"ts": form(t)} | row for t, row in zip(DATES_S, objects(device="a"), strict=True)]


def tens(rows):
    return [rows[first : first + 10] for first in range(0, len(rows), 10)]


def dumped(values):
    return [json.dumps(value) for value in values]


def iso(time_s):
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds")


LINES = [f"{a},{b}" for a, b in ROWS]
FORMS = {  # the messages, the rate to give, and the names
    "a line each": (LINES, 100, ("ch1", "ch2")),
    "strings of C": ([f"{line}\r\n\0" for line in LINES], 100, ("ch1", "ch2")),
    "a header each time": (["\n".join(["left,right", *ten]) for ten in tens(LINES)], 100, NAMES),
    "a list each": (dumped(ROWS), 100, ("ch1", "ch2")),
    "lists of lists": (dumped(tens(ROWS)), 100, ("ch1", "ch2")),
    "an object each": (dumped(objects(ok=True)), 100, NAMES),
    "objects on lines": (["\n".join(ten) for ten in tens(dumped(objects()))], 100, NAMES),
    "nested objects": (dumped({"acc": row} for row in objects()), 100, ("acc.left", "acc.right")),
    "numbers as text": (dumped({"1": str(a), "2": str(b)} for a, b in ROWS), 100, ("1", "2")),
    "Unix milliseconds": (dumped(dated(lambda t: round(1000 * t))), None, NAMES),
    "ISO times": (dumped({"id": 7, "rows": ten} for ten in tens(dated(iso))), None, NAMES),
    "the wire format": ([own(first, first + 10) for first in range(0, 300, 10)], None, NAMES),
}


def blocks_of(messages, rate_hz):
    """Messages that come one at a time, until the link ends, as no real one does."""

    def received():
        for message in messages:
            yield from (message.encode() if isinstance(message, str) else message, b"")
        raise ConnectionError

    link = SimpleNamespace(name="The topic", breaks=0, received=received)
    blocks, notes = open_messages(link, rate_hz)
    found = []
    with pytest.raises(ConnectionError):
        found.extend(blocks)
    indices = np.concatenate([block.index + np.arange(len(block.samples)) for block in found])
    return found[0], np.concatenate([block.samples for block in found]), indices, notes


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_message_gives_the_samples(form):
    messages, rate_hz, names = FORMS[form]
    first, samples, indices, _ = blocks_of(messages, rate_hz)
    assert (first.channels, first.rate_hz) == (names, 100)
    np.testing.assert_array_equal(samples, SAMPLES)
    np.testing.assert_array_equal(indices, np.arange(300))
    if rate_hz is None:
        assert first.time_s == pytest.approx(START_S, abs=1e-4)


@pytest.mark.parametrize("form", ["a line each", "a list each", "Unix milliseconds"])
@pytest.mark.parametrize(
    "bad",
    ["{'left': 1", "[1, 2, 3]", "[" * 10**5, b"\xff\1", None, "1" * (8 << 20) + "1"],
    ids=lambda bad: repr(bad)[:12],
)
def test_a_bad_message_costs_only_itself(form, bad):
    messages, rate_hz, _ = FORMS[form]
    _, samples, indices, _ = blocks_of([*messages[:220], bad, *messages[221:]], rate_hz)
    np.testing.assert_array_equal(indices, np.r_[0:220, 221:300])
    np.testing.assert_array_equal(samples, SAMPLES[indices])


@pytest.mark.parametrize(
    ("message", "rate_hz", "said"),
    [
        ('{"x": [1, 2, 3]}', 100, "'x', which could be channels or samples"),
        ('{"state": "on"}', 100, "no numbers"),
        ('{"x": 1', 100, "broken JSON"),
        ('{"x": 1}', None, "--rate"),
        (b"\1\2\3\4", 100, "binary data"),
        (b"\x81\xa1v\2", None, "v is 2"),
        (own(0, 10), 100, "their own rate"),
    ],
)
def test_messages_that_cannot_be_used_say_why(message, rate_hz, said):
    with pytest.raises(InputError, match=said):
        blocks_of([message] * 30, rate_hz)


def test_a_restart_of_the_broker_leaves_a_gap_of_the_lost_rows(broker, receiver):
    messages = FORMS["Unix milliseconds"][0]
    broker.publish("site/deck", [json.dumps({"ts": 1, "left": 9, "right": 9})], retain=True)
    with broker.sender(receiver, f"mqtt://rig@127.0.0.1:{broker.plain}/site/deck") as process:
        broker.publish("site/deck", messages[:210])
        receiver.take(210)
        broker.kill()
        assert "is away" in process.stderr.readline()
        broker.start()
        assert any("is back" in line for line in process.stderr)
        broker.publish("site/deck", messages[230:])
        samples, indices = receiver.take(280)
        process.terminate()
        out = process.communicate()[0]
    assert "'site-deck'" in out and "280 samples sent, 20 missing" in out
    np.testing.assert_array_equal(indices, np.r_[0:210, 230:300])
    np.testing.assert_array_equal(samples, SAMPLES[indices])


def test_lines_come_over_tls_and_are_dated_by_their_arrival(broker, receiver):
    url, began_s = f"mqtts://rig@127.0.0.1:{broker.tls}/lines", time.time()
    with broker.sender(receiver, url, "--ca-file", broker.certificate, "--rate", 100):
        broker.publish("lines", LINES)
        np.testing.assert_array_equal(receiver.take(300)[0], SAMPLES)
    assert began_s - 3 < receiver.blocks[0].time_s < time.time()


def test_our_own_messages_keep_their_runs_with_a_clients_certificate(broker, receiver):
    flags = ["--ca-file", broker.certificate, "--client-cert", broker.certificate]
    url = f"mqtts://rig@127.0.0.1:{broker.mutual}/own"
    with broker.sender(receiver, url, *flags, "--client-key", broker.key):
        broker.publish("own", [own(0, 10), b"\x81", own(20, 30), own(0, 10, "boot 2")])
        samples, indices = receiver.take(30)
    np.testing.assert_array_equal(indices, np.r_[0:10, 20:30, 0:10])
    np.testing.assert_array_equal(samples, SAMPLES[indices])
    first, second, third = receiver.blocks
    assert first.run == second.run != third.run and first.units == ("g", "g")


def test_a_wrong_password_is_refused_and_not_shown(broker, tmp_path):
    url = f"mqtt://rig:hunter2@127.0.0.1:{broker.plain}/a"
    done = modetrack("send", url, "--to", f"ipc://{tmp_path}/unused")
    assert done.returncode == 2 and "the user and the password" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("url", "trusted", "said"),
    [
        ("mqtts://rig@127.0.0.1:{tls}/a", False, "not trusted.*--ca-file"),
        ("mqtts://rig@localhost:{tls}/a", True, "not trusted.*mismatch"),
        ("mqtts://rig@127.0.0.1:{mutual}/a", True, "--client-cert|certificate required"),
        ("mqtt://rig@127.0.0.1:{tls}/a", False, "mqtts://"),
        ("mqtt://rig@127.0.0.1:{plain}/a", True, "Certificates are for TLS"),
        ("mqtt://rig@127.0.0.1:{plain}/a/#", False, "wildcard"),
        ("mqtt://rig@127.0.0.1:{plain}", False, "/TOPIC"),
        ("mqtt://127.0.0.1:{plain}/a", False, "needs a user"),
    ],
)
def test_a_connection_that_cannot_be_made_says_why(broker, url, trusted, said):
    credentials = Credentials(broker.password, broker.certificate if trusted else None)
    with pytest.raises((InputError, ConnectionError), match=said):
        mqtt_link(url.format(**vars(broker)), credentials, print)
