"""Survey, then follow: the schedule that turns a stream into live and settled tracks.

Everything is scheduled on sample positions, so the way samples are cut into blocks cannot matter.
"""

import math
from collections import Counter

import numpy as np

from modetrack.conditioning.cascade import Cascade
from modetrack.results import Event, Modes, Result, Spectrum
from modetrack.settings import StreamSettings
from modetrack.stage import Checkpoint, Layout, Reading, Segment
from modetrack.tracking.damping import RECENT, SURELY_NEGATIVE
from modetrack.tracking.identities import Identities
from modetrack.tracking.issuing import Issuer
from modetrack.tracking.levels import levels_for, longest_window
from modetrack.tracking.roster import Roster
from modetrack.tracking.schedule import Schedule
from modetrack.tracking.spectrogram import Spectrogram
from modetrack.tracking.survey import Survey
from modetrack.tracking.track import Track
from modetrack_sources.block import Floats

BRIDGED_S, BRIDGED_SAMPLES = 10.0, (1024, 2**17)  # a longer gap starts the windows afresh

SPECTRUM_SAMPLES, SPECTRUM_S = 128, 0.25  # a spectrum waits for both
GROWING_SPECTRA = 2  # a mode must grow for so long to be unstable: a blow makes it grow once

DETAILS = {
    "mode_found": "at {}",
    "mode_lost": "last seen at {}",
    "tone": "{} at a steady amplitude: a machine, not a mode",
    "unstable": "at {} its damping is negative: the vibration grows by itself",
}


