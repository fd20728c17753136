"""Measure the alarms on a simulated six-sensor bridge.

python benchmarks/alarms.py [step] [healthy] [weather] [--seeds N] [--days D] [--day-s S]
"""

import argparse
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from modetrack import Block, Pipeline
from modetrack.results import Event
from modetrack_sources.simulated import ModalStructure

BRIDGE_HZ = (1.8, 4.4, 7.1, 12.6)
DAMAGED = 1  # the index of the mode that loses stiffness
BASELINE_S, DAY_S = 300, 86400
BLOCK = 5000


def bridge(seed, loss=0.0, loss_s=np.inf, scale=lambda time_s: 1.0) -> ModalStructure:
    def frequency(index):
        share = loss if index == DAMAGED else 0
        return lambda time_s: BRIDGE_HZ[index] * scale(time_s) * (1 - share * (time_s >= loss_s))

    return ModalStructure([frequency(index) for index in range(len(BRIDGE_HZ))], seed=seed)


def alarms(blocks: Iterable[Block], **settings) -> list[Event]:
    pipeline = Pipeline(**settings)
    return [
        result
        for block in blocks
        for result in pipeline.process(block)
        if isinstance(result, Event) and result.kind == "alarm"
    ]


def step(options) -> None:
    """A 3 % drop, 100 s after a baseline of 300 s."""
    delays, early, others = [], 0, 0
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        raised = alarms(bridge(seed, 0.03, 400).blocks(BLOCK, 600), baseline_s=BASELINE_S)
        early += any(alarm.time_s < 400 for alarm in raised)
        delays.append(min((a.time_s - 400 for a in raised if a.time_s >= 400), default=np.inf))
        others += max(len(raised) - 1, 0)
    print(
        f"3 % drop: found within 60 s on {np.count_nonzero(np.less_equal(delays, 60))} of "
        f"{options.seeds} seeds; delay median {np.median(delays):.0f} s, longest "
        f"{max(delays):.0f} s; {early} seeds with an alarm before it; {others} further alarms"
    )


def healthy(options) -> None:
    """Nothing changes. Each day has its own baseline, so that no lucky one carries the result."""
    runs, started = max(round(options.days), 1), time.process_time()
    count = 0
    for seed in range(options.first_seed, options.first_seed + runs):
        blocks = bridge(1000 + seed).blocks(BLOCK, BASELINE_S + options.days * DAY_S / runs)
        for alarm in alarms(blocks, baseline_s=BASELINE_S):
            count += 1
            print(f"  run {seed}, {alarm.time_s:.0f} s: {alarm.detail}", flush=True)
    print(
        f"Healthy: {count} false alarms in {options.days:g} days, over {runs} baselines "
        f"({time.process_time() - started:.0f} s of CPU)"
    )


def weather(options) -> None:
    """Temperature swings every frequency by 3 % a day; after two days one mode loses 1 %."""
    day_s, random = options.day_s, np.random.default_rng(options.first_seed)
    loss_s = 2 * day_s

    def celsius(time_s):  # no two days are alike
        turn = 2 * np.pi * time_s / day_s
        return 15 + 10 * np.sin(turn) + 2 * np.sin(0.37 * turn)

    def with_thermometer(blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            index = block.index + np.arange(len(block.samples))
            readings = celsius(index / block.rate_hz) + 0.1 * random.standard_normal(len(index))
            readings[index % round(day_s / 144 * block.rate_hz) > 0] = np.nan  # 144 a day
            samples = np.column_stack([block.samples, readings])
            yield replace(block, samples=samples, channels=(*block.channels, "temperature"))

    structure = bridge(
        2000 + options.first_seed, 0.01, loss_s, lambda t: 1 - 0.0015 * (celsius(t) - 15)
    )
    blocks = with_thermometer(structure.blocks(BLOCK, loss_s + 3600))
    raised = alarms(blocks, baseline_s=day_s, context=("temperature",))
    after = [alarm for alarm in raised if alarm.time_s >= loss_s]
    found = f"after {after[0].time_s - loss_s:.0f} s: {after[0].detail}" if after else "never"
    print(
        f"Weather, days of {day_s:g} s: {len(raised) - len(after)} alarms from the swing, "
        f"{len(after)} after the 1 % loss, which was found {found}"
    )


def main() -> None:
    parts = {"step": step, "healthy": healthy, "weather": weather}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=20, help="for step")
    parser.add_argument("--days", type=float, default=0.25, help="for healthy; in full, 30")
    parser.add_argument("--day-s", type=float, default=7200, help="for weather; in full, 86400")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts or parts:
            parts[name](options)


if __name__ == "__main__":
    main()
