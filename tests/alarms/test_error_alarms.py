from dataclasses import replace
from functools import partial

import pytest

from alarms_feed import during, events, feed, kinds, live, scored, tracked, with_events
from alarms_feed import stage as unforced
from modetrack.alarms import Alarms
from modetrack.settings import StreamSettings
from modetrack.stage import Layout

stage = partial(unforced, forces=("force",))
TRIPLED = during(400, 500, 3.0, 1.0)


def test_a_rise_of_the_error_raises_and_clears_an_alarm_on_its_channel():
    alarm, cleared = events(feed(stage(baseline_s=300), scored(TRIPLED, 700)))
    assert (alarm.channel, alarm.mode, cleared.channel) == ("a1", None, "a1")
    assert 400 < alarm.time_s < 410
    assert 500 < cleared.time_s < 600


def test_a_fall_of_the_error_or_an_expected_rise_is_no_alarm():
    for results in (
        scored(during(400, 500, 0.2, 1.0), 5000),
        scored(lambda t: 1.0, 700, expected=during(400, 500, 0.4, 0.1)),
    ):
        assert not events(feed(stage(baseline_s=300), results))


@pytest.mark.parametrize(("factor", "expected"), [(2.0, ["alarm"]), (4.0, [])])
def test_only_an_error_beyond_what_validation_tolerates_is_an_alarm(factor, expected):
    def tolerant(result):
        channels = (replace(c, tolerated_error=factor * c.expected_error) for c in result.channels)
        return replace(result, channels=tuple(channels))

    results = list(map(tolerant, scored(TRIPLED, 480)))
    assert kinds(feed(stage(baseline_s=300), results), "alarm") == expected


def test_a_spike_is_no_alarm():
    assert not events(feed(stage(baseline_s=300), scored(during(400, 402, 1000.0, 1.0), 500)))


def test_unfamiliar_input_is_reported_as_that():
    results = scored(TRIPLED, 700, novelty=during(400, 500, 2.0, 0.5))
    passed = feed(stage(baseline_s=300, max_relative_error=0.2), results)
    told = kinds(passed, "alarm", "unfamiliar_input", "familiar_input")
    assert told == ["unfamiliar_input", "familiar_input"]


def test_a_mode_that_softens_under_an_unfamiliar_force_raises_an_alarm_that_says_so():
    def details(novelty):
        errors = scored(lambda t: 1.0, 700, novelty=during(400, 520, novelty, 0.5))
        results = with_events(errors + tracked(during(400, 500, 3.8, 4.0), 700))
        raised = events(feed(stage(baseline_s=300), results), "alarm")
        return ["the input is unlike" in alarm.detail for alarm in raised]

    assert (details(0.5), details(2.0)) == ([False], [True])


def test_the_errors_of_a_faulty_sensor_or_force_are_not_judged():
    for channel, expected in (("a1", []), ("force", []), ("a2", ["alarm", "alarm_cleared"])):
        faults = (399, "sensor_fault", channel), (500, "sensor_recovered", channel)
        results = with_events(scored(TRIPLED, 700), *faults)
        assert kinds(feed(stage(baseline_s=300), results)) == expected


def test_a_fixed_limit_on_the_error_needs_no_baseline():
    results = scored(during(20, 60, 5.0, 1.0), 100)
    alarm, cleared = events(feed(stage(max_relative_error=0.3), results))
    assert "above its fixed limit of 30.0%" in alarm.detail
    assert (alarm.time_s, cleared.time_s) == (22, 69)


def test_an_alarm_on_a_channel_that_is_removed_stands_until_relearning():
    alarms, results = stage(baseline_s=300, max_relative_error=0.2), scored(TRIPLED, 450)
    first = events(feed(alarms, results))[0]
    fewer = Alarms(Layout(1.0, ("a2",)), StreamSettings())
    fewer.restore(alarms.checkpoint())
    (again,) = events(feed(fewer, [live(500.0, {})]))
    assert again == replace(first, issued_s=500.0)
    fewer.relearn()
    assert kinds(feed(fewer, [live(501.0, {})])) == ["alarm_cleared"]


def test_a_predictor_learned_on_the_damage_does_not_end_the_alarm():
    results = scored(during(400, 500, 3.0, 1.0), 2000)
    assert kinds(feed(stage(baseline_s=300), results)) == ["alarm", "alarm_cleared"]
    results = with_events(results, (499, "predictor_learned", None))
    assert kinds(feed(stage(baseline_s=300), results)) == ["alarm"]


def test_a_newly_learned_predictor_gets_a_new_baseline():
    results = with_events(scored(during(400, 900, 3.0, 1.0), 900), (399, "predictor_learned", None))
    told = kinds(feed(stage(baseline_s=300), results), "alarm", "baseline_learned")
    assert told == ["baseline_learned"] * 2


def test_with_no_measured_force_only_a_fixed_limit_judges_the_error():
    assert not events(feed(unforced(baseline_s=300), scored(TRIPLED, 700)))
    limited = feed(unforced(max_relative_error=0.2), scored(TRIPLED, 700))
    assert kinds(limited) == ["alarm", "alarm_cleared"]
