"""Load a real daemon, on one core, with live senders, a reader, a scraper and the history on.

    python benchmarks/daemon_load.py [--seconds 30] [CASE ...]

Each case first plays a lead-in at full speed, in which modes are found and predictors learned.
The figures are for the paced part that follows. "Times real time" is signal per second of the
daemon's CPU, all threads. Latency runs from just before `send` to the reader's receipt of the first
result that the block caused.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import msgpack
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from daemon_process import Daemon
from modetrack.cli.terminal import print_table
from modetrack_sources.simulated import ModalStructure, MovingMassBeam, Structure

EPOCH_S = 1.8e9
DASHBOARD_PAGES = ("/api/streams", "/api/latest?stream=s0", "/api/history?stream=s0&span=300")
DISTINCT = 8  # records; further streams repeat them, each from another point


@dataclass(frozen=True)
class Case:
    structure: Callable[[int], Structure]  # from a seed
    block: int
    lead_in: int = 24_000  # samples
    streams: int = 1
    speed: float = 1.0
    flags: tuple[str, ...] = ()
    watched: bool = False  # by a dashboard


def wide(seed):
    return ModalStructure((11, 34, 68, 112, 170, 236), channels=64, rate_hz=1024, seed=seed)


BEAM = Case(lambda seed: MovingMassBeam(seed=seed), block=8, flags=("--max-lag", "2"))
BRIDGES = Case(lambda seed: ModalStructure(seed=seed), block=25, lead_in=6000, watched=True)
CASES = {
    "beam": BEAM,
    "beam-watched": replace(BEAM, watched=True),
    "one-sample": Case(lambda s: ModalStructure((35, 120, 310), rate_hz=2000, seed=s), block=1),
    "64-channels": Case(wide, block=128, speed=10),
    "20-streams": replace(BRIDGES, streams=20),
    "200-streams": replace(BRIDGES, streams=200),
}
HEADINGS = ["Case", "Core used", "Times real time", "Lost", "Worst lag, s", "Slowdown"]
HEADINGS += ["p50, ms", "p99, ms", "Peak MB", "Modes", "Stop, s"]


def watch(daemon, done, worst, dashboard):
    """Ask for what a dashboard asks for every second or two, and Prometheus every five."""
    second = 0
    while not done.wait(1):
        second += 1
        for page in DASHBOARD_PAGES[: 3 if second % 2 else 2] if dashboard else ():
            daemon.get(page)
        if second % 5 == 0:
            note_worst(daemon, worst)


def note_worst(daemon, worst):
    for line in daemon.get("/metrics")[1].splitlines():
        if (name := line.partition("{")[0]) in worst:
            worst[name] = max(worst[name], float(line.rpartition(" ")[2]))


def play(case, publishers, records, rate_hz, socket):
    """Send the paced part, with the streams' blocks evenly staggered. Returns the latencies."""
    sent_s, latencies_s = {}, []
    interval_s = case.block / rate_hz / case.speed / case.streams

    def read_until(deadline_s):
        while socket.poll(max(0, int(1000 * (deadline_s - time.perf_counter())))):
            topic, payload = socket.recv_multipart()
            now_s = time.perf_counter()
            newest = round((msgpack.unpackb(payload)["issued_s"] - EPOCH_S) * rate_hz)
            cause = topic.split(b"/")[1].decode(), (newest - case.lead_in) // case.block
            if cause in sent_s:
                latencies_s.append(now_s - sent_s.pop(cause))
        time.sleep(max(0.0, deadline_s - time.perf_counter()))

    due_s = time.perf_counter()
    for number, start in enumerate(range(case.lead_in, len(records[0]), case.block)):
        for publisher, samples in zip(publishers, records, strict=True):
            sent_s[publisher.stream, number] = time.perf_counter()
            publisher.send(samples[start : start + case.block], time_s=EPOCH_S + start / rate_hz)
            read_until(due_s := due_s + interval_s)
    return latencies_s


def measure(case, seconds, folder):
    structures = [case.structure(seed) for seed in range(min(case.streams, DISTINCT))]
    rate_hz, channels = structures[0].rate_hz, structures[0].channels
    length = case.lead_in + round(seconds * case.speed * rate_hz)
    pool = [structure.read(length + case.streams).samples for structure in structures]
    records = [pool[n % DISTINCT][n : n + length] for n in range(case.streams)]
    one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    settings = "[service]\nsilent_after_s = 3600"
    with (
        Daemon(folder, settings, flags=case.flags, prefix=one_core) as daemon,
        ExitStack() as stack,
    ):
        form = {"rate_hz": rate_hz, "channels": channels, "lossless": False}
        publishers = [
            stack.enter_context(daemon.publisher(f"s{n}", **form)) for n in range(case.streams)
        ]
        for n, (publisher, samples) in enumerate(zip(publishers, records, strict=True)):
            publisher.send(samples[: case.lead_in], time_s=EPOCH_S)
            if n % 5 == 4 or n == case.streams - 1:
                daemon.wait_for_samples((n + 1) * case.lead_in)
        reader = daemon.subscribe("modes/", "errors/")
        time.sleep(6)  # the lead-in's results reach the history

        done, worst = threading.Event(), {"modetrack_lag_seconds": 0, "modetrack_slowdown_ratio": 1}
        (
            watcher := threading.Thread(target=watch, args=(daemon, done, worst, case.watched))
        ).start()
        cpu_s, began_s = daemon.metric("process_cpu_seconds_total"), time.monotonic()
        latencies_s = play(case, publishers, records, rate_hz, reader.socket)
        done.set()
        watcher.join()
        note_worst(daemon, worst)
        dropped = sum(publisher.dropped_samples for publisher in publishers)
        daemon.wait_for_samples(case.streams * length - dropped)
        cpu_s = daemon.metric("process_cpu_seconds_total") - cpu_s
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        row = [
            f"{cpu_s / (time.monotonic() - began_s):.0%}",
            f"{seconds * case.speed / cpu_s:.1f}",
            f"{dropped + daemon.metric('dropped_samples_total'):.0f}",
            f"{worst['modetrack_lag_seconds']:.2f}",
            f"{worst['modetrack_slowdown_ratio']:.0f}",
            *(f"{1000 * value:.1f}" for value in np.percentile(latencies_s, [50, 99])),
            int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10**6,
            len(daemon.samples("frequency_hertz")),
        ]
        began_s = time.monotonic()
        assert daemon.stop() == 0
        row.append(f"{time.monotonic() - began_s:.1f}")
        daemon.start()  # or each sender would wait for it before closing
        return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=30, help="of paced sending for each case")
    arguments, rows = parser.parse_args(), []
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append([name, *measure(CASES[name], arguments.seconds, Path(folder))])
    print_table(HEADINGS, rows)


if __name__ == "__main__":
    main()
