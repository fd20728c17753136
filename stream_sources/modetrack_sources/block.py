"""The unit in which samples travel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """Successive samples of one stream. NaN marks a missing value."""

    samples: Floats  # (time, channel)
    rate_hz: float
    channels: tuple[str, ...]
    index: int = 0  # number of the first sample within the run; a jump is a gap
    run: str = ""  # changes whenever the sender restarts its count
    time_s: float | None = None  # Unix time of the first sample
    units: tuple[str, ...] | None = None
    file: str | None = None  # of an archive: it is identified as a whole, and not followed live
