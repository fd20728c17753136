"""Accidents to a stream that is in alarm, through its pipeline, checkpoints and history.

The clock is simulated, so that minutes take a moment and a seed fixes everything. The files and
their failures are real.
"""

import random
import resource
import shutil
from collections import Counter, defaultdict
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
from modetrack.service.history import HistoryReader
from modetrack.service.setup import Setup
from modetrack_sources.simulated import ModalStructure
from modetrack_sources.wire import Message
from support import seeds

RESUMES_S = 90  # after the last accident; as the manual states it for this structure
RATE_HZ, SILENT_AFTER_S = 25, 10
SOUND_HZ, DAMAGED_HZ, LOSS, DAMAGE_S = 2.0, 5.0, 0.08, 300
NEWCOMERS = {7.0: (1, -0.6, -0.6, 1), 9.5: (0.6, -1, 1, -0.6)}  # frequency and shape
ACCIDENTS = (*Logger.ACCIDENTS, *("kill", "stop", "reload", "fail_writes", "new_mode") * 2)
# A mode that must be found again while its shape is spoilt may get a new number.
SPOIL_SHAPES = {*Logger.SENSORS, "omit_channel"}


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
        (mode,) = (m for m in self.live[-1].modes if abs(m.frequency_hz / hz - 1) < 0.05)
        return mode.mode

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


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    """A state folder with baselines for both modes, and an alarm on one."""
    deck = Deck(0, lambda time_s: DAMAGED_HZ * (1 - LOSS * (time_s > DAMAGE_S)))
    logger, state = Logger(deck, RATE_HZ, -1), tmp_path_factory.mktemp("before") / "state"
    with pytest.MonkeyPatch.context() as patch, closing(Site(logger, state, patch)) as site:
        site.run(DAMAGE_S + 100)
        site.stop()
        numbers = site.number_near(SOUND_HZ), site.number_near(DAMAGED_HZ * (1 - LOSS))
        assert list(site.mode_alarms()) == [numbers[1]]
        return SimpleNamespace(state=state, numbers=numbers, alarms=site.mode_alarms())


@contextmanager
def resumed(before, tmp_path, patch, seed, **options):
    deck = Deck(seed + 1, DAMAGED_HZ * (1 - LOSS))
    logger = Logger(deck, RATE_HZ, seed, now_s=EPOCH_S + DAMAGE_S + 200, **options)
    with closing(Site(logger, shutil.copytree(before.state, tmp_path / "state"), patch)) as site:
        yield site


def assert_nothing_is_lost(site, before, *, same_numbers=True):
    site.assert_each_sample_is_counted_once()
    assert site.stream.problem is None
    assert not any(site.storage.problems().values())
    assert not [e for e in site.events if e.kind in ("stream_error", "checkpoint_unusable")]

    logger = site.logger
    sender_s = logger.now_s + logger.clock_error_s * logger.stamped
    assert abs(site.live[-1].issued_s - sender_s) < 5
    numbers = site.number_near(SOUND_HZ), site.number_near(DAMAGED_HZ * (1 - LOSS))
    assert numbers == before.numbers or not same_numbers

    truth_hz, meant = np.array([SOUND_HZ, DAMAGED_HZ * (1 - LOSS), *NEWCOMERS]), defaultdict(set)
    for mode in (mode for result in site.live for mode in result.modes):
        meant[mode.mode].update(truth_hz[abs(mode.frequency_hz / truth_hz - 1) < 0.03].tolist())
    assert all(len(frequencies) <= 1 for frequencies in meant.values()), meant

    assert site.mode_alarms().items() >= before.alarms.items()
    kinds = Counter(event.kind for event in site.events if event.mode in before.numbers)
    assert not kinds["baseline_learned"]
    stored = HistoryReader(site.state).results("deck")
    raised = {(e.mode, e.time_s) for e in stored if isinstance(e, Event) and e.kind == "alarm"}
    assert raised >= before.alarms.items()


@pytest.mark.parametrize("seed", seeds(10))
def test_after_any_accidents_tracking_resumes_with_its_numbers_and_its_alarm(
    before, tmp_path, monkeypatch, seed
):
    chance, same_numbers = random.Random(seed), seed % 2 == 0
    possible = [each for each in ACCIDENTS if not (same_numbers and each in SPOIL_SHAPES)]
    with resumed(before, tmp_path, monkeypatch, seed, stamped=chance.random() < 0.6) as site:
        for accident in chance.choices(possible, k=12):
            site.run(seconds := chance.choice([0, 1, 2, 10, 40]))
            print(f"after {seconds} s: {accident}")
            site.befall(accident)
            assert site.mode_alarms().items() >= before.alarms.items()
        site.settle()
        assert_nothing_is_lost(site, before, same_numbers=same_numbers)


@pytest.mark.parametrize("accident", ["omit_channel", "rename_channels", "toggle_spare_channel"])
def test_a_change_of_channels_leaves_the_alarm_and_the_baselines(
    before, tmp_path, monkeypatch, accident
):
    with resumed(before, tmp_path, monkeypatch, 0) as site:
        site.run(30)
        site.befall(accident)
        site.run(250)  # long enough for a new baseline
        assert "channels_changed" in {event.kind for event in site.events}
        assert_nothing_is_lost(site, before)
