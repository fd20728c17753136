"""Time modetrack beside its peers on the moving-mass beam, in CPU time on one thread.

python benchmarks/peers.py [--seconds S] [--rounds N] [--peers-python PATH]
"""

import argparse
import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

from modetrack import Pipeline
from modetrack.fstar.bases import polynomial
from modetrack.fstar.batch import regression, ridge_primal
from modetrack.modal.poles import frozen_poles
from modetrack.results import Modes
from modetrack_sources.simulated import MovingMassBeam, Record

HERE = Path(__file__).resolve().parent
ENVIRONMENT = os.environ | {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "PYOMA_LOG_LEVEL": "ERROR",
    "TQDM_DISABLE": "1",
}
UPDATES_PER_S = 8  # what the peers are asked for
SCORED_S = (10, 30)  # one pass each way; a peer's cost per update does not depend on the length
SLOW_UPDATES = 12  # for the peers that are too slow for all of them
MAX_LAG_S, MISSED = 2, 0.2
RIDGE_WINDOW, RIDGE_ORDER, RIDGE_FUNCTIONS = 8192, 4, 3


@dataclass(frozen=True)
class Measured:
    name: str
    cost: float  # CPU seconds for each second of data
    error: float
    values_per_s: float = UPDATES_PER_S


def due_samples(record: Record, count: int | None = None) -> np.ndarray:
    first, last = SCORED_S
    times = np.linspace(first, last, count or (last - first) * UPDATES_PER_S, endpoint=False)
    return (times * record.rate_hz).astype(int)


def error(record: Record, due: np.ndarray, found: Iterable[Sequence[float]]) -> float:
    """The truth picks each mode's nearest estimate, which flatters a method that offers many."""
    total = 0.0
    for truth, estimates in zip(record.frequency_hz[due], found, strict=True):
        gain = MISSED - np.minimum(np.abs(np.asarray(estimates) / truth[:, None] - 1), MISSED)
        total += MISSED - gain[linear_sum_assignment(-gain)].sum() / len(truth)
    return total / len(due)


def ours(name: str, record: Record, cpu_s: float, live: dict[float, list[float]]) -> Measured:
    """`live` holds the frequencies issued at each time; each counts until the next."""
    due, times, values = due_samples(record), [-np.inf, *live], [[], *live.values()]
    newest = np.searchsorted(times, record.time_s[due], side="right") - 1
    duration_s = len(record.samples) / record.rate_hz
    wrong = error(record, due, [values[index] for index in newest])
    return Measured(name, cpu_s / duration_s, wrong, len(live) / duration_s)


def through_python(record: Record) -> Measured:
    """As a DAQ loop would call it: one block for each of the peers' updates."""
    size, live = round(record.rate_hz / UPDATES_PER_S), {}
    pipeline, started = Pipeline(rate_hz=record.rate_hz, max_lag_s=MAX_LAG_S), time.process_time()
    for first in range(0, len(record.samples), size):
        for result in pipeline.process(record.samples[first : first + size]):
            if isinstance(result, Modes) and result.kind == "live":
                live[result.issued_s] = [mode.frequency_hz for mode in result.modes]
    return ours("modetrack, `Pipeline`", record, time.process_time() - started, live)


