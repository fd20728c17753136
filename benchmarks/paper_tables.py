"""The protocols of the particle-Bernstein paper's Tables 1 and 2, beside two controls.

python benchmarks/paper_tables.py [--data FOLDER]
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import f16
from modetrack.pbp.paper import PaperPredictor, cut_windows

SHUFFLES, TRAINING_SHARE, SHIFT = 4, 0.8, 500
TABLE_2_COMPONENTS = 25


def pairs(samples):
    return cut_windows(samples[:, :1], samples[:, 1:])


def errors(estimated, true, axis=(0, 2)):
    """Equations 20 and 21."""
    rmse = f16.rms(estimated - true, axis)
    return np.array([rmse, rmse / f16.rms(true, axis)])


def errors_on(predictor, samples, chosen=slice(None)):
    inputs, outputs = pairs(samples)
    return errors(predictor.estimate(inputs[chosen]), outputs[chosen])


def copying(records, period):
    earlier = np.concatenate([record[:-period, 1:] for record in records])
    return errors(earlier, np.concatenate([record[period:, 1:] for record in records]), axis=0)


def show(label, rmse, relative=None):
    percent = "" if relative is None else f16.slashed(100 * np.asarray(relative), 1)
    print(f"| {label} | {f16.slashed(rmse)} | {percent} |")


def heading(title):
    print(f"\n| {title} | RMSE | Relative error, % |\n|---|---|---|")


def table_1(folder):
    records = f16.load(folder, ["FullMSine"], range(1, 8))
    samples = np.concatenate(records)
    (sweep,) = f16.load(folder, ["SineSw"], [4])
    inputs, outputs = pairs(samples)
    found = []
    for seed in range(SHUFFLES):
        order = np.random.default_rng(seed).permutation(len(inputs))
        training, test = np.split(order, [round(TRAINING_SHARE * len(order))])
        predictor = PaperPredictor.fit(inputs[training], outputs[training])
        shifted = errors_on(predictor, samples[SHIFT:], test[test < len(inputs) - 1])
        found.append([errors_on(predictor, samples, test), shifted, errors_on(predictor, sweep)])
    same, shifted, swept = np.mean(found, axis=0)
    heading("Table 1: shuffled windows of the multisine")
    show("Published", (0.07, 0.07, 0.14), (0.073, 0.052, 0.122))
    show(f"Here, mean of {SHUFFLES} shuffles", *same)
    show(f"The same models, windows {SHIFT} samples later", *shifted)
    show("The same models, level 4 sweep", *swept)
    show("Copy the previous period", *copying(records, f16.PERIOD))


def without_the_dklt(folder):
    """Table 1's first shuffle, with other features of the force in the DKLT's place."""
    samples = np.concatenate(f16.load(folder, ["FullMSine"], range(1, 8)))
    inputs, outputs = pairs(samples)
    random = np.random.default_rng(0)
    training, test = np.split(
        random.permutation(len(inputs)), [round(TRAINING_SHARE * len(inputs))]
    )
    fitted = PaperPredictor.fit(inputs[training], outputs[training])
    basis = random.standard_normal(fitted.input_basis.shape)
    features = np.tensordot(inputs[training], basis, axes=([1, 2], [1, 2]))
    low, high = features.min(axis=0), features.max(axis=0)
    particles = (features - low) / (high - low)
    heading("One shuffle of Table 1")
    show("16 DKLT components", *errors_on(fitted, samples, test))
    other = replace(fitted, input_basis=basis, low=low, high=high, particles=particles)
    show("16 random projections", *errors_on(other, samples, test))
    with patch("modetrack.pbp.predictors.paper.DEGREE", 1e6):
        show("The nearest window, not the kernel's mean", *errors_on(fitted, samples, test))


def table_2(folder):
    samples = f16.odd_multisine(folder)
    predictor = PaperPredictor.fit(*pairs(samples), components=TABLE_2_COMPONENTS)
    heading("Table 2: error on the training data, odd multisine")
    show("Published (49 N, ten realisations)", (0.41, 0.31, 0.28))
    show(f"Here ({samples[:, 0].std():.0f} N, one realisation)", *errors_on(predictor, samples))
    show(f"The same model, windows {SHIFT} samples later", *errors_on(predictor, samples[SHIFT:]))
    show("Copy the previous period", *copying([samples], f16.ODD_PERIOD))


if __name__ == "__main__":
    data = f16.parser(__doc__).parse_args().data
    with threadpool_limits(1):
        table_1(data)
        without_the_dklt(data)
        table_2(data)
