"""Decide when live and settled values go out: often while they change, seldom while they do not."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.modal.poles import undamped
from modetrack.modal.shapes import real_shape
from modetrack.results import Mode
from modetrack.settings import StreamSettings
from modetrack.stage import Reading, shortest_reading_s
from modetrack.tracking.ledger import BIAS
from modetrack.tracking.memory import MOST_REMEMBERED
from modetrack.tracking.state import KEPT_READINGS
from modetrack.tracking.track import Track
from modetrack_sources.block import Floats

LAG_CYCLES = 60  # the default lag
READING_CYCLES = 8  # a frequency from fewer is mostly noise
SETTLED_BATCH, EARLY = 0.4, 0.05  # of the lag: what one backward pass serves, and its leeway
SPREAD = 1.18  # the one calibration of the filters' deviations
NOTICEABLE = 0.2  # standard deviations of change that are worth a new value
FINEST_S = 1 / 128  # between live results,
VALUES_PER_S, RESULTS_PER_S, BURST = 128.0, 32.0, 16.0  # whose mean rate is the higher of these
QUIET_CYCLES, QUIET_LAGS = 6, 1 / 8  # the longest wait for a value, however little has changed


@dataclass(slots=True)
class _Account:
    """What is said of one mode, frozen at the last review so that block cuts cannot matter."""

    identity: int
    settled_to: float  # this, the period and the lag are in samples
    read_to: int
    read_sums: tuple[float, float]
    damping: float = 0.0
    shape: tuple[float, ...] = ()
    period: float = 1.0
    lag: float = 1.0
    settle_due: int = 0


class Reporter:
    def __init__(self, rate_hz: float, settings: StreamSettings) -> None:
        self._rate_hz, self._max_lag_s = rate_hz, settings.max_lag_s
        self._shortest_reading = shortest_reading_s(settings.baseline_s) * rate_hz
        self._accounts: dict[Track, _Account] = {}
        self._settled_to: dict[int, float] = {}
        self._told = np.empty((0, 2))  # of each mode in the last live result: its value, and held
        self._pace = np.array([-np.inf, BURST])  # its position, and the credit for more
        self._stride, self._quiet, self._next_tick, self._least_lag = 1, 1.0, 0, 0.0
        self.settle_due: float = math.inf  # the position by which `settled` must be called

    def review(self, modes: list[Track], slowdown: int) -> None:
        """Take note of the modes as they are now."""
        if [(t, t.identity) for t in modes] != [(t, a.identity) for t, a in self._accounts.items()]:
            self._settled_to |= {a.identity: a.settled_to for a in self._accounts.values()}
            self._accounts = {t: self._open(t) for t in modes}
            if len(self._settled_to) > MOST_REMEMBERED:
                del self._settled_to[min(self._settled_to, key=self._settled_to.__getitem__)]
            self._told, self._pace[0] = np.zeros((len(modes), 2)), -np.inf
            self.settle_due = 0
        for track, account in self._accounts.items():
            account.damping, account.shape = track.damping, real_shape(track.shape)
            account.period = self._rate_hz / math.exp(track.value)
            account.lag = LAG_CYCLES * account.period
            if self._max_lag_s:
                account.lag = min(
                    self._max_lag_s * self._rate_hz, 4 * KEPT_READINGS * 2**track.level
                )
        if modes:
            periods = [account.period for account in self._accounts.values()]
            self._least_lag = min(account.lag for account in self._accounts.values())
            quiet = max(QUIET_CYCLES * max(periods), self._rate_hz / 8)
            self._quiet = slowdown * min(quiet, QUIET_LAGS * self._least_lag)
            self._stride = slowdown * max(int(min(periods) / 4), int(FINEST_S * self._rate_hz), 1)

    def tick_due(self, count: int) -> bool:
        return bool(self._accounts) and -(-self._next_tick // self._stride) * self._stride < count

    def ticks(self, until: int) -> Floats:
        """The positions before `until` at which a live value may go out."""
        first, self._next_tick = -(-self._next_tick // self._stride) * self._stride, until
        return np.arange(first, until if self._accounts else 0, self._stride, dtype=float)

    def live(
        self, instants: Floats, known: dict[Track, Floats]
    ) -> list[tuple[float, tuple[Mode, ...]]]:
        estimates = np.array([known[track] for track in self._accounts])
        most_per_s = max(VALUES_PER_S / len(estimates), RESULTS_PER_S)
        chosen = _worth_telling(
            instants, estimates, self._told, self._pace, self._quiet, most_per_s / self._rate_hz
        )
        if not len(chosen):
            return []
        columns = [
            _modes(a, e)
            for a, e in zip(self._accounts.values(), estimates[:, chosen].tolist(), strict=True)
        ]
        return list(zip(instants[chosen].tolist(), zip(*columns, strict=True), strict=True))

    def readings(self, count: int, now_s: float) -> list[Reading]:
        """The readings that are long enough, now that the tracks have seen `count` samples."""
        readings = []
        for track, account in self._accounts.items():
            span = count - account.read_to
            if span >= self._shortest_reading and span >= READING_CYCLES * account.period:
                before, account.read_to, account.read_sums = account.read_sums, count, _sums(track)
                information, total = (a - b for a, b in zip(account.read_sums, before, strict=True))
                value = total / information if information > 1e-3 else track.value
                readings.append(
                    Reading(now_s, account.identity, span / self._rate_hz, value, information)
                )
        return readings

    def may_settle(self, count: int, next_stop: int) -> bool:
        """Whether settled values are due, or so nearly that it is not worth stopping again."""
        return self.settle_due <= min(count + EARLY * self._least_lag, next_stop)

    def settled(
        self, count: int, ending: list[Track], leader: Track | None
    ) -> list[tuple[float, tuple[Mode, ...]]]:
        """The settled values that are due, and all that are still owed for `ending` tracks."""
        moments: defaultdict[float, list[Mode]] = defaultdict(list)
        newest = count - 1
        for track, account in sorted(
            self._accounts.items(), key=lambda item: item[0] is not leader
        ):
            if count + 2 * EARLY * account.lag < account.settle_due and track not in ending:
                continue
            spacing = max(min(account.lag / 32, 4 * account.period), self._rate_hz / RESULTS_PER_S)
            spacing = min(max(spacing, account.period, account.lag / 64), account.lag / 16)
            stride = 2 ** int(math.log2(max(spacing, 1)))
            first = math.ceil(max(account.settled_to + 1, newest - account.lag, 0) / stride)
            wait = 0 if track in ending else int((1 - SETTLED_BATCH) * account.lag)
            stop = max(int((newest - wait) // stride) + 1, first)
            account.settle_due = max(int(stop * stride + 0.97 * account.lag), count + 1)
            if stop == first:
                continue
            instants = np.arange(first * stride, stop * stride, stride, dtype=float)
            account.settled_to, estimates = (
                instants[-1],
                track.settle(instants, self._rate_hz, leader),
            )
            track.ledger.add(estimates[(estimates[:, 3] == 0) | track.driven], stride)
            pace, quiet = np.array([-np.inf, BURST]), QUIET_LAGS * account.lag
            chosen = _worth_telling(instants, estimates[None], np.zeros((1, 2)), pace, quiet, 1.0)
            modes = _modes(account, estimates[chosen].tolist())
            for instant, mode in zip(instants[chosen].tolist(), modes, strict=True):
                moments[instant].append(mode)
        self.settle_due = min((a.settle_due for a in self._accounts.values()), default=math.inf)
        return [(instant, tuple(moments[instant])) for instant in sorted(moments)]

    def _open(self, track: Track) -> _Account:
        """Settled values reach back to the track's birth, but never repeat a time."""
        if (account := self._accounts.get(track)) and account.identity == track.identity:
            return account
        settled_to = max(self._settled_to.get(track.identity, -1.0), track.born)
        return _Account(track.identity, settled_to, self._next_tick, _sums(track))


