"""Sum up a strong event: when, how strong, and each mode before, at its lowest, and after."""

import math
from collections import deque
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from modetrack.alarms import wording
from modetrack.results import Event, Mode, Modes, Result
from modetrack.stage import Layout, Reading, Segment
from modetrack_sources.block import Floats

CELL_S, CELL_SAMPLES = 1.0, 32  # a cell has both
STRONG = 5.0  # times the RMS of the loudest ordinary cells, in most channels
FIRST_CELLS, FEWEST_STRONG = 20, 3  # before anything is ordinary; and more than a knock gives
RISE, HALF_LIFE_S = 1.05, 6 * 3600.0  # of what is ordinary: its most in a cell, and its fall
HABIT = 2.0  # its rise after an event, so that what keeps coming back is soon no news
OVER, QUIET_S, LONGEST_S = 0.05, 20.0, 240.0  # it ends below this share of its peak, or goes on
BEFORE_CELLS = 4  # a mode may have begun to move before the shaking is strong


@dataclass(slots=True)
class _Strong:
    onset_s: float
    before: dict[int, Mode]
    rms: Floats  # of each channel's loudest cell
    peak: tuple[float, int] = 0.0, 0  # and its channel
    last_s: float = 0.0
    cells: int = 0
    lowest: dict[tuple[str, int], tuple[Mode, float]] = field(default_factory=dict)  # by kind
    settled_s: dict[int, float] = field(default_factory=dict)


class Shaking:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._size = layout, max(round(CELL_S * layout.rate_hz), CELL_SAMPLES)
        self._cell: list[Floats] = []
        self._filled = self._cells = 0
        self._ordinary = np.zeros(len(layout.responses))
        self._live = Modes("live", -math.inf, -math.inf, ())
        self._earlier: deque[Modes] = deque(maxlen=BEFORE_CELLS)
        self._lately: deque[float] = deque(maxlen=FIRST_CELLS)
        self._strong: _Strong | None = None
        self._now_s = 0.0

    def process(self, segment: Segment, tracks: list[Result | Reading]) -> list[Event]:
        told = deque(
            sorted((r for r in tracks if isinstance(r, Modes)), key=attrgetter("issued_s"))
        )
        samples, stop, events = segment.responses, segment.start, []
        while len(samples):
            head, samples = np.split(samples, [self._size - self._filled])
            self._cell.append(head)
            self._filled, stop = self._filled + len(head), stop + len(head)
            self._now_s = segment.origin_s + (stop - 1) / self._layout.rate_hz
            while told and told[0].issued_s <= self._now_s + 0.5 / self._layout.rate_hz:
                self._note(told.popleft())
            if self._filled == self._size:
                events += self._weigh(np.concatenate(self._cell))
                self._cell, self._filled = [], 0
        return events

    def finish(self) -> list[Event]:
        """The summary of the event that is going on, if one is."""
        strong, self._strong = self._strong, None
        if not strong or strong.cells < FEWEST_STRONG:
            return []
        size, column = strong.peak
        channel = self._layout.responses[column]
        amount = f"{size:.3g} {dict(self._layout.units).get(channel, '')}".strip()
        detail = (
            f"{wording.span(strong.last_s - strong.onset_s)} of shaking, up to "
            f"{self._times(strong.rms):,.0f} times as strong as usual; "
            f"its peak is {amount} at {channel}"
        )
        self._ordinary = np.fmax(self._ordinary, np.fmin(HABIT * self._ordinary, strong.rms))
        if self._now_s - strong.last_s < QUIET_S:
            self._ordinary, detail = strong.rms, f"{detail}; it has not ended"
        after = {mode.mode: mode for mode in self._live.modes}
        return [
            Event(strong.onset_s, self._now_s, "shaking", detail),
            *(
                Event(strong.onset_s, self._now_s, "shaking", _course(strong, m, after), m)
                for m in sorted({*strong.before, *(mode for _, mode in strong.lowest)})
            ),
        ]

    def _note(self, told: Modes) -> None:
        if told.kind == "live":
            self._live = told
        if not (strong := self._strong) or told.time_s < strong.onset_s:
            return
        for mode in told.modes:
            lowest, _ = strong.lowest.get((told.kind, mode.mode), (None, 0.0))
            if not mode.held and (not lowest or _at_most(mode) < _at_most(lowest)):
                strong.lowest[told.kind, mode.mode] = mode, told.time_s
            if told.kind == "settled":
                strong.settled_s[mode.mode] = told.time_s

    def _times(self, rms: Floats) -> float:
        ratios = rms[self._ordinary > 0] / self._ordinary[self._ordinary > 0]
        ratios = np.sort(ratios[np.isfinite(ratios)])
        return float(ratios[(len(ratios) - 1) // 2]) if len(ratios) else 0.0

    def _weigh(self, cell: Floats) -> list[Event]:
        cell = cell - cell.mean(axis=0)  # a channel with a missing value has no say
        rms, cell_s = np.sqrt(np.square(cell).mean(axis=0)), self._size / self._layout.rate_hz
        times, strong = self._times(rms), self._strong
        self._cells += bool(np.nansum(rms))
        is_strong = times > STRONG and self._cells > FIRST_CELLS
        self._lately.append(times)
        if is_strong and not strong and times > STRONG * min(self._lately):  # else it is a coda
            before = {mode.mode: mode for mode in self._earlier[0].modes}
            strong = self._strong = _Strong(self._now_s - cell_s, before, rms)
        self._earlier.append(self._live)
        if not strong:
            is_known = (self._ordinary > 0) & (self._cells > FIRST_CELLS)
            heard = np.minimum(rms, np.where(is_known, RISE * self._ordinary, np.inf))
            self._ordinary = np.fmax(self._ordinary * 0.5 ** (cell_s / HALF_LIFE_S), heard)
            return []
        if is_strong and times > OVER * self._times(strong.rms):
            sizes = np.nan_to_num(np.abs(cell).max(axis=0))
            strong.peak = max(strong.peak, (float(sizes.max()), int(sizes.argmax())))
            strong.rms, strong.last_s = np.fmax(strong.rms, rms), self._now_s
            strong.cells += 1
        is_knock = strong.cells < FEWEST_STRONG and not is_strong
        is_over = is_knock or self._now_s - strong.last_s >= QUIET_S
        return self.finish() if is_over or self._now_s - strong.onset_s > LONGEST_S else []


def _at_most(mode: Mode) -> float:
    return mode.frequency_hz + 2 * mode.frequency_std_hz


def _course(strong: _Strong, identity: int, after: dict[int, Mode]) -> str:
    before = strong.before.get(identity)

    def value(mode: Mode) -> str:
        change = f" ({mode.frequency_hz / before.frequency_hz - 1:+.1%})" if before else ""
        return f"{mode.frequency_hz:.4g} Hz{change}"

    parts = [f"was at {before.frequency_hz:.4g} Hz before" if before else "was not seen before"]
    # Live values overshoot, but the settled ones of a slow mode may not have come yet.
    kind = "settled" if strong.settled_s.get(identity, -math.inf) >= strong.last_s else "live"
    if (kind, identity) in strong.lowest:
        lowest, time_s = strong.lowest[kind, identity]
        parts.append(f"at its lowest {value(lowest)}, {wording.span(time_s - strong.onset_s)} in")
    now = after.get(identity)
    parts.append(f"{value(now)} after" if now and not now.held else "not heard after")
    return f"mode {identity} {'; '.join(parts)}"
