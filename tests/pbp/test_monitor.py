"""The stage in a stream: blocks, units, learning from a baseline, and restarts."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from modetrack.pbp import PredictionMonitor
from modetrack.results import Event, Prediction
from modetrack.settings import StreamSettings
from modetrack.stage import Layout
from modetrack_sources.errors import InputError


def learned(results):
    return [r.time_s for r in results if isinstance(r, Event) and r.kind == "predictor_learned"]


def test_block_cuts_change_nothing(rig):
    samples = rig.samples(150)
    cuts = [0, 1, 2, *np.sort(np.random.default_rng(0).integers(3, len(samples), 300)), None]
    monitor, pieces = rig.monitor(), []
    for first, last in pairwise(cuts):
        pieces += rig.feed(monitor, samples[first:last], first)
    assert rig.errors(pieces) == rig.scores(None, samples) != []


def test_units_and_offsets_change_nothing(rig):
    samples = rig.samples(150)
    factors = 10.0 ** np.linspace(-9, 9, samples.shape[1])
    plain, scaled = (rig.scores(None, part) for part in (samples, (samples + 3) * factors))
    for field in ("relative_error", "expected_error"):
        assert rig.mean(scaled, field) == pytest.approx(rig.mean(plain, field), rel=1e-3)
    assert [s.novelty for s in scaled] == pytest.approx([s.novelty for s in plain], rel=1e-3)


def test_every_sample_is_predicted_once_at_its_own_time(shaken, model):
    samples, monitor = shaken.samples(10), shaken.monitor(model)
    results = shaken.feed(monitor, samples[:300], 50) + shaken.feed(monitor, samples[400:], 450)
    predictions = [r for r in results + monitor.finish() if isinstance(r, Prediction)]
    rows = np.concatenate([round(p.time_s * 100) + np.arange(len(p.measured)) for p in predictions])
    np.testing.assert_array_equal(rows, np.r_[50:350, 450:1050])
    np.testing.assert_array_equal(
        np.vstack([p.measured for p in predictions]), samples[rows - 50, 1:]
    )


def test_a_stream_with_no_model_learns_one_that_scores_as_expected(rig):
    results = rig.feed(rig.monitor(), rig.samples(300))
    scores = rig.errors(results)
    assert len(learned(results)) == 1
    assert scores[0].time_s < learned(results)[0] + 3
    assert rig.mean(scores) < (0.05 if rig.forces else 0.7)
    assert rig.mean(scores) == pytest.approx(rig.mean(scores, "expected_error"), rel=0.25)


def test_half_of_a_stated_baseline_is_left_for_the_alarms(rig):
    results = rig.feed(rig.monitor(baseline_s=100), rig.samples(120))
    assert learned(results) == [pytest.approx(50, abs=3)]


@pytest.mark.parametrize("noise", [0, np.nan, 1e-3])
def test_nothing_is_frozen_until_the_structure_moves(rig, noise):
    moving = rig.samples(200)
    still = noise * np.random.default_rng(0).standard_normal((20_000, moving.shape[1]))
    monitor = rig.monitor()
    assert not learned(rig.feed(monitor, still))
    assert not monitor.checkpoint()
    results = rig.feed(monitor, moving, len(still))
    assert len(learned(results)) == 1
    assert rig.mean(rig.errors(results)[-20:]) < (0.05 if rig.forces else 0.7)


def test_a_baseline_with_gaps_holes_and_a_dead_channel_still_serves(rig):
    samples, monitor, results = rig.samples(300), rig.monitor(), []
    samples[::997, -2] = samples[:, -1] = np.nan
    for first in range(0, len(samples), 2500):
        results += rig.feed(monitor, samples[first : first + 2400], first)
    scores = rig.errors(results)
    assert len(scores[-1].channels) == len(rig.layout.responses) - 1
    assert rig.mean(scores) < (0.1 if rig.forces else 0.75)


def test_the_learned_model_outlasts_a_restart_until_relearned(rig):
    samples, first, second = rig.samples(150), rig.monitor(), rig.monitor()
    rig.feed(first, samples)
    second.restore(first.checkpoint())
    later = rig.samples(30, seed=1)
    resumed = rig.errors(rig.feed(second, later, 10**10))
    assert resumed == rig.errors(rig.feed(first, later, 10**10)) != []
    second.relearn()
    assert not second.checkpoint()
    assert not rig.errors(rig.feed(second, later))


def test_the_learned_model_outlasts_a_spell_at_another_rate(ambient):
    first, last = ambient.monitor(), ambient.monitor()
    ambient.feed(first, ambient.samples(100))
    second = PredictionMonitor(replace(ambient.layout, rate_hz=60.0), StreamSettings(), None)
    second.restore(first.checkpoint())
    assert not ambient.errors(ambient.feed(second, ambient.samples(10)))
    last.restore(second.checkpoint())
    assert ambient.errors(ambient.feed(last, ambient.samples(10)))


def test_the_learned_model_goes_on_with_the_responses_that_are_left(rig):
    first, later = rig.monitor(), rig.samples(30, seed=1)
    rig.feed(first, rig.samples(150))
    layout = replace(rig.layout, responses=("new", *rig.layout.responses[1:]))
    second = PredictionMonitor(layout, StreamSettings(), None)
    second.restore(first.checkpoint())
    whole, part = (rig.errors(rig.feed(each, later, 10**10))[-1] for each in (first, second))
    assert part.channels == whole.channels[1:]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"rate_hz": 128.0}, "128 Hz, not 100 Hz"),
        ({"responses": ("a1", "a2")}, "responses are 'a1', 'a2', not 'a1', 'a2', 'a3'"),
        ({"forces": ()}, "forces are none"),
        ({"units": (("a1", "m/s2"),)}, "'a1' is 'm/s2', not 'g'"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(model, change, named):
    in_g = replace(model, layout=replace(model.layout, units=(("a1", "g"),)))
    with pytest.raises(InputError, match=named):
        PredictionMonitor(replace(model.layout, **change), StreamSettings(), in_g)


def test_channels_may_come_in_another_order(shaken, model):
    samples = shaken.samples(20)
    layout = Layout(100.0, ("a3", "a1", "a2"), ("force",))
    monitor = PredictionMonitor(layout, StreamSettings(), model)
    reordered = shaken.errors(shaken.feed(monitor, samples[:, [0, 3, 1, 2]]))[-1]
    for found, usual in zip(
        reordered.channels, np.roll(shaken.scores(model, samples)[-1].channels, 1), strict=True
    ):
        assert found.channel == usual.channel
        assert (found.rmse, found.expected_error) == pytest.approx(
            (usual.rmse, usual.expected_error)
        )


def test_a_glitch_in_the_baseline_does_not_spoil_the_model(rig):
    samples = rig.samples(200)
    clean = rig.mean(rig.scores(None, samples))
    samples[1000] += 1e4
    assert rig.mean(rig.scores(None, samples)) == pytest.approx(clean, rel=0.05 + 0.1 * rig.forces)
