"""The chart on the trend. It learns a baseline, and after that only conditions that are new."""

from dataclasses import dataclass, field, replace
from math import exp, inf, log, nan

import numpy as np

from modetrack.alarms import verdict
from modetrack.alarms.normal import FEWEST_ROWS, WINDOWS, Evidence, Normal
from modetrack.alarms.regression import AMPLITUDE
from modetrack.alarms.rows import LAGS_S, Flags, Rows, ThermalLag, picked, plausible, stuck
from modetrack.results import Limit, Trend
from modetrack.stage import Checkpoint, parts_of, prefixed
from modetrack_sources.block import Floats
from modetrack_sources.days import DAY_S

DEFAULT_S, FIRST_S = 30 * DAY_S, 3 * DAY_S  # with no `baseline_s`: how long it learns, and waits
FEWEST_DAYS = 7
STRAY = 10  # usual steps between stretches
DELAY = 6  # stretches before one is learned, in which a step can show
RECENT = 48
MOST_ROWS, DROPPED = 1200, 24
MOST_MODES = 64
GROWTH, NEW_ROWS = 1.15, 4  # of the baseline, and of new conditions, between fits
SUSPECT = 0.8  # of the limit: nothing is learned
CLEAR = 0.4  # of the limit


@dataclass(frozen=True, slots=True)
class Change:
    size: float  # in ln f, after compensation
    healthy_hz: float
    since_s: float
    compensated: bool


@dataclass(slots=True)
class Findings:
    trend: Trend  # with compensated values and limits
    changes: dict[int, Change] = field(default_factory=dict)  # of the modes out of control
    learned: list[int] = field(default_factory=list)  # whose charts begin now
    is_new: bool = False  # whether the conditions are


