"""A simulated logger, and the accidents that befall it, its sensors and its link."""

import random
from collections import Counter, deque
from dataclasses import replace

import numpy as np

from modetrack_sources import Block

EPOCH_S = 1.8e9
FAR = 2**24


class Logger:
    """Sends `rows` samples of `structure` at each `tick`. Call an accident between two ticks.

    The last channel is a thermometer, and the first is the only one that no accident touches.
    `due` holds the samples by how they should be counted if no two accidents overlap.
    """

    LINK = ("lose", "outage", "repeat", "reorder", "index_too_high", "index_too_low")
    CLOCK = ("reboot", "new_run", "pause", "clock_step", "clock_unset")
    CHANNELS = ("omit_channel", "omit_thermometer", "rename_channels", "toggle_spare_channel")
    SENSORS = ("knock", "change_unit", "dead_spell")
    ACCIDENTS = LINK + CLOCK + CHANNELS + SENSORS

    def __init__(self, structure, rows, seed, *, stamped=True, now_s=EPOCH_S):
        self.structure, self.rows, self.stamped = structure, rows, stamped
        self.now_s = now_s  # the true time of the next sample
        self.clock_error_s = 0.0
        self.due, self.misnumbered = Counter(), []
        self._chance = random.Random(seed)
        self._run, self._index, self._booted_s = f"run {seed}", 0, now_s
        self._names = [*structure.channels, "temperature"]
        self.gains = np.ones(len(structure.channels))
        self._has_spare = False
        self._sent = deque(maxlen=8)
        self._on_the_way = []  # (ticks left, block)
        self._idle_ticks = self._lost_ticks = self._delay_ticks = self._dead_ticks = 0
        self._spoilers, self._wrong_index = [], None  # of the next block

    @property
    def block_s(self):
        return self.rows / self.structure.rate_hz

    @property
    def is_away(self):
        return bool(self._idle_ticks or self._lost_ticks)

    def tick(self):
        """Let one block's time pass, and return the blocks that arrive at its end."""
        samples, began_s = self.structure.read(self.rows).samples, self.now_s
        self.now_s += self.block_s
        if self._idle_ticks:
            self._idle_ticks -= 1
        elif self._lost_ticks:
            self._lost_ticks -= 1
            self._index += self.rows
            self.due["lost"] += self.rows
        else:
            block = self._measure(samples, began_s)
            self._sent.append(block)
            if self._wrong_index:
                block = replace(block, index=self._wrong_index(block.index))
                self._wrong_index = None
                self.misnumbered.append(block)
            self._on_the_way.append((self._delay_ticks, block))
            self._delay_ticks = 0
        arriving = [block for left, block in self._on_the_way[::-1] if left <= 0]
        self._on_the_way = [(left - 1, block) for left, block in self._on_the_way if left > 0]
        self.due["offered"] += self.rows * len(arriving)
        return arriving

    def lose(self):
        self._lost_ticks += self._chance.randint(1, 3)

    def outage(self):
        self._lost_ticks += self._ticks(15, 60)

    def repeat(self):
        """As after a reconnection, the last few blocks come again."""
        again = list(self._sent)[-self._chance.randint(1, 8) :]
        self._on_the_way += [(0, block) for block in again[::-1]]
        self.due["duplicate"] += self.rows * len(again)

    def reorder(self):
        self._delay_ticks = 1

    def index_too_high(self):
        self._misnumber(lambda index: index + FAR)

    def index_too_low(self):
        self._misnumber(lambda index: self._chance.randrange(index // 2 + 1))

    def reboot(self):
        """The run stays, while the index and the clock start where they did before."""
        self._idle_ticks += self._chance.choice([0, self._ticks(1, 20)])
        self._lost_ticks = self._index = 0
        self.clock_error_s = self._booted_s - self.now_s - self._idle_ticks * self.block_s
        self._sent.clear()

    def new_run(self):
        self._idle_ticks += self._ticks(0, 10)
        self._run, self._index = f"run {self._chance.random()}", 0
        self._lost_ticks, self.clock_error_s = 0, 0.0
        self._sent.clear()

    def pause(self):
        """It stops sampling, and later counts on as if it had not."""
        self._idle_ticks += self._ticks(5, 40)

    def clock_step(self):
        step_s = self._chance.choice([-3600, -30, 30, 3600])
        self.clock_error_s = max(self.clock_error_s + step_s, -self.now_s)

    def clock_unset(self):
        """To 1970, or back from there."""
        self.clock_error_s = 0.0 if self.clock_error_s < -EPOCH_S / 2 else -self.now_s

    def omit_channel(self):
        self._omit(self._chance.choice(self._names[1:-1]))

    def omit_thermometer(self):
        self._omit(self._names[-1])

    def rename_channels(self):
        prefix = f"s{self._chance.randrange(10**6)}"
        self._names[:-1] = (f"{prefix}_{number}" for number in range(len(self.gains)))

    def toggle_spare_channel(self):
        self._has_spare = not self._has_spare

    def knock(self):
        def strike(block):
            block.samples[self.rows // 2, 1] += 1e4 * self.gains[1]
            return block

        self._spoilers.append(strike)

    def change_unit(self):
        """From mg to g, or back."""
        self.gains[1] = 1.0 if self.gains[1] < 1 else 1e-3

    def dead_spell(self):
        self._dead_ticks += self._ticks(5, 20)

    def _omit(self, name):
        def omit(block):
            kept = [column for column, other in enumerate(block.channels) if other != name]
            channels = tuple(block.channels[column] for column in kept)
            return replace(block, samples=block.samples[:, kept], channels=channels)

        self._spoilers.append(omit)

    def _ticks(self, least_s, most_s):
        return round(self._chance.uniform(least_s, most_s) / self.block_s)

    def _misnumber(self, wrong):
        self._wrong_index = wrong
        self.due.update(refused=self.rows, lost=self.rows)

    def _measure(self, samples, began_s):
        samples, names = samples * self.gains, self._names
        if self._dead_ticks:
            self._dead_ticks -= 1
            samples[:, -1] = 0
        columns = [samples, np.full(self.rows, 15 + 5 * np.sin(began_s / 10))]
        if self._has_spare:
            columns, names = [*columns, columns[1] - 3], [*names, "temperature_spare"]
        time_s = max(began_s + self.clock_error_s, 0.0) if self.stamped else None
        form = self.structure.rate_hz, tuple(names)
        block = Block(np.column_stack(columns), *form, self._index, self._run, time_s)
        self._index += self.rows
        while self._spoilers:
            block = self._spoilers.pop()(block)
        return block
