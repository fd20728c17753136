"""A replay's findings in words: what is wrong or left out, and whether the modes changed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from modetrack.alarms.wording import span
from modetrack.correlation.shapes import ModalTable
from modetrack.geometry import Geometry
from modetrack.replay.summary import Summary
from modetrack.results import Event
from modetrack.settings import NamedMode, StreamSettings
from modetrack.web.findings import Notice
from modetrack.web.latest import strong_events
from modetrack_sources.days import DAY_S
from modetrack_sources.limits import MAX_TIME_S

SHOWN_PROBLEMS, LISTED = 20, 8
FEW_SAMPLES = 2000  # a hundred cycles of a mode at a twentieth of the rate
LEFT_OUT = "Left out"
LONG_S = DAY_S  # beyond it, nobody counts in seconds
SHORTEST_WATCH = 0.1  # of the time that a baseline took


def notices(
    summary: Summary,
    settings: StreamSettings,
    unattached: Sequence[NamedMode],
    geometry: Geometry | None,
) -> list[Notice]:
    """What makes the rest incomplete comes first."""
    found = list(left_out(summary.problems, "bad_file in events.csv"))
    if settings.baseline_s and settings.baseline_s >= summary.end_s and not summary.judged_s:
        text = (
            f"the baseline of {span(settings.baseline_s)} does not end within the record's "
            f"{span(summary.end_s)}, so only a fixed limit could raise an alarm. "
            "Give a shorter --baseline."
        )
        found.append(Notice("warn", "Nothing was judged", text))
    if not summary.table.modes:
        found.append(Notice("warn", "No mode was found", _why_no_mode(summary, settings)))
    found += [*_shaking(summary), *_alarms(summary), *_odd_files(summary), *_sensors(summary)]
    found += [
        Notice("bad", f"Unstable at {_when(summary, e.time_s)}", _about(summary, e))
        for e in {event.mode: event for event in summary.told["unstable"]}.values()
    ]
    if gaps := summary.events["gap"]:
        text = f"{summary.lost_samples:,} samples are missing, in {_counted(gaps, 'place')}."
        found.append(Notice("warn", "Gaps", text))
    for named in unattached:
        limits = " Its limits guard nothing." if named.min_hz or named.max_hz else ""
        text = f"no mode near {named.near_hz:g} Hz took the name {named.name!r}.{limits}"
        found.append(Notice("warn", "Unused name", text))
    return found + not_placed(summary.table.channels, geometry)


def left_out(problems: Sequence[str], where: str) -> Iterator[Notice]:
    yield from (Notice("warn", LEFT_OUT, problem) for problem in problems[:SHOWN_PROBLEMS])
    if more := len(problems[SHOWN_PROBLEMS:]):
        yield Notice("warn", LEFT_OUT, f"{_counted(more, 'more file')}. See {where}.")


def not_placed(channels: Sequence[str], geometry: Geometry | None) -> list[Notice]:
    if not (geometry and (unplaced := geometry.unplaced(channels))):
        return []
    text = f"{geometry.name} has no place for {listing(unplaced)}."
    return [Notice("warn", "Not drawn, and not in modes.uff", text)]


def verdict(summary: Summary) -> list[str]:
    on = {mode for mode, _ in summary.alarms} - {None}
    ended = {alarm.mode for alarm, _ in summary.ended} - on - {None}
    calm = [mode.mode for mode in summary.table.modes if mode.mode not in on | ended]
    steady = [mode for mode in calm if _was_watched(summary, mode)]
    since = _when(summary, max((summary.judged_s[mode] for mode in steady), default=0.0))
    groups: dict[str, Collection[int | None]] = {
        "Yes. In alarm at the end: {}.": on,
        "In alarm for a time: {}.": ended,
        f"No change was found against baselines learned by {since}: {{}}.": steady,
        "Not judged, since no baseline was complete in time: {}. Give a --baseline that ends well "
        "within the record, or compare these results with others.": [
            m for m in calm if m not in steady
        ],
    }

    def named(modes: Collection[int | None]) -> str:
        if len(modes) > 2 and {*modes} == {mode.mode for mode in summary.table.modes}:
            return f"all {len(modes)} modes"
        return listing(_name(summary.table, mode) for mode in modes)

    return [sentence.format(named(modes)) for sentence, modes in groups.items() if modes]


def _was_watched(summary: Summary, mode: int) -> bool:
    """A baseline that ends with the record, or with its mode, has judged nothing."""
    if mode not in summary.judged_s:
        return False
    learned_s = summary.judged_s[mode]
    return summary.to_s.get(mode, 0.0) - learned_s > min(SHORTEST_WATCH * learned_s, LONG_S)


def listing(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - LISTED:,} more" if every[LISTED:] else ""
    return ", ".join(every[:LISTED]) + more


def _why_no_mode(summary: Summary, settings: StreamSettings) -> str:
    channels = summary.table.channels
    if {*channels} <= {*summary.faulty_channels()}:
        return "every response is faulty. Check the sensors, and the roles that `inspect` shows."
    if tones := summary.told["tone"]:
        heard = listing(dict.fromkeys(tone.detail.partition(" at ")[0] for tone in tones))
        return f"there are only a machine's steady tones ({heard}). Record with it stopped too."
    if summary.samples < FEW_SAMPLES:
        return (
            f"the record is short, with {summary.samples:,} samples. In ambient vibration a mode "
            "needs some hundreds of its cycles. Record for longer, or join several files."
        )
    if settings.band_hz:
        low, high = settings.band_hz
        return f"no peak from {low:g} to {high:g} Hz stands above the noise. Try without --band."
    return (
        "no lasting peak stands above the noise. Check that the channels are vibration sensors, "
        "that the structure was excited, and that the rate is over twice its frequencies. "
        "A longer record shows weaker modes."
    )


def _shaking(summary: Summary) -> Iterator[Notice]:
    for whole, of_modes in strong_events(summary.told["shaking"]):
        details = [_about(summary, event) for event in of_modes]
        title = f"Strong shaking at {_when(summary, whole.time_s)}"
        yield Notice("bad", title, whole.detail, details)


def _alarms(summary: Summary) -> Iterator[Notice]:
    for alarm in summary.alarms.values():
        yield Notice("bad", f"Alarm at {_when(summary, alarm.time_s)}", _about(summary, alarm))
    for alarm, end in summary.ended:
        text = f"{_about(summary, alarm)}. It ended at {_when(summary, end.time_s)}: {end.detail}"
        yield Notice("warn", f"Alarm at {_when(summary, alarm.time_s)}", text)
    if earlier := summary.events["alarm_cleared"] - len(summary.ended):
        yield Notice("warn", "Earlier alarms", f"{earlier:,} more have ended. See events.csv.")


def _odd_files(summary: Summary) -> Iterator[Notice]:
    for (absent, unused), odd in list(summary.odd_files.items())[:SHOWN_PROBLEMS]:
        files = (
            f"{odd.count:,} files from {odd.first} to {odd.last}" if odd.count > 1 else odd.first
        )
        parts = [f"{listing(absent)} missing"] if absent else []
        parts += [f"{listing(unused)} not used, since most files have no such channel"] * bool(
            unused
        )
        advice = " If a channel was renamed, give it one name in all files." if parts[1:] else ""
        yield Notice("warn", "Other channels", f"in {files}: {'; '.join(parts)}.{advice}")


def _sensors(summary: Summary) -> Iterator[Notice]:
    table = summary.table
    missing = {table.channels[n] for n in np.isnan(table.shapes()).nonzero()[1].tolist()}
    for channel, outage in summary.outages.items():
        text = f"{channel} was out for {span(outage.seconds(summary.end_s))}"
        text += f" ({outage.first.detail})."
        if channel in missing:
            text += " It is missing from the shapes."
        yield Notice("warn", f"Sensor fault at {_when(summary, outage.first.time_s)}", text)


def _about(summary: Summary, event: Event) -> str:
    """Its detail, led by what it concerns unless it says that itself."""
    subject = event.channel if event.mode is None else _name(summary.table, event.mode)
    is_said = not subject or subject in event.detail or f"mode {event.mode}" in event.detail
    return event.detail if is_said else f"{subject}: {event.detail}"


def _name(table: ModalTable, identity: int | None) -> str:
    return next((m.name for m in table.modes if m.mode == identity), None) or f"mode {identity}"


def _when(summary: Summary, time_s: float) -> str:
    if summary.epoch_s is None or not 0 <= summary.epoch_s + time_s <= MAX_TIME_S:
        return f"{time_s:.1f} s"
    date = datetime.fromtimestamp(summary.epoch_s + time_s, UTC)
    day = f"{date:%Y-%m-%d %H:%M} UTC"
    return day if summary.end_s > LONG_S else f"{time_s:.1f} s ({day})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
