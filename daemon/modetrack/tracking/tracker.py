"""The schedule that turns a stream into tracks, spectra and a modal table.

    cascade -> identifiers -> manager -> demodulators -> frequency filters -> reporter

Everything is scheduled on sample positions, so the way samples are cut into blocks cannot matter.
"""

import math

import numpy as np

from modetrack.conditioning.cascade import Cascade
from modetrack.conditioning.rotor import Shaft
from modetrack.modal.poles import undamped
from modetrack.results import Event, EventKind, Modes, Result, Spectrum, TableMode
from modetrack.settings import StreamSettings
from modetrack.stage import Checkpoint, Layout, Reading, Segment
from modetrack.tracking.archive import Archive
from modetrack.tracking.burst import Burst, bridged_samples
from modetrack.tracking.identifier import Identifier, Pole
from modetrack.tracking.ledger import Ledger
from modetrack.tracking.levels import Levels
from modetrack.tracking.manager import Manager
from modetrack.tracking.memory import Identities
from modetrack.tracking.reporter import Reporter
from modetrack.tracking.spectrogram import Spectrogram
from modetrack.tracking.table import Entry, Table
from modetrack.tracking.track import Role, Track
from modetrack_sources.block import Floats

PATIENCE = 30  # cycles of the slowest mode, between searches and between reviews
STALE = 0.05  # in ln f: how far a track may move before a review
SPECTRUM_S = 0.25  # the least time between spectra
UNHEARD = 5  # times the time that a mode was heard, for which a long window can vouch
RUNG = 3.0  # times the information that a random load can give
SURELY = 3.0  # standard deviations of growth
GROWING_CYCLES = 30  # a mode must grow for so long to be unstable: a blow makes it grow once

DETAILS: dict[EventKind, str] = {
    "mode_found": "at {}",
    "mode_lost": "last seen at {}",
    "tone": "{} at a steady amplitude: a machine, not a mode",
    "unstable": "at {} its damping is negative: the vibration grows by itself",
}


