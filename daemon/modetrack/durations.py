"""Lengths of time as people write them."""

import re

from modetrack_sources.days import DAY_S

SECONDS_IN = {"s": 1, "min": 60, "h": 3600, "d": DAY_S, "w": 7 * DAY_S}


def duration_s(text: str) -> float | None:
    """Of `90min`, `12h` or `30d`; None if it is no such text."""
    found = re.fullmatch(rf"(\d+(?:\.\d+)?) *({'|'.join(SECONDS_IN)})", text.strip())
    return float(found[1]) * SECONDS_IN[found[2]] if found else None
