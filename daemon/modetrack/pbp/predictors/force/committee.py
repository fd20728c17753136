"""Several predictors, trained apart, whose mean is better than each.

Where they disagree, training did not settle the answer, so their spread foretells the error.
"""

import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from modetrack.pbp.predictors import Predictor
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack_sources.block import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Committee:
    method: ClassVar[str] = ResonatorPredictor.method
    memory: ClassVar[int] = sys.maxsize

    members: tuple[ResonatorPredictor, ...]

    def start(self) -> Floats:
        return np.concatenate([member.start() for member in self.members])

    def predict(self, inputs: Floats, state: Floats) -> Floats:
        return forecast(self, inputs, state)[0]


def forecast(predictor: Predictor, inputs: Floats, state: Floats) -> tuple[Floats, Floats | None]:
    """The predictions of any predictor and, if it is a committee, their spread at each sample."""
    if not isinstance(predictor, Committee):
        return predictor.predict(inputs, state), None
    states = np.split(state, np.cumsum([2 * len(member.poles) for member in predictor.members]))
    pairs = zip(predictor.members, states, strict=False)
    opinions = np.array([member.predict(inputs, own) for member, own in pairs])
    return opinions.mean(axis=0), opinions.std(axis=0)