def _sums(track: Track) -> tuple[float, float]:
    information, value, _ = track.state["total"].item()
    return information, value


def _modes(account: _Account, estimates: list[list[float]]) -> list[Mode]:
    damping, bias = account.damping, (BIAS * account.damping) ** 2
    return [
        Mode(
            account.identity,
            hz := undamped(value, damping),
            hz * math.sqrt(SPREAD**2 * variance + bias),
            damping,
            account.shape,
            None,
            None,
            amplitude,
            held > 0,
        )
        for value, variance, amplitude, held in estimates
    ]


@compiled
def _worth_telling(
    instants: Floats, estimates: Floats, told: Floats, pace: Floats, quiet: float, rate: float
) -> NDArray[np.intp]:
    """The indices of the `instants` at which some mode has changed, or all have long been quiet."""
    chosen, count = np.empty(len(instants), np.intp), 0
    for n, instant in enumerate(instants):
        credit, moved, sound = min(pace[1] + rate * (instant - pace[0]), BURST), False, True
        for m in range(len(told)):
            sound &= estimates[m, n, 1] < 100  # false for NaN too
            moved |= (estimates[m, n, 0] - told[m, 0]) ** 2 > NOTICEABLE**2 * estimates[m, n, 1]
            moved |= estimates[m, n, 3] != told[m, 1]
        if sound and ((moved and credit >= 1) or instant - pace[0] >= quiet):
            for m in range(len(told)):
                told[m, 0], told[m, 1] = estimates[m, n, 0], estimates[m, n, 3]
            pace[0], pace[1], chosen[count] = instant, max(credit - 1, 0.0), n
            count += 1
    return chosen[:count]
