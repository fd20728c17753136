"""When each level is next surveyed. Hops are in its own samples, positions in the stream's."""

from modetrack.conditioning.cascade import KEPT
from modetrack.tracking.survey import Survey
from modetrack.tracking.track import Track, Verdict

FIRST_HOP = 16.0
HOP_SHARE, LEAST_HOP, LONGEST_HOP = 0.25, 3, 256  # a share of the window, between these
HOP_GROWTH = 1.3  # one lucky win of a long window must not blind the survey
TRIAL_HOP = 40  # while a track is on trial or going missing
SEARCH_SHARE = 1 / 6  # on a level with no track: of the time since the start or the last blow
MOST_SURVEYS_PER_S = 24, 12, 8, 6  # by the number of components; followers carry on in between
GLANCE, OUTGROWN = 32, 0.03  # this often, a mode whose ln f has moved this far may call for one
BLOWS_APART = 512  # a blow sooner after another is part of the load


class Schedule:
    def __init__(self, levels: range) -> None:
        self.slowdown = 1
        self._hops = dict.fromkeys(levels, FIRST_HOP)
        self._looks = dict.fromkeys(levels, 0)  # the position of each level's next look,
        self._waits = dict.fromkeys(levels, 0)  # and how far that lies from its last
        self._blow = 0

    def due(self) -> int:
        """The next position at which to stop. Other levels wait a little for the busiest."""
        busiest = min(self._waits, key=self._waits.__getitem__)
        late = min(look + self._waits[level] // 2 for level, look in self._looks.items())
        return min(self._looks[busiest], late)

    def levels_due(self, count: int) -> list[int]:
        return [level for level, look in reversed(self._looks.items()) if look <= count]

    def wants_survey(self, level: int, waited: int, tracks: list[Track]) -> bool:
        return waited >= int(self._hops[level]) or any(
            abs(track.follower.value - track.follower.adopted_value) > OUTGROWN for track in tracks
        )

    def surveyed(self, level: int, survey: Survey, tracks: list[Track]) -> None:
        components = survey.fit.subspace.responses if survey.fit else 1
        least = survey.rate_hz / MOST_SURVEYS_PER_S[:components][-1]
        if tracks and survey.fit:
            unsure = any(track.misses or track.verdict is Verdict.PENDING for track in tracks)
            hop = min(max(HOP_SHARE * survey.fit.window, least), HOP_GROWTH * self._hops[level])
            hop = min(hop, TRIAL_HOP if unsure else LONGEST_HOP)
        else:
            hop = min(SEARCH_SHARE * (survey.done - (self._blow >> level)), max(LONGEST_HOP, least))
        self._hops[level] = min(self.slowdown * max(hop, LEAST_HOP), KEPT // 4)

    def looked(self, level: int, done: int, waited: int, *, tracked: bool) -> None:
        """Set the next look at a level whose last survey ended `waited` samples ago, at `done`."""
        wait, glance = int(self._hops[level]), GLANCE * self.slowdown
        if tracked and wait > waited + 1.5 * glance:  # not just before a survey
            wait = waited + glance
        self._looks[level], self._waits[level] = (done + wait) << level, (wait - waited) << level

    def struck(self, count: int, busy: set[int]) -> None:
        """Search the other levels as keenly as at the start: a ring-down may be over in one hop."""
        if not self._blow or count > self._blow + (BLOWS_APART << min(self._hops)):
            self._blow = count
            for level in self._hops.keys() - busy:
                self._hops[level] = LEAST_HOP
                self.looked(level, count >> level, 0, tracked=False)
