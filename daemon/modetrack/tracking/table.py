"""The modal table: what the stretches of a record say of each mode, each by what it is worth."""

import math
from dataclasses import dataclass, replace

import numpy as np

from modetrack.modal.poles import Complexes, undamped
from modetrack.modal.shapes import assurance
from modetrack.results import TableMode
from modetrack.tracking.readings import LEAST_DAMPING

FLEETING = 0.25  # of the time for which the most lasting mode was there
RESIDUE = 0.01  # of a mode's power: what an error of its shape leaves at its frequency
MOST_ENTRIES, MOST_MODES = 32, 512  # beyond these, neighbours are merged and the least seen goes
NEAR, ALIKE = 0.005, 0.8  # in ln f, beyond the peak's width; and the MAC


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """One mode over one stretch. Values are ln f of the damped frequency."""

    start_s: float
    stop_s: float
    heard_s: float
    present_s: float  # for which it was heard, a long window showed it, or it could ring
    value: float
    variance: float
    damping: float
    damping_variance: float
    low: float
    high: float
    shape: Complexes
    power: float


class Table:
    def __init__(self) -> None:
        self._entries: dict[int, list[Entry]] = {}

    def add(self, mode: int, entry: Entry) -> None:
        own = self._entries[mode] = _extended(self._entries.get(mode, []), entry)
        if len(own) > MOST_ENTRIES:
            # Old entries are merged first, so that the recent past stays distinct.
            ages = [entry.stop_s - later.stop_s + 1e-9 for later in own[1:]]
            n = min(range(len(ages)), key=lambda n: (own[n + 1].stop_s - own[n].start_s) / ages[n])
            own[n : n + 2] = [pooled(own[n : n + 2])]
        if len(self._entries) > MOST_MODES:
            del self._entries[min(self._entries, key=lambda m: pooled(self._entries[m]).heard_s)]

    def rows(self, newest: dict[int, Entry], since_s: float, seconds: float) -> list[TableMode]:
        """The modes of the `seconds` that were recorded after `since_s`."""
        every = self._entries | {
            m: _extended(self._entries.get(m, []), e) for m, e in newest.items()
        }
        recent = {mode: [e for e in own if e.stop_s > since_s] for mode, own in every.items()}
        whole = {mode: pooled(own) for mode, own in recent.items() if own}
        least = FLEETING * max((entry.present_s for entry in whole.values()), default=0)
        kept: dict[int, Entry] = {}
        for mode, entry in sorted(whole.items(), key=lambda item: -item[1].heard_s):
            if entry.present_s >= least and not any(_same(entry, other) for other in kept.values()):
                kept[mode] = entry
        rows = [
            _row(m, entry, seconds + max(since_s - entry.start_s, 0)) for m, entry in kept.items()
        ]
        return sorted(rows, key=lambda row: row.frequency_hz)


def pooled(entries: list[Entry]) -> Entry:
    """Values by random effects: as far as they differ beyond their noise, time counts alike."""
    heard_s, values, variances, dampings, damping_variances, powers = np.array(
        [(e.heard_s, e.value, e.variance, e.damping, e.damping_variance, e.power) for e in entries]
    ).T
    weights = 1 / variances
    excess = weights @ (values - np.average(values, weights=weights)) ** 2 - (len(values) - 1)
    weights = 1 / (variances + max(excess, 0) / weights.sum() * heard_s.mean() / heard_s)
    weights /= weights.sum()
    # A low damping has a small variance, and must not count more for that.
    shares = dampings.clip(min=LEAST_DAMPING) / damping_variances
    shares /= shares.sum()
    shape = np.zeros_like(entries[0].shape)
    for n in np.argsort(-shares):
        own = entries[n].shape / np.linalg.norm(entries[n].shape)
        shape += shares[n] * own * np.exp(1j * np.angle(np.vdot(own, shape)))
    return Entry(
        entries[0].start_s,
        entries[-1].stop_s,
        float(heard_s.sum()),
        sum(entry.present_s for entry in entries),
        float(weights @ values),
        float(weights**2 @ variances),
        float(shares @ dampings),
        float(shares**2 @ damping_variances),
        min(entry.low for entry in entries),
        max(entry.high for entry in entries),
        shape,
        float(np.average(powers, weights=heard_s)),
    )


def _extended(entries: list[Entry], entry: Entry) -> list[Entry]:
    """An entry from a long window stands for the broken tracks inside it."""
    kept = [earlier for earlier in entries if earlier.start_s < entry.start_s]
    heard_s = sum(inside.heard_s for inside in entries[len(kept) :])
    return [*kept, replace(entry, heard_s=entry.heard_s + heard_s)]


def _same(a: Entry, b: Entry) -> bool:
    """Whether `a` is only another identity of the mode `b`."""
    near = abs(a.value - b.value) < min(a.damping, b.damping) + NEAR
    return near and (assurance(a.shape, b.shape) > ALIKE or a.power < RESIDUE * b.power)


def _row(mode: int, entry: Entry, seconds: float) -> TableMode:
    hz = undamped(entry.value, entry.damping)
    return TableMode(
        mode,
        hz,
        hz * math.sqrt(entry.variance),
        entry.damping / math.hypot(1, entry.damping),
        math.sqrt(entry.damping_variance),
        undamped(min(entry.low, entry.value), entry.damping),
        undamped(max(entry.high, entry.value), entry.damping),
        min(entry.heard_s / seconds, 1.0),
        math.sqrt(entry.power),
        tuple((entry.shape / entry.shape[np.abs(entry.shape).argmax()]).tolist()),
    )
