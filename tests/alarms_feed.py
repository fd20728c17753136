"""Results as an ideal tracker and predictor would give them, to test the alarms on their own."""

import numpy as np

from modetrack.alarms import Alarms
from modetrack.results import ChannelError, Errors, Event, Mode, Modes
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Reading, Segment

DAMPING, RATE_HZ = 0.015, 1.0


def spread(frequency_hz):
    """Of ln f over one second, at the Cramer-Rao bound."""
    return np.sqrt(DAMPING / (2 * np.pi * frequency_hz))


def live(time_s, frequencies_hz, std=None):
    """`feed` also makes a reading of each value, as certain as its `std` says."""
    modes = (
        Mode(mode, f, f * (std or spread(f)), DAMPING, (1.0, 0.5))
        for mode, f in frequencies_hz.items()
    )
    return Modes("live", time_s, time_s, tuple(modes))


def tracked(truth_hz, end_s, *, start_s=0, seed=0, scatter=1.0):
    """One mode once a second, with `scatter` times the least scatter that a second allows."""
    random, results = np.random.default_rng(seed), []
    for time_s in range(start_s, end_s):
        std = spread(true_hz := truth_hz(time_s))
        value = true_hz * np.exp(scatter * std * random.standard_normal())
        results.append(live(float(time_s), {1: value}, std))
    return results


def scored(ratio, end_s, *, expected=lambda t: 0.1, novelty=lambda t: 0.5):
    """Errors of `a1` once a second, at `ratio` times the expected error."""
    random, results = np.random.default_rng(0), []
    for t in map(float, range(end_s)):
        relative = ratio(t) * expected(t) * np.exp(0.15 * random.standard_normal())
        channel = ChannelError("a1", relative, relative, expected(t))
        results.append(Errors(t, t, (channel,), novelty(t)))
    return results


def during(start_s, end_s, inside, outside):
    return lambda time_s: inside if start_s <= time_s < end_s else outside


def with_events(results, *events):
    added = [Event(t, t, kind, "", channel=channel) for t, kind, channel in events]
    return sorted(results + added, key=lambda result: result.issued_s)


def readings(result):
    if not (isinstance(result, Modes) and result.kind == "live"):
        return []
    return [
        Reading(result.issued_s, m.mode, 1.0, np.log(hz), (hz / m.frequency_std_hz) ** 2)
        for m in result.modes
        if (hz := m.frequency_hz)
    ]


def stage(*, context=(), forces=(), **settings):
    return Alarms(Layout(RATE_HZ, ("a1", "a2"), forces, context), StreamSettings(**settings))


def feed(alarms, results, context=lambda t: (), *, size=100):
    """Pass `results` through in segments of `size` seconds, with `context(t)` beside them."""
    passed, first, end = [], int(results[0].issued_s), int(results[-1].issued_s) + 1
    batches = {}
    for result in results:
        batch = batches.setdefault((int(result.issued_s) - first) // size, [])
        batch += [result, *readings(result)]
    for index, start in enumerate(range(first, end, size)):
        values = np.array([context(t) for t in range(start, min(start + size, end))])
        unused = np.empty((len(values), 0))
        segment = Segment(start, 0.0, unused, unused, values)
        passed += alarms.process(segment, batches.get(index, []))
    return passed


def events(passed, *kinds):
    kinds = kinds or ("alarm", "alarm_cleared")
    return [result for result in passed if isinstance(result, Event) and result.kind in kinds]


def kinds(passed, *wanted):
    return [event.kind for event in events(passed, *wanted)]
