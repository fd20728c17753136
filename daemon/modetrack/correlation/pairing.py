"""Which mode of one table is which of another.

Each pair has a likelihood ratio of one mode to two, from its shapes and its frequencies, and one
assignment takes the best pairs. Weather or a cable's tension moves all modes alike, so that is
tried for each common shift.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from modetrack.correlation.shapes import Complexes, mac_matrix
from modetrack.results import TableMode
from modetrack_sources.block import Floats

LEAST_MAC, SUREST_MAC = 0.6, 0.99
FREEDOMS = 4  # neighbouring sensors move alike, so further ones tell shapes little better apart
OWN_MOVE, USUAL_SHIFT, FARTHEST = 0.015, 0.03, 0.4  # in ln f
SHIFTS = np.linspace(-0.15, 0.15, 61)
SAME_FREQUENCY = 0.02  # in ln f
FEWEST_TWINS, USUAL_MAC = 3, 0.8  # sensors that stayed give most modes a MAC of over 0.9


def pair(
    ours: Sequence[TableMode],
    theirs: Sequence[TableMode],
    our_shapes: Complexes,
    their_shapes: Complexes,
    *,
    may_move: bool = True,
) -> dict[int, int]:
    """Places in `ours` to places in `theirs`. The shapes are at the same channels.

    Unless modes `may_move`, a likeness of shapes cannot outweigh a difference of frequencies.
    """
    from scipy.optimize import linear_sum_assignment  # slow to load, and `replay` seldom pairs

    apart = _apart(ours, theirs)
    mac = np.nan_to_num(mac_matrix(our_shapes, their_shapes))
    shared = np.isfinite(our_shapes) @ np.isfinite(their_shapes).T.astype(float)
    # Two unrelated shapes of n values reach this MAC with a chance near (1 - MAC)^((n - 1) / 2).
    by_shape = -(shared.clip(1, FREEDOMS) - 1) / 2 * np.log(1 - mac.clip(max=SUREST_MAC))
    possible = (mac >= LEAST_MAC) & (np.abs(apart) <= FARTHEST)
    best, pairs = -np.inf, {}
    for shift in SHIFTS:
        # A Cauchy law, against an unrelated mode anywhere within a factor of e.
        by_frequency = -np.log(np.pi * OWN_MOVE * (1 + ((apart - shift) / OWN_MOVE) ** 2))
        allowed = possible & (may_move | (by_frequency > 0))
        ratios = np.where(allowed, by_shape + by_frequency, 0).clip(min=0)
        rows, columns = linear_sum_assignment(ratios, maximize=True)
        if (total := ratios[rows, columns].sum() - np.log1p((shift / USUAL_SHIFT) ** 2)) > best:
            chosen = zip(rows.tolist(), columns.tolist(), strict=True)
            best, pairs = total, {row: column for row, column in chosen if ratios[row, column]}
    return pairs


def unlike_shapes(
    ours: Sequence[TableMode],
    theirs: Sequence[TableMode],
    mac: Floats,
    partners: Mapping[int, int],
) -> str | None:
    """Says so if the same frequencies have other shapes, as when the sensors are not the same."""
    twins = np.abs(_apart(ours, theirs)) <= SAME_FREQUENCY
    twins[[*partners], [*partners.values()]] = True
    twins &= np.isfinite(mac)
    best = np.where(twins, mac, 0).max(axis=1, initial=0)[twins.any(axis=1)]
    if len(best) < FEWEST_TWINS or np.median(best) >= USUAL_MAC:
        return None
    return (
        f"{len(best)} frequencies agree, but their shapes do not (median MAC {np.median(best):.2f})"
    )


def _apart(ours: Sequence[TableMode], theirs: Sequence[TableMode]) -> Floats:
    our_hz, their_hz = (np.log([mode.frequency_hz for mode in side]) for side in (ours, theirs))
    apart: Floats = their_hz - our_hz[:, None]
    return apart
