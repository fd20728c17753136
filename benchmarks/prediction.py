"""Force-only prediction on the F-16's own split: modetrack's methods and SysIdentPy's NARX.

python benchmarks/prediction.py [--data FOLDER] [--peers-python PATH]

Times are CPU seconds on one thread. A sample that a method leaves out counts as a zero.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import f16

HERE = Path(__file__).resolve().parent
SKIPPED = 50  # samples at the start of each test record


def ours(method, training, tests):
    start = time.process_time()
    model = f16.train(training, method)
    trained = time.process_time()
    predicted = [model.predict(record[:, :1]) for record in tests]
    return predicted, trained - start, time.process_time() - trained


def peer(python, degree, training, tests):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "training.npz"), *training)
        np.savez(Path(folder, "forces.npz"), *(record[:, 0] for record in tests))
        command = [python, HERE / "prediction_peer.py", folder, str(degree)]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        times = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=one_thread).stdout
        with np.load(Path(folder, "predicted.npz")) as predicted:
            return list(predicted.values()), *json.loads(times)


def show(label, tests, predicted, training_s, predicting_s):
    *rmse, odd = (
        f16.rms((np.nan_to_num(guess, posinf=0, neginf=0) - record[:, 1:])[SKIPPED:])
        for guess, record in zip(predicted, tests, strict=True)
    )
    speed = sum(map(len, tests)) / f16.RATE_HZ / predicting_s
    cells = (
        label,
        f"{np.mean(rmse):.3f}",
        *(f16.slashed(part) for part in np.mean(rmse, axis=1).reshape(2, 3)),
        f16.slashed(odd / f16.rms(tests[-1][SKIPPED:, 1:]), 2),
        f"{training_s:.0f} s",
        f"{speed:,.0f}x",
    )
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = f16.parser(__doc__)
    parser.add_argument("--peers-python", type=Path, default=HERE.parent / ".venv-peers/bin/python")
    options = parser.parse_args()
    if not options.peers_python.exists():
        parser.error(f"{options.peers_python} is missing; `make bench` installs the peers")
    training, tests = f16.split(options.data)
    tests.append(f16.odd_multisine(options.data))
    print(
        "| Method | Mean RMSE | Multisine 2 / 4 / 6 | Sweep 2 / 4 / 6 "
        "| Odd multisine, relative, outputs 1 / 2 / 3 | Training | Real time |"
    )
    print("|---" * 7 + "|")
    with threadpool_limits(1):
        for method in ("auto", "linear", "paper"):
            show(f"modetrack `{method}`", tests, *ours(method, training, tests))
    for label, degree in (("SysIdentPy NARX", 2), ("SysIdentPy linear ARX", 1)):
        show(label, tests, *peer(options.peers_python, degree, training, tests))


if __name__ == "__main__":
    main()
