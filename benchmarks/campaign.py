"""Count false alarms on the trend, for many structures under simulated weather.

python benchmarks/campaign.py [--first N] [--count N] [--days D]

Each structure is recorded every three hours, from a random day of the year, with default settings.
After D healthy days two of its modes lose 1 %. The structures come from ../shared/acceptance.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from modetrack import Pipeline
from modetrack.results import Event, Trend
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Segment
from modetrack.tracking.burst import Bursts

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests"), str(ROOT.parent / "shared/acceptance")]
from weathered import DAY_S, record, year  # noqa: E402

CYCLES, MOST_ROWS, EVERY_H, DAMAGED_DAYS, LOSS = 500, 12_000, 3, 5, 0.01


def identified(number, days):
    from population import structure

    one, rng = structure(number), np.random.default_rng(number)
    hz, shapes = one.frequency_hz, one.shapes / np.abs(one.shapes).max(axis=0).clip(min=1e-9)
    rows = min(round(CYCLES / hz[0] * one.rate_hz), MOST_ROWS) // 500 * 500
    weather = year(number, days + DAMAGED_DAYS, len(hz))
    lost = LOSS * np.isin(np.arange(len(hz)), rng.choice(len(hz), 2, replace=False))
    layout = Layout(one.rate_hz, tuple(f"a{n}" for n in range(len(shapes))), (), ("temperature",))
    cutter, bursts = Bursts(layout, StreamSettings()), []
    for hour in range(0, len(weather.air), EVERY_H):
        now_hz = hz * weather.factor[hour] * (1 - lost * (hour >= 24 * days))
        samples = record(
            rng, now_hz, one.damping_ratio, shapes, one.rate_hz, rows, weather.load[hour]
        )
        air = np.full((rows, 1), weather.air[hour])
        bursts += cutter.process(Segment(0, 3600.0 * hour, samples, samples[:, :0], air), str(hour))
    return one.family, len(hz), layout, bursts + cutter.finish()


def judged(layout, bursts, days):
    """Identities, the share of their values, the times of false alarms, and the delay in days."""
    pipeline, alarms, modes = Pipeline(), set(), []
    for burst in bursts:
        own = replace(burst, context=burst.context[: len(layout.context)])
        for result in pipeline.take_burst(own, layout):
            if isinstance(result, Event) and result.kind == "alarm":
                alarms.add(result.time_s / DAY_S - days)
            elif isinstance(result, Trend):
                modes += [mode.mode for mode in result.modes]
    share = len(modes) / max(len(set(modes)), 1) / len(bursts)
    delay = min((day for day in alarms if day >= 0), default=np.inf)
    return len(set(modes)), share, sum(day < 0 for day in alarms), delay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=12)
    parser.add_argument("--days", type=int, default=90)
    options, totals = parser.parse_args(), {True: [], False: []}
    for number in range(options.first, options.first + options.count):
        family, modes, layout, bursts = identified(number, options.days)
        line = f"{number} {family}, {modes} modes"
        for thermometer, own in totals.items():
            with_it = layout if thermometer else replace(layout, context=())
            identities, share, *alarms = judged(with_it, bursts, options.days)
            own.append(alarms)
            line += f": {identities} identities, seen {share:.0%}" * thermometer
            line += f"; {alarms[0]} false, found after {alarms[1]:.1f} days"
        print(line, flush=True)
    for thermometer, own in totals.items():
        false, delays = np.transpose(own)
        print(
            f"{'With a' if thermometer else 'With no'} thermometer: {false.sum():.0f} false alarms "
            f"in {len(own) * options.days} days; the loss is found within 2 days on "
            f"{(delays <= 2).sum()} and within {DAMAGED_DAYS} on {np.isfinite(delays).sum()}"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
