"""Decide which columns of a table tell the time, and what the sample rate is."""

import re
from dataclasses import dataclass, replace

import numpy as np

from modetrack_sources.block import Floats
from modetrack_sources.days import DAY_S
from modetrack_sources.errors import InputError
from modetrack_sources.files.clock import (
    RATE_RANGE,
    RATE_TOLERANCE,
    Clock,
    counting_clock,
    fit_clock,
    rises,
    simplest,
)
from modetrack_sources.files.stated import AGREEMENT, SLOWEST_BARE_HZ, TIME_UNIT, seconds_in
from modetrack_sources.files.table import Table

PLAIN_TIME_NAME = re.compile(rf"(time|timestamp|x value)( ({TIME_UNIT}))?")
TIME_NAME = re.compile(r"\b(time|timestamps?|datetime|datenum|zeit|tiempo|elapsed|epoch|x value)\b")
# These may as well name a temperature or a sensor, so they count only if the column rises.
MAYBE_TIME_NAME = re.compile(rf"(t|ts|tt|temps|tempo|date|datum|utc|unix|mjd)( \w+)?|{TIME_UNIT}")
_COUNTED = "(sample|scan|row|record|seq|sequence|packet|pkt|frame|message|msg|line)s?"
# These are no channel, whatever they hold. The vaguer ones count only if they rise by one.
SURE_COUNTER_NAME = re.compile(rf"{_COUNTED} ?(no|nr|num|number|index|idx|id|cnt|count|counter)")
COUNTER_NAME = re.compile(
    rf"{_COUNTED}|{SURE_COUNTER_NAME.pattern}|.*(index|idx|count|counter|cnt)"
    r"|n|i|k|no|nr|id|unnamed 0|"
)
UNIX_TIMES = (3e8, 5e9)  # the years 1979 to 2128
SPREADSHEET_1970 = 25569.0
# Counts of days, by their range: what each is called, and its count on 1 January 1970.
DAY_NUMBERS = {
    (3e4, 5.5e4): ("spreadsheet day numbers", SPREADSHEET_1970),
    (5.5e4, 7e4): ("modified Julian dates", 40587.0),
    (7.2e5, 7.5e5): ("MATLAB datenums", 719529.0),
}
LONGEST_DAY_STEP = 1e-5  # a rate of 1.2 Hz; taken for seconds, it would be 100 kHz


@dataclass(frozen=True)
class Timebase:
    rate_hz: float
    not_channels: tuple[int, ...]
    column: int | None = None  # the one that shows gaps
    clock: Clock | None = None
    unit_s: float | None = None  # None for a counter, or if the unit is unknown
    zero_s: float = 0.0  # the Unix time at which the column is zero
    period: float = 0.0  # between the samples that are given out, in the column's unit

    def at(self, rate_hz: float) -> "Timebase | None":
        """The same samples at a slightly different rate, if their times allow for that."""
        reach = RATE_RANGE if self.clock and self.clock.is_uneven else 4 * RATE_TOLERANCE
        if not (self.unit_s and abs(rate_hz / self.rate_hz - 1) <= reach):
            return None
        return replace(self, rate_hz=rate_hz, period=self.period * self.rate_hz / rate_hz)


