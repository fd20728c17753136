"""Rotors, earthquakes and modes that vanish."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

from modetrack import Pipeline
from modetrack.results import Errors, Modes
from modetrack_sources.errors import InputError
from modetrack_sources.simulated import ForcedStructure, ModalStructure
from support import seeds
from tracking.runs import assert_same_tracks, feed, truth_at

TOWER_HZ, TOWER_RATE_HZ, TOWER = np.array([0.6, 1.9]), 8, ("a", "b", "c", "speed")


def tower(seed, seconds=1500):
    """Its rotor runs from 500 s on. The second order crosses one mode, and the fifth the other."""
    random, time_s = np.random.default_rng([seed, 2]), np.arange(seconds * TOWER_RATE_HZ) / 8
    rpm = np.clip(time_s / 60 - 8.3, 0, 1) * (23 + 3 * np.sin(time_s / 37) + np.sin(time_s / 13))
    angle, responses = 2 * np.pi * np.cumsum(rpm) / 60 / TOWER_RATE_HZ, 0
    for hz, shape in zip(TOWER_HZ, ([1, 0.6, 0.2], [0.5, -1, -0.7]), strict=True):
        load = random.standard_normal(len(time_s))
        for order, size in ((2, 1.5), (5, 0.7)):
            load += size * (rpm / 23) ** 2 * np.sin(order * angle + random.uniform(0, 7))
        pole = np.exp(2 * np.pi * hz / TOWER_RATE_HZ * (1j - 0.012))
        responses += np.outer(lfilter([1], [1, -pole], load).imag, shape)
    responses += 0.05 * random.standard_normal(responses.shape)
    return np.column_stack([responses, rpm * (1 + 0.002 * random.standard_normal(len(rpm)))])


def with_speed(blocks):
    return feed(blocks, rate_hz=TOWER_RATE_HZ, columns=TOWER, rpm="speed", baseline_s=450)


def test_a_shaft_s_orders_become_no_modes_and_drag_none_along():
    runs, errors = [with_speed([tower(seed)]) for seed in seeds(5)], []
    for run in runs:
        values = run.values("settled", since_s=500)
        errors.append(np.abs(values.hz[:, None] / TOWER_HZ - 1).min(axis=1).mean())
    assert np.median(errors) < 0.004, errors  # twice the Cramer-Rao bound of the lower mode
    assert np.median([len(run.tracks(since_s=500)) for run in runs]) == 2
    assert np.median([len(run.events("alarm")) for run in runs]) == 0


def test_a_rotor_of_unknown_speed_raises_no_alarm_on_the_prediction():
    run = feed([tower(seeds(1)[0], 900)[:, :-1]], rate_hz=TOWER_RATE_HZ, baseline_s=450)
    assert run.of(Errors) and not [event for event in run.events("alarm") if event.channel]


def test_the_speed_may_come_now_and_then_and_in_any_blocks_and_goes_out_with_live_results():
    samples = tower(seeds(1)[0], 700)
    samples[1::2, -1] = np.nan
    whole = with_speed([samples])
    assert_same_tracks(whole, with_speed(np.array_split(samples, 61)), 1e-6)
    told = [r for r in whole.of(Modes) if r.rpm is not None]
    assert max(r.rpm for r in told) > 20
    assert all(r.rpm == samples[round(r.time_s * TOWER_RATE_HZ), -1] for r in told)


def test_a_speed_is_known_by_its_name_and_is_no_response():
    pipeline = Pipeline(rate_hz=8, columns=("a", "Rotor [RPM]", "temp"))
    pipeline.process(np.zeros((8, 3)))
    layout = pipeline.layout
    assert (layout.responses, layout.context) == (("a",), ("temp", "Rotor [RPM]"))
    assert layout.rpm == "Rotor [RPM]"
    for settings, cause in (
        ({"rpm": "c"}, "no channel 'c'"),
        ({"rpm": "a", "force": ["a"]}, "twice"),
    ):
        with pytest.raises(InputError, match=cause):
            Pipeline(rate_hz=8, columns=("a", "b"), **settings).process(np.zeros((8, 2)))


def quake(seed):
    """At 100 s the input grows a hundredfold; the modes drop 20 % in 8 s and recover to -8 %."""

    def softened(hz):
        return lambda t: hz * np.interp(t, [102, 110, 120, 135], [1, 0.8, 0.8, 0.92])

    def level(t):
        return 1 + 100 * np.interp(t, [100, 104, 115, 125], [0, 1, 1, 0]) ** 2

    modes = [softened(hz) for hz in (3.3, 7.9, 11.2)]
    return ForcedStructure(modes, level=level, ambient=0.2, seed=seed).record(170)


@pytest.mark.parametrize(("first", "goal"), [(0, 0.015), (1, 0.04)], ids=["with input", "without"])
def test_modes_keep_their_identities_through_an_earthquake_which_is_summed_up(first, goal):
    errors, identities, delays, summaries = [], [], [], []
    for record in map(quake, seeds(3)):
        settings = {"columns": record.channels[first:], "baseline_s": 80, "max_lag_s": 4}
        run = feed([record.samples[:, first:]], rate_hz=record.rate_hz, **settings)
        values = run.values("settled", 100, 150)
        errors.append(
            np.abs(values.hz[:, None] / truth_at(record, values.time_s) - 1).min(axis=1).mean()
        )
        identities.append(len(run.tracks(since_s=90)))
        delays.append(min(e.time_s for e in run.events("alarm") if e.mode) - 100)
        whole, *of_modes = run.events("shaking")
        assert whole.mode is None and 99 < whole.time_s < 104 and whole.issued_s < 150
        changes = [re.findall(r"\((\S+)%\)", event.detail) for event in of_modes]
        summaries += [list(map(float, pair)) for pair in changes if len(pair) == 2]
    assert np.median(errors) < goal
    assert np.median(identities) == 3
    assert 0 < np.median(delays) < 15
    assert np.median(summaries, axis=0) == pytest.approx([-20, -8], abs=3)


def test_shaking_is_summed_up_alike_in_any_blocks_and_a_knock_or_a_habit_is_no_news():
    def level(t):
        return 1 + 15 * (t % 60 > 50)

    samples = ModalStructure([7.0], channels=3, damping_ratio=0.05, level=level).record(500).samples
    samples[1500:1520] *= 50
    whole = feed([samples], rate_hz=50).events("shaking")
    assert whole == feed(np.array_split(samples, 97), rate_hz=50).events("shaking")
    onsets_s = [event.time_s for event in whole if event.mode is None]
    assert 1 <= len(onsets_s) <= 3 and onsets_s[0] == pytest.approx(50, abs=1.1)


def test_a_mode_that_vanishes_while_the_others_ring_raises_an_alarm_until_it_returns():
    outcomes = []
    for seed in seeds(3):
        others = ModalStructure([3.1, 12.6], seed=seed).record(520).samples
        own = (
            ModalStructure([7.3], shapes=[[1, 0, -1, 1, 0, -1]], seed=seed + 1).record(520).samples
        )
        own[300 * 50 : 420 * 50] = 0
        run = feed([others + own], rate_hz=50, baseline_s=200)
        raised, cleared = ([e for e in run.events(k) if e.mode] for k in ("alarm", "alarm_cleared"))
        outcomes.append(
            [(340 < e.time_s < 400, "no longer found at 7." in e.detail) for e in raised]
            == [(True, True)]
            and [e.time_s > 420 for e in cleared] == [True]
        )
    assert np.median(outcomes)


def test_a_silence_of_all_modes_is_no_alarm():
    samples = ModalStructure([3.1, 7.3], level=lambda t: t < 260).record(420).samples
    assert not [e for e in feed([samples], rate_hz=50, baseline_s=200).events("alarm") if e.mode]


def test_a_damping_that_changes_under_a_measured_force_is_followed():
    late = []
    for seed in seeds(3):
        spells = (0.01, 60), (0.03, 150)
        parts = [ForcedStructure([5.0], damping_ratio=z, seed=seed).record(s) for z, s in spells]
        run = feed([part.samples for part in parts], rate_hz=100, columns=parts[0].channels)
        late.append(np.median(run.values("live", since_s=180).damping))
    assert np.median(late) == pytest.approx(0.03, rel=0.3)


@pytest.mark.parametrize("fault", ["dead", "clipped"])
def test_a_faulty_force_is_reported_and_the_modes_go_on(fault):
    record = ForcedStructure().record(60)
    samples, late = record.samples.copy(), slice(3000, None)
    samples[late, 0] = samples[late, 0].clip(-0.3, 0.3) * (fault == "clipped")
    run = feed([samples], rate_hz=100, columns=record.channels)
    first = run.events("sensor_fault")[0]
    assert (first.channel, first.detail.split(":")[0]) == ("force", fault)
    assert 30 < first.time_s < 40
    found_hz = sorted(run.medians_hz("live", since_s=50).values())
    assert found_hz == pytest.approx([4.6, 7.9, 11.2], rel=0.02)
