"""The predictors: from `force`, from the `past`, and the `paper`'s. All have this interface."""

from typing import ClassVar, Protocol

from modetrack_sources.block import Floats


class Predictor(Protocol):
    """A frozen dataclass of arrays and counts, which is all that a model file stores."""

    method: ClassVar[str]

    @property
    def memory(self) -> int:
        """How many past samples the state depends on."""

    def start(self) -> Floats:
        """The state before the first sample."""

    def predict(self, inputs: Floats, state: Floats) -> Floats:
        """The (time, response) predictions for the instants of `inputs`. Advances `state`."""
