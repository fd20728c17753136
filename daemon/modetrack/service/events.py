"""Count and log one stream's events, and keep a broken link from flooding their readers."""

import logging
from collections import Counter
from dataclasses import replace

from modetrack.results import Event
from modetrack.service.logs import LimitedLog

# These can come with every message. Beyond the allowance, each kind is summed into one event.
PER_MESSAGE = frozenset({
    "gap", "duplicate", "late", "reordered", "second_sender", "restart", "clock_step",
    "rate_changed", "channels_changed", "rate_mismatch", "rate_agrees", "stray",
    "clock_drift",
})  # fmt: skip
BURST = 200
PER_SECOND = 2.0
SUM_EVERY_S = 1.0
WARNINGS = (PER_MESSAGE - {"restart", "rate_agrees"}) | {"alarm", "sensor_fault", "overload"}
ERRORS = frozenset({"stream_error", "samples_unused", "checkpoint_unusable"})


class EventLedger:
    def __init__(self, stream: str) -> None:
        self.counts: Counter[str] = Counter()
        self.samples: Counter[str] = Counter()
        self._stream = stream
        self._log = LimitedLog(lines=10)
        self._allowance = float(BURST)
        self._held: dict[str, tuple[int, Event]] = {}
        self._held_s = 0.0

    def enter(self, event: Event) -> bool:
        """Count an event. Returns whether to pass it on now; if not, `sums` will include it."""
        kind = event.kind
        self.counts[kind] += 1
        self.samples[kind] += event.samples
        level = logging.WARNING if kind in WARNINGS else logging.INFO
        about = {"mode": event.mode, "channel": event.channel}
        self._log.write(
            kind,
            logging.ERROR if kind in ERRORS else level,
            kind,
            stream=self._stream,
            detail=event.detail,
            **{key: value for key, value in about.items() if value is not None},
        )
        if kind not in PER_MESSAGE:
            return True
        if self._allowance >= 1:
            self._allowance -= 1
            return True
        count, first = self._held.get(kind, (0, replace(event, samples=0)))
        total = replace(event, time_s=first.time_s, samples=first.samples + event.samples)
        self._held[kind] = count + 1, total
        return False

    def sums(self, elapsed_s: float) -> list[Event]:
        self._allowance = min(BURST, self._allowance + PER_SECOND * elapsed_s)
        self._held_s += elapsed_s
        if self._held_s < SUM_EVERY_S:
            return []
        held, self._held, self._held_s = self._held, {}, 0.0
        return [
            replace(e, detail=f"{count} times, {e.samples} samples in all; the last: {e.detail}")
            for count, e in held.values()
        ]
