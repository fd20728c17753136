"""Date samples by their count, and keep that time close to the sender's clock."""

import math

from modetrack.results import EventKind

STEP_S = 0.5  # stamps taken in software jitter by far less than this
JITTER_S = 0.05  # an offset below this is left alone, so exact stamps give exact times
SLEW = 0.05  # seconds of correction per second: covers a rate of 1,000 Hz declared as 1,024
RATE_TOLERANCE = 1e-3  # several times the error of a poor crystal
RATE_WINDOW_S = 1000.0  # long enough for that tolerance to outgrow STEP_S
STEADY_S = 3.0  # of stamps that keep pace with the count: they are right, however they got there
NETWORK_DELAY_S = 1.0
ARRIVAL_WINDOW_S = 3.0
LIVE_PACES = (0.8, 1.25)  # of real time; else it is a pause, a backlog or a file

Finding = tuple[EventKind, str]  # with its detail


class SampleClock:
    """The clock of one run: position p was sampled at `origin_s + p / rate_hz`."""

    def __init__(
        self, rate_hz: float, position: int, time_s: float, *, stamped: bool = False
    ) -> None:
        self.rate_hz, self.is_stamped = rate_hz, stamped
        self.origin_s = time_s - position / rate_hz
        self.stamped_rate_hz: float | None = None  # set while the stamps contradict `rate_hz`
        self.newest_stamp_s = -math.inf
        self._newest = position
        self._pace = 1.0  # seconds of stamps per second of samples
        self._window = position, time_s
        self._doubted = False
        self._jump: tuple[float, float] | None = None  # a slip and its span, not yet explained
        self._arrivals = position, math.nan  # the first of a window
        self._least_delay_s = self._drift_s = 0.0  # in that window; what is left to take out
        self._drifts = False

    def time_s(self, position: int) -> float:
        return self.origin_s + position / self.rate_hz

    def follow_arrival(self, position: int, arrived_s: float) -> Finding | None:
        """Without stamps, keep to the arrivals for as long as they come at a live pace.

        The network only ever delays, so the least delay of a window is the clock's own error.
        """
        if self.is_stamped:
            return None
        most_s, self._newest = SLEW * (position - self._newest) / self.rate_hz, position
        slewed_s = min(max(self._drift_s, -most_s), most_s)
        self.origin_s += slewed_s
        self._drift_s -= slewed_s
        delay_s = arrived_s - self.time_s(position)
        offset_s = self._least_delay_s = min(self._least_delay_s - slewed_s, delay_s)
        passed_s = arrived_s - self._arrivals[1]
        if 0 <= passed_s < ARRIVAL_WINDOW_S:
            return None
        pace = (position - self._arrivals[0]) / self.rate_hz / passed_s
        self._arrivals, self._least_delay_s = (position, arrived_s), delay_s
        if not LIVE_PACES[0] < pace < LIVE_PACES[1] or abs(offset_s) <= NETWORK_DELAY_S:
            return None
        if abs(offset_s) > 2 * NETWORK_DELAY_S:
            self.origin_s += offset_s
            self._least_delay_s, self._drift_s = delay_s - offset_s, 0.0
            return "clock_step", f"the samples have no time_s, and arrive {offset_s:+.1f} s off"
        known, self._drifts, self._drift_s = self._drifts, True, offset_s
        detail = "the samples have no time_s and their count drifts, so their arrival dates them"
        return None if known else ("clock_drift", detail)

    def follow_stamp(self, position: int, stamp_s: float) -> Finding | None:
        span_s = (position - self._newest) / self.rate_hz
        slip_s = stamp_s - self.newest_stamp_s - span_s * self._pace
        self._newest, self.newest_stamp_s, self.is_stamped = position, stamp_s, True
        if slip_s == math.inf:
            self._window = position, stamp_s
            slip_s = stamp_s - self.time_s(position)

        # One stamp cannot tell a step from a stray stamp or a wrong rate. The next one can.
        jump, self._jump = self._jump, None
        if jump is None and abs(slip_s) > STEP_S:
            self._jump = slip_s, span_s
            return None
        if jump and abs(slip_s) <= STEP_S < abs(slip_s + jump[0]):
            jump_s, jump_span_s = jump
            if 2 * abs(slip_s) * jump_span_s < abs(jump_s) * span_s:
                return self._step(position, stamp_s, jump_s)

        offset_s = stamp_s - self.time_s(position)
        if abs(offset_s) > JITTER_S:
            self.origin_s += math.copysign(min(SLEW * span_s, abs(offset_s)), offset_s)
        if finding := self._check_rate(position, stamp_s):
            return finding
        # Steps in quick succession look like a wrong rate, and slewing would take for ever.
        steady = position - self._window[0] >= STEADY_S * self.rate_hz
        if steady and abs(offset_s) > 2 * STEP_S and abs(self._pace - 1) < SLEW:
            return self._step(position, stamp_s, offset_s)
        return None

    def _step(self, position: int, stamp_s: float, step_s: float) -> Finding:
        self._anchor(position, stamp_s)
        return "clock_step", f"the sender's clock stepped by {step_s:+.3f} s"

    def _anchor(self, position: int, stamp_s: float) -> None:
        self.origin_s = stamp_s - position / self.rate_hz
        self._window, self._doubted = (position, stamp_s), False

    def _check_rate(self, position: int, stamp_s: float) -> Finding | None:
        counted_s = (position - self._window[0]) / self.rate_hz
        stamped_s = stamp_s - self._window[1]
        if abs(stamped_s - counted_s * self._pace) <= STEP_S + RATE_TOLERANCE * counted_s:
            if counted_s > RATE_WINDOW_S:
                self._window, self._doubted = (position, stamp_s), False
            return None
        # The first window may begin before the fault did, so only a second one gives the rate.
        self._window, self._doubted = (position, stamp_s), not self._doubted
        if self._doubted:
            return None
        known = self.stamped_rate_hz is not None
        if abs(stamped_s - counted_s) <= JITTER_S + RATE_TOLERANCE * counted_s:
            self._pace, self.stamped_rate_hz = 1.0, None
            self._anchor(position, stamp_s)
            return "rate_agrees", f"the timestamps agree with {self.rate_hz:g} Hz again"
        self._pace = stamped_s / counted_s
        self.stamped_rate_hz = self.rate_hz / self._pace if stamped_s else math.inf
        if known:
            return None
        return "rate_mismatch", (
            f"the declared rate is {self.rate_hz:g} Hz, but the timestamps show "
            f"{self.stamped_rate_hz:.5g} Hz; frequencies rest on the declared rate"
        )
