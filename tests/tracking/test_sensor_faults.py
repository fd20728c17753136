import numpy as np
import pytest

from modetrack.conditioning.health import SensorHealth
from modetrack.results import Modes
from modetrack.stage import Layout, Segment
from tracking.runs import RATE_HZ, assert_one_track_per_mode, bridge, track, tracked

FAULTS = {
    "dead": np.zeros_like,
    "dead: it shows only noise": lambda x: 1e-4 * np.random.default_rng(0).normal(size=len(x)),
    "stuck": lambda x: np.full_like(x, x[0]),
    "clipped": lambda x: np.clip(x, -0.5 * x.std(), 0.5 * x.std()),
    "missing": lambda x: x * np.nan,
}


def screened(samples, cuts=()):
    health = SensorHealth(Layout(RATE_HZ, tuple("abcdef")))
    parts, events = [], []
    for start, part in zip([0, *cuts], np.split(samples, cuts), strict=True):
        segment, new = health.process(Segment(start, 0.0, part, part[:, :0], part[:, :0]))
        parts.append(segment.responses)
        events += new
    return np.vstack(parts), events


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reported_once_and_blanked_until_the_sensor_works_again(fault):
    samples = bridge().record(150).samples
    samples[2000:4000, 2] = FAULTS[fault](samples[2000:4000, 2])
    blanked, events = screened(samples)
    assert [(e.kind, e.channel) for e in events] == [
        ("sensor_fault", "c"),
        ("sensor_recovered", "c"),
    ]
    assert events[0].detail.startswith(fault)
    assert 40 <= events[0].time_s < 50 and 80 <= events[1].time_s < 110
    assert np.isnan(blanked[2500:4000, 2]).all()
    assert np.isfinite(np.delete(blanked, np.s_[2000:5500], axis=0)).all()
    assert np.isfinite(np.delete(blanked, 2, axis=1)).all()
    assert screened(samples, range(7, len(samples), 97))[1] == events


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda x: np.round(x * 4), id="coarse converter"),
        pytest.param(lambda x: x * np.repeat([1, 1e3, 1e-3], 2500)[:, None], id="load steps"),
        pytest.param(lambda x: x * np.logspace(-6, 6, 6) + 9.81, id="mixed units"),
    ],
)
def test_healthy_sensors_are_left_alone(change):
    blanked, events = screened(change(bridge().record(150).samples))
    assert events == []
    assert np.isnan(blanked).mean() < 0.001


@pytest.mark.parametrize("fault", FAULTS)
def test_tracks_carry_on_while_a_sensor_fails_and_recovers(fault):
    def faulty(seed):
        record = bridge(seed).record(80)
        record.samples[1750:3000, 1] = FAULTS[fault](record.samples[1750:3000, 1])
        return record

    cases = tracked(faulty)
    assert all([e.channel for e in run.events("sensor_fault")] == ["a2"] for run, _ in cases)
    assert_one_track_per_mode(cases, error=0.01, since_s=30)


def test_channels_that_never_worked_are_reported_and_have_no_part_in_the_shapes():
    def faulty(seed):
        record = bridge(seed).record(60)
        record.samples[:, [0, 2, 5]] = 0, 4.2, np.nan
        return record

    cases = tracked(faulty)
    assert_one_track_per_mode(cases, error=0.01, since_s=30)
    for run, _ in cases:
        faults = {e.channel: e.detail.split(":")[0] for e in run.events("sensor_fault")}
        assert faults == {"a1": "dead", "a3": "stuck", "a6": "missing"}
        shapes = np.array([m.shape for r in run.of(Modes) for m in r.modes])
        assert not np.nan_to_num(shapes[:, [0, 2, 5]]).any()


def test_a_spike_on_one_channel_does_not_make_the_others_seem_dead():
    samples = bridge().record(60).samples
    samples[[300, 900, 1500], [0, 3, 0]] = 1e6
    assert screened(samples)[1] == []


def test_no_live_value_is_given_while_every_sensor_is_missing():
    record = bridge().record(60)
    record.samples[30 * RATE_HZ : 40 * RATE_HZ] = np.nan
    run = track(record)
    assert run.medians_hz("live", 30, 40) == {}
    assert run.medians_hz("live", 55).keys() == run.medians_hz("live", 25, 30).keys() != set()
