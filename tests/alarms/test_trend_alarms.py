"""The chart on the trend, fed by an ideal identifier."""

import re
from dataclasses import replace

import numpy as np
import pytest

from alarms_feed import events, stage
from modetrack.results import Modes, Trend
from modetrack.web.trend import trend_values
from weathered import DAY_S, trends, year

HZ = np.array([2.1, 3.6, 5.2, 7.7, 9.4])
TWO = np.array([0, 1, 0, 1, 0])
AUTUMN = 290  # the first frosts come a month or two later


def judged(stretches, alarms=None, **settings):
    alarms = alarms or stage(context=("temperature",), **settings)
    return [
        result
        for trend in stretches
        for result in alarms.process(
            None, [Modes("live", trend.issued_s, trend.issued_s, trend.modes), trend]
        )
    ]


def last_trend(results):
    return next(result for result in reversed(results) if isinstance(result, Trend))


def figures(results):
    stretches = (result for result in results if isinstance(result, Trend))
    return np.array([v for trend in stretches for v in trend_values(trend)], dtype=float)


def percent(event):
    return float(re.search(r"fell by (\S+)%", event.detail)[1])


def test_a_first_winter_raises_no_alarm_and_a_loss_in_it_is_found():
    false = found = 0
    for seed in range(3):
        weather = year(seed, 84, 5, first_day=AUTUMN)
        assert weather.factor.max() > 1.02
        stretches = trends(weather, HZ, seed=seed, every_h=8, loss=lambda d: 0.02 * TWO * (d > 78))
        raised = events(judged(stretches), "alarm")
        false += len({e.time_s for e in raised if e.time_s < 78 * DAY_S})
        found += {e.mode for e in raised if e.time_s > 78 * DAY_S} >= {2, 4}
    assert false <= 1 and found >= 2


def test_an_alarm_names_the_modes_the_size_the_onset_and_the_shape_and_follows_the_damage():
    def loss(day):
        return TWO * (0.01 * (day >= 20) + 0.02 * (day >= 23)) * (day < 28)

    def bent(trend):
        modes = (replace(m, shape=(1.0, 0.1)) if m.mode == 4 else m for m in trend.modes)
        return replace(trend, modes=tuple(modes)) if trend.time_s > 20 * DAY_S else trend

    alarms = stage(context=("temperature",), baseline_s=15 * DAY_S)
    stretches = [*map(bent, trends(year(1, 33, 5, first_day=180), HZ, loss=loss))]
    results = judged(stretches[: 28 * 8], alarms)
    raised = events(results, "alarm")
    assert [event.mode for event in raised] == [2, 4]
    assert all(20 < event.time_s / DAY_S < 21 for event in raised)
    assert [percent(event) for event in raised] == pytest.approx([1, 1], abs=0.4)
    two, four = alarms.standing()
    assert (two.time_s, percent(two)) == (raised[0].time_s, pytest.approx(3, abs=0.5))
    assert "shape is unchanged" in two.detail and "shape has changed" in four.detail
    assert "mode 4 changed too" in two.detail
    hours = float(re.search(r"since about (\d+) h before", two.detail)[1])
    assert two.time_s - 3600 * hours == pytest.approx(20 * DAY_S, abs=4 * 3600)
    cleared = events(judged(stretches[28 * 8 :], alarms))
    assert sorted((e.kind, e.mode) for e in cleared) == [("alarm_cleared", 2), ("alarm_cleared", 4)]


def test_slow_damage_is_not_learned_as_normal():
    def loss(day):
        return TWO * 0.0002 * max(day - 30, 0)

    results = judged(trends(year(2, 100, 5, first_day=150), HZ, every_h=6, loss=loss))
    assert {(e.kind, e.mode) for e in events(results)} == {("alarm", 2), ("alarm", 4)}
    assert percent(events(results, "alarm", "alarm_updated")[-1]) == pytest.approx(1.35, abs=0.45)


def test_the_lag_and_the_bend_at_freezing_come_from_the_baseline():
    weather = year(3, 24, 5, first_day=330, lag_h=6.5)
    results = judged(trends(weather, HZ, every_h=2), baseline_s=20 * DAY_S)
    learned = events(results, "baseline_learned")
    assert [event.time_s / DAY_S for event in learned] == pytest.approx([20] * 5, abs=0.3)
    assert 5 <= float(re.search(r"lagging (\S+) h", learned[0].detail)[1]) <= 8
    assert abs(float(re.search(r"bend at temperature ([-\d.]+)", learned[0].detail)[1])) < 1
    late = [r.modes for r in results if isinstance(r, Trend) and r.time_s > 20 * DAY_S]
    values = np.log([[(m.frequency_hz, m.compensated_hz or np.nan) for m in ms] for ms in late])
    raw, compensated = np.nanstd(values, axis=0).max(axis=0)
    assert compensated < 0.003 < 0.008 < raw


