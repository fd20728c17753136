"""What an alarm says of a change."""

from datetime import UTC, datetime
from math import exp, expm1

from modetrack_sources.days import DAY_S
from modetrack_sources.files.timebase import UNIX_TIMES

SAME_SHAPE = 0.98  # the MAC


def change(size: float, healthy_hz: float, *, compensated: bool) -> str:
    return (
        f"{'rose' if size > 0 else 'fell'} by {abs(expm1(size)):.1%}, "
        f"from {healthy_hz:.4g} to {healthy_hz * exp(size):.4g} Hz"
        f"{' after compensation' if compensated else ''}"
    )


def before(duration_s: float) -> str:
    return f"since about {span(duration_s)} before this alarm"


def since(onset_s: float, alarm_s: float, epoch_s: float) -> str:
    if UNIX_TIMES[0] < epoch_s + onset_s < UNIX_TIMES[1]:
        return f"since about {datetime.fromtimestamp(epoch_s + onset_s, UTC):%Y-%m-%d %H:%M} UTC"
    return before(max(alarm_s - onset_s, 0.0))


def span(seconds: float) -> str:
    for size, unit in ((DAY_S, "days"), (3600, "h")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.{0 if seconds >= 3 else 1}f} s"


def shape(mac: float | None) -> str:
    if mac is None:
        return ""
    return f"; its shape {'is unchanged' if mac >= SAME_SHAPE else 'has changed'} (MAC {mac:.3f})"
