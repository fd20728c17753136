"""What is known of one track, as a record that compiled loops and Python share.

Positions count the stream's samples, and values are ln f of the damped frequency in hertz.
"""

from typing import Any

import numpy as np

from modetrack.tracking.imm import BANK
from modetrack.tracking.knobs import KT

LAGS, FORCE_LAGS = 4, 6
COLOURS = LAGS + 2
KEPT_READINGS = 1024

READING = np.dtype(
    [(name, float) for name in ("position", "value", "information", "filtered", "amplitude", "held", "made", "drift", "lead", "variance", "slope")]
)

# The loop that turns a resonator's corrections into readings. It starts afresh on a new level.
LOOP = np.dtype(
    [
        ("seen", np.int64),  # samples
        ("memory", float),  # the share of the resonator's error that outlasts one sample
        ("sensitivity", complex),  # of a correction, to the pole
        ("tuned", float),  # the value that the resonator has had within its memory
        ("delay", float),  # of a reading, in the stream's samples
        ("power", float),  # of the resonator's state,
        ("noise", float),  # and of its corrections
        ("whitened", float),  # the same after whitening,
        ("burst", float),  # and that over the last few samples
        ("row", complex, (COLOURS + 2,)),
        ("moment", complex, (COLOURS + 2, COLOURS + 2)),
        ("counted", float),
        ("fitted", float),
        ("taps", complex, (COLOURS,)),
        ("gain", complex),  # and its gain at the pole
        ("shape_noise", float),
        ("driven", float),
        ("colour_due", np.int64),
        ("level", float),  # the state's mean power,
        ("swell", float),  # and the mean of its square
        ("swell_samples", float),
    ]
)

SUMS = np.dtype([(name, float) for name in ("information", "value", "damping")])

UNLED = 1e10
TRACK = np.dtype(
    [
        ("bank", BANK),
        ("loop", LOOP),
        ("position", float),  # of the newest reading, and the bank's mixture there:
        ("value", float),
        ("slope", float),
        ("variance", float),
        ("pace", float),  # the mean square slope
        ("now", float),
        ("usual_pace", float),
        ("vouched", np.int64),
        ("cursor", np.int64),
        ("led", float),
        ("leads", np.int64),
        ("following", float),
        ("turn", complex),
        ("sure_at", float),
        ("cascade_delay", float),
        ("damping", float),
        ("damping_information", float),
        ("growth", float),  # a quicker estimate of minus the damping,
        ("growth_information", float),
        ("snr", float),  # in the resonator's band; 1 if it hears only noise
        ("evidence", float),  # the log-likelihood ratio of a mode to noise
        ("amplitude", float),
        ("amplitude_gain", float),
        ("shape_variance", float),
        ("gathered", SUMS),  # the reading in the making,
        ("gathered_samples", float),
        ("gathered_position", float),
        ("total", SUMS),  # all readings
        ("count", np.int64),
        ("readings", READING, (KEPT_READINGS,)),
        ("k", KT),
    ]
)
State = Any  # one record of TRACK
