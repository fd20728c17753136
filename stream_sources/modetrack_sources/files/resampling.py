"""Put samples that were taken unevenly on an even grid, by their own times.

A position is a time in periods of the samples' clock. The grid is no denser than the samples, and
has no point inside a gap, so a record never gains weight from samples that were not measured.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats
from modetrack_sources.files.clock import LONGEST_SPAN, Clock
from modetrack_sources.files.gaps import Rows
from modetrack_sources.files.interpolation import NEIGHBOURS, SIDES, Interpolator
from modetrack_sources.files.table import note_once

HARMLESS_DRIFT = 5e-4  # of the rate: as much as NTP may slew the clock that made the stamps
HARMLESS_SLIP = 5  # periods, by which a phone corrects its stamps while the sensor keeps its pace
WILD = 64  # periods between a stamp and those around it, beyond which the stamp is corrupt

Placed = Iterator[tuple[Floats, Floats, float]]  # values, their positions, the fraction read


def evened(marked: Iterator[Rows], clock: Clock, period: float, notes: list[str]) -> Iterator[Rows]:
    """Rows `period` apart, in the clock's unit. They are untouched for as long as they are so."""
    scale = clock.period / period
    if not clock.is_uneven:
        drift = _Drift(clock, scale)
        for rows in marked:
            if drift.matters(rows.steps, rows.jitter):
                note_once(
                    notes, "The rate wanders,", "so the samples are resampled by their times."
                )
                marked = chain([rows], marked)
                break
            yield rows
    longest_span = LONGEST_SPAN if clock.is_uneven else NEIGHBOURS
    yield from _on_grid(_placed(marked, clock), scale, longest_span)


class _Drift:
    """Sums the lateness, early or late, that piles up faster than a harmless drift."""

    def __init__(self, clock: Clock, scale: float) -> None:
        self._section = clock.section
        self._slope = (scale - 1) * clock.section
        self._lateness: Floats = np.zeros(1)  # of the last section, then of the rows after it
        self._newest, self._excess = 0.0, np.zeros((2, 1))

    def matters(self, steps: Floats, jitter: float) -> bool:
        lateness = self._newest + np.cumsum(steps)
        self._newest = lateness[-1] if len(steps) else self._newest
        before, lateness = self._lateness[:1], np.concatenate([self._lateness[1:], lateness])
        whole = len(lateness) // self._section * self._section
        medians = np.append(before, _medians(lateness[:whole], self._section))
        self._lateness = np.append(medians[-1], lateness[whole:])
        gains = np.outer([1, -1], np.diff(medians) + self._slope) - HARMLESS_DRIFT * self._section
        sums = np.cumsum(np.hstack([self._excess, gains]), axis=1)
        excess = sums - np.minimum(np.minimum.accumulate(sums, axis=1), 0)
        self._excess = excess[:, -1:]
        return bool(excess.max() > HARMLESS_SLIP + 2 * jitter)


def _medians(values: Floats, size: int) -> Floats:
    sections = values.reshape(-1, size)
    if not len(values) or np.ptp(values) < 0.01:  # an exact clock should cost no sorting
        return sections[:, size // 2]
    medians: Floats = np.median(sections, axis=1)
    return medians


def _smoothed(lateness: Floats, size: int, rows: NDArray[np.intp]) -> Floats:
    """Straight lines between the sections' medians, which run on beyond the outer ones."""
    medians = np.pad(_medians(lateness, size), 2, "reflect", reflect_type="odd")
    smooth: Floats = np.interp(rows, size * (np.arange(len(medians)) - 1.5) - 0.5, medians)
    return smooth


def _placed(marked: Iterator[Rows], clock: Clock) -> Placed:
    """Stamps that are noisier than the sampling are smoothed."""
    size, given, first_late = clock.section, 0, None
    held: Floats | None = None  # each row's values, then its sample's number, then its lateness
    totals = np.array([-1.0, 0.0])
    for rows in chain(marked, [None]):
        if rows and len(rows.values):
            counts = np.ones(len(rows.values))
            counts[list(rows.lost)] += list(rows.lost.values())
            sums = totals + np.cumsum(np.c_[counts, rows.steps], axis=0)
            new, totals = np.c_[rows.values, sums], sums[-1]
            held = new if held is None else np.concatenate([held, new])
        if held is None or (rows and len(held) < 2 * size):
            continue
        size = min(size, len(held))
        whole, lateness = len(held) // size * size, held[:, -1]
        ready = whole - size // 2 if rows else len(held)
        late = _smoothed(lateness[:whole], size, np.arange(given, ready))
        if clock.true_times:
            own = lateness[given:ready]
            late = np.where(np.abs(own - late) < WILD, own, np.nan)
        first_late = np.nan_to_num(late[0]) if first_late is None else first_late
        positions = held[given:ready, -2] + late - first_late
        yield held[given:ready, :-2], positions, rows.fraction_read if rows else 1.0
        held, given = held[whole - size :], ready - (whole - size)


def _on_grid(placed: Placed, scale: float, longest_span: float) -> Iterator[Rows]:
    """The grid has `scale` points to a period."""
    interpolator = Interpolator()
    values, positions = np.empty((0, 0)), np.empty(0)
    done, due = 0, 0  # spans between held rows whose points are given; the next point
    for new in chain(placed, [None]):
        if new:
            values = np.concatenate([values, new[0]]) if len(values) else new[0]
            positions = np.concatenate([positions, new[1]])
            rising = positions > np.fmax.accumulate(np.append(-np.inf, positions[:-1]))
            values, positions = values[rising], positions[rising]
        ready = len(positions) - (SIDES[0] if new else 1)
        if ready <= done:
            continue
        edges = positions[done : ready + 1]
        firsts = np.ceil(scale * edges).astype(np.int64)
        counts = np.where(np.diff(edges) > longest_span, 0, np.diff(firsts))
        points = np.repeat(firsts[:-1] - (np.cumsum(counts) - counts), counts)
        points += np.arange(len(points))
        if len(points):
            missing, due = np.diff(points, prepend=due - 1) - 1, points[-1] + 1
            lost = {row: int(missing[row]) for row in np.flatnonzero(missing).tolist()}
            even = interpolator.at(points / scale, positions, values)
            yield Rows(even, new[2] if new else 1.0, lost, np.zeros(len(even)))
        spent = max(0, ready - SIDES[0])
        values, positions, done = values[spent:], positions[spent:], ready - spent
