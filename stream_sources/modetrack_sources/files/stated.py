"""The sample rate as a header states it."""

import re
from decimal import Decimal
from typing import NamedTuple

from modetrack_sources.files import cells

_SECONDS_IN = {
    r"s|secs?|seconds?": 1.0,
    r"ms|msecs?|millis(ec(ond)?s?)?": 1e-3,
    r"[uµμ]s|[uµμ]secs?|micros(ec(ond)?s?)?": 1e-6,
    r"ns|nanos(ec(ond)?s?)?": 1e-9,
    r"min|minutes?": 60.0,
    r"h|hours?": 3600.0,
}
TIME_UNIT = "|".join(_SECONDS_IN)
RATE_NAME = re.compile(
    r"(fs|sr|rate|(sampl(e|ing)|scan|data)[ _]?(rate|freq|frequency))"
    r"([ _]*[(\[]?(?P<unit>k?hz)[)\]]?)?",
    re.I,
)
INTERVAL_NAME = re.compile(
    r"(dt|delta[ _]?[xt]|time[ _]?step|sampl(e|ing)[ _]?(interval|period))"
    rf"([ _]*[(\[]?(?P<unit>{TIME_UNIT})[)\]]?)?",
    re.I,
)
_SETTING = re.compile(
    r"(?P<name>fs|sampl[a-z]+ (rate|frequency)(?= \d)|[a-z][a-z _]{0,30}?( ?[(\[]\w+[)\]])?)"
    r"(?P<between>[\s\"]{0,40}[-:=,;\t][-:=,;\s\"]{0,40}|(?<=[sey]) (?=[\d.]+ ?k?hz\b(?!/)))"
    r"(?P<value>\d+([.,]\d+)*(e[+-]?\d+)?)(?![\d/:]) ?(?P<unit>[a-zµ/]*)",
    re.I,
)
_HERTZ = {"": 1, "hz": 1, "sps": 1, "s/s": 1, "samples/s": 1, "khz": 1e3, "ks/s": 1e3}
LONGEST_SETTING = 500
SLOWEST_BARE_HZ = 2.0  # steps of 0.5 and more, with no unit, are as likely ms as seconds
SUREST_BARE_HZ = 100.0  # as milliseconds, a shorter step would mean over 100 kHz
AGREEMENT = 1e-4  # rates that differ by less are not worth a word
_USUAL_HZ = {2**twos * 5**fives for twos in range(21) for fives in range(9)}
_LESS_USUAL_HZ = {3 * hz for hz in _USUAL_HZ}


class Rate(NamedTuple):
    hz: float | None = None
    doubt: float = 0.0  # relative, from the header's rounding
    remark: str = ""  # for the user, if this rate is used or if there is none


def seconds_in(unit: str) -> float | None:
    unit = unit.strip("()[] ").lower()
    return next((s for pattern, s in _SECONDS_IN.items() if re.fullmatch(pattern, unit)), None)


def rate_in_text(lines: list[str], decimal_comma: bool) -> Rate:
    """From a line such as `Sample rate: 2 kHz`, `# fs=200` or `dt,0.005`."""
    unclear = Rate()
    for line in lines:
        for match in _SETTING.finditer(line[:LONGEST_SETTING]):
            text = match["value"]
            if match["between"].endswith(","):  # commas separate cells here, one for each channel
                text = text.partition(",")[0]
            value = cells.number(text, decimal_comma) or cells.number(text, not decimal_comma)
            written = text.replace(",", ".")
            if value and cells.number(written, False) != value:  # it has thousands separators
                written = repr(value)
            rate = rate_of_setting(match["name"].strip(), written, match["unit"]) if value else None
            if rate and rate.hz:
                return rate
            unclear = rate or unclear
    return unclear


def rate_of_setting(name: str, written: str, unit: str = "") -> Rate | None:
    """None if the setting is neither a rate nor an interval."""
    if named := RATE_NAME.fullmatch(name):
        hertz = _HERTZ.get((named["unit"] or unit).lower())
        return Rate(float(written) * hertz) if hertz else None
    if not (named := INTERVAL_NAME.fullmatch(name)):
        return None
    if unit := named["unit"] or unit:
        unit_s = seconds_in(unit)
        return rate_of_interval(written, unit_s) if unit_s else None
    rate = rate_of_interval(written)
    if rate.hz and rate.hz <= SLOWEST_BARE_HZ:
        return Rate(remark=f"{name} is {written}, which could be seconds or milliseconds")
    if rate.hz and rate.hz < SUREST_BARE_HZ:
        return rate._replace(remark=f"{name} is {written} with no unit, and is taken for seconds")
    return rate


def rate_of_interval(written: str | float, unit_s: float = 1.0) -> Rate:
    """1 / interval, undoing a header's rounding of intervals such as 1/2048 s to 0.000488."""
    interval_s = float(written) * unit_s
    if not 1e-12 < interval_s < 1e12:
        return Rate()
    _, digits, exponent = Decimal(str(written)).as_tuple()
    plain_hz, doubt = float(f"{1 / interval_s:.14g}"), 0.5 * 10.0 ** int(exponent) / float(written)
    if plain_hz in _USUAL_HZ:
        return Rate(plain_hz)
    chosen = len(digits) < 2 + (int(exponent) > -6)  # so short an interval is hardly a rounded one
    reach = min(doubt, 1e-3 if chosen else 5e-3)
    near = (hz for hz in (*_USUAL_HZ, *_LESS_USUAL_HZ) if abs(hz / plain_hz - 1) <= reach)
    hz = float(next(near, plain_hz))
    if doubt < AGREEMENT or (chosen and hz == plain_hz):
        return Rate(hz)
    remark = f"its interval of {written} fixes the rate only to ±{100 * doubt:.2g} %"
    return Rate(hz, doubt, remark)
