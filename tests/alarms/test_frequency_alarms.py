import io
import re
from dataclasses import replace

import numpy as np
import pytest

from alarms_feed import during, events, feed, kinds, live, stage, tracked, with_events
from modetrack import InputError
from modetrack.alarms.stage import MOST_MODES
from modetrack.results import Mode, Modes
from modetrack.stage import Reading

FOREVER = np.inf


def restarted(alarms, **settings):
    """A new stage that has only what a file without pickles can hold."""
    file = io.BytesIO()
    np.savez(file, **alarms.checkpoint())
    file.seek(0)
    fresh = stage(**settings)
    fresh.restore(dict(np.load(file, allow_pickle=False)))
    return fresh


@pytest.mark.parametrize(("new_hz", "word"), [(7.6, "fell"), (8.4, "rose")])
def test_an_alarm_says_which_mode_moved_how_far_and_since_when(new_hz, word):
    results = tracked(during(400, FOREVER, new_hz, 8.0), 2000)
    (alarm,) = events(feed(stage(baseline_s=300), results))
    assert (alarm.kind, alarm.mode) == ("alarm", 1)
    assert 400 < alarm.time_s < 425
    size, since = re.match(rf"mode 1 {word} by (.+)%.*about (\d+) s", alarm.detail).groups()
    assert float(size) == pytest.approx(5, abs=2)
    assert alarm.time_s - int(since) == pytest.approx(400, abs=8)


def test_results_pass_through_in_order():
    results = tracked(lambda t: 4.0, 100)
    assert feed(stage(), results) == results


@pytest.mark.parametrize("scatter", [0.5, 1, 3])
def test_a_healthy_mode_raises_nothing_however_its_readings_misjudge_their_scatter(scatter):
    results = tracked(lambda t: 4.0, 10_000, scatter=scatter)
    passed = feed(stage(baseline_s=300), results)
    assert [event.time_s for event in events(passed, "baseline_learned")] == [300]
    assert not events(passed)


def test_a_shift_far_below_the_scatter_is_found_in_time():
    results = tracked(during(4000, FOREVER, 3.96, 4.0), 8000)
    (alarm,) = events(feed(stage(baseline_s=3600), results))
    assert 4000 < alarm.time_s < 4600


def test_estimates_that_admit_their_doubt_raise_nothing():
    def outcome(std):
        steady = tracked(lambda t: 4.0, 400)
        wild = [live(float(t), {1: 4.4}, std) for t in range(400, 430)]
        return kinds(feed(stage(baseline_s=300), steady + wild))

    assert (outcome(0.02), outcome(0.15)) == (["alarm"], [])


def test_unusable_values_and_a_tracks_first_values_stay_out_of_the_baseline():
    results = tracked(during(0, 12, 4.6, 4.0), 310)
    results[50:53] = live(50.0, {1: np.nan}), live(51.0, {1: 9.0}, 1), live(52.0, {1: 9.0}, np.inf)
    (learned,) = events(feed(stage(baseline_s=300), results), "baseline_learned")
    assert float(re.search(r"of (\S+) Hz", learned.detail)[1]) == pytest.approx(4, rel=0.005)


def test_an_alarm_clears_once_after_the_mode_returns():
    results = tracked(during(400, 1000, 3.8, 4.0), 3000)
    alarm, cleared = events(feed(stage(baseline_s=300), results))
    assert (cleared.kind, cleared.mode) == ("alarm_cleared", alarm.mode)
    assert 1000 < cleared.time_s < 1300


@pytest.mark.parametrize("baseline_s", [None, 300])
@pytest.mark.parametrize("period_s", [20, 200])
def test_a_structure_that_moved_during_its_baseline_may_go_on_moving(baseline_s, period_s):
    results = tracked(lambda t: 20 + 2 * np.sin(2 * np.pi * t / period_s), 4000)
    assert not events(feed(stage(baseline_s=baseline_s), results))


def test_a_structure_that_starts_to_swing_does_not_flood():
    results = tracked(lambda t: 20 + 2 * (t > 400) * (t % 120 < 20), 6000)
    assert 1 <= kinds(feed(stage(baseline_s=300), results)).count("alarm") <= 5


@pytest.mark.parametrize("step_s", [400, 777, 5000])
def test_with_no_baseline_set_a_step_is_still_found(step_s):
    results = tracked(during(step_s, FOREVER, 7.76, 8.0), step_s + 2000)
    (alarm,) = events(feed(stage(), results))
    assert step_s < alarm.time_s < step_s + 60


