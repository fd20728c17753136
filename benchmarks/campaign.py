"""Count false alarms on the trend, for many structures under simulated weather.

python benchmarks/campaign.py [--first N] [--count N] [--days D] [--live] [--first-day DAY]

Each structure is recorded every three hours, or with --live all the time, under default settings.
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
from modetrack_sources.simulated import ModalStructure

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests"), str(ROOT.parent / "shared/acceptance")]
from weathered import DAY_S, record, year  # noqa: E402

CYCLES, MOST_ROWS, EVERY_H, DAMAGED_DAYS, LOSS = 500, 12_000, 3, 5, 0.01
LIVE_DAMAGED_DAYS, BLOCK = 0.5, 20_000


class Site:
    """A structure of the population, its weather, and its frequencies in each hour."""

    def __init__(self, number, days, first_day=None):
        from population import structure

        self.one, self.number, self.days = structure(number), number, days
        self.rng, hz = np.random.default_rng(number), self.one.frequency_hz
        self.shapes = self.one.shapes / np.abs(self.one.shapes).max(axis=0).clip(min=1e-9)
        self.weather = year(number, days + DAMAGED_DAYS, len(hz), first_day=first_day)
        self.lost = LOSS * np.isin(np.arange(len(hz)), self.rng.choice(len(hz), 2, replace=False))
        self.hours, self.healthy_hz = np.arange(len(self.weather.air)), hz * self.weather.factor

    def bursts(self):
        one, weather, bursts = self.one, self.weather, []
        rows = min(round(CYCLES / one.frequency_hz[0] * one.rate_hz), MOST_ROWS) // 500 * 500
        names = tuple(f"a{n}" for n in range(len(self.shapes)))
        layout = Layout(one.rate_hz, names, (), ("temperature",))
        cutter = Bursts(layout, StreamSettings())
        for hour in self.hours[::EVERY_H].tolist():
            hz = self.healthy_hz[hour] * (1 - self.lost * (hour >= 24 * self.days))
            form = one.damping_ratio, self.shapes, one.rate_hz, rows
            samples = record(self.rng, hz, *form, weather.load[hour])
            air = np.full((rows, 1), weather.air[hour])
            segment = Segment(0, 3600.0 * hour, samples, samples[:, :0], air)
            bursts += cutter.process(segment, str(hour), one.rate_hz)
        return layout, bursts + cutter.finish()

    def live_results(self):
        def frequency(mode):
            healthy = self._between_hours(self.healthy_hz[:, mode])
            return lambda t: healthy(t) * (1 - self.lost[mode] * (t >= self.days * DAY_S))

        structure = ModalStructure(
            [frequency(mode) for mode in range(len(self.lost))],
            rate_hz=self.one.rate_hz,
            damping_ratio=self.one.damping_ratio,
            shapes=self.shapes.T,
            level=self._between_hours(self.weather.load),
            seed=self.number,
        )
        pipeline, air = Pipeline(), self._between_hours(self.weather.air)
        for block in structure.blocks(BLOCK, (self.days + LIVE_DAMAGED_DAYS) * DAY_S):
            readings = air((block.index + np.arange(len(block.samples))) / block.rate_hz).round(1)
            samples = np.column_stack([block.samples, readings])
            channels = *block.channels, "temperature"
            yield from pipeline.process(replace(block, samples=samples, channels=channels))

    def _between_hours(self, values):
        return lambda time_s: np.interp(time_s / 3600, self.hours, values)


def archive_results(layout, bursts):
    pipeline = Pipeline()
    for burst in bursts:
        own = replace(burst, context=burst.context[: len(layout.context)])
        yield from pipeline.take_burst(own, layout)


def judged(results, days):
    """The identities of the trend, the false alarms, and the delay in days."""
    alarms, modes = set(), set()
    for result in results:
        if isinstance(result, Event) and result.kind == "alarm":
            alarms.add(day := result.time_s / DAY_S - days)
            if day < 0:
                print(f"  on day {days + day:.2f}: {result.detail}", flush=True)
        elif isinstance(result, Trend):
            modes |= {mode.mode for mode in result.modes}
    delay = min((day for day in alarms if day >= 0), default=np.inf)
    return len(modes), sum(day < 0 for day in alarms), delay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=12)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--first-day", type=float, help="from midwinter; by default at random")
    options, totals = parser.parse_args(), {}
    for number in range(options.first, options.first + options.count):
        site = Site(number, options.days, options.first_day)
        if options.live:
            cases = {"live": site.live_results()}
        else:
            layout, bursts = site.bursts()
            cases = {
                "thermometer": archive_results(layout, bursts),
                "no thermometer": archive_results(replace(layout, context=()), bursts),
            }
        for name, results in cases.items():
            identities, false, delay = judged(results, options.days)
            totals.setdefault(name, []).append((false, delay))
            print(
                f"{number} {site.one.family}, {name}: {identities} identities for {len(site.lost)} "
                f"modes, {false} false alarms, found after {delay:.2f} days",
                flush=True,
            )
    for name, own in totals.items():
        false, delays = np.transpose(own)
        print(
            f"{name}: {false.sum():.0f} false alarms in {len(own) * options.days} days; the loss "
            f"is found on {np.isfinite(delays).sum()}, and within 2 days on {(delays <= 2).sum()}"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
