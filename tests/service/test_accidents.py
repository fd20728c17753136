"""Accidents to a stream that is in alarm, through its pipeline, checkpoints and history."""

import random
from collections import defaultdict

import numpy as np
import pytest

from accidents import Logger
from modetrack.results import Event
from modetrack.service.history import HistoryReader
from monitored_site import DAMAGED_HZ, NEWCOMERS, SOUND_HZ, resumed
from support import seeds

ACCIDENTS = (*Logger.ACCIDENTS, *("kill", "stop", "reload", "fail_writes", "new_mode") * 2)
# A mode that must be found again while its shape is spoilt may get a new number.
SPOIL_SHAPES = {*Logger.SENSORS, "omit_channel"}


def assert_nothing_is_lost(site, in_alarm, *, same_numbers=True):
    site.assert_each_sample_is_counted_once()
    assert site.stream.problem is None
    assert not any(site.storage.problems().values())
    assert not site.kinds()["checkpoint_unusable"]

    sender_s = site.logger.now_s + site.logger.clock_error_s * site.logger.stamped
    assert abs(site.live[-1].issued_s - sender_s) < 5
    assert site.numbers() == in_alarm.numbers or not same_numbers

    truth_hz, meant = np.array([SOUND_HZ, DAMAGED_HZ, *NEWCOMERS]), defaultdict(set)
    for mode in (mode for result in site.live for mode in result.modes):
        meant[mode.mode].update(truth_hz[abs(mode.frequency_hz / truth_hz - 1) < 0.03].tolist())
    assert all(len(frequencies) <= 1 for frequencies in meant.values()), meant

    assert site.mode_alarms().items() >= in_alarm.alarms.items()
    assert "baseline_learned" not in {e.kind for e in site.events if e.mode in in_alarm.numbers}
    stored = HistoryReader(site.state).results("deck")
    raised = {(e.mode, e.time_s) for e in stored if isinstance(e, Event) and e.kind == "alarm"}
    assert raised >= in_alarm.alarms.items()


@pytest.mark.parametrize("seed", seeds(10))
def test_after_any_accidents_tracking_resumes_with_its_numbers_and_its_alarm(
    in_alarm, tmp_path, seed
):
    chance, same_numbers = random.Random(seed), seed % 2 == 0
    possible = [each for each in ACCIDENTS if not (same_numbers and each in SPOIL_SHAPES)]
    with resumed(in_alarm, tmp_path, seed, stamped=chance.random() < 0.6) as site:
        for accident in chance.choices(possible, k=12):
            site.run(seconds := chance.choice([0, 1, 2, 10, 40]))
            print(f"after {seconds} s: {accident}")
            site.befall(accident)
            assert site.mode_alarms().items() >= in_alarm.alarms.items()
        site.settle()
        assert_nothing_is_lost(site, in_alarm, same_numbers=same_numbers)
        assert not site.kinds()["stream_error"]


@pytest.mark.parametrize(
    "accidents", [["omit_thermometer"], ["rename_channels", "toggle_spare_channel"]], ids=" ".join
)
def test_a_change_of_channels_leaves_the_alarm_and_the_baselines(in_alarm, tmp_path, accidents):
    with resumed(in_alarm, tmp_path) as site:
        site.run(30)
        for accident in accidents:
            site.befall(accident)
        site.run(250)  # long enough for a new baseline
        assert site.kinds()["channels_changed"]
        assert_nothing_is_lost(site, in_alarm)


def test_the_end_of_a_silence_is_dated_after_its_beginning(in_alarm, tmp_path):
    with resumed(in_alarm, tmp_path) as site:
        site.run(5)
        site.befall("outage")
        while site.logger.is_away:
            site.run(1)
        site.run(1)
    silent, ended = (e for e in site.events if e.kind in ("stream_silent", "stream_resumed"))
    assert silent.time_s < ended.time_s == pytest.approx(site.logger.now_s, abs=2)


def test_a_stream_that_uses_none_of_its_samples_has_failed_until_it_does(in_alarm, tmp_path):
    with resumed(in_alarm, tmp_path) as site:
        site.run(5)
        site.logger.gains[:] = 0
        site.run(20)
        assert site.stream.uses_no_samples
        assert "every response is faulty" in site.stream.problem
        site.logger.gains[:] = 1
        site.settle()
        assert (site.kinds()["samples_unused"], site.kinds()["stream_recovered"]) == (1, 1)
        assert_nothing_is_lost(site, in_alarm)


def test_a_checkpoint_that_the_disk_does_not_give_is_left_alone_until_it_does(in_alarm, tmp_path):
    with resumed(in_alarm, tmp_path) as site:
        path = site.storage.checkpoints.path("deck")
        away = path.rename(tmp_path / "away")
        path.symlink_to(path)  # unlike a permission, a loop stops root too
        site.stop()
        site.run(30)
        assert "cannot be read" in site.stream.problem
        assert (path.is_symlink(), site.live, site.stream.dropped_samples) == (True, [], 750)
        away.replace(path)
        site.offered -= site.stream.dropped_samples
        site.settle()
        assert (site.kinds()["stream_error"], site.kinds()["stream_recovered"]) == (1, 1)
        assert_nothing_is_lost(site, in_alarm)


@pytest.mark.parametrize("part", ["pipeline", "continuity", "tracker", "monitor", "alarms", "all"])
def test_an_unreadable_part_of_a_checkpoint_costs_only_itself(in_alarm, tmp_path, part):
    with resumed(in_alarm, tmp_path) as site:
        path = site.storage.checkpoints.path("deck")
        content = path.read_bytes()
        damaged = content.replace(f"{part}.".encode(), f"{part}?".encode())
        path.write_bytes(content[:10] if part == "all" else damaged)
        site.stop()
        site.run(60)
    (event,) = (event for event in site.events if event.kind == "checkpoint_unusable")
    assert part == "all" or repr(part) in event.detail
    assert (site.mode_alarms() == in_alarm.alarms) == (part not in ("alarms", "all"))
    if part in ("tracker", "all"):
        assert min(site.numbers()) > max(in_alarm.numbers)
    else:
        assert site.numbers() == in_alarm.numbers
