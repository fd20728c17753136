"""The files in monitoring/, against real Prometheus and a real daemon."""

import json
import re
import shutil
import socket
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np
import pytest

from daemon_process import Daemon, wait_for
from modetrack_sources.simulated import ModalStructure
from support import ROOT, program

MONITORING = ROOT / "monitoring"
GRAFANA = json.loads((MONITORING / "grafana.json").read_text())
CONFIG = """
[service]
silent_after_s = 600
[defaults]
baseline_s = 120
modes = [{name = "first bending", near_hz = 5}]
"""


def promtool(*arguments, **options):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=MONITORING, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """It has seen a bridge with a thermometer lose a tenth of its first frequency."""
    structure = ModalStructure([lambda t: np.where(t < 200, 5.0, 4.5), 11.0], channels=3)
    record = structure.record(300)
    samples = np.c_[record.samples, 20 + np.sin(record.time_s / 7)]
    with Daemon(tmp_path_factory.mktemp("daemon"), CONFIG) as running:
        channels = [*record.channels, "temperature"]
        with running.publisher("deck", rate_hz=50, channels=channels) as publisher:
            publisher.send(samples)
        yield running


@pytest.fixture(scope="module")
def prometheus(daemon, tmp_path_factory):
    """Gives a function that asks Prometheus, run on the shipped settings at a quicker pace."""
    folder = tmp_path_factory.mktemp("prometheus")
    shutil.copy(MONITORING / "rules.yml", folder)
    settings = (MONITORING / "prometheus.yml").read_text().replace("15s", "1s")
    (folder / "prometheus.yml").write_text(settings.replace("127.0.0.1:9555", daemon.url[7:]))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "{}:{}".format(*probe.getsockname())

    def ask(path, **query):
        connection = HTTPConnection(address)
        connection.request("GET", f"/api/v1/{path}?{urlencode(query)}")
        answer = json.load(connection.getresponse())
        connection.close()
        assert answer["status"] == "success", answer
        return answer["data"]

    log = folder / "log"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append(f"--web.listen-address={address}")
    with log.open("w") as file, subprocess.Popen(command, cwd=folder, stderr=file) as process:
        try:
            wait_for(lambda: "ready to receive web requests" in log.read_text())
            wait_for(lambda: ask("query", query="rate(modetrack_samples_total[1m])")["result"])
            yield ask
        finally:
            process.kill()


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


def test_a_shifted_frequency_fires_an_alert_that_names_the_mode(prometheus):
    def summaries():
        alerts = prometheus("alerts")["alerts"]
        return {alert["annotations"]["summary"] for alert in alerts if alert["state"] == "firing"}

    wait_for(lambda: "deck: the frequency of first bending has shifted" in summaries())
