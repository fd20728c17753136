"""Days of a ten-mode bridge through a real daemon, at full speed, with an accident each half hour.

    python benchmarks/soak.py [--days 7]

It prints seven equal periods. One mode is damaged at the start of the second. The daemon is killed
only in the first two and at the end, so that a leak has five periods in which to show. It exits 1
unless all the checks that it prints hold. Their limits are for periods of a day: in shorter ones,
caches still fill and means scatter.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import cycle
from pathlib import Path

import msgpack
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from accidents import EPOCH_S, Logger
from daemon_process import Daemon
from malformed import malformed
from modetrack.cli.terminal import print_table
from modetrack_sources import wire
from modetrack_sources.simulated import ModalStructure

HEALTHY_HZ = (1.1, 1.8, 2.9, 4.4, 5.6, 7.1, 9.3, 12.6, 14.8, 18.0)
DAMAGED, LOSS = 3, 0.04
CHANNELS, RATE_HZ, BLOCK = 12, 50, 500
PERIODS, KILLING_PERIODS = 7, 2
ACCIDENT_EVERY = 180  # blocks
AHEAD_BLOCKS = 100  # so that the daemon's queue, which is bounded, does not count as growth
MEMORY_GROWTH, DRIFT = 0.10, 0.002
ACCIDENTS = ("reload", "kill", "fail_writes", "rubbish", *Logger.ACCIDENTS)
UNUSED = ("duplicate_samples", "late_samples", "refused_samples")
SETTINGS = "[service]\nhistory_mb = 200\n"  # so that the cap is at work too


class Soak:
    def __init__(self, daemon, period_s, seed):
        frequencies = list(HEALTHY_HZ)
        frequencies[DAMAGED] = lambda time_s: HEALTHY_HZ[DAMAGED] * (1 - LOSS * (time_s > period_s))
        structure = ModalStructure(frequencies, channels=CHANNELS, rate_hz=RATE_HZ, seed=seed)
        self.daemon, self.logger = daemon, Logger(structure, BLOCK, seed)
        self.events, self.befallen = [], Counter()
        self.lost_at_kills, self.alarms_outlasted_kills = 0, True
        self._earlier = Counter()  # the metrics of the daemon's earlier lives
        self._reader, self._sender = daemon.subscribe("modes/", "events/").socket, daemon.sender()
        self._accidents = cycle(ACCIDENTS)
        self._send(10)

    def period(self, until_s, *, kills):
        """Returns the median memory, and each identity's mean settled frequency."""
        sums, memory = defaultdict(lambda: np.zeros(2)), []
        while (left := int((EPOCH_S + until_s - self.logger.now_s) / self.logger.block_s)) > 0:
            accident = next(name for name in self._accidents if kills or name != "kill")
            self.befallen[accident] += 1
            getattr(self.logger if accident in Logger.ACCIDENTS else self, accident)()
            self._send(max(min(left, ACCIDENT_EVERY), 20))
            self.wait(behind=AHEAD_BLOCKS * BLOCK)
            self._limit_files(resource.RLIM_INFINITY)
            memory.append(self.daemon.metric("process_resident_memory_bytes") / 1e6)
            while self._reader.poll(0):
                result = msgpack.unpackb(self._reader.recv_multipart()[1])
                if "modes" not in result:
                    self.events.append(result)
                for mode in result["modes"] if result["kind"] == "settled" else ():
                    sums[mode["mode"]] += mode["frequency_hz"], 1
        return np.median(memory), sums

    def reload(self):
        self.daemon.reload(f"{SETTINGS}[defaults]\nmax_lag_s = {60 + self.befallen['reload'] % 2}")

    def kill(self):
        self.wait()
        alarms = self.alarms()
        for name in ("samples", "lost_samples", "stream_errors", *UNUSED):
            self._earlier[name] = self.total(name)
        self.daemon.kill()
        self.daemon.start()
        self.alarms_outlasted_kills &= self.alarms() == alarms
        self._send(20)
        self.wait()
        self.lost_at_kills += self.daemon.metric("lost_samples_total")

    def fail_writes(self):
        self._limit_files(0)

    def rubbish(self):
        for frames in malformed(100, seed=self.befallen["rubbish"]):
            self._sender.send_multipart(frames)

    def alarms(self):
        listed = json.loads(self.daemon.get("/api/latest?stream=bridge")[1])["alarms"]
        return {alarm["mode"]: alarm["time_s"] for alarm in listed if alarm["mode"]}

    def total(self, name):
        return self._earlier[name] + (self.daemon.metric(f"{name}_total", stream="bridge") or 0)

    def wait(self, behind=0):
        """For as long as the count still rises, until all but `behind` samples are counted."""

        def counted():
            return sum(map(self.total, ("samples", *UNUSED)))

        while (seen := counted()) < self.logger.due["offered"] - behind:
            time.sleep(0.2)
            self.daemon.wait_for(lambda: counted() > seen)

    def _send(self, ticks):
        for _ in range(ticks):
            for block in self.logger.tick():
                message = wire.Message("bridge", block, lossless=True)
                self._sender.send_multipart(wire.encode(message))

    def _limit_files(self, size):
        limits = size, resource.RLIM_INFINITY
        resource.prlimit(self.daemon.process.pid, resource.RLIMIT_FSIZE, limits)