def words(name: str) -> str:
    """`timeMs`, `Time (ms)` and `time_ms` all give `time ms`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def time_name(name: str) -> str:
    """For a column whose type shows it to be the time, and its unit to be seconds."""
    plain = " ".join(word for word in words(name).split() if not seconds_in(word))
    return name if TIME_NAME.search(plain) and plain == words(name) else f"{plain} time".strip()


def find_timebase(table: Table, head: Floats, asked_hz: float | None) -> Timebase:
    """`head` is the start of the table. What the user should know goes to `table.notes`."""
    kinds = [_kind(name, values) for name, values in zip(table.names, head.T, strict=True)]
    if len(kinds) == 1 and not table.names[0]:
        kinds = ["channel"]
    if "T" in table.names[1:]:  # anywhere but first, this is a temperature, even as it rises
        kinds[table.names.index("T", 1)] = "channel"
    times, counters = ([i for i, k in enumerate(kinds) if k == w] for w in ("time", "counter"))
    times.sort(key=lambda i: not rises(head[:, i]))
    found = Timebase(0.0, tuple(i for i, kind in enumerate(kinds) if kind != "channel"))
    lack = table.rate.remark or "no time column or Fs value was found"
    if times and len(head) > 1:
        _check_one_clock(table, head, times)
        found = _by_times(found, table, times[0], head[:, times[0]], asked_hz)
        if found.clock:
            lack = (
                f"the time column {_label(table, times[0])} rises by {found.clock.period:.6g} a "
                "row, which could be seconds, milliseconds or a count"
            )
    elif counters and len(head) > 1:
        table.notes.append(f"Column {_label(table, counters[0])} counts the rows.")
        clock = counting_clock(head[:, counters[0]])
        found = replace(found, column=counters[0], clock=clock, period=1.0)

    rate_hz = _choose_rate(table, asked_hz, found.rate_hz, lack)
    if found.clock and found.clock.is_uneven:
        return _evened(found, found.clock, rate_hz, table.notes)
    return replace(found, rate_hz=rate_hz)


def _label(table: Table, column: int) -> str:
    return repr(table.names[column] or column + 1)


def _by_times(
    found: Timebase, table: Table, column: int, times: Floats, asked_hz: float | None
) -> Timebase:
    label, stated_hz = _label(table, column), asked_hz or table.rate.hz
    try:
        clock = fit_clock(times, stated_hz)
    except InputError as problem:
        if asked_hz is None:
            raise InputError(
                f"has a time column, {label}, that {problem}. If the samples are evenly "
                "spaced and in order all the same, pass --rate HZ."
            ) from None
        table.notes.append(f"The time column {label} {problem}, and is ignored.")
        return found
    unit_s, zero_s = _unit_s(table, column, times, clock, stated_hz), 0.0
    meaning = ""
    if unit_s == DAY_S:
        called, unix_epoch = _day_numbers(times, clock) or ("days", 0.0)
        zero_s, meaning = -unix_epoch * DAY_S, f", in {called}"
    elif table.start_s and unit_s and np.nanmin(times) * unit_s < UNIX_TIMES[0]:
        zero_s = table.start_s
    table.notes.append(f"Column {label} is the time{meaning}.")
    if clock.jitter > 0.5 and not clock.true_times:
        table.notes.append(
            f"Its steps stray by up to {clock.jitter:.3g} samples. The rows are taken to be "
            "evenly spaced samples all the same."
        )
    found = replace(found, column=column, clock=clock, period=clock.period)
    if not unit_s:
        return found
    rate_hz = simplest(1 / (clock.period * unit_s), clock.doubt)
    if table.rate.hz and abs(rate_hz / table.rate.hz - 1) < 1e-6:  # times in single precision
        rate_hz = table.rate.hz
    return replace(
        found, rate_hz=rate_hz, unit_s=unit_s, zero_s=zero_s, period=1 / rate_hz / unit_s
    )


def _choose_rate(table: Table, asked_hz: float | None, measured_hz: float, lack: str) -> float:
    rates = {"--rate": asked_hz, "the time column": measured_hz, "the header": table.rate.hz}
    known = [(source, hz) for source, hz in rates.items() if hz and 0 < hz < np.inf]
    if not known:
        raise InputError(f"has no sample rate: {lack}. Pass --rate HZ.")
    source, rate_hz = known[0]
    if source == "the header" and table.rate.remark:
        table.notes.append(f"The rate is {rate_hz:.7g} Hz, but {table.rate.remark}.")
    table.notes.extend(
        f"The rate is {rate_hz:.7g} Hz, from {source}, although {other} gives {hz:.7g} Hz."
        for other, hz in known[1:]
        if abs(hz / rate_hz - 1) > AGREEMENT + 2 * table.rate.doubt * (other == "the header")
    )
    return float(rate_hz)


def _evened(found: Timebase, clock: Clock, nominal_hz: float, notes: list[str]) -> Timebase:
    """The grid has the samples' mean rate, so that there are no more of them than were taken."""
    found = found.at(nominal_hz) or replace(found, rate_hz=nominal_hz)
    if clock.true_times:
        mean_hz, cause = nominal_hz * found.period / clock.period, "are unevenly spaced"
    else:
        mean_hz = nominal_hz * found.period / clock.period * clock.kept
        cause = f"come with {100 * (1 - clock.kept):.2g} % of them missing, one or two at a time"
    rate_hz = nominal_hz if nominal_hz <= (1 + RATE_TOLERANCE) * mean_hz else mean_hz
    rate_hz = simplest(rate_hz, RATE_TOLERANCE * (rate_hz != nominal_hz))
    notes.append(f"The samples {cause}. They are resampled by their times, at {rate_hz:.7g} Hz.")
    return replace(found, rate_hz=rate_hz, period=found.period * nominal_hz / rate_hz)


