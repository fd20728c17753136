"""Pick channels by name."""

from collections.abc import Sequence

import numpy as np

from modetrack_sources.block import Floats


class Columns:
    """Takes the `wanted` channels from the last axis. One that is not `among` them is NaN."""

    def __init__(self, wanted: Sequence[str], *, among: Sequence[str]) -> None:
        places = {name: place for place, name in enumerate(among)}
        self._places = np.array([places.get(name, 0) for name in wanted], dtype=np.intp)
        self.absent = [column for column, name in enumerate(wanted) if name not in places]

    def of(self, values: Floats) -> Floats:
        taken = values.take(self._places, axis=-1)
        if self.absent:
            taken = taken.astype(float, copy=False)
            taken[..., self.absent] = np.nan
        return taken