class Seasons:
    def __init__(self, context: tuple[str, ...], baseline_s: float | None) -> None:
        self.context, self._baseline_s = context, baseline_s
        self.modes: list[int] = []
        self.since_s: dict[int, float] = {}  # of each mode that is out of control
        self._lag = ThermalLag(len(context))
        self._learned = self._recent = Rows.none(0, len(context))
        self._wanted = np.empty((0, 0))  # (recent row, mode): 1 if it is to be learned
        self._doubts = np.empty((0, 0))
        self._until_s = np.empty((1, 0))  # of each mode's baseline
        self._charted = np.empty((1, 0))  # 1 once its chart has begun
        self._began_s = -inf  # after the stray dates, if there were any
        self._fitted = self._unfitted = 0  # learned rows
        self._models: dict[bool, Normal] = {}  # with the context and without, once needed

    def take(self, trend: Trend, started_s: float, *, in_alarm: bool) -> Findings:
        """`in_alarm`: another chart has found a change, so nothing is to be learned."""
        if len(self._recent) and trend.time_s <= self._recent.time_s[-1] < trend.issued_s:
            return Findings(trend)  # a new mode's first values, which come late
        row = self._row(trend, max(started_s, self._began_s))
        self._recent = (self._recent + row)[-RECENT:]
        if len(self._recent) == FEWEST_ROWS:
            self._begin_after_strays()
        normal = self._model(row)
        is_new, doubt = (
            normal.novelty(row) if normal else (row.value[0] > inf, 0 * self._until_s[0])
        )
        counts = np.isfinite(self._learned.value).sum(axis=0)
        # A long outage must not leave a baseline of a few hours.
        is_brief = self._learned.days < min(
            (self._baseline_s or DEFAULT_S) / 2 / DAY_S, FEWEST_DAYS
        )
        is_thin = is_brief | (counts < FEWEST_ROWS)
        self._until_s[0, is_thin & (self._until_s[0] < trend.time_s)] = trend.time_s
        is_young = trend.time_s <= self._until_s[0]
        self._wanted = np.vstack([self._wanted, is_young | is_new])[-RECENT:]
        self._doubts = np.vstack([self._doubts, doubt])[-RECENT:]
        findings = Findings(trend, is_new=bool((is_new & ~is_young).any()))
        level = 0.0
        if normal:
            first_s = self._until_s[0] - (0 if self._baseline_s else DEFAULT_S - FIRST_S)
            level = self._judge(normal, normal.knows & (trend.time_s > first_s), is_new, findings)
        if in_alarm or self.since_s or level > SUSPECT:
            self._wanted[:] = 0
        self._learn(is_young=bool(is_young[np.isfinite(row.value[0])].all()))
        return findings

    def describe(self, mode: int) -> str:
        normal, column = self._fit(with_context=True), self.modes.index(mode)
        parts = []
        for term in normal.terms:
            name = "amplitude" if term.channel == AMPLITUDE else self.context[term.channel]
            if term.knot == inf:
                lag = f" (lagging {LAGS_S[term.lag] / 3600:g} h)" if term.lag else ""
                parts.append(f"{name}{lag}")
            elif term.channel != AMPLITUDE:
                parts.append(f"a bend at {name} {term.knot:.3g}")
        allowing = f", allowing for {', '.join(parts)}" if parts else ""
        return f"has a baseline of {exp(normal.healthy[column]):.4g} Hz on the trend{allowing}"

    def checkpoint(self) -> Checkpoint:
        return {
            "context_channels": np.array(self.context, dtype=str),
            "modes": np.array(self.modes, np.int64),
            "since_s": np.array([self.since_s.get(mode, nan) for mode in self.modes]),
            "counts": np.array([self._fitted, self._unfitted]),
            "began_s": np.array(self._began_s),
            "lag": self._lag.state.copy(),
            "wanted": self._wanted.copy(),
            "doubts": self._doubts,
            "until_s": self._until_s.copy(),
            "charted": self._charted.copy(),
            **prefixed("learned", self._learned.arrays()),
            **prefixed("recent", self._recent.arrays()),
        }

    def restore(self, saved: Checkpoint) -> None:
        """What was learned of a context channel that has gone is kept for its return."""
        names, self.modes = saved["context_channels"].tolist(), saved["modes"].tolist()
        self.context = (*self.context, *(name for name in names if name not in self.context))
        channels = [names.index(name) if name in names else -1 for name in self.context]
        self._learned, self._recent = (
            Rows(**parts_of(saved)[part]).over(list(range(len(self.modes))), channels)
            for part in ("learned", "recent")
        )
        self._lag.state = picked(saved["lag"], channels)
        since = zip(self.modes, saved["since_s"].tolist(), strict=True)
        self.since_s = {mode: time_s for mode, time_s in since if time_s == time_s}
        self._began_s = float(saved.get("began_s", -inf))
        self._fitted, self._unfitted = saved["counts"].tolist()
        self._wanted, self._doubts, self._until_s, self._charted = (
            saved[key].copy() for key in ("wanted", "doubts", "until_s", "charted")
        )

    def _begin_after_strays(self) -> None:
        """A few first stretches long before the rest, as from an unset clock, start no baseline."""
        steps_s = np.diff(times_s := self._recent.time_s)
        usual_s = np.quantile(steps_s, 0.75, method="lower")
        if len(after_s := times_s[1:][steps_s > max(DAY_S, STRAY * usual_s)]):
            self._began_s = float(after_s[-1])
            self._until_s = self._until_s.clip(min=self._began_s + (self._baseline_s or DEFAULT_S))

    def _row(self, trend: Trend, started_s: float) -> Rows:
        for mode in trend.modes:
            if mode.mode not in self.modes:
                self._admit(mode.mode, trend.time_s, started_s)
        figures = np.full((2, 1, len(self.modes)), nan)
        for mode in trend.modes:
            if mode.mode in self.modes:
                own = log(mode.frequency_hz), (mode.frequency_std_hz / mode.frequency_hz) ** 2
                figures[:, 0, self.modes.index(mode.mode)] = own
        amplitude = log(sum(mode.amplitude**2 for mode in trend.modes) + 1e-300) / 2
        readings = np.array([trend.context.get(name, nan) for name in self.context])
        readings = plausible(readings, self._learned, self._recent)
        readings = self._unless_stuck(readings)
        context, unbroken_s = self._lag.advance(trend.time_s, readings)
        time_s, loud = np.array([trend.time_s]), np.array([amplitude])
        return Rows(time_s, figures[0], figures[1], loud, context[None], unbroken_s[None])

    def _unless_stuck(self, readings: Floats) -> Floats:
        """The readings since a sensor stuck are taken back too."""
        is_stuck, since = stuck(readings, self._lag.readings, self._learned, self._recent)
        if is_stuck.any():
            context = np.where((since & is_stuck)[:, :, None], nan, self._recent.context)
            self._recent = replace(self._recent, context=context)
        return np.where(is_stuck, nan, readings)

    def _admit(self, mode: int, time_s: float, started_s: float) -> None:
        """If there is no room, one gives way that is gone and has no baseline."""
        kept = list(range(len(self.modes)))
        if len(kept) >= MOST_MODES:
            spare = (self._charted[0] == 0) & np.isnan(self._recent.value).all(axis=0)
            if not spare.any():
                return
            del kept[int(spare.argmax())]
        self.modes, columns = [*(self.modes[n] for n in kept), mode], [*kept, -1]
        channels = list(range(len(self.context)))
        self._learned, self._recent = (
            r.over(columns, channels) for r in (self._learned, self._recent)
        )
        self._wanted, self._doubts, self._until_s, self._charted = (
            np.nan_to_num(picked(array, columns))
            for array in (self._wanted, self._doubts, self._until_s, self._charted)
        )
        wanted_s = self._baseline_s or DEFAULT_S
        self._until_s[0, -1] = max(
            started_s + wanted_s, time_s + wanted_s * (0.5 if self._baseline_s else 1)
        )
        self._models = {}

    def _model(self, row: Rows) -> Normal | None:
        """Without the context's readings, the modes are judged as if there were none."""
        if self._fitted < FEWEST_ROWS:
            return None
        normal = self._fit(with_context=True)
        return normal if normal.applies(row)[0] else self._fit(with_context=False)

    def _fit(self, *, with_context: bool) -> Normal:
        if with_context not in self._models:
            learned = self._learned[: self._fitted]
            is_young = learned.time_s[:, None] <= self._until_s
            baseline = replace(learned, value=np.where(is_young, learned.value, nan))
            baseline = baseline[np.isfinite(baseline.value).any(axis=1)]
            channels = list(range(len(self.context) * with_context))
            self._models[with_context] = Normal(learned, baseline, channels)
        return self._models[with_context]

    def _judge(self, normal: Normal, judged: Flags, is_new: Flags, findings: Findings) -> float:
        """Fill in `findings`, and return how far the worst window is towards its limit."""
        usable = normal.applies(self._recent)
        rows = replace(self._recent, value=np.where(judged, self._recent.value, nan))[usable]
        doubts, level, limits = self._doubts[usable], 0.0, dict[int, float]()
        for size, window in enumerate(WINDOWS if judged.any() else ()):
            if len(rows) < window:
                break
            evidence = normal.evidence(rows[-window:], doubts[-window:], size)
            if not len(evidence.modes):
                continue
            limits |= zip(evidence.modes.tolist(), verdict.limits(evidence).tolist(), strict=True)
            moved, own = verdict.culprits(evidence)
            level = max(level, own)
            if own <= 1:
                continue
            # An old alarm has no say in the other modes, or in time chance would name them all.
            is_old = min(self.since_s.values(), default=inf) < rows.time_s[-WINDOWS[-1] :][0]
            columns = evidence.modes[verdict.by_themselves(evidence, moved) if is_old else moved]
            if fresh := [self.modes[c] for c in columns if self.modes[c] not in self.since_s]:
                self.since_s |= dict.fromkeys(fresh, _onset_s(normal, rows, evidence, moved))
        if self.since_s:
            findings.changes = self._follow_changes(normal, rows, doubts)
        for column in limits:
            if not self._charted[0, column]:
                self._charted[0, column] = 1
                findings.learned.append(self.modes[column])
        findings.trend = self._annotated(findings.trend, normal, is_new, limits)
        return level

    def _follow_changes(self, normal: Normal, rows: Rows, doubts: Floats) -> dict[int, Change]:
        """Size them on the stretches since they began, and end those that are surely over."""
        count = int((rows.time_s >= max(self.since_s.values())).sum())
        count = min(max(count, WINDOWS[0]), 2 * WINDOWS[-1], len(rows))
        size = max(int(np.searchsorted(WINDOWS, count, side="right")) - 1, 0)
        evidence = normal.evidence(rows[-count:], doubts[-count:], size)
        modes = [self.modes[column] for column in evidence.modes]
        moved = np.isin(modes, list(self.since_s))
        if not moved.any():
            return {}
        sizes, sigmas, _ = verdict.sizes(evidence, moved)
        plain = normal.plain_limits(verdict.LIMIT).clip(min=verdict.SMALLEST)
        changes = {}
        for column, shift, sigma in zip(evidence.modes[moved].tolist(), sizes, sigmas, strict=True):
            mode = self.modes[column]
            calm = abs(shift) < CLEAR * plain[column] and abs(shift) + 3 * sigma < plain[column]
            if calm and count >= WINDOWS[-1]:
                del self.since_s[mode]
            else:
                healthy_hz = exp(normal.healthy[column])
                changes[mode] = Change(shift, healthy_hz, self.since_s[mode], bool(normal.terms))
        return changes

    def _annotated(
        self, trend: Trend, normal: Normal, is_new: Flags, limits: dict[int, float]
    ) -> Trend:
        compensated = np.exp(normal.residuals(self._recent[-1:])[0] + normal.healthy)
        # In new conditions, or with the thermometer out, it would be a guess.
        sure = normal.knows & ~is_new & (normal is self._fit(with_context=True))
        modes, known = [], []
        for mode in trend.modes:
            column = self.modes.index(mode.mode) if mode.mode in self.modes else -1
            if column >= 0 and normal.knows[column]:
                healthy_hz = exp(self._fit(with_context=True).healthy[column])
                known.append(Limit(mode.mode, healthy_hz, limits.get(column)))
                if sure[column] and (self.context or normal.terms):
                    mode = replace(mode, compensated_hz=float(compensated[column]))
            modes.append(mode)
        return replace(trend, modes=tuple(modes), limits=tuple(known))

    def _learn(self, *, is_young: bool) -> None:
        place = len(self._recent) - 1 - DELAY * (self._fitted >= FEWEST_ROWS)
        if place < 0 or not self._wanted[place].any():
            if not self._unfitted or is_young:
                return
        else:
            row = self._recent[place : place + 1]
            value = np.where(self._wanted[place], row.value, nan)
            self._wanted[place] = 0
            if np.isfinite(value).any():
                self._learned += replace(row, value=value)
                self._unfitted += 1
            due = (GROWTH - 1) * self._fitted if is_young else max(NEW_ROWS, self._fitted / 50)
            if self._unfitted < due:
                return
        while len(self._learned) > MOST_ROWS:
            # A run goes where it leaves the shortest hole. The first rows are the reference.
            times_s = self._learned.time_s[2 * FEWEST_ROWS :]
            first = (
                2 * FEWEST_ROWS
                + 1
                + int(np.argmin(times_s[DROPPED + 1 :] - times_s[: -DROPPED - 1]))
            )
            self._learned = self._learned[:first] + self._learned[first + DROPPED :]
        self._fitted, self._unfitted, self._models = len(self._learned), 0, {}


def _onset_s(normal: Normal, rows: Rows, evidence: Evidence, moved: Flags) -> float:
    """The time of the first stretch from which on a step of this pattern fits best."""
    step = np.zeros(len(evidence.modes))
    step[moved] = verdict.sizes(evidence, moved)[0]
    along = np.linalg.solve(evidence.covariance, step)
    residuals = normal.residuals(rows)[:, evidence.modes]
    gains = (np.nan_to_num(residuals - step / 2) @ along).clip(-step @ along, step @ along)
    return float(rows.time_s[len(rows) - 1 - int(np.argmax(np.cumsum(gains[::-1])))])
