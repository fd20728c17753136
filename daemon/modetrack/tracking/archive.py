"""Turn identified bursts into the trend and the modal table."""

import math

import numpy as np

from modetrack.modal.poles import undamped
from modetrack.modal.shapes import real_shape
from modetrack.results import Event, Mode, Modes, Result, Trend
from modetrack.stage import Layout
from modetrack.tracking.burst import Burst
from modetrack.tracking.identifier import Pole
from modetrack.tracking.ledger import POLE_SCATTER
from modetrack.tracking.memory import Identities
from modetrack.tracking.recurrence import Recurrence
from modetrack.tracking.table import Entry, Table


class Archive:
    """It shares the tracker's identities and table."""

    def __init__(self, layout: Layout, identities: Identities, table: Table) -> None:
        self._layout, self._identities, self._table = layout, identities, table
        self._recurrence = Recurrence(identities)
        self._count = 0
        self._waiting: dict[int, Burst] = {}  # some of whose poles may yet prove to be modes

    def take(self, burst: Burst) -> list[Result]:
        now_s, known = burst.stop_s, set(self._identities.memories)
        self._count += 1
        self._waiting[self._count] = burst
        by_burst: dict[int, list[Mode]] = {self._count: []}
        results: list[Result] = []
        assigned = self._recurrence.assign(self._count, burst.poles, burst.scale)
        for mode, sightings in sorted(assigned.items()):
            for number, pole in sightings:
                self._table.add(mode, _entry(self._waiting[number], pole))
                by_burst.setdefault(number, []).append(_mode(mode, pole))
            if mode not in known:
                detail = f"at {by_burst[self._count][-1].frequency_hz:.4g} Hz"
                results.append(Event(now_s, now_s, "mode_found", detail, mode))
        results.append(Modes("live", now_s, now_s, tuple(by_burst[self._count])))
        for number, modes in sorted(by_burst.items()):
            if modes:
                own = self._waiting[number]
                middle_s = (own.start_s + own.stop_s) / 2
                context = dict(zip(self._layout.context, own.context.tolist(), strict=True))
                span = own.start_s, own.stop_s
                results.append(Trend(middle_s, now_s, *span, tuple(modes), context, own.file))
                results.append(Modes("settled", middle_s, now_s, tuple(modes)))
        oldest = self._recurrence.oldest_needed
        self._waiting = {n: each for n, each in self._waiting.items() if n >= oldest}
        return results


def _power(pole: Pole) -> float:
    return float(np.abs(pole.shape).max() ** 2 / 2)


def _mode(identity: int, pole: Pole) -> Mode:
    hz, damping = undamped(pole.value, pole.damping), pole.damping / math.hypot(1, pole.damping)
    std_hz = hz * math.sqrt(POLE_SCATTER * pole.variance)
    shape, amplitude = real_shape(pole.whole_shape), math.sqrt(_power(pole))
    return Mode(identity, hz, std_hz, damping, shape, amplitude=amplitude)


def _entry(burst: Burst, pole: Pole) -> Entry:
    seconds, variance = burst.stop_s - burst.start_s, POLE_SCATTER * pole.variance
    times = burst.start_s, burst.stop_s, seconds, seconds
    figures = pole.value, variance, pole.damping, variance, pole.value, pole.value
    return Entry(*times, *figures, pole.whole_shape, _power(pole))
