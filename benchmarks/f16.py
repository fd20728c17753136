"""The F-16 ground vibration test of Noël and Schoukens, from nonlinearbenchmark.org."""

import argparse
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from modetrack import pbp
from modetrack.stage import Layout

RATE_HZ = 400.0
PERIOD, ODD_PERIOD = 8192, 16384
TRAINING_LEVELS, TEST_LEVELS = (1, 3, 5, 7), (2, 4, 6)


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    default = Path(__file__).resolve().parents[2] / "shared/data/f16"
    parser.add_argument("--data", type=Path, default=default, help="the folder of .mat files")
    return parser


def load(folder, kinds, levels):
    """Each record as (time, channel): the force, then three accelerations."""
    records = []
    for pattern in (f"F16Data_{kind}_Level{n}*.mat" for kind in kinds for n in levels):
        path = next(folder.glob(pattern), None)
        if path is None:
            raise SystemExit(f"{folder} has no {pattern}. Name the F-16 folder with --data.")
        variables = loadmat(path)
        records.append(np.vstack([variables["Force"], variables["Acceleration"].reshape(3, -1)]).T)
    return records


def split(folder):
    """The benchmark's own training and test records."""
    return (load(folder, ("FullMSine", "SineSw"), n) for n in (TRAINING_LEVELS, TEST_LEVELS))


def odd_multisine(folder):
    return load(folder, ["SpecialOddMSine"], [2])[0]


def train(records, method="auto"):
    layout = Layout(RATE_HZ, ("a1", "a2", "a3"), ("force",))
    return pbp.train(layout, [pbp.Record(r[:, 1:], r[:, :1]) for r in records], method=method)


def rms(values, axis=0):
    return np.sqrt(np.mean(values**2, axis=axis))


def slashed(values, digits=3):
    return " / ".join(f"{value:.{digits}f}" for value in values)
