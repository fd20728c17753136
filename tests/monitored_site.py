"""A small deck, its logger and its stream in the daemon, on a simulated clock.

Minutes take a moment and a seed fixes everything. The files and their failures are real.
"""

import resource
import shutil
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from structlog.testing import capture_logs

from accidents import EPOCH_S, Logger
from modetrack.config import Config
from modetrack.results import Event, Modes
from modetrack.service import storage, stream
from modetrack.service.backlog import Arrival
from modetrack.service.setup import Setup
from modetrack_sources.simulated import ModalStructure
from modetrack_sources.wire import Message

RESUMES_S = 90  # after the last accident; as the manual states it for this structure
RATE_HZ, SILENT_AFTER_S = 25, 10
SOUND_HZ, UNDAMAGED_HZ, DAMAGED_HZ, DAMAGE_S = 2.0, 5.0, 4.6, 300
NEWCOMERS = {7.0: (1, -0.6, -0.6, 1), 9.5: (0.6, -1, 1, -0.6)}  # frequency and shape


class Deck:
    """Two modes, and from `new_mode` on one more that has never been there before."""

    rate_hz, channels = RATE_HZ, ("a1", "a2", "a3", "a4")

    def __init__(self, seed, damaged_hz):
        self._seed = seed
        self._parts = [
            ModalStructure([SOUND_HZ, damaged_hz], channels=4, rate_hz=RATE_HZ, seed=seed)
        ]

    def new_mode(self):
        for hz, shape in list(NEWCOMERS.items())[len(self._parts) - 1 :][:1]:
            self._parts.append(
                ModalStructure(
                    [hz], shapes=[shape], rate_hz=RATE_HZ, seed=self._seed + round(1e6 * hz)
                )
            )

    def read(self, rows):
        blocks = [part.read(rows) for part in self._parts]
        return replace(blocks[0], samples=sum(block.samples for block in blocks))


class Site:
    """Does for one stream what the daemon's loop does, a second at a time."""

    def __init__(self, logger, state, patch):
        self.logger, self.state = logger, state
        self.events, self.live = [], []
        self._settings = {"baseline_s": 200}
        self._failing_s, self._lives = 0, count()
        clock = SimpleNamespace(time=lambda: logger.now_s, monotonic=lambda: logger.now_s)
        patch.setattr(stream, "time", clock)
        patch.setattr(storage, "PERIOD_S", 3600)  # `run` writes in its place
        self._start()

    def run(self, seconds):
        for _ in range(seconds):
            self._failing_s = max(self._failing_s - 1, 0)
            with self._disk():
                for order, block in enumerate(self.logger.tick()):
                    now_s = self.logger.now_s + order / 1000
                    self.offered += len(block.samples)
                    self.stream.heard(block, now_s)
                    arrival = Arrival(Message("deck", block), now_s, now_s, 0)
                    self._note(self.stream.process(arrival, now_s))
                self._note(self.stream.tend(1.0, SILENT_AFTER_S))
                self.storage.write()

    def settle(self):
        while self.logger.is_away or self._failing_s:
            self.run(1)
        self.run(RESUMES_S)

    def befall(self, accident):
        owners = self, self.logger, self.logger.structure
        next(getattr(owner, accident) for owner in owners if hasattr(owner, accident))()

    def kill(self):
        """The next life gets the files as they are now, without what closing would add."""
        left = shutil.copytree(self.state, self.state.with_name(f"life {next(self._lives)}"))
        self.close()
        self.state = left
        self._start()

    def stop(self):
        with self._disk():
            self._note(self.stream.finish())
            self.assert_each_sample_is_counted_once()
            self.storage.close()
        self._start()

    def reload(self):
        self._settings["max_lag_s"] = None if self._settings.get("max_lag_s") else 5
        with self._disk():
            self._note(self.stream.reconfigure(self._setup()))

    def fail_writes(self):
        self._failing_s += 40

    def close(self):
        self.storage.close()

    def assert_each_sample_is_counted_once(self):
        counted = self.stream.events.samples
        unused = sum(counted[kind] for kind in ("duplicate", "late", "stray", "second_sender"))
        assert self.stream.samples + unused == self.offered

    def mode_alarms(self):
        return {alarm.mode: alarm.time_s for alarm in self.stream.alarms if alarm.mode}

    def number_near(self, hz):
        """Of the mode that most of the newest live results have at this frequency."""
        newest = self.live[-20:]
        near = (
            m.mode for each in newest for m in each.modes if abs(m.frequency_hz / hz - 1) < 0.05
        )
        counts = Counter(near)
        assert counts.total() > len(newest) / 2, f"{hz} Hz is not tracked"
        return counts.most_common(1)[0][0]

    def numbers(self):
        return self.number_near(SOUND_HZ), self.number_near(DAMAGED_HZ)

    def kinds(self):
        return Counter(event.kind for event in self.events)

    def _setup(self):
        fields = {"service": {"state": self.state}, "defaults": self._settings}
        return Setup(Config.model_validate(fields))

    def _start(self):
        setup, self.offered = self._setup(), 0
        with self._disk():
            self.storage = storage.Storage(setup.config.service)
            self.stream = stream.Stream("deck", setup, self.storage)
            self._note(self.stream.start())

    def _note(self, results):
        self.events += [r for r in results if isinstance(r, Event)]
        self.live += [r for r in results if isinstance(r, Modes) and r.kind == "live"]

    @contextmanager
    def _disk(self):
        """While writes fail, the system refuses each byte for any file."""
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with capture_logs():
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]) if self._failing_s else limits)
            try:
                yield
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def running(logger, state):
    with pytest.MonkeyPatch.context() as patch, closing(Site(logger, state, patch)) as site:
        yield site


def into_alarm(state):
    """Leave baselines for both modes in the state folder, and an alarm on the second."""
    deck = Deck(0, lambda time_s: np.where(time_s > DAMAGE_S, DAMAGED_HZ, UNDAMAGED_HZ))
    with running(Logger(deck, RATE_HZ, -1), state) as site:
        site.run(DAMAGE_S + 100)
        site.stop()
        assert list(site.mode_alarms()) == [site.numbers()[1]]
        return SimpleNamespace(state=state, numbers=site.numbers(), alarms=site.mode_alarms())


def resumed(before, folder, seed=0, **options):
    """The damaged deck again, on a copy of that state."""
    deck, now_s = Deck(seed + 1, DAMAGED_HZ), EPOCH_S + DAMAGE_S + 200
    logger = Logger(deck, RATE_HZ, seed, now_s=now_s, **options)
    return running(logger, shutil.copytree(before.state, folder / "state"))
