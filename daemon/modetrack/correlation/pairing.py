"""Which mode of one table is which of another.

Each pair has a likelihood ratio of one mode to two, from its shapes and its frequencies, and one
assignment takes the best pairs. Weather or a cable's tension moves all modes alike, so that is
tried for each common shift.
"""

from collections.abc import Sequence

import numpy as np

from modetrack.correlation.shapes import Complexes, mac_matrix
from modetrack.results import TableMode

LEAST_MAC, SUREST_MAC = 0.6, 0.99
FREEDOMS = 4  # neighbouring sensors move alike, so further ones tell shapes little better apart
OWN_MOVE, USUAL_SHIFT, FARTHEST = 0.015, 0.03, 0.4  # in ln f
SHIFTS = np.linspace(-0.15, 0.15, 61)


def pair(
    ours: Sequence[TableMode],
    theirs: Sequence[TableMode],
    our_shapes: Complexes,
    their_shapes: Complexes,
) -> dict[int, int]:
    """Places in `ours` to places in `theirs`. The shapes are at the same channels."""
    from scipy.optimize import linear_sum_assignment  # slow to load, and `replay` seldom pairs

    our_hz, their_hz = (np.log([mode.frequency_hz for mode in side]) for side in (ours, theirs))
    apart = their_hz - our_hz[:, None]
    mac = np.nan_to_num(mac_matrix(our_shapes, their_shapes))
    shared = np.isfinite(our_shapes) @ np.isfinite(their_shapes).T.astype(float)
    # Two unrelated shapes of n values reach this MAC with a chance near (1 - MAC)^((n - 1) / 2).
    by_shape = -(shared.clip(1, FREEDOMS) - 1) / 2 * np.log(1 - mac.clip(max=SUREST_MAC))
    possible = (mac >= LEAST_MAC) & (np.abs(apart) <= FARTHEST)
    best, pairs = -np.inf, {}
    for shift in SHIFTS:
        # A Cauchy law, against an unrelated mode anywhere within a factor of e.
        by_frequency = -np.log(np.pi * OWN_MOVE * (1 + ((apart - shift) / OWN_MOVE) ** 2))
        ratios = np.where(possible, by_shape + by_frequency, 0).clip(min=0)
        rows, columns = linear_sum_assignment(ratios, maximize=True)
        if (total := ratios[rows, columns].sum() - np.log1p((shift / USUAL_SHIFT) ** 2)) > best:
            chosen = zip(rows.tolist(), columns.tolist(), strict=True)
            best, pairs = total, {row: column for row, column in chosen if ratios[row, column]}
    return pairs