def through_replay(record: Record, folder: Path) -> Measured:
    """The whole command: start-up, reading a CSV file, and writing the tables and the report."""
    source, out = folder / "beam.csv", folder / "out"
    np.savetxt(source, record.samples, "%.7g", ",", header=",".join(record.channels), comments="")
    flags = ["--rate", str(record.rate_hz), "--max-lag", str(MAX_LAG_S), "--out", out]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(Path(sys.executable).with_name("modetrack"), "replay", source, "--overwrite", *flags)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    live = {}
    with (out / "tracks.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if row["kind"] == "live":
                live.setdefault(float(row["issued_s"]), []).append(float(row["frequency_hz"]))
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return ours("modetrack, `replay`", record, cpu_s, live)


def peer(name: str, method: str, record: Record, python: Path, folder: Path) -> Measured:
    due = due_samples(record, SLOW_UPDATES if method == "automatic_ssi" else None)
    job = folder / "job.npz"
    np.savez(job, samples=record.samples[: due[-1] + 1], rate_hz=record.rate_hz, due=due)
    answer = json.loads(run(python, HERE / "peer_methods.py", method, job))
    # RLS has to take in every sample from the start; the others work only on their windows.
    covered_s = due[-1] / record.rate_hz if method == "rls" else len(due) / UPDATES_PER_S
    return Measured(name, answer["cpu_s"] / covered_s, error(record, due, answer["found"]))


def ridge_refit(record: Record) -> Measured:
    """The paper's method at every update, by our batch code. Only the fit is timed."""
    due, cpu_s, found = due_samples(record, SLOW_UPDATES), 0.0, []
    basis = polynomial(np.linspace(0, 1, RIDGE_WINDOW), RIDGE_FUNCTIONS)
    channels = len(record.channels)
    for end in due:
        window, started = record.samples[end + 1 - RIDGE_WINDOW : end + 1], time.process_time()
        weights = ridge_primal(*regression(window, basis, RIDGE_ORDER), gamma=window.var())
        cpu_s += time.process_time() - started
        newest = basis[-1] @ weights.reshape(RIDGE_ORDER, channels, RIDGE_FUNCTIONS, channels)
        poles = frozen_poles(newest.swapaxes(1, 2), record.rate_hz)
        found.append(poles.frequency_hz[np.abs(poles.damping_ratio) < 0.2])
    cost = cpu_s / len(due) * UPDATES_PER_S
    return Measured("Batch ridge FS-TAR, refitted", cost, error(record, due, found))


def quickest(rounds: int, *methods: Callable[[], Measured]) -> list[Measured]:
    """The methods take turns, and each counts with its best round: a shared host's pace varies."""
    measured = [[method() for method in methods] for _ in range(rounds)]
    return [min(each, key=attrgetter("cost")) for each in zip(*measured, strict=True)]


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=ENVIRONMENT)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def table(title: str, own: list[Measured], peers: list[tuple[Measured, int]]) -> None:
    print(
        f"\n{title}\n\n| Method | Error, % | Updates a second | ms for 1/{UPDATES_PER_S} s of data "
        f"| Times real time | Our lead | Goal |\n{'|---' * 7}|"
    )
    for each, goal in [*((each, 0) for each in own), *peers]:
        lead = " / ".join(f"{each.cost / mine.cost:.1f}x" for mine in own)
        print(
            f"| {each.name} | {100 * each.error:.2f} | {each.values_per_s:.0f} "
            f"| {1000 * each.cost / UPDATES_PER_S:.2f} | {1 / each.cost:.3g} "
            + (f"| {lead} | {goal}x |" if goal else "| | |"),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="the length of our record")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers-python", type=Path, default=HERE.parent / ".venv-peers/bin/python")
    options = parser.parse_args()
    if options.seconds < SCORED_S[1]:
        parser.error(f"--seconds must be at least {SCORED_S[1]}")
    if not options.peers_python.exists():
        parser.error(f"{options.peers_python} is missing; `make bench` installs the peers")

    with threadpool_limits(1), tempfile.TemporaryDirectory() as name:
        beam, folder = MovingMassBeam().record(options.seconds), Path(name)
        ask = partial(peer, record=beam, python=options.peers_python, folder=folder)
        *own, rls, ssi, automatic = quickest(
            options.rounds,
            partial(through_python, beam),
            partial(through_replay, beam, folder),
            partial(ask, "padasip RLS, order 2", "rls"),
            partial(ask, "pyOMA2 SSI-cov, order given", "ssi"),
            partial(ask, "pyOMA2 automatic SSI", "automatic_ssi"),
        )
        table(
            f"15 channels at 256 Hz. `replay` includes its start-up, spread over {options.seconds}"
            " s of data; the peers' times leave out imports and files.",
            own,
            [(rls, 2), (ssi, 2), (automatic, 100)],
        )
        wide = MovingMassBeam(channels=64, rate_hz=1024).record(60)
        *own, ridge = quickest(2, partial(through_python, wide), partial(ridge_refit, wide))
        table("64 channels at 1,024 Hz.", own, [(ridge, 10)])


if __name__ == "__main__":
    main()
