"""A real `modetrack run` process on free loopback ports, for tests and benchmarks.

with Daemon(tmp_path, config="[defaults]\\nband_hz = [1, 20]") as daemon:
    reader = daemon.subscribe("modes/")
    with daemon.publisher("bridge", rate_hz=50, channels=["a1"]) as publisher:
        publisher.send(samples)
    assert daemon.metric("samples_total", stream="bridge") == len(samples)
"""

import json
import os
import signal
import subprocess
import time
import urllib.error
import urllib.request

import msgpack
import zmq
from prometheus_client.parser import text_string_to_metric_families

from modetrack.results import Modes
from modetrack_sources import Publisher
from support import MODETRACK

PATIENCE_S = 60  # only a failing test waits this long
START_PATIENCE_S = 600  # a first start compiles


def wait_for(condition, timeout_s=PATIENCE_S):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout_s} s"
        time.sleep(0.02)
    return value


class Daemon:
    """After `kill` or `stop`, `start` brings it back on the same ports and state folder."""

    def __init__(self, folder, config="", *, flags=(), env=None, prefix=()):
        self.state, self.config = folder / "state", folder / "config.toml"
        self.config.write_text(config)
        self.listen = self.publish = "tcp://127.0.0.1:0"
        self.url = "http://127.0.0.1:0"  # without a closing slash
        self.token = None
        self.context = zmq.Context()
        self._log = folder / "daemon.log"
        self._flags, self._env, self._prefix = flags, env or {}, prefix
        self._sockets = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.context.destroy(linger=0)

    def start(self):
        command = [*self._prefix, MODETRACK, "run", "--config", self.config, "--state", self.state]
        command += ["--listen", self.listen, "--publish", self.publish]
        command += ["--http", self.url.removeprefix("http://"), *self._flags]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                map(str, command), stderr=log, env=os.environ | self._env
            )
        try:
            (ready,) = self.wait_for(lambda: self.logged("ready"), START_PATIENCE_S)
        except BaseException:
            self.kill()
            raise
        self.listen, self.publish = ready["listen"], ready["publish"]
        self.url = ready["dashboard"].removesuffix("/")

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self, config):
        """Write new settings, send SIGHUP, and return the log entry that answers it."""
        answered = len(self.logged("reloaded", "reload_refused"))
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        return self.wait_for(lambda: self.logged("reloaded", "reload_refused")[answered:])[0]

    def wait_for(self, condition, timeout_s=PATIENCE_S):
        def checked():
            assert self.process.poll() is None, f"the daemon ended:\n{self._log.read_text()}"
            return condition()

        return wait_for(checked, timeout_s)

    def wait_for_samples(self, count):
        """Wait, for as long as the count still rises, until all streams add up to `count`."""
        while (seen := self.metric("samples_total") or 0) < count:
            time.sleep(0.1)
            self.wait_for(lambda: (self.metric("samples_total") or 0) > seen)

    def logged(self, *events):
        """This run's log entries of these events, or all of them."""
        *lines, _unfinished = self._log.read_text().split("\n")
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if not events or entry["event"] in events]

    def get(self, path, **headers):
        """The status and the text of a page."""
        if self.token:
            headers.setdefault("Authorization", f"Bearer {self.token}")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(self.url + path, headers=headers)
        try:
            with opener.open(request, timeout=PATIENCE_S) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def samples(self, name, /, **labels):
        """The samples of a metric, named with or without its prefix, that have these labels."""
        names = (name, f"modetrack_{name}")
        lines = [line for line in self.get("/metrics")[1].split("\n") if line.startswith(names)]
        return [
            sample
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name in names and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, /, **labels):
        """The sum of those samples, or None if there are none."""
        found = self.samples(name, **labels)
        return sum(sample.value for sample in found) if found else None

    def publisher(self, stream, *, lossless=True, **options):
        """When a lossless publisher has closed, the daemon has processed and stored it all."""
        options = {"endpoint": self.listen, "timeout_s": PATIENCE_S} | options
        return Publisher(stream, lossless=lossless, **options)

    def socket(self, kind):
        self._sockets.append(made := self.context.socket(kind))
        return made

    def sender(self):
        """A plain ZeroMQ socket that the daemon is listening to. It blocks rather than drop."""
        sender = self.socket(zmq.XPUB)
        sender.xpub_nodrop, sender.rcvtimeo = True, 1000 * PATIENCE_S
        sender.connect(self.listen)
        sender.recv()
        return sender

    def subscribe(self, *topics, **options):
        """A `Reader` whose subscriptions have reached the daemon. Options are the socket's."""
        socket = self.socket(zmq.SUB)
        for name, value in ({"rcvhwm": 0} | options).items():
            setattr(socket, name, value)
        before = self.metric("subscriptions")
        socket.connect(self.publish)
        # Subscriptions travel in sorted order, so once this new one is counted, all are there.
        for topic in (*(topics or [""]), f"~{len(self._sockets)}"):
            socket.subscribe(topic)
        self.wait_for(lambda: self.metric("subscriptions") > before)
        return Reader(socket)


class Reader:
    """A plain pyzmq client that keeps every result it is sent."""

    def __init__(self, socket):
        self.socket, self._received = socket, []

    def read(self, prefix=""):
        """The maps so far whose topic starts with `prefix`."""
        while self.socket.poll(0):
            topic, payload = self.socket.recv_multipart()
            self._received.append((topic.decode(), msgpack.unpackb(payload)))
        return [fields for topic, fields in self._received if topic.startswith(prefix)]

    def events(self, stream, *kinds):
        return [event for event in self.read(f"events/{stream}/") if event["kind"] in kinds]


def issued(results):
    """A pipeline's mode values as rows: settled or not, identity, frequency, spread, damping."""
    return [
        (r.kind == "settled", m.mode, m.frequency_hz, m.frequency_std_hz, m.damping_ratio)
        for r in results
        if isinstance(r, Modes)
        for m in r.modes
    ]


def received(reader, stream):
    """The same rows, from what a reader was sent."""
    keys = ("mode", "frequency_hz", "frequency_std_hz", "damping_ratio")
    return [
        (result["kind"] == "settled", *(mode[key] for key in keys))
        for result in reader.read(f"modes/{stream}/")
        for mode in result["modes"]
    ]
