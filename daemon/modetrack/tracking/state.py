"""What is known of one track, as a record that compiled loops and Python share.

Positions count the stream's samples, and values are ln f of the damped frequency in hertz.
"""

from typing import Any

import numpy as np

from modetrack.tracking.imm import BANK

COLOUR_LAGS, FORCE_LAGS = 4, 6
COLOURS = COLOUR_LAGS + 2  # the last are the corrections' sums near the pole and near zero
KEPT_READINGS = 1024
UNLED = 1e10  # in place of the leader's value

READING = np.dtype(
    [
        ("position", float),  # that it describes,
        ("made", float),  # and at which it became known
        ("value", float),
        ("information", float),
        ("filtered", float),  # the live value after it,
        ("variance", float),
        ("amplitude", float),
        ("held", float),
        ("toll", float),  # this and the next are as in `imm.update`
        ("trust", float),
        ("surge", float),  # the chance with which the bank was stirred
        ("lead", float),  # the leader's live value,
        ("drift", float),  # and its change since the reading before
    ]
)

# The loop that turns a resonator's corrections into readings. It starts afresh on a new level.
LOOP = np.dtype(
    [
        ("seen", np.int64),  # samples
        ("memory", float),  # the share of the resonator's error that outlasts one sample
        ("sensitivity", complex),  # of a correction, to the pole
        ("tuned", float),  # the value that the resonator has had within its memory
        ("cascade_delay", float),
        ("delay", float),  # of a reading, in the stream's samples
        ("noise", float),  # the power of the corrections,
        ("whitened", float),  # the same after whitening,
        ("burst", float),  # that over the last few samples,
        ("driven", float),  # and what the inputs may have left in it
        *((name, float) for name in ("outer", "crossed", "inner")),  # see `inputs.left_over`
        ("direct", complex),  # the corrections' fit to the state,
        ("image", complex),  # and to its conjugate;
        ("whole", float),  # their recent power,
        ("rest", float),  # and what that fit leaves of it
        ("row", complex, (COLOURS + 2,)),  # the colour's regressors, the sensitivity, a correction
        ("moment", complex, (COLOURS + 2, COLOURS + 2)),
        ("counted", float),  # the samples in that moment
        ("fitted", np.int64),  # when the whitening filter was,
        ("colour_due", np.int64),
        ("taps", complex, (COLOURS,)),
        ("gain", complex),  # and its gain at the pole
        ("shape_noise", float),
        ("level", float),  # the state's mean power,
        ("swell", float),  # and the mean of its square
        ("swell_samples", float),
    ]
)

SUMS = np.dtype([(name, float) for name in ("information", "value", "damping")])

TRACK = np.dtype(
    [
        ("bank", BANK),
        ("loop", LOOP),
        ("position", float),  # of the newest reading, and the bank's mixture there:
        ("value", float),
        ("slope", float),
        ("variance", float),
        ("pace", float),  # the mean square slope,
        ("usual_pace", float),  # and its recent mean
        ("now", float),  # the value of the resonator,
        ("turn", complex),  # and its turn in a sample
        ("leads", np.int64),
        ("cursor", np.int64),  # the leader's reading that was last taken in,
        ("led", float),  # its value,
        ("following", float),  # and the weight of the models that follow it
        ("damping", float),
        ("damping_information", float),
        ("growth", float),  # a quicker estimate of minus the damping
        ("growth_information", float),
        ("snr", float),  # in the resonator's band; 1 if it hears only noise
        ("usual_snr", float),
        ("anchored", float),  # its last long window showed a firm pole where it is
        ("sure_at", float),  # the last position at which it was surely heard
        ("vouched", np.int64),  # it is known to be more than coloured noise
        ("evidence", float),  # the log-likelihood ratio of a mode to noise
        ("amplitude", float),
        ("loudest", float),
        ("amplitude_gain", float),
        ("shape_variance", float),
        ("gathered", SUMS),  # the reading in the making
        ("gathered_samples", float),
        ("gathered_position", float),
        ("total", SUMS),  # of all readings
        ("count", np.int64),
        ("readings", READING, (KEPT_READINGS,)),
    ]
)
State = Any  # one record of TRACK
