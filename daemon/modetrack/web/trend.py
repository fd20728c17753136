"""The trend as JSON, thinned to what a plot can show."""

import math
from collections.abc import Iterable

from modetrack.results import Trend
from modetrack.series import LIMITS, VALUES
from modetrack.web.timeline import Json, numbers

STRETCHES = 3000
GOLDEN = (math.sqrt(5) - 1) / 2


class ThinnedTrend:
    """Whole stretches are left out, since a mean would blur the plot against the context.

    Multiples of the golden ratio choose them evenly, and in step with no hour of the day.
    """

    def __init__(self) -> None:
        self.count, self._share = 0, 1.0
        self._kept: list[tuple[float, Trend]] = []
        self._newest: Trend | None = None

    def add(self, trend: Trend) -> None:
        self.count, self._newest = self.count + 1, trend
        if (rank := self.count * GOLDEN % 1) < self._share:
            self._kept.append((rank, trend))
        if len(self._kept) > STRETCHES:
            self._share *= 0.8
            self._kept = [pair for pair in self._kept if pair[0] < self._share]

    def describe(self) -> Json:
        kept = [trend for _, trend in self._kept if trend is not self._newest]
        return describe_trend([*kept, *filter(None, [self._newest])], self.count)


def trend_values(trend: Trend) -> list[list[float | None]]:
    """Each mode's VALUES and LIMITS."""
    limits = {limit.mode: limit for limit in trend.limits}
    return [
        [getattr(mode, name) for name in VALUES]
        + [getattr(limits.get(mode.mode), name, None) for name in LIMITS]
        for mode in trend.modes
    ]


def describe_trend(shown: Iterable[Trend], count: int) -> Json:
    """`count` is the number of stretches before they were thinned."""
    trends = sorted(shown, key=lambda trend: trend.time_s)
    channels = dict.fromkeys(name for trend in trends for name in trend.context)
    rows: dict[int, list[list[float | None]]] = {}
    names = {}
    for place, trend in enumerate(trends):
        for mode, values in zip(trend.modes, trend_values(trend), strict=True):
            rows.setdefault(mode.mode, []).append([place, *values])
            names[mode.mode] = mode.name
    modes = []
    for identity, own in sorted(rows.items()):
        places, *columns = zip(*own, strict=True)
        series = {n: numbers(c, digits=5) for n, c in zip((*VALUES, *LIMITS), columns, strict=True)}
        modes.append({"mode": identity, "name": names[identity], "stretch": places, **series})
    return {
        "stretches": count,
        "time_s": [round(trend.time_s, 3) for trend in trends],
        "file": [trend.file for trend in trends],
        "context": [
            {"channel": name, "values": numbers([t.context.get(name, math.nan) for t in trends])}
            for name in channels
        ],
        "modes": modes,
    }
