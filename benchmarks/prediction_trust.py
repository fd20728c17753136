"""Whether a model's scores can be believed on F-16 records that it was not trained on.

python benchmarks/prediction_trust.py [--data FOLDER] [--model FILE]

Without `--model` it trains on the multisines of the training levels, and so knows no sweep.
"""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import f16
from modetrack import pbp
from modetrack.alarms import Alarms
from modetrack.results import Errors, Event
from modetrack.settings import StreamSettings
from modetrack.stage import Segment

BASELINE_S, DAMAGE_S = 60, 100
TORSION_HZ, TORSION_DAMPING = 7.3, 0.01


def softened(record, loss=0.05):
    """From DAMAGE_S on, the responses with the torsion mode's pole moved down."""

    def polynomial(hz):
        pole = np.exp(2 * np.pi * hz / f16.RATE_HZ * (1j - TORSION_DAMPING))
        return np.poly([pole, pole.conjugate()]).real

    moved = lfilter(polynomial(TORSION_HZ), polynomial(TORSION_HZ * (1 - loss)), record, axis=0)
    changed, first = record.copy(), round(DAMAGE_S * f16.RATE_HZ)
    changed[first:, 1:] = moved[first:, 1:]
    return changed


def watch(model, record):
    """The scores and the prediction alarms."""
    settings = StreamSettings(baseline_s=BASELINE_S)
    segment = Segment(0, 0.0, record[:, 1:], record[:, :1], record[:, :0])
    scored = pbp.PredictionMonitor(model.layout, settings, model).process(segment)
    results = Alarms(model.layout, settings).process(segment, scored)
    alarms = [each for each in results if isinstance(each, Event) and each.kind == "alarm"]
    return [each for each in results if isinstance(each, Errors)], alarms


def show(label, model, record):
    scores, alarms = watch(model, record)
    found = np.array([[(c.relative_error, c.expected_error) for c in s.channels] for s in scores])
    whole = f16.rms(model.predict(record[:, :1]) - record[:, 1:]) / record[:, 1:].std(axis=0)
    cells = (
        label,
        f16.slashed(whole, 2),
        f16.slashed(np.median(found[..., 0], axis=0), 2),
        f16.slashed(np.median(found[..., 0] / found[..., 1], axis=0), 2),
        f"{np.mean([score.novelty > 1 for score in scores]):.0%}",
        f"{len(alarms)}, the first at {alarms[0].time_s:.0f} s" if alarms else "None",
    )
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = f16.parser(__doc__)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    if options.model:
        model = pbp.Model.load(options.model)
    else:
        model = f16.train(f16.load(options.data, ["FullMSine"], f16.TRAINING_LEVELS))
    print("| Record | Whole error | Median score | Over expected | Unfamiliar | Alarms |")
    print("|---" * 6 + "|")
    for kind, name in (("FullMSine", "Multisine"), ("SineSw", "Sweep")):
        for level in f16.TEST_LEVELS:
            show(f"{name} {level}", model, *f16.load(options.data, [kind], [level]))
    show("Odd multisine", model, f16.odd_multisine(options.data))
    for level in f16.TEST_LEVELS:
        (record,) = f16.load(options.data, ["FullMSine"], [level])
        show(f"Multisine {level}, 5 % lower from {DAMAGE_S} s", model, softened(record))


if __name__ == "__main__":
    main()
