"""The published predictor: a window of force, through its DKLT, looks up a window of response.

It is kept for comparison. It is accurate only on windows like those it has stored, at the same
alignment; docs/prediction.md has the figures.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modetrack.pbp import kernel
from modetrack.pbp.records import TooLittleDataError
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError

INPUT_WINDOW, OUTPUT_WINDOW = 8192, 1024
INPUT_COMPONENTS, OUTPUT_COMPONENTS = 16, 50
DEGREE = 40
CLIP_DEVIATIONS = 3
MOST_VALUES = 2**25  # in the matrix of input windows, whose SVD takes five times its memory


def cut_windows(forces: Floats, responses: Floats) -> tuple[Floats, Floats]:
    """Equation 18: overlapping force windows, each with the response window at its end.

    Both are (window, channel, time) views, and the response windows do not overlap.
    """
    if len(forces) < INPUT_WINDOW:
        raise TooLittleDataError(f"The paper's method needs at least {INPUT_WINDOW:,} samples.")
    later = responses[INPUT_WINDOW - OUTPUT_WINDOW :]
    return (
        sliding_window_view(forces, INPUT_WINDOW, axis=0)[::OUTPUT_WINDOW],
        sliding_window_view(later, OUTPUT_WINDOW, axis=0)[::OUTPUT_WINDOW],
    )


@dataclass(frozen=True, slots=True, eq=False)
class PaperPredictor:
    method: ClassVar[str] = "paper"
    memory: ClassVar[int] = INPUT_WINDOW

    input_basis: Floats  # (component, force, time)
    low: Floats  # the limits of each component
    high: Floats
    particles: Floats  # (window, component): the training inputs, in the unit cube
    outputs: Floats  # (response, window, component)
    output_bases: Floats  # (response, component, time)

    @classmethod
    def fit(cls, inputs: Floats, outputs: Floats, components: int = INPUT_COMPONENTS) -> Self:
        """Fit to pairs from `cut_windows`. Those with a missing value are left out."""
        if inputs.size > MOST_VALUES:
            most = MOST_VALUES // inputs[0].size * OUTPUT_WINDOW
            raise InputError(
                f"The paper's method takes about {most:,} samples. Give fewer records."
            )
        whole = np.isfinite(inputs).all(axis=(1, 2)) & np.isfinite(outputs).all(axis=(1, 2))
        if whole.sum() < 2:
            raise TooLittleDataError(
                f"The paper's method needs stretches of {INPUT_WINDOW:,} samples with none missing."
            )
        features, basis = _dklt(inputs[whole].reshape(whole.sum(), -1), components)
        mean, reach = features.mean(axis=0), CLIP_DEVIATIONS * features.std(axis=0)
        clipped = np.clip(features, mean - reach, mean + reach)
        low, high = clipped.min(axis=0), clipped.max(axis=0)
        return cls(
            basis.reshape(-1, *inputs.shape[1:]),
            low,
            high,
            _normalised(features, low, high),
            *_dklt(outputs[whole].swapaxes(0, 1), OUTPUT_COMPONENTS),
        )

    def estimate(self, inputs: Floats) -> Floats:
        """Equation 16: (window, force, time) to (window, response, time)."""
        features = np.tensordot(inputs, self.input_basis, axes=([1, 2], [1, 2]))
        points = _normalised(features, self.low, self.high)
        shares = kernel.weights(points.T, self.particles, DEGREE)
        return (shares.T @ self.outputs @ self.output_bases).swapaxes(0, 1)

    def start(self) -> Floats:
        return np.full(self.input_basis.shape[1:], np.nan)

    def predict(self, inputs: Floats, state: Floats) -> Floats:
        """Each output window is estimated at its end, from the force up to there."""
        predicted = []
        for first in range(0, len(inputs), OUTPUT_WINDOW):
            part = inputs[first : first + OUTPUT_WINDOW].T
            state[:] = np.hstack([state[:, part.shape[1] :], part])
            predicted.append(self.estimate(state[None])[0, :, -part.shape[1] :].T)
        return np.concatenate(predicted)


def _dklt(windows: Floats, components: int) -> tuple[Floats, Floats]:
    """Equations 2 to 6: the leading features and their basis."""
    basis = np.linalg.svd(windows, full_matrices=False)[2][..., :components, :].copy()
    return windows @ basis.mT, basis


def _normalised(features: Floats, low: Floats, high: Floats) -> Floats:
    """Equation 19."""
    return np.clip((features - low) / np.where(high > low, high - low, 1), 0, 1)
