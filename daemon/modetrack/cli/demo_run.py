"""The demo is an ordinary user of the daemon: it starts one, sends samples and reads results."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgpack
import zmq
from rich.console import Console
from rich.live import Live

from modetrack.cli.demo_view import DemoView
from modetrack.service.server import bind_http
from modetrack.service.systemd import handle
from modetrack_sources.addresses import is_local
from modetrack_sources.errors import InputError
from modetrack_sources.publisher import Publisher

STREAM = "beam"
TRAVEL_S = 20.0
BLOCK_SAMPLES = 16
ANY_PORT = "127.0.0.1:0"
REDRAW_S, PLAIN_LINE_S = 0.2, 2.0
SETTINGS = """
[defaults]
max_lag_s = 2
modes = [
    { name = "bending 1", near_hz = 5.2 },
    { name = "bending 2", near_hz = 22 },
    { name = "bending 3", near_hz = 51 },
    { name = "bending 4", near_hz = 92 },
]
"""


def run_demo(*, duration_s: float | None, speed: float, http: str) -> None:
    if not is_local(http):
        raise InputError(f"{http} is open to other computers. Give the demo a loopback address.")
    handle(signal.default_int_handler, "SIGTERM", "SIGHUP", "SIGBREAK")  # to take the daemon along
    console = Console(highlight=False, markup=False, soft_wrap=True)
    console.print("Starting the daemon. Its first start compiles for up to a minute.")
    with suppress(KeyboardInterrupt), _daemon(_free_or_any(http)) as addresses:
        console.print(f"Dashboard: {addresses['dashboard']}")
        console.print(f"Results:   {addresses['publish']}")
        console.print(
            "A 5 kg mass slides to and fro on a steel beam with 15 sensors. Ctrl-C ends it.\n"
        )
        views = _play(addresses, duration_s, speed)
        if console.is_terminal:
            with Live(console=console, auto_refresh=False) as live:
                for view in _every(REDRAW_S * speed, views):
                    live.update(view.table(), refresh=True)
        else:
            for view in _every(PLAIN_LINE_S, views):
                console.print(view.line())


def _free_or_any(http: str) -> str:
    try:
        bind_http(http).close()
    except OSError:
        return ANY_PORT
    return http


@contextmanager
def _daemon(http: str) -> Iterator[dict[str, str]]:
    """Run a daemon with a state folder of its own, and give the addresses that it logs."""
    with tempfile.TemporaryDirectory(prefix="modetrack-demo-") as folder:
        log, settings = Path(folder, "log"), Path(folder, "config.toml")
        settings.write_text(SETTINGS)
        command = [sys.executable, "-m", "modetrack.cli.demo_child", "run"]
        command += ["--listen", f"tcp://{ANY_PORT}", "--publish", f"tcp://{ANY_PORT}"]
        command += ["--http", http, "--state", f"{folder}/state", "--config", str(settings)]
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors, cwd=folder) as daemon,
        ):
            try:
                while not (ready := _ready_entries(log)):
                    if daemon.poll() is not None:
                        raise OSError(f"The daemon did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                yield ready[0]
            finally:
                daemon.terminate()


def _ready_entries(log: Path) -> list[dict[str, str]]:
    *lines, _unfinished = log.read_text().split("\n")
    return [json.loads(line) for line in lines if '"event": "ready"' in line]


def _play(addresses: dict[str, str], duration_s: float | None, speed: float) -> Iterator[DemoView]:
    """Send the beam's samples at their pace, and give the view after each block."""
    from modetrack_sources.simulated import MovingMassBeam  # loads numba, so not before the banner

    beam = MovingMassBeam(TRAVEL_S)
    with zmq.Context() as context, context.socket(zmq.SUB) as results:
        results.linger = 0
        results.connect(addresses["publish"])
        for topic in ("modes/", "errors/"):
            results.subscribe(topic)
        view, began_s = DemoView(beam.frequency_hz, time.time()), time.monotonic()

        def read_until(deadline_s: float) -> None:
            while results.poll(max(0, round(1000 * (deadline_s - time.monotonic())))):
                view.take(msgpack.unpackb(results.recv_multipart()[1]))

        with Publisher(
            STREAM,
            rate_hz=beam.rate_hz,
            channels=beam.channels,
            units=["m/s²"] * len(beam.channels),
            endpoint=addresses["listen"],
            lossless=True,
        ) as publisher:
            for block in beam.blocks(BLOCK_SAMPLES, duration_s):
                read_until(began_s + (block.index + len(block.samples)) / beam.rate_hz / speed)
                publisher.send(block.samples, time_s=view.origin_s + block.index / beam.rate_hz)
                yield view
        read_until(time.monotonic() + REDRAW_S)
        yield view


def _every(period_s: float, views: Iterator[DemoView]) -> Iterator[DemoView]:
    due_s = period_s
    for view in views:
        if view.elapsed_s >= due_s:
            due_s = period_s * (1 + view.elapsed_s // period_s)
            yield view
