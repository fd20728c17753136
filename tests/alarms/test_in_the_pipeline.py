import re

import numpy as np
import pytest

from alarms_feed import events
from modetrack import Pipeline
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Reading, Segment
from modetrack.tracking import Tracker
from modetrack_sources.simulated import ModalStructure


def alarms_on(samples, size):
    named = [{"name": "torsion", "near_hz": 7}]
    pipeline = Pipeline(rate_hz=50, baseline_s=150, modes=named)
    cuts = range(0, len(samples), size)
    return events([result for at in cuts for result in pipeline.process(samples[at : at + size])])


def test_damage_in_the_samples_raises_one_named_alarm_however_they_are_cut():
    samples = ModalStructure([3.1, lambda t: 7 - 0.35 * (t > 200)]).record(300).samples
    raised = alarms_on(samples, len(samples))
    (alarm,) = [event for event in raised if event.mode is not None]
    assert alarm.detail.startswith("torsion") and "fell" in alarm.detail
    assert 200 < alarm.time_s < 260
    assert min(event.time_s for event in raised) > 200
    assert alarms_on(samples, 37) == raised


def test_failing_sensors_and_a_tenfold_load_on_a_healthy_bridge_raise_no_alarm():
    samples = ModalStructure(level=lambda t: 1 + 9 * (t > 330)).record(420).samples
    samples[50 * 200 :, 1] = 0
    samples[50 * 240 : 50 * 270, 3] = samples[50 * 240, 3]
    samples[50 * 300 : 50 * 305] = np.nan
    assert alarms_on(samples, 1000) == []


def test_relearning_asked_before_any_sample_outlasts_a_restart_and_ends_the_alarm():
    samples = ModalStructure([3.1, lambda t: 7 - 0.35 * (t > 200)]).record(330).samples
    first, idle, last = (Pipeline(rate_hz=50, baseline_s=150) for _ in range(3))
    raised = {(e.mode, e.channel) for e in events(first.process(samples[: 50 * 300]))}
    idle.restore(first.checkpoint())
    idle.relearn()
    last.restore(idle.checkpoint())
    results = last.process(samples[50 * 300 :])
    assert raised
    assert {(e.mode, e.channel) for e in events(results, "alarm_cleared")} == raised
    assert events(results, "alarm") == []


def test_readings_are_independent_and_scatter_as_they_say():
    record = ModalStructure(seed=3).record(900)
    none = record.samples[:, :0]
    tracker = Tracker(Layout(record.rate_hz, record.channels), StreamSettings())
    results = tracker.process(Segment(0, 0.0, record.samples, none, none))
    readings = [r for r in results if isinstance(r, Reading) and r.issued_s > 100]
    modes = {reading.mode for reading in readings}
    assert len(modes) == 4
    scores = []
    for mode in modes:
        value, weight = np.array([(r.log_hz, r.information) for r in readings if r.mode == mode]).T
        scores += list((value - np.average(value, weights=weight)) * np.sqrt(weight))
    assert 0.7 < np.std(scores) < 1.15
    assert abs(np.corrcoef(scores[1:], scores[:-1])[0, 1]) < 0.25


def test_a_mode_that_rings_only_in_bursts_gets_its_baseline_and_keeps_its_limit():
    def frequency_hz(time_s):
        return 5 * (1 - 0.06 * (time_s > 700))

    structure = ModalStructure([frequency_hz], level=lambda t: 1.0 * (t % 60 < 10), rate_hz=25)
    named = [{"name": "deck", "near_hz": 5, "min_hz": 4.85}]
    results = Pipeline(rate_hz=25, baseline_s=600, modes=named).process(
        structure.record(1000).samples
    )
    learned, *alarms = [e for e in events(results, "baseline_learned", "alarm") if e.mode]
    assert learned.kind == "baseline_learned"
    assert learned.time_s < 700 < alarms[0].time_s
    assert {"fixed limit" in alarm.detail for alarm in alarms} == {True, False}


def test_damage_during_an_outage_is_found_with_three_sensors():
    samples = ModalStructure([2, lambda t: 5 - 0.5 * (t > 350)], channels=3).record(520).samples
    samples[50 * 320 : 50 * 400] = np.nan
    results = Pipeline(rate_hz=50, baseline_s=300).process(samples)
    (alarm,) = [event for event in events(results) if event.mode]
    assert float(re.search(r"fell by (\S+)%", alarm.detail)[1]) == pytest.approx(10, abs=2)