def run(daemon, days, seed):
    period_s, began_s = days * 86400 / PERIODS, time.monotonic()
    soak, rows, memory, biases = Soak(daemon, period_s, seed), [], [], []
    identities, damaged = set(), set()
    for period in range(PERIODS):
        megabytes, sums = soak.period((period + 1) * period_s, kills=period < KILLING_PERIODS)
        truth_hz = soak.logger.structure.frequency_hz((period + 0.5) * period_s)[0]
        numbers, found_hz = list(sums), np.array([total / count for total, count in sums.values()])
        nearest = np.abs(found_hz[:, None] - truth_hz).argmin(axis=0)
        identities |= sums.keys()
        damaged.add(numbers[nearest[DAMAGED]])
        memory.append(megabytes)
        biases.append(found_hz[nearest] / truth_hz - 1)
        history, worst = daemon.metric("history_bytes") / 1e6, np.abs(biases[-1]).max()
        rows.append([period + 1, f"{megabytes:.0f}", f"{history:.0f}", len(identities)])
        rows[-1] += [f"{worst:.2%}", len(soak.alarms())]
        print(f"Period {period + 1} ended after {time.monotonic() - began_s:.0f} s", flush=True)
    soak.kill()
    headings = ["Period", "Memory, MB", "History, MB", "Identities", "Worst error", "Alarms"]
    print_table(headings, rows)
    print(f"{days:g} days at {days * 86400 / (time.monotonic() - began_s):.0f} times real time")
    print("Accidents:", dict(soak.befallen))
    print("Events:", dict(Counter(event["kind"] for event in soak.events)))

    raised = [e for e in soak.events if e["kind"] == "alarm" and e["mode"]]
    false = {e["detail"] for e in raised if e["mode"] not in damaged}
    first = {e["mode"]: e["time_s"] for e in raised[::-1] if e["mode"] in damaged}
    growth, drift = memory[-1] / memory[KILLING_PERIODS] - 1, np.abs(biases[-1] - biases[0]).max()
    due, unused = soak.logger.due, sum(map(soak.total, UNUSED))
    lost = soak.total("lost_samples") - soak.lost_at_kills
    return {
        f"memory changed by {growth:+.1%} since the last kill": growth < MEMORY_GROWTH,
        f"the errors of the frequencies changed by at most {drift:.2%}": drift < DRIFT,
        f"{len(identities)} identities for {len(HEALTHY_HZ)} modes": (
            len(identities) == len(HEALTHY_HZ)
        ),
        f"{len(false)} false alarms on modes: {sorted(false)[:3]}": not false,
        "the damaged mode is still in alarm, with its first time": (
            bool(first) and soak.alarms().items() >= first.items()
        ),
        "each kill left the alarms as they were": soak.alarms_outlasted_kills,
        f"{due['offered']} samples came, and each was counted once": (
            soak.total("samples") + unused == due["offered"]
        ),
        f"{unused:.0f} of them were not used, as due": unused == due["duplicate"] + due["refused"],
        f"{lost:.0f} were lost, as due, and {soak.lost_at_kills:.0f} more at kills": (
            lost == due["lost"]
        ),
        "the pipeline never failed": soak.total("stream_errors") == 0,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder), SETTINGS) as daemon:
        checks = run(daemon, arguments.days, arguments.seed)
    for finding, passed in checks.items():
        print("ok    " if passed else "FAILED", finding)
    sys.exit(0 if all(checks.values()) else 1)


if __name__ == "__main__":
    main()