class Tracker:
    def __init__(self, layout: Layout, settings: StreamSettings) -> None:
        self._layout, self._settings = layout, settings
        self._identities = Identities(layout.responses)
        self._results: list[Result | Reading] = []
        self._first: int | None = None  # the stream's position of the cascade's first sample
        self._origin_s = 0.0
        self._start_afresh()

    def process(self, segment: Segment, slowdown: int = 1) -> list[Result | Reading]:
        """Take in a segment. With `slowdown`, survey and report that many times less often."""
        if self._first is not None and (gap := segment.start - self._first - self._cascade.count):
            self._cross(gap)
        if self._first is None:
            self._first = segment.start
        self._origin_s, self._schedule.slowdown = segment.origin_s, slowdown
        forced = self._layout.forces
        self._take(np.hstack([segment.responses, segment.forces]) if forced else segment.responses)
        results, self._results = self._results, []
        return results

    def finish(self) -> list[Result | Reading]:
        """The settled values still owed."""
        self._advance(self._cascade.count)
        self._settle(list(self._roster.modes))
        results, self._results = self._results, []
        return results

    def checkpoint(self) -> Checkpoint:
        return self._identities.checkpoint()

    def restore(self, checkpoint: Checkpoint) -> None:
        self._identities.restore(checkpoint)

    def _start_afresh(self) -> None:
        rate_hz, responses = self._layout.rate_hz, len(self._layout.responses)
        band_hz = self._settings.band_hz or (0.0, math.inf)
        levels = levels_for(rate_hz, band_hz, self._settings.expert.level)
        self._cascade = Cascade(levels.stop, responses + len(self._layout.forces), responses)
        self._surveys = {
            level: Survey(self._cascade, level, rate_hz, responses, self._settings.expert)
            for level in levels
        }
        self._roster = Roster(
            self._cascade, self._surveys, rate_hz, band_hz, self._identities, self._tell
        )
        self._issuer = Issuer(rate_hz, self._settings)
        self._spectrogram = Spectrogram(self._surveys, band_hz)
        self._spectrum_step = max(SPECTRUM_SAMPLES << levels.start, int(SPECTRUM_S * rate_hz))
        self._spectrum_due, self._due = self._spectrum_step, 1
        self._schedule = Schedule(levels)
        self._blind, self._blind_from = np.zeros(0, bool), 0  # no live value without a sensor
        self._growing: Counter[int | None] = Counter()

    def _cross(self, gap: int) -> None:
        if gap <= np.clip(BRIDGED_S * self._layout.rate_hz, *BRIDGED_SAMPLES):
            self._take(np.broadcast_to(np.nan, (gap, self._cascade.samples.shape[2])))
            return
        self._advance(self._cascade.count)
        for track in list(self._roster.tracks):
            self._roster.end(track)
        self._first = None
        self._start_afresh()

    def _take(self, samples: Floats) -> None:
        cascade, responses = self._cascade, len(self._layout.responses)
        self._blind = np.all(np.isnan(samples[:, :responses]), axis=1)
        self._blind_from = cascade.count
        while len(samples):
            wanted = np.require(samples[: self._due - cascade.count], requirements=("C", "W"))
            samples = samples[cascade.push(wanted) :]
            if cascade.struck_at == cascade.count:
                busy = {t.follower.level for t in self._roster.modes if not t.follower.faded}
                self._schedule.struck(cascade.count, busy)
                self._due = min(self._due, max(self._schedule.due(), cascade.count))
            if cascade.count == self._due:
                self._advance(cascade.count - 1)  # the newest sample's value waits for the survey
                self._wake()
        if self._issuer.tick_due(cascade.count):
            self._advance(cascade.count)

    def _advance(self, until: int) -> None:
        for position, modes in self._issuer.live(self._roster.tracks, until):
            if position >= self._blind_from and self._blind[int(position) - self._blind_from]:
                continue
            time_s = self._time(position)
            self._results.append(Modes("live", time_s, time_s, modes))

    def _wake(self) -> None:
        count, schedule = self._cascade.count, self._schedule
        for track in list(self._roster.tracks):
            if not track.follower.variance < 1:  # overflow, after a leap of many decades
                self._roster.end(track)
        for level in schedule.levels_due(count):
            survey, tracks = self._surveys[level], self._roster.on(level)
            waited = (count >> level) - survey.done
            if schedule.wants_survey(level, waited, tracks):
                self._survey(level, tracks)
                tracks, waited = self._roster.on(level), 0
                schedule.surveyed(level, survey, tracks)
            schedule.looked(level, survey.done, waited, tracked=bool(tracks))
        self._issuer.review(self._roster.modes, schedule.slowdown)
        self._results += self._issuer.readings(count, self._time(count - 1))
        self._due = schedule.due()
        if self._issuer.may_settle(count, self._due):
            self._settle([])
        if count >= self._spectrum_due:
            self._spectrum_due = count + self._spectrum_step * schedule.slowdown
            self._describe()
        self._due = int(min(self._due, self._issuer.settle_due))

    def _survey(self, level: int, tracks: list[Track]) -> None:
        longest = longest_window([track for track in tracks if track in self._roster.modes])
        established = all(t.is_established() for t in tracks + self._roster.on(level + 1))
        guesses = [track.follower.pole.value for track in tracks if established]
        fit = self._surveys[level].run(self._cascade.count >> level, longest, guesses)
        self._roster.review(level, fit)

    def _settle(self, ending: list[Track]) -> None:
        now = self._time(self._cascade.count - 1)
        for position, modes in self._issuer.settled(self._cascade.count, ending):
            self._results.append(Modes("settled", self._time(position), now, modes))

    def _describe(self) -> None:
        now, (frequency_hz, psd, rejected) = (
            self._time(self._cascade.count - 1),
            self._spectrogram.now(),
        )
        if len(psd):
            self._results.append(Spectrum(now, now, frequency_hz, psd, rejected))
        for track, identity in self._roster.modes.items():
            damping, error = track.follower.damping(RECENT)
            if damping < -SURELY_NEGATIVE * error:
                self._growing[identity] += 1
                if self._growing[identity] == GROWING_SPECTRA:
                    self._tell("unstable", identity, track)
            elif damping > 0:
                self._growing.pop(identity, None)

    def _tell(self, kind: str, identity: int | None, track: Track) -> None:
        now, frequency_hz = (
            self._time(self._cascade.count - 1),
            math.exp(track.follower.adopted_value),
        )
        if kind == "mode_lost":
            self._settle([track])
            self._growing.pop(identity, None)
            if not self._roster.modes:
                self._results.append(Modes("live", now, now, ()))
        detail = DETAILS[kind].format(f"{frequency_hz:.4g} Hz")
        self._results.append(Event(now, now, kind, detail, identity))

    def _time(self, position: float) -> float:
        return self._origin_s + ((self._first or 0) + position) / self._layout.rate_hz
