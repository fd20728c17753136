"""The files in monitoring/, against real Prometheus, Alertmanager, mail server and daemon."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np
import pytest
from aiosmtpd.controller import Controller

from daemon_process import Daemon, wait_for
from modetrack_sources.files import open_recording
from modetrack_sources.simulated import ModalStructure
from support import ROOT, program
from webhook_receiver import SECRET, Receiver

MONITORING = ROOT / "monitoring"
GRAFANA = json.loads((MONITORING / "grafana.json").read_text())
CONFIG = """
[service]
silent_after_s = 600
webhook_file = "webhook_url"
[defaults]
baseline_s = 120
modes = [{name = "first bending", near_hz = 5}]
"""


def promtool(*arguments, **options):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=MONITORING, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return "{}:{}".format(*probe.getsockname())


@contextmanager
def serving(command, folder, ready):
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen(command, cwd=folder, stderr=file) as process:
        try:
            wait_for(lambda: ready in log.read_text())
            yield
        finally:
            process.kill()


class Mailbox(list):
    async def handle_DATA(self, _server, _session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        self.append((*envelope.rcpt_tos, mail["Subject"], mail.get_body().get_content()))
        return "250 OK"


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        server.answering.clear()
        yield server


@pytest.fixture(scope="module")
def alertmanager(tmp_path_factory):
    """Gives its address and the mail that it sends, on the shipped settings at a quicker pace."""
    folder, mailbox = tmp_path_factory.mktemp("alertmanager"), Mailbox()
    address, smtp = free_address(), free_address()
    settings = (MONITORING / "alertmanager.yml").read_text().replace("localhost:25", smtp)
    (folder / "settings.yml").write_text(re.sub(r"group_wait: \w+", "group_wait: 1s", settings))
    command = [program("prometheus-alertmanager"), "--config.file=settings.yml"]
    command += [
        "--storage.path=data",
        "--cluster.listen-address=",
        f"--web.listen-address={address}",
    ]
    mail_server = Controller(mailbox, "127.0.0.1", int(smtp.partition(":")[2]))
    mail_server.start()
    try:
        with serving(command, folder, "Listening on"):
            yield address, mailbox
    finally:
        mail_server.stop()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, receiver):
    """It has seen a bridge with a thermometer lose a tenth of its first frequency.

    All that while, its webhook's server gave no answer.
    """
    folder = tmp_path_factory.mktemp("daemon")
    (folder / "webhook_url").touch(0o600)
    (folder / "webhook_url").write_text(receiver.url + "\n")
    structure = ModalStructure([lambda t: np.where(t < 200, 5.0, 4.5), 11.0], channels=3)
    record = structure.record(300)
    samples = np.c_[record.samples, 20 + np.sin(record.time_s / 7)]
    with Daemon(folder, CONFIG) as running:
        channels = [*record.channels, "temperature"]
        with running.publisher("deck", rate_hz=50, channels=channels) as publisher:
            publisher.send(samples)
        assert not receiver.posts
        receiver.statuses.append(503)
        receiver.answering.set()
        yield running


@pytest.fixture(scope="module")
def prometheus(daemon, alertmanager, tmp_path_factory):
    """Gives a function that asks Prometheus, run on the shipped settings at a quicker pace."""
    folder = tmp_path_factory.mktemp("prometheus")
    shutil.copy(MONITORING / "rules.yml", folder)
    settings = (MONITORING / "prometheus.yml").read_text().replace("15s", "1s")
    settings = settings.replace("127.0.0.1:9093", alertmanager[0])
    (folder / "prometheus.yml").write_text(settings.replace("127.0.0.1:9555", daemon.url[7:]))
    address = free_address()

    def ask(path, **query):
        connection = HTTPConnection(address)
        connection.request("GET", f"/api/v1/{path}?{urlencode(query)}")
        answer = json.load(connection.getresponse())
        connection.close()
        assert answer["status"] == "success", answer
        return answer["data"]

    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address={address}", "--rules.alert.resend-delay=1s"]
    with serving(command, folder, "ready to receive web requests"):
        wait_for(lambda: ask("query", query="rate(modetrack_samples_total[1m])")["result"])
        yield ask


def test_promtool_accepts_the_settings_and_the_rules_pass_their_unit_tests():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "rules_test.yml")
    rules, tests = ((MONITORING / name).read_text() for name in ("rules.yml", "rules_test.yml"))
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tests))


def test_promtool_accepts_the_metrics(daemon):
    assert daemon.metric("frequency_hertz")
    assert daemon.metric("mode_amplitude") > 0
    assert daemon.metric("mode_held") == 0
    promtool("check", "metrics", input=daemon.get("/metrics")[1])


def test_every_metric_in_the_rules_is_one_that_the_daemon_serves(prometheus):
    used = set(re.findall(r"modetrack_\w+", (MONITORING / "rules.yml").read_text()))
    assert used - set(prometheus("label/__name__/values")) == set()


def test_every_query_of_the_grafana_dashboard_returns_data(prometheus):
    def answer(query):
        query = re.sub(r"\$(instance|stream)", ".*", query).replace("$__rate_interval", "1m")
        return prometheus("query", query=query)["result"]

    queries = [target["expr"] for panel in GRAFANA["panels"] for target in panel["targets"]]
    assert queries
    assert [query for query in queries if not answer(query)] == []
    for variable in GRAFANA["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert answer(selector)[0]["metric"][label]


def test_a_shifted_frequency_reaches_the_engineers_by_mail_with_its_name(prometheus, alertmanager):
    def told():
        wanted = "deck: the frequency of first bending has shifted, since 20"
        return [mail[:2] for mail in alertmanager[1] if wanted in mail[2]]

    assert wait_for(told)[0] == ("engineers@localhost", "deck has changed")


def test_a_silence_reaches_the_operators_and_hides_its_effects_but_no_alarm(alertmanager):
    address, mailbox = alertmanager
    alerts = [
        {
            "labels": {"alertname": f"Modetrack{name}", "instance": "pier", "stream": stream},
            "annotations": {"summary": f"{stream} {name}"},
        }
        for stream, name in [
            *(("mast", name) for name in ("StreamSilent", "SamplesLost", "PredictionError")),
            ("roof", "SamplesLost"),
        ]
    ]
    connection = HTTPConnection(address)
    headers = {"Content-Type": "application/json"}
    connection.request("POST", "/api/v2/alerts", json.dumps(alerts), headers)
    assert connection.getresponse().status == 200
    connection.close()

    def told():
        lines = {(to, line) for to, _, text in mailbox for line in text.splitlines()}
        return {(to, line.split(",")[0]) for to, line in lines if line.startswith(("mast", "roof"))}

    wait_for(lambda: len(told()) >= 3)
    assert told() == {
        ("operators@localhost", "mast StreamSilent"),
        ("operators@localhost", "roof SamplesLost"),
        ("engineers@localhost", "mast PredictionError"),
    }


def test_the_alarm_reaches_the_webhook_once_it_answers(daemon, receiver):
    post = wait_for(lambda: [p for p in receiver.posts if p["kind"] == "alarm" and p["mode"]])[0]
    assert post["text"].startswith("deck: alarm: first bending")
    assert daemon.metric("webhook_posts_total", outcome="retried") >= 1
    assert daemon.logged("webhook_retried")
    assert SECRET not in repr(daemon.logged()) + daemon.get("/metrics")[1]


def test_the_samples_around_the_alarm_are_recorded_by_default(daemon):
    (path,) = daemon.state.glob("recordings/deck/*.tdms")
    assert sum(len(block.samples) for block in open_recording(path).blocks()) == 300 * 50