def _kind(name: str, values: Floats) -> str:
    name = words(name)
    otherwise = "label" if SURE_COUNTER_NAME.fullmatch(name) else "channel"
    if not rises(values[:4096]):
        return "time" if PLAIN_TIME_NAME.fullmatch(name) else otherwise
    spans = np.diff(values[~np.isnan(values)][:4096])
    if COUNTER_NAME.fullmatch(name) and np.mean(spans == 1) > 0.75:
        return "counter"
    if TIME_NAME.search(name):
        return "time"
    if (not name or MAYBE_TIME_NAME.fullmatch(name)) and np.mean(spans > 0) > 0.95:
        # A slow wave also rises for a while, but not at a constant pace.
        early, late = np.median(spans[: len(spans) // 2 + 1]), np.median(spans[len(spans) // 2 :])
        return "time" if abs(early - late) <= 0.5 * late and _mostly_rises(values) else "channel"
    return otherwise


def _mostly_rises(values: Floats) -> bool:
    return bool(np.mean(np.diff(values) < 0) < 0.02)


def _check_one_clock(table: Table, head: Floats, times: list[int]) -> None:
    """LabVIEW may give each channel a time column of its own."""
    twins = head[:, [i for i in times if table.names[i] == table.names[times[0]] != ""]]
    twins = twins[~np.isnan(twins).any(axis=1)]
    if twins.size and np.ptp(spans := twins[-1] - twins[0]) > RATE_TOLERANCE * abs(spans[0]):
        raise InputError("has channels at different rates. Export each rate to a file of its own.")


def _unit_s(
    table: Table, column: int, times: Floats, clock: Clock, stated_hz: float | None
) -> float | None:
    label = words(f"{table.names[column]} {table.units[column] if table.units else ''}")
    for word in reversed(label.split()):
        if unit_s := seconds_in(word) or DAY_S * (word in ("day", "days")):
            return unit_s
    decimal_units = (1.0, 1e-3, 1e-6, 1e-9)
    for unit_s in decimal_units:
        if stated_hz and abs(stated_hz * clock.period * unit_s - 1) < 0.05:
            return unit_s
    for unit_s in decimal_units:
        if UNIX_TIMES[0] < np.nanmin(times) * unit_s < UNIX_TIMES[1]:
            # A logger's count of microseconds since it started can be as large as Unix seconds.
            return unit_s if clock.period * unit_s < 1 / SLOWEST_BARE_HZ else None
    if _day_numbers(times, clock):
        return DAY_S
    return 1.0 if clock.period < 1 / SLOWEST_BARE_HZ else None


def _day_numbers(times: Floats, clock: Clock) -> tuple[str, float] | None:
    usual = np.nanmedian(times)
    fitting = (count for (low, high), count in DAY_NUMBERS.items() if low < usual < high)
    return next(fitting, None) if clock.period < LONGEST_DAY_STEP else None