@pytest.mark.parametrize("phase", [0, 1.5])
def test_with_no_baseline_set_the_first_days_swing_is_learned(phase):
    results = tracked(lambda t: 1 + 0.015 * np.cos(2 * np.pi * t / 86400 + phase), 130_000)
    passed = feed(stage(), results, size=5000)
    assert kinds(passed, "alarm", "baseline_learned") == ["baseline_learned"] * 2


def test_a_mode_found_late_gets_a_baseline_of_its_own():
    late = tracked(during(1400, FOREVER, 3.7, 4.0), 1500, start_s=1000)
    passed = feed(stage(baseline_s=300), [live(0.0, {}), *late])
    learned, alarm = events(passed, "baseline_learned", "alarm")
    assert 1150 <= learned.time_s <= 1300
    assert alarm.time_s > 1400


def test_a_glitch_at_a_sensor_fault_is_not_damage():
    results = [
        live(r.time_s, {1: 4.5}) if 500 < r.time_s < 505 else r for r in tracked(lambda t: 4.0, 700)
    ]
    assert "alarm" in kinds(feed(stage(baseline_s=300), results))
    assert not events(
        feed(stage(baseline_s=300), with_events(results, (500, "sensor_fault", "a2")))
    )


def test_a_sensor_that_keeps_failing_does_not_hide_damage():
    faults = [(t, ("sensor_fault", "sensor_recovered")[t % 2], "a2") for t in range(350, 600, 3)]
    results = with_events(tracked(during(400, FOREVER, 3.8, 4.0), 600), *faults)
    assert kinds(feed(stage(baseline_s=300), results)) == ["alarm"]


def test_an_alarm_names_the_sensors_that_are_out():
    results = with_events(tracked(during(400, 600, 3.8, 4.0), 600), (350, "sensor_fault", "a2"))
    (alarm,) = events(feed(stage(baseline_s=300), results))
    assert alarm.detail.endswith("measured without a2")


def test_a_baseline_outlasts_a_restart_during_which_the_damage_came():
    alarms = stage(baseline_s=300)
    feed(alarms, tracked(lambda t: 4.0, 350))
    later = tracked(lambda t: 3.8, 9100, start_s=9000)
    assert kinds(feed(restarted(alarms, baseline_s=300), later)) == ["alarm"]


def test_a_half_learned_baseline_goes_on_after_a_restart():
    alarms, results = stage(baseline_s=300), tracked(lambda t: 4.0, 400)
    feed(alarms, results[:200])
    passed = feed(restarted(alarms, baseline_s=300), results[200:])
    assert [event.time_s for event in events(passed, "baseline_learned")] == [
        pytest.approx(300, abs=2)
    ]


def test_an_alarm_is_repeated_after_a_restart_and_can_then_clear():
    alarms, results = stage(baseline_s=300), tracked(during(400, 700, 3.8, 4.0), 1200)
    (first,) = events(feed(alarms, results[:600]))
    again, cleared = events(feed(restarted(alarms, baseline_s=300), results[600:]))
    assert (again, cleared.kind) == (replace(first, issued_s=600), "alarm_cleared")


def test_a_new_context_channel_leaves_the_alarm_and_its_baseline_alone():
    alarms, results = stage(baseline_s=300), tracked(during(400, 1000, 3.8, 4.0), 1500)
    feed(alarms, results[:600])
    changed = restarted(alarms, context=("temperature",))
    passed = feed(changed, results[600:], lambda t: [20 + np.sin(t)])
    again, cleared = events(passed, "alarm", "alarm_cleared", "baseline_learned")
    assert again.time_s < 600 and cleared.time_s > 1000


def test_a_baseline_judges_alike_when_a_later_tracker_reads_in_shorter_cells():
    """The frequency swings in 40 s, so a mean over a minute is calm, and one over 8 s is not."""

    def take(alarms, start_s, end_s, cell_s):
        passed = []
        for t in np.arange(start_s, end_s, cell_s).tolist():
            hz = 4 * (1 + 0.02 * np.sin(2 * np.pi * t / 40))
            reading = Reading(t, 1, cell_s, np.log(hz), cell_s / 0.003**2)
            passed += alarms.process(None, [live(t, {1: hz}), reading])
        return passed

    alarms = stage(baseline_s=5000)
    assert kinds(take(alarms, 0, 5200, 1.0), "alarm", "baseline_learned") == ["baseline_learned"]
    assert not events(take(restarted(alarms), 5200, 5500, 1 / 32))


