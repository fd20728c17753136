"""A model at work on unbroken samples, a window at a time."""

from collections import deque
from typing import NamedTuple

import numpy as np

from modetrack.pbp import band
from modetrack.pbp.novelty import InputRange, Watchman
from modetrack.pbp.predictors import Predictor
from modetrack.pbp.predictors.force.committee import forecast
from modetrack.pbp.predictors.force.resonators import ResonatorPredictor
from modetrack.pbp.records import Mask
from modetrack.pbp.scoring import Doubt
from modetrack_sources.block import Floats


class Outlook(NamedTuple):
    """Of one window."""

    predicted: Floats
    spread: Floats | None  # of a committee's members, sample by sample
    lines: Mask | None  # those of its spectrum that are predicted, unless all are
    novelty: float
    fair: bool  # whether its error is the structure's, and not a start's


class Run:
    def __init__(
        self, predictor: Predictor, input_range: InputRange, doubt: Doubt, window: int
    ) -> None:
        self._predictor, self._doubt, self._window = predictor, doubt, window
        self._watchman, self._excited = Watchman(input_range), ~input_range.unexcited
        self._state = predictor.start()
        self._filters = predictor.method == ResonatorPredictor.method
        self._earlier: deque[Floats] = deque(maxlen=2)  # windows of force
        self._earlier_state = self._state  # at the start of the last of those

    def predict(self, inputs: Floats) -> Outlook:
        whole, lines = len(inputs) == self._window, None
        if whole:
            self._watchman.hear(inputs)
        heard = inputs
        if self._filters:
            if self._watchman.is_stray:
                heard, lines = self._inside(inputs), np.asarray(self._excited.any(axis=1))
            self._earlier.append(inputs.copy())
            self._earlier_state = self._state.copy()
        predicted, spread = forecast(self._predictor, heard, self._state)
        novelty, excess = self._watchman.judge(predicted) if whole else (0.0, 0.0)
        fair = not self._doubt.spoils(inputs, excess) and whole
        return Outlook(predicted, spread, lines, novelty, fair)

    def _inside(self, forces: Floats) -> Floats:
        """The response at frequencies never excited is a guess, and a guess is worse than none."""
        kept = band.inside(np.concatenate([*self._earlier, forces]), self._excited)
        if self._earlier:  # the last window's end is better known now, so go over it again
            self._state = self._earlier_state
            again = kept[-len(forces) - len(self._earlier[-1]) : -len(forces)]
            self._predictor.predict(again, self._state)
        return kept[-len(forces) :]
