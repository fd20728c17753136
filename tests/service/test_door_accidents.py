"""Seeded accidents against the door alone, which is quick enough for very many."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from accidents import EPOCH_S, Logger
from modetrack.conditioning.continuity import Continuity, Stretch
from modetrack.service.stream import NO_SAMPLES
from modetrack_sources import Block
from support import seeds

RESUMES_S = 10  # after the last accident, every sample is used again and dated rightly
UNUSED = ("duplicate", "late", "stray", "second_sender")


class Serials:
    """A structure whose samples tell their number."""

    rate_hz, channels = 50.0, ("a", "b", "c")

    def __init__(self):
        self.count = 0

    def read(self, rows):
        self.count += rows
        serials = np.arange(self.count - rows, self.count, dtype=float)
        return Block(np.tile(serials[:, None], 3), self.rate_hz, self.channels)


class Door:
    def __init__(self, logger):
        self.logger, self.continuity = logger, Continuity()
        self.stretches, self.counted, self.offered = [], Counter(), 0
        self.save()

    def run(self, seconds):
        for _ in range(round(seconds / self.logger.block_s)):
            for order, block in enumerate(self.logger.tick()):
                self.offered += len(block.samples)
                self.note(self.continuity.admit(block, self.logger.now_s + order / 1000))
            self.note(self.continuity.admit(NO_SAMPLES, self.logger.now_s))

    def settle(self):
        while self.logger.is_away:
            self.run(self.logger.block_s)
        self.run(RESUMES_S)

    def note(self, admitted):
        for item in admitted:
            if isinstance(item, Stretch):
                self.stretches.append(item)
            else:
                self.counted[item.kind] += item.samples

    def used(self):
        return np.concatenate([stretch.block.samples[:, 0] for stretch in self.stretches])

    def save(self):
        accounted = sum(len(s.block.samples) for s in self.stretches)
        accounted += sum(self.counted[kind] for kind in UNUSED)
        state = self.stretches.copy(), self.counted.copy(), accounted
        self._saved = self.continuity.checkpoint(), state

    def kill(self):
        """What came since the checkpoint is forgotten, here as in the daemon."""
        checkpoint, (stretches, counted, self.offered) = self._saved
        self.stretches, self.counted = stretches.copy(), counted.copy()
        self.continuity = Continuity()
        if checkpoint:
            self.continuity.restore(checkpoint)

    def assert_sound(self):
        logger, before = self.logger, len(self.used())
        self.run(5 * logger.block_s)
        used, count = self.used(), logger.structure.count
        assert used[before:].tolist() == list(range(count - 5 * logger.rows, count))
        # Where a wrong index has been believed, its samples are new again under the right one.
        believed = any(s.block is block for s in self.stretches for block in logger.misnumbered)
        assert len(set(used.tolist())) == len(used) or believed
        assert len(used) + sum(self.counted[kind] for kind in UNUSED) == self.offered
        if logger.stamped:
            assert abs(self.continuity.time_s - logger.now_s - logger.clock_error_s) < 0.5
        else:
            assert abs(self.continuity.time_s - logger.now_s) < 2 + logger.block_s


@pytest.mark.parametrize("stamped", [True, False], ids=["time_s", "no time_s"])
@pytest.mark.parametrize("accident", Logger.LINK + Logger.CLOCK)
def test_one_accident_costs_only_the_samples_that_it_touches(accident, stamped):
    for seed in seeds(6):
        door = Door(logger := Logger(Serials(), (5, 25, 50)[seed % 3], seed, stamped=stamped))
        door.run(20)
        getattr(logger, accident)()
        door.settle()
        door.assert_sound()
        due, counted = logger.due, door.counted
        assert counted["gap"] == due["lost"], f"seed {seed}"
        assert sum(counted[kind] for kind in UNUSED) == due["duplicate"] + due["refused"], seed
        assert ("restart" in counted) == (accident in ("reboot", "new_run")), f"seed {seed}"
        if accident == "pause":
            assert "clock_step" in counted


@pytest.mark.parametrize("batch", seeds(4))
def test_after_any_accidents_each_sample_is_counted_once_and_new_ones_are_used(batch):
    for seed in range(50 * batch, 50 * (batch + 1)):
        chance = random.Random(seed)
        logger = Logger(Serials(), chance.choice([5, 25, 50]), seed, stamped=chance.random() < 0.6)
        door, story = Door(logger), []
        door.run(chance.uniform(1, 20))
        for name in chance.choices([*Logger.LINK, *Logger.CLOCK, "save", "kill"], k=8):
            getattr(logger if name in Logger.ACCIDENTS else door, name)()
            story.append((name, ticks := chance.choice([0, 1, 2, 5, 30])))
            door.run(ticks * logger.block_s)
        door.settle()
        try:
            door.assert_sound()
        except AssertionError as error:
            error.add_note(f"Seed {seed}; accidents and the blocks after each: {story}")
            raise


@pytest.mark.parametrize("pace", [0.999, 1.001])
def test_without_time_s_a_drifting_count_is_dated_by_arrival_and_reported_once(pace):
    continuity, serials, kinds = Continuity(), Serials(), []
    for second in range(5000):
        block = replace(serials.read(50), index=50 * second)
        admitted = continuity.admit(block, arrived_s := EPOCH_S + second * pace)
        kinds += [item.kind for item in admitted if not isinstance(item, Stretch)]
    assert kinds == ["clock_drift"]
    assert abs(admitted[-1].time_s() - arrived_s) < 1.1  # of 5 s


def test_two_clock_steps_in_a_row_are_followed():
    door = Door(logger := Logger(Serials(), 25, 0))
    for step_s in (0, 3600, 30):
        logger.clock_error_s += step_s
        door.run(logger.block_s if step_s else 10)
    door.settle()
    door.assert_sound()