def test_a_checkpoint_from_a_newer_release_is_refused():
    with pytest.raises(InputError, match="newer"):
        stage().restore(stage().checkpoint() | {"version": np.array(99)})


def test_relearning_clears_the_alarm_and_watches_the_repaired_structure():
    alarms = stage(baseline_s=300)
    results = tracked(lambda t: 4.0 if t < 400 else 4.3 if t < 1200 else 4.0, 1300)
    assert kinds(feed(alarms, results[:600])) == ["alarm"]
    alarms.relearn()
    told = events(feed(alarms, results[600:]), "alarm", "alarm_cleared", "baseline_learned")
    assert [event.kind for event in told] == ["alarm_cleared", "baseline_learned", "alarm"]
    assert told[2].time_s > 1200


def test_a_fixed_limit_needs_no_baseline_and_does_not_chatter():
    named = [{"name": "deck", "near_hz": 4, "min_hz": 3.9}]
    values = [4.0] * 20 + [3.85] * 20 + [3.89, 3.89, 3.91, 3.91] * 10 + [3.91] * 40 + [4.0] * 40
    results = [live(float(t), {1: f}, 0.005) for t, f in enumerate(values)]
    alarm, cleared = events(feed(stage(modes=named), results))
    assert alarm.detail.startswith("deck (mode 1) is at 3.85 Hz, 1.3% below its fixed limit of 3.9")
    assert 20 < alarm.time_s < 30
    assert cleared.time_s > 120


def test_a_held_value_keeps_its_marks_and_neither_raises_nor_clears_a_fixed_limit():
    alarms = stage(modes=[{"name": "deck", "near_hz": 4, "min_hz": 3.9}])

    def spell(start_s, hz, *, held):
        mode = Mode(1, hz, 0.02, 0.015, (1.0,), amplitude=0.3, held=held)
        passed = feed(alarms, [Modes("live", t, t, (mode,)) for t in range(start_s, start_s + 30)])
        assert passed[0].modes == (replace(mode, name="deck"),)
        return kinds(passed)

    assert spell(0, 4.0, held=False) + spell(30, 3.8, held=True) == []
    assert spell(60, 3.8, held=False) == ["alarm"]
    assert spell(90, 4.0, held=True) == []
    assert spell(120, 4.0, held=False) == ["alarm_cleared"]


def test_a_name_goes_to_the_nearest_mode_and_stays_through_a_crossing_and_a_dropout():
    alarms = stage(modes=[{"name": "torsion", "near_hz": 5.3}, {"name": "far", "near_hz": 20}])
    feed(alarms, [live(0.0, {1: 5.0}), live(1.0, {1: 5.0, 2: 5.28})])
    settled = Modes("settled", 1.0, 3.0, live(1.0, {2: 5.28}).modes)
    passed = feed(alarms, [live(2.0, {1: 5.3, 2: 4.9}), settled, live(4.0, {1: 5.3})])
    names = [[mode.name for mode in result.modes] for result in passed]
    assert names == [[None, "torsion"], ["torsion"], [None]]


def test_a_name_passes_to_a_mode_found_again_under_a_new_identity():
    alarms = stage(modes=[{"name": "torsion", "near_hz": 5.3}])
    assert feed(alarms, [live(0.0, {1: 5.3}), live(1.0, {7: 5.25})])[1].modes[0].name == "torsion"


def test_passing_identities_neither_pile_up_nor_push_out_a_baseline():
    alarms = stage(baseline_s=300)
    feed(alarms, tracked(lambda t: 4.0, 350))
    feed(alarms, [live(float(t), {t: 9.0}) for t in range(350, 350 + 2 * MOST_MODES)])
    assert len(alarms.checkpoint()["modes"]) == MOST_MODES
    assert kinds(feed(alarms, tracked(lambda t: 3.8, 2100, start_s=2000))) == ["alarm"]


def test_a_mode_in_alarm_is_never_forgotten(monkeypatch):
    monkeypatch.setattr("modetrack.alarms.stage.MOST_MODES", 1)
    alarms = stage(baseline_s=300)
    raised = events(feed(alarms, tracked(during(400, 700, 3.8, 4.0), 600)))
    assert not events(feed(alarms, [live(float(t), {t: 9.0}) for t in range(600, 610)]))
    assert alarms.standing() == raised != []


def test_limits_in_the_wrong_order_are_refused():
    with pytest.raises(ValueError, match="below max_hz"):
        stage(modes=[{"name": "deck", "near_hz": 5, "min_hz": 5.5, "max_hz": 4.5}])
