"""Decide when live and settled values go out: often while they change, seldom while they do not."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.results import Mode
from modetrack.settings import StreamSettings
from modetrack.stage import Reading, shortest_reading_s
from modetrack.tracking.damping import STATED, SURELY_NEGATIVE
from modetrack.tracking.evidence import ROWS
from modetrack.tracking.follower import NEVER, Follower
from modetrack.tracking.track import Track
from modetrack_sources.block import Floats

LAG_CYCLES = 60  # the default lag
READING_CYCLES = 8  # a frequency from fewer is mostly noise
SETTLED_BATCH, EARLY = 0.4, 0.05  # of the lag: what one backward pass serves, and its leeway
NOTICEABLE = 0.2  # standard deviations of change that are worth a new value
FINEST_S = 1 / 128  # between live results,
VALUES_PER_S, RESULTS_PER_S, BURST = 128.0, 32.0, 16.0  # whose mean rate is the higher of these
QUIET_CYCLES, QUIET_LAGS = 6, 1 / 8  # the longest wait for a value, however little has changed
# The stated deviation exceeds the bank's, the more so when the estimate is loose and its filter
# out of date, and includes a bias that goes with the width of the peak.
SPREAD, LOOSE_SPREAD, LOOSE, BIAS = 1.05, 0.55, 0.03, 0.08
# A deviation of ln f is vague beyond the first, and so many times its track's roaming.
VAGUE, ROAMING = 0.03, 2.5
# While most modes move quickly, one that seems steady may only be too weak to show it. So no
# deviation is stated below what their median has over this.
CALM = 0.01
SINE_BIAS = 0.01  # under a sine force, a value is mostly held from one passage


@dataclass(slots=True)
class _Account:
    """What is said of one mode, frozen at the last review so that block cuts cannot matter."""

    identity: int
    settled_to: float  # this, the period and the lag are in samples
    damping_ratio: float = 0.0
    bias: float = 0.0
    home: float = 0.0  # ln f of its pole
    vague: float = 1.0  # the variance at which a live value goes half-way home
    period: float = 1.0
    lag: float = 1.0
    settle_due: int = 0
    read_to: int = 0


class Issuer:
    def __init__(self, rate_hz: float, settings: StreamSettings) -> None:
        self._rate_hz, self._max_lag_s = rate_hz, settings.max_lag_s
        self._shortest_reading = shortest_reading_s(settings.baseline_s) * rate_hz
        self._accounts: dict[Track, _Account] = {}
        self._settled_to: dict[int, float] = {}
        self._told = np.empty(0)  # ln f of each mode in the last live result
        self._pace = np.array([-np.inf, BURST])  # its position, and the credit for more
        self._stride, self._quiet, self._next_tick, self._least_lag = 1, 1.0, 0, 0.0
        self._least_spread = 0.0
        self.settle_due: float = math.inf  # the position by which `settled` must be called

    def review(self, modes: dict[Track, int], slowdown: int) -> None:
        """Take note of the modes as they are after a survey."""
        if list(modes) != list(self._accounts):
            self._settled_to |= {a.identity: a.settled_to for a in self._accounts.values()}
            self._accounts = {
                t: self._accounts.get(t) or self._open(t, n) for t, n in modes.items()
            }
            self._told, self._pace[0] = np.zeros(len(modes)), -np.inf
            self.settle_due = 0
        heard = sorted(track.follower.variance for track in modes if not track.follower.faded)
        self._least_spread = heard[len(heard) // 2] ** 0.5 - CALM if len(heard) > 2 else 0.0
        period = lag = math.inf
        for track, account in self._accounts.items():
            follower = track.follower
            account.damping_ratio = _stated_damping(follower)
            crowding = max(len(modes) / len(track.shape), 1)  # more modes than sensors
            account.bias = max(BIAS * crowding * abs(account.damping_ratio), SINE_BIAS * track.sine)
            account.home = follower.pole.log_hz
            account.vague = VAGUE**2 + (ROAMING * track.roaming) ** 2
            account.period = self._rate_hz / math.exp(follower.value)
            account.lag = LAG_CYCLES * account.period
            if self._max_lag_s:
                account.lag = min(self._max_lag_s * self._rate_hz, 0.7 * ROWS * 2**follower.level)
            period, lag = min(period, account.period), min(lag, account.lag)
        if modes:
            self._least_lag = lag
            self._quiet = slowdown * min(
                max(QUIET_CYCLES * period, self._rate_hz / 8), QUIET_LAGS * lag
            )
            self._stride = slowdown * max(int(period / 4), int(FINEST_S * self._rate_hz), 1)

    def tick_due(self, count: int) -> bool:
        return bool(self._accounts) and -(-self._next_tick // self._stride) * self._stride < count

    def live(self, tracks: list[Track], until: int) -> list[tuple[float, tuple[Mode, ...]]]:
        """Advance `tracks`, and return the live values for positions before `until`."""
        first, self._next_tick = -(-self._next_tick // self._stride) * self._stride, until
        instants = np.arange(first, until, self._stride, dtype=float) if self._accounts else NEVER
        for track in tracks:
            if track not in self._accounts:
                track.follower.advance(NEVER)
        if not self._accounts:
            return []
        estimates = np.array([track.follower.advance(instants) for track in self._accounts])
        most_per_s = max(VALUES_PER_S / len(estimates), RESULTS_PER_S)
        chosen = _worth_telling(
            instants, estimates, self._told, self._pace, self._quiet, most_per_s / self._rate_hz
        )
        if not len(chosen):
            return []
        columns = map(self._live_modes, self._accounts, estimates[:, chosen].tolist())
        return list(zip(instants[chosen].tolist(), zip(*columns, strict=True), strict=True))

    def readings(self, count: int, now_s: float) -> list[Reading]:
        """The readings that are long enough, now that the followers have seen `count` samples."""
        readings = []
        for track, account in self._accounts.items():
            span = count - account.read_to
            if span >= self._shortest_reading and span >= READING_CYCLES * account.period:
                account.read_to, reading = count, track.follower.take_reading()
                readings.append(Reading(now_s, account.identity, span / self._rate_hz, *reading))
        return readings

    def may_settle(self, count: int, next_stop: int) -> bool:
        """Whether settled values are due, or so nearly that it is not worth stopping again."""
        return self.settle_due <= min(count + EARLY * self._least_lag, next_stop)

    def settled(self, count: int, ending: list[Track]) -> list[tuple[float, tuple[Mode, ...]]]:
        """The settled values that are due, and all that are still owed for `ending` tracks."""
        moments: defaultdict[float, list[Mode]] = defaultdict(list)
        newest = count - 1
        for track, account in self._accounts.items():
            if count + 2 * EARLY * account.lag < account.settle_due and track not in ending:
                continue
            spacing = max(min(account.lag / 32, 4 * account.period), self._rate_hz / RESULTS_PER_S)
            spacing = min(max(spacing, account.period), account.lag / 16)
            stride = 2 ** int(math.log2(max(spacing, 1)))
            first = math.ceil(max(account.settled_to + 1, newest - account.lag, 0) / stride)
            wait = 0 if track in ending else int((1 - SETTLED_BATCH) * account.lag)
            stop = max(int((newest - wait) // stride) + 1, first)
            account.settle_due = max(int(stop * stride + 0.97 * account.lag), count + 1)
            if stop == first:
                continue
            instants = np.arange(first * stride, stop * stride, stride, dtype=float)
            account.settled_to, estimates = instants[-1], track.follower.settle(instants)
            pace, quiet = np.array([-np.inf, BURST]), QUIET_LAGS * account.lag
            chosen = _worth_telling(instants, estimates[None], np.zeros(1), pace, quiet, 1.0)
            modes = self._modes(track, estimates[chosen].tolist())
            for instant, mode in zip(instants[chosen].tolist(), modes, strict=True):
                moments[instant].append(mode)
        self.settle_due = min((a.settle_due for a in self._accounts.values()), default=math.inf)
        return [(instant, tuple(moments[instant])) for instant in sorted(moments)]

    def _open(self, track: Track, identity: int) -> _Account:
        """Settled values reach back to when the mode was heard, but never repeat a time."""
        heard_from = min(track.follower.heard_from, self._next_tick)
        settled_to = max(self._settled_to.get(identity, -1.0), heard_from)
        track.follower.take_reading()  # the trial is no part of the first
        return _Account(identity, settled_to, read_to=self._next_tick)

    def _live_modes(self, track: Track, estimates: list[list[float]]) -> list[Mode]:
        """A burst can throw a value far for a moment, so a vague one leans toward its pole."""
        account = self._accounts[track]
        for estimate in estimates:
            value, variance = estimate
            estimate[0] += (account.home - value) / (1 + (account.vague / variance) ** 2)
        return self._modes(track, estimates)

    def _modes(self, track: Track, estimates: list[list[float]]) -> list[Mode]:
        account, shape = self._accounts[track], track.real_shape()
        identity, damping = account.identity, account.damping_ratio
        undamped = math.hypot(1, damping)  # the follower sees the damped frequency
        return [
            Mode(
                identity,
                hz := undamped * math.exp(value),
                hz * max(_spread(variance, account.bias), self._least_spread),
                damping,
                shape,
            )
            for value, variance in estimates
        ]


def _stated_damping(follower: Follower) -> float:
    """The follower's estimate, unless that is so low only by chance: then the fit's says more."""
    damping, error = follower.damping(STATED)
    least = min(error / 2, abs(follower.pole.damping_ratio))
    return damping if damping < -SURELY_NEGATIVE * error else max(damping, least)


def _spread(variance: float, bias: float) -> float:
    """The stated deviation of ln f, which also allows for errors that the bank cannot see."""
    modelled = math.sqrt(variance)
    widening = SPREAD + LOOSE_SPREAD * min(modelled / LOOSE, 1.0)
    return math.hypot(widening * modelled, bias)


@compiled
def _worth_telling(
    instants: Floats, estimates: Floats, told: Floats, pace: Floats, quiet: float, rate: float
) -> NDArray[np.intp]:
    """The indices of the `instants` at which some mode has moved, or all have long been quiet."""
    chosen, count = np.empty(len(instants), np.intp), 0
    for n, instant in enumerate(instants):
        credit, moved, sound = min(pace[1] + rate * (instant - pace[0]), BURST), False, True
        for m in range(len(told)):
            sound &= estimates[m, n, 1] < 100  # false for NaN too
            moved |= (estimates[m, n, 0] - told[m]) ** 2 > NOTICEABLE**2 * estimates[m, n, 1]
        if sound and ((moved and credit >= 1) or instant - pace[0] >= quiet):
            for m in range(len(told)):
                told[m] = estimates[m, n, 0]
            pace[0], pace[1], chosen[count] = instant, max(credit - 1, 0.0), n
            count += 1
    return chosen[:count]
