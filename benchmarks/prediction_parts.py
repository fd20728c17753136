"""What the joints, the committee and the kernel buy, on a simulated structure unlike the F-16.

python benchmarks/prediction_parts.py

Two masses stand on a hysteretic (Bouc-Wen) footing, and the upper one strikes a stop. Every record
has a random force of its own, and the test levels lie between those of training.
"""

import time
from unittest.mock import patch

import numba
import numpy as np
from scipy.signal import butter, resample_poly, sosfilt

from modetrack import pbp
from modetrack.pbp import validation
from modetrack.pbp.predictors import past
from modetrack.results import Errors
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Segment

RATE_HZ, SECONDS, STEPS = 100.0, 150, 20  # of the integration, to a sample
TRAINING_LEVELS, TEST_LEVELS = (0.5, 1.5, 3.0), (1.0, 2.2)
FORCED, AMBIENT = Layout(RATE_HZ, ("a1", "a2"), ("force",)), Layout(RATE_HZ, ("a1", "a2"))
NOISE = 0.02


@numba.njit
def accelerations(force, step_s):
    found, (x1, x2, v1, v2, slip) = np.empty((len(force), 2)), np.zeros(5)
    for t, push in enumerate(force):
        link = 900 * (x2 - x1) + 0.8 * (v2 - v1)
        found[t, 0] = link - 1000 * x1 - 0.8 * v1 - 600 * slip
        found[t, 1] = push - link - 3000 * max(x2 - 0.012, 0)
        v1, v2 = v1 + step_s * found[t, 0], v2 + step_s * found[t, 1]
        slip += step_s * (v1 - abs(v1) * slip / 0.004)
        x1, x2 = x1 + step_s * v1, x2 + step_s * v2
    return found


def record(seed, level):
    random = np.random.default_rng(seed)
    band = butter(8, (1, 12), "bandpass", fs=RATE_HZ, output="sos")
    force = sosfilt(band, random.standard_normal(round(SECONDS * RATE_HZ)))
    force *= level / force.std()
    motion = accelerations(resample_poly(force, STEPS, 1), 1 / (STEPS * RATE_HZ))[::STEPS]
    return pbp.Record(motion + NOISE * random.standard_normal(motion.shape), force[:, None])


def unforced(records):
    return [pbp.Record(each.responses, each.forces[:, :0]) for each in records]


def error(predicted, measured):
    return np.sqrt(np.nanmean((predicted - measured) ** 2) / np.mean(measured**2))


def over_expected(model, test):
    segment = Segment(0, 0.0, test.responses, test.forces, test.forces[:, :0])
    results = pbp.PredictionMonitor(model.layout, StreamSettings(), model).process(segment)
    scores = [c for each in results if isinstance(each, Errors) for c in each.channels]
    return np.median([each.relative_error / each.expected_error for each in scores])


def show(label, layout, training, tests, **options):
    start = time.process_time()
    model = pbp.train(layout, training, **options)
    seconds = time.process_time() - start
    errors = " / ".join(f"{error(model.predict(t.inputs), t.responses):.3f}" for t in tests)
    ratios = " / ".join(f"{over_expected(model, test):.2f}" for test in tests)
    print(f"| {label} | {errors} | {ratios} | {seconds:.0f} s |", flush=True)
    return model


def main():
    training = [record(seed, level) for seed, level in enumerate(TRAINING_LEVELS)]
    tests = [record(seed, level) for seed, level in enumerate(TEST_LEVELS, 10)]
    print("| Predictor | Relative error | Over expected | Training |")
    print("|---" * 4 + "|")
    members = show("`auto`", FORCED, training, tests).members
    alone = [
        np.mean([error(m.predict(t.forces, m.start()), t.responses) for m in members])
        for t in tests
    ]
    print("| One of its members |", " / ".join(f"{each:.3f}" for each in alone), "| | |")
    show("`linear`: no joints", FORCED, training, tests, method="linear")
    with patch.object(validation, "DEGREE", 0):
        show("The same, with a flat error curve", FORCED, training, tests, method="linear")
    show("From the past", AMBIENT, unforced(training), unforced(tests))
    with patch.object(past, "PARTICLES", np.array([[0.5]])):
        show("The same, with one particle", AMBIENT, unforced(training), unforced(tests))


if __name__ == "__main__":
    main()
