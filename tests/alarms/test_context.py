from functools import cache

import numpy as np
import pytest

from alarms_feed import events, feed, kinds, stage, tracked
from modetrack.results import Modes

DAY_S, LOSS_S, END_S = 3000, 7000, 8000


def celsius(time_s):
    return 15 + 10 * np.sin(2 * np.pi * time_s / DAY_S)


def thermometer(time_s):
    return [celsius(time_s) if time_s % 20 == 7 else np.nan]


@cache
def bridge(loss=0.0, weather=celsius):
    """The swing moves the frequency by 3 %."""
    return tracked(lambda t: 8 * (1 - 0.0015 * (weather(t) - 15) - loss * (t >= LOSS_S)), END_S)


def compensating(context=("temperature",), baseline_s=DAY_S):
    return stage(context=context, baseline_s=baseline_s)


def modes(passed):
    return [result.modes[0] for result in passed if isinstance(result, Modes)]


def test_a_loss_smaller_than_the_daily_swing_is_found_only_with_the_context():
    (alarm,) = events(feed(compensating(), bridge(0.01), thermometer))
    assert LOSS_S < alarm.time_s < LOSS_S + 400
    assert "after compensation" in alarm.detail
    assert not events(feed(stage(baseline_s=DAY_S), bridge(0.01)))


def test_raw_values_keep_the_swing_and_compensated_ones_lose_it():
    shown = modes(feed(compensating(), bridge(), thermometer))
    assert shown[100].compensated_hz is None
    both = np.array([(mode.frequency_hz, mode.compensated_hz) for mode in shown[-4000:]])
    raw, compensated = both.reshape(-1, 250, 2).mean(axis=1).T
    assert np.ptp(raw) > 0.2
    assert compensated == pytest.approx(8, rel=0.004)


@pytest.mark.parametrize("size", [1, 27, 10_000])
def test_block_cuts_change_nothing(size):
    def failing(time_s):
        return [np.nan] if 4000 < time_s < 4500 else thermometer(time_s)

    expected = feed(compensating(), bridge(0.01), failing)
    assert feed(compensating(), bridge(0.01), failing, size=size) == expected


def test_repeated_constant_empty_and_useless_channels_do_no_harm():
    noise = np.random.default_rng(5).standard_normal(END_S)

    def readings(t):
        useless = 101_325 + noise[t] * (1 if t < DAY_S else 100)
        return [celsius(t), 1.8 * celsius(t) + 32, 50.1, np.nan, useless]

    (alarm,) = events(feed(compensating(tuple("abcde")), bridge(0.01), readings))
    assert alarm.time_s > LOSS_S


def test_a_slope_is_not_fitted_to_a_context_that_barely_moved_in_the_baseline():
    jitter = 0.01 * np.random.default_rng(1).standard_normal(END_S)
    passed = feed(
        compensating(), tracked(lambda t: 8.0, 4000), lambda t: [jitter[t] + 9 * (t > 3500)]
    )
    assert modes(passed)[-1].compensated_hz == modes(passed)[-1].frequency_hz
    assert "no effect of the context" in events(passed, "baseline_learned")[0].detail


def test_a_thermometer_that_stops_is_a_sensor_fault_and_not_damage():
    passed = feed(
        compensating(), bridge(), lambda t: [np.nan] if 3750 < t < 7000 else thermometer(t)
    )
    told = events(passed, "alarm", "sensor_fault", "sensor_recovered")
    assert [(event.kind, event.channel) for event in told] == [
        ("sensor_fault", "temperature"),
        ("sensor_recovered", "temperature"),
    ]
    assert modes(passed)[5000].compensated_hz is None


def test_large_damage_is_still_found_without_the_thermometer():
    passed = feed(compensating(), bridge(0.2), lambda t: [np.nan] if t > 4000 else thermometer(t))
    (alarm,) = events(passed)
    assert alarm.detail.endswith("measured without temperature")


@pytest.mark.parametrize(("at_s", "wild"), [(5007, -127.0), (1007, 9.9e37), (5007, np.inf)])
def test_one_wild_reading_is_not_damage_and_does_not_hide_it(at_s, wild):
    passed = feed(compensating(), bridge(0.01), lambda t: [wild] if t == at_s else thermometer(t))
    assert [event.time_s > LOSS_S for event in events(passed)] == [True]


def test_weather_far_outside_the_baseline_is_reported_as_that():
    def frost(time_s):
        return celsius(time_s) - 45 * np.clip((time_s - 4000) / 1000, 0, 1)

    passed = feed(compensating(), bridge(weather=frost), lambda t: [frost(t)])
    assert kinds(passed, "alarm", "unfamiliar_context")[:1] == ["unfamiliar_context"]
    assert not events(passed)


def test_the_regression_outlasts_a_restart_and_a_spell_with_other_context_channels():
    alarms, other, same = compensating(), compensating(("humidity",)), compensating()
    feed(alarms, bridge(0.01)[:4000], thermometer)
    other.restore(alarms.checkpoint())
    passed = feed(other, bridge(0.01)[4000:6000], lambda t: [50 + t % 7])
    assert modes(passed)[-1].compensated_hz is None
    assert not events(passed, "alarm", "baseline_learned")
    same.restore(other.checkpoint())
    (alarm,) = events(feed(same, bridge(0.01)[6000:], thermometer), "alarm", "baseline_learned")
    assert "after compensation" in alarm.detail
    assert same.checkpoint()["context_channels"].tolist() == ["temperature"]


def test_a_channel_that_shows_once_costs_a_half_learned_baseline_nothing():
    def readings(t):
        return [*thermometer(t), 50 if t == 2500 else np.nan]

    alarms, more = compensating(), compensating(("temperature", "humidity"))
    feed(alarms, bridge(0.01)[:2500], thermometer)
    more.restore(alarms.checkpoint())
    learned, alarm = events(feed(more, bridge(0.01)[2500:], readings), "alarm", "baseline_learned")
    assert learned.time_s == pytest.approx(DAY_S, abs=2)
    assert alarm.time_s > LOSS_S and "after compensation" in alarm.detail


def test_the_last_reading_before_a_long_outage_is_not_trusted():
    alarms, later = compensating(), compensating()
    feed(alarms, bridge()[:3750], thermometer)  # the hottest hour
    later.restore(alarms.checkpoint())
    coldest = bridge()[5250:5600]
    assert not events(feed(later, coldest, lambda t: [np.nan] if t < 5500 else thermometer(t)))