@pytest.mark.parametrize("lost_day", [0, 22])
def test_without_a_thermometer_the_modes_together_show_a_loss_inside_the_swing(lost_day):
    weather = year(4, 28, 5, first_day=190)
    stretches = trends(
        weather, HZ, loss=lambda d: 0.01 * TWO * (d >= 25), thermometer=lambda d: d < lost_day
    )
    raised = events(judged(stretches, baseline_s=20 * DAY_S), "alarm")
    assert {e.mode for e in raised} == {2, 4}
    assert 25 < raised[0].time_s / DAY_S < 27


def test_the_stated_limit_is_the_change_that_is_found():
    weather = year(5, 24, 5, first_day=190)
    limit = last_trend(judged(trends(weather, HZ), baseline_s=20 * DAY_S)).limits[2].limit_ratio
    for share, alarmed in ((0.4, []), (1.7, [3])):
        lost = share * limit * (np.arange(5) == 2)
        stretches = trends(weather, HZ, loss=lambda day, lost=lost: lost * (day >= 21))
        assert [e.mode for e in events(judged(stretches, baseline_s=20 * DAY_S))] == alarmed


@pytest.mark.parametrize("days", [[-4], [-9000, -1000]])
def test_stray_early_dates_do_not_use_up_the_baseline(days):
    stretches = list(trends(year(7, 13, 5), HZ, every_h=6))
    for place, day in enumerate(days):
        early = dict.fromkeys(("time_s", "issued_s", "start_s", "stop_s"), day * DAY_S)
        stretches[place] = replace(stretches[place], **early)
    learned = events(judged(stretches, baseline_s=11 * DAY_S), "baseline_learned")
    assert [event.time_s / DAY_S for event in learned] == pytest.approx([11.5] * 5, abs=0.5)


def test_a_stuck_thermometer_raises_no_alarm_and_hides_no_loss():
    for seed in range(3):
        weather = year(seed, 22, 5, first_day=190)
        weather.air[14 * 24 :] = weather.air[: 14 * 24].min()
        stretches = trends(weather, HZ, loss=lambda day: 0.02 * TWO * (day >= 20))
        raised = events(judged(stretches, baseline_s=12 * DAY_S), "alarm")
        assert {(e.mode, e.time_s > 20 * DAY_S) for e in raised} == {(2, True), (4, True)}


def test_a_failed_thermometers_code_is_no_weather_and_no_damage():
    stretches = list(trends(year(8, 14, 5, first_day=190), HZ))
    for place in (40, 80, 81):
        stretches[place] = replace(stretches[place], context={"temperature": -127.0})
    results = judged(stretches, baseline_s=8 * DAY_S)
    assert "allowing for temperature" in events(results, "baseline_learned")[0].detail
    assert not events(results)


def test_a_frost_is_no_damage_to_a_structure_that_showed_no_weather_before_it():
    weather = year(9, 10, 5)
    weather.factor[:] = 1
    weather.factor[7 * 24 : 8 * 24] += [0.02, 0.01, 0, 0.015, 0.03]
    stretches = trends(weather, HZ, loss=lambda day: 0.02 * TWO * (day >= 9))
    raised = events(judged(stretches), "alarm")
    assert [(e.mode, e.time_s // DAY_S) for e in raised] == [(2, 9), (4, 9)]


def test_restarts_change_nothing():
    weather = year(6, 14, 5, first_day=330)
    stretches = list(trends(weather, HZ, loss=lambda day: 0.03 * TWO * (day >= 10)))
    whole, parts, saved = judged(stretches, baseline_s=8 * DAY_S), [], None
    for first in range(0, len(stretches), 19):
        alarms = stage(context=("temperature",), baseline_s=8 * DAY_S)
        if saved:
            alarms.restore(saved)
        parts += judged(stretches[first : first + 19], alarms)
        saved = alarms.checkpoint()
    np.testing.assert_allclose(figures(parts), figures(whole), rtol=1e-9)
    assert {(e.mode, e.time_s) for e in events(parts)} == {
        (e.mode, e.time_s) for e in events(whole)
    }
    assert events(whole)