class Tracker:
    def __init__(self, layout: Layout, settings: StreamSettings) -> None:
        self._layout, self._settings = layout, settings
        self._identities, self._table = Identities(layout.responses), Table()
        self._archive = Archive(layout, self._identities, self._table)
        self._results: list[Result | Reading] = []
        self._first: int | None = None  # the stream's position of the cascade's first sample
        self._origin_s = self._earlier_s = 0.0  # the latter was recorded before that sample
        self._slowdown, self._shaft = 1, Shaft(layout) if layout.rpm else None
        self._start_afresh()

    @np.errstate(all="ignore")  # a leap of many decades overflows, which ends the tracks
    def process(self, segment: Segment, slowdown: int = 1) -> list[Result | Reading]:
        """Take in a segment. With `slowdown`, search and report that many times less often."""
        if self._first is not None and (gap := segment.start - self._first - self._cascade.count):
            self._cross(gap)
        if self._first is None:
            self._first = segment.start
        self._origin_s, self._slowdown = segment.origin_s, slowdown
        inputs = [segment.forces] if self._layout.forces else []
        inputs += [self._shaft.phasors(segment)] if self._shaft else []
        self._take(np.hstack([segment.responses, *inputs]) if inputs else segment.responses)
        results, self._results = self._results, []
        return results

    def finish(self) -> list[Result | Reading]:
        """The settled values still owed."""
        self._advance(self._cascade.count)
        self._settle(self._manager.modes)
        results, self._results = self._results, []
        return results

    def pause(self) -> list[Result | Reading]:
        """End the tracks, as a long gap does."""
        if self._first is not None:
            self._end_tracks()
        results, self._results = self._results, []
        return results

    def take_burst(self, burst: Burst) -> list[Result]:
        """In place of its samples, during a `pause`."""
        self._earlier_s += burst.stop_s - burst.start_s
        self._origin_s = burst.stop_s
        return self._archive.take(burst)

    def table(self, last_s: float = math.inf) -> list[TableMode]:
        """The modes of the stretches that reach into the last seconds. It changes no result."""
        newest: dict[int, Entry] = {}
        for level, identifier in self._identifiers.items():
            if self._at_home(level):
                entries = self._entries(level, identifier.present_poles())
                newest |= {track.identity: entry for track, entry in entries.items()}
        seconds = self._earlier_s + self._cascade.count / self._layout.rate_hz
        return self._table.rows(
            newest, self._time(self._cascade.count) - last_s, min(seconds, last_s)
        )

    def checkpoint(self) -> Checkpoint:
        return self._identities.checkpoint()

    def restore(self, checkpoint: Checkpoint) -> None:
        self._identities.restore(checkpoint)

    def _start_afresh(self) -> None:
        rate_hz, responses, pins = (
            self._layout.rate_hz,
            len(self._layout.responses),
            self._settings.expert,
        )
        self._levels = levels = Levels(
            rate_hz, self._settings.band_hz or (0.0, math.inf), pins.level
        )
        self._cascade = cascade = Cascade(
            levels.used.stop,
            responses + len(self._layout.forces),
            responses,
            shaft=bool(self._shaft),
        )
        self._identifiers = {
            level: Identifier(cascade, level, rate_hz, responses, pins, self._close)
            for level in reversed(levels.used)
        }
        self._manager = Manager(cascade, levels, self._identifiers, self._identities, self._tell)
        self._reporter = Reporter(rate_hz, self._settings)
        self._spectrogram = Spectrogram(cascade, self._identifiers, levels.band_hz)
        self._due = self._reviewed_at = self._spectrum_due = 1
        self._growing: dict[Track, float] = {}  # the position at which each will be unstable
        self._blind, self._blind_from = np.zeros(0, bool), 0  # no live value without a sensor

    def _cross(self, gap: int) -> None:
        if gap <= bridged_samples(self._layout.rate_hz):
            self._take(np.broadcast_to(np.nan, (gap, self._cascade.samples.shape[2])))
        else:
            self._end_tracks()

    def _end_tracks(self) -> None:
        self._advance(self._cascade.count)
        self._settle(self._manager.modes)
        for level, identifier in self._identifiers.items():
            if self._at_home(level):
                self._close(level, identifier.present_poles())
        for track in list(self._manager.tracks):
            self._manager.end(track)
        self._first, self._earlier_s = (
            None,
            self._earlier_s + self._cascade.count / self._layout.rate_hz,
        )
        self._start_afresh()

    def _take(self, samples: Floats) -> None:
        cascade, responses = self._cascade, len(self._layout.responses)
        self._blind = np.all(np.isnan(samples[:, :responses]), axis=1)
        self._blind_from = cascade.count
        while len(samples):
            wanted = np.require(samples[: self._due - cascade.count], requirements=("C", "W"))
            samples = samples[cascade.push(wanted) :]
            if cascade.struck_at == cascade.count:
                for identifier in self._identifiers.values():
                    identifier.alert()
                self._due = min(self._due, self._search_due())
            if cascade.count == self._due:
                self._advance(cascade.count - 1)  # the newest sample's value waits for the review
                self._wake()
        if self._reporter.tick_due(cascade.count):
            self._advance(cascade.count)

    def _advance(self, until: int) -> None:
        instants = self._reporter.ticks(until)
        known = self._manager.demodulators.advance(instants)
        for position, modes in self._reporter.live(instants, known) if len(instants) else ():
            if position >= self._blind_from and self._blind[int(position) - self._blind_from]:
                continue
            time_s = self._time(position)
            self._results.append(Modes("live", time_s, time_s, modes))

    def _wake(self) -> None:
        count, manager, searched = self._cascade.count, self._manager, False
        patience = self._slowdown * (PATIENCE * manager.slowest_period() or self._layout.rate_hz)
        broken = not all(math.isfinite(track.value) for track in manager.tracks)
        reviewed = broken or count >= self._review_due(patience)
        if reviewed:
            manager.review()
        for level, identifier in self._identifiers.items():
            if count >> level >= identifier.due:
                before, search = list(manager.tracks), identifier.run(patience)
                if search.afresh:
                    manager.recall(level)
                for poles in filter(None, (search.long, search.recent)):
                    manager.start(level, poles)
                searched |= search.fitted
                if manager.tracks != before or manager.demodulators.are_stale():
                    manager.review()
                    reviewed = True
        if reviewed:
            self._reviewed_at = count
            self._reporter.review(manager.modes, self._slowdown)
            self._watch_growth()
        self._results += self._reporter.readings(count, self._time(count - 1))
        self._due = min(max(self._review_due(patience), count + 4), self._search_due())
        if self._reporter.may_settle(count, self._due):
            self._settle([])
        self._due = int(min(self._due, self._reporter.settle_due))
        if searched and count >= self._spectrum_due:
            self._describe()

    def _search_due(self) -> int:
        due = min(identifier.due << level for level, identifier in self._identifiers.items())
        return max(due, self._cascade.count + 1)

    def _review_due(self, wait: float) -> int:
        """Sooner while a track is on trial, or moves away from where other levels suppose it."""
        for track in self._manager.tracks:
            own = STALE * self._levels.period(track.value) / math.sqrt(track.state["pace"] + 1e-12)
            if track.role is Role.TRIAL:
                own = min(own, (self._reviewed_at - track.born) / 8)
            wait = min(wait, max(4 << track.level, self._slowdown * own))
        return self._reviewed_at + int(wait)

    def _watch_growth(self) -> None:
        count = self._cascade.count
        for track in self._manager.modes:
            growth, information = track.state["growth"], track.state["growth_information"]
            if growth * math.sqrt(information) > SURELY and not track.held:
                enough = count + GROWING_CYCLES * self._levels.period(track.value)
                if count >= self._growing.setdefault(track, enough):
                    self._growing[track] = math.inf
                    self._tell("unstable", track)
            elif growth < 0 or track.held or self._growing.get(track, 0) < math.inf:
                self._growing.pop(track, None)

    def _settle(self, ending: list[Track]) -> None:
        count, leader = self._cascade.count, self._manager.demodulators.leader
        for position, modes in self._reporter.settled(count, ending, leader):
            self._results.append(
                Modes("settled", self._time(position), self._time(count - 1), modes)
            )

    def _describe(self) -> None:
        count = self._cascade.count
        self._spectrum_due = count + int(SPECTRUM_S * self._layout.rate_hz * self._slowdown)
        frequency_hz, psd, rejected = self._spectrogram.now()
        if len(psd):
            now = self._time(count - 1)
            self._results.append(Spectrum(now, now, frequency_hz, psd, rejected))

    def _at_home(self, level: int) -> list[Track]:
        return [track for track in self._manager.modes if self._manager.home(track) == level]

    def _entries(self, level: int, poles: list[Pole]) -> dict[Track, Entry]:
        matched, start = self._manager.match(level, poles), self._identifiers[level].stretch_start
        entries = {t: self._entry(t, matched.get(t), start << level) for t in self._at_home(level)}
        return {track: entry for track, entry in entries.items() if entry}

    def _entry(self, track: Track, pole: Pole | None = None, window_start: int = 0) -> Entry | None:
        ledger, rate_hz, count = track.ledger, self._layout.rate_hz, self._cascade.count
        if not (verdict := ledger.verdict(track.state, pole)):
            return None
        calm, heard_s = pole and verdict.is_calm, ledger.heard / rate_hz
        # No random load tells so much in so short a time. A mode that rings down is not fleeting.
        radians = math.tau * math.exp(verdict.value) * heard_s
        rang = verdict.information * verdict.damping > RUNG * radians
        credit = 2 * UNHEARD if rang else UNHEARD if calm else 0
        present_s = max(heard_s, min(credit * heard_s, (count - window_start) / rate_hz))
        return Entry(
            self._time(min(window_start, ledger.start) if calm else ledger.start),
            self._time(count),
            heard_s,
            present_s,
            verdict.value,
            verdict.variance,
            verdict.damping,
            verdict.damping_variance,
            *ledger.extent,
            pole.whole_shape if pole and calm else track.shape,
            ledger.power,
        )

    def _close(self, level: int, poles: list[Pole]) -> None:
        """A level's stretch is over."""
        for track, entry in self._entries(level, poles).items():
            self._table.add(track.identity, entry)
            track.ledger = Ledger(self._cascade.count, track.state)

    def _tell(self, kind: EventKind, track: Track) -> None:
        now = self._time(self._cascade.count - 1)
        if kind == "mode_lost":
            self._settle([track])
            self._growing.pop(track, None)
            if track.role is not Role.TONE and (entry := self._entry(track)):
                self._table.add(track.identity, entry)
            track.ledger = Ledger(self._cascade.count, track.state)
            if self._manager.modes in ([], [track]):
                self._results.append(Modes("live", now, now, ()))
        detail = DETAILS[kind].format(f"{undamped(track.value, track.damping):.4g} Hz")
        self._results.append(Event(now, now, kind, detail, track.identity or None))

    def _time(self, position: float) -> float:
        return self._origin_s + ((self._first or 0) + position) / self._layout.rate_hz
