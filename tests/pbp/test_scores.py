"""What the scores tell a user."""

import numpy as np
import pytest

from modetrack.results import Prediction

SOFTER = np.array([4.6, 7.9, 11.2]) * np.sqrt(0.95)


def test_a_stiffness_loss_doubles_the_error_and_is_not_taken_for_a_new_input(shaken, model):
    healthy = shaken.scores(model, shaken.samples(100, seed=1))
    damaged = shaken.scores(model, shaken.samples(100, seed=1, frequencies_hz=SOFTER))
    assert shaken.mean(damaged) > 2 * shaken.mean(healthy)
    for field in (lambda score: score.novelty, lambda score: score.channels[0].expected_error):
        assert list(map(field, damaged)) == pytest.approx(list(map(field, healthy)))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_new_realisation_scores_as_validation_did(shaken, model, seed):
    scores = shaken.scores(model, shaken.samples(200, seed=seed))
    assert shaken.mean(scores) == pytest.approx(model.validation.relative_error.mean(), rel=0.2)
    assert shaken.mean(scores) == pytest.approx(shaken.mean(scores, "expected_error"), rel=0.2)
    assert max(score.novelty for score in scores) < 1


@pytest.mark.parametrize("change", [{"level": 3.0}, {"level": 0.05}, {"band_hz": (2.0, 30.0)}])
def test_a_stronger_weaker_or_wider_force_is_outside_training(shaken, model, change):
    scores = shaken.scores(model, shaken.samples(60, seed=1, **change))
    assert min(score.novelty for score in scores) > 1


def test_of_a_wider_force_the_part_inside_training_is_predicted_and_scored(shaken):
    wide = {"band_hz": (2.0, 30.0), "frequencies_hz": (4.6, 7.9, 22.0), "seed": 1}
    usual = {"band_hz": (2.0, 9.0), "frequencies_hz": wide["frequencies_hz"]}
    model = shaken.train(shaken.samples(200, **usual), method="linear")
    samples = shaken.samples(60, **wide)
    scores = shaken.scores(model, samples)
    assert min(score.novelty for score in scores) > 1
    assert shaken.mean(scores) < 0.15
    softer = wide | {"frequencies_hz": (4.4, 7.5, 22.0)}
    assert shaken.mean(shaken.scores(model, shaken.samples(60, **softer))) > 0.45
    error = model.predict(samples[:, :1]) - samples[:, 1:]
    inside = np.fft.rfftfreq(len(samples), 0.01) < 9
    left, whole = (np.fft.rfft(each, axis=0) for each in (error, samples[:, 1:]))
    assert np.linalg.norm(left[inside]) < 0.15 * np.linalg.norm(whole[inside])
    assert np.linalg.norm(left[~inside]) < 1.1 * np.linalg.norm(whole[~inside])


@pytest.mark.parametrize("level", [0.5, 1.0])
def test_a_sweep_is_new_to_a_model_that_knows_only_broad_forces(shaken, model, level):
    samples, time_s = shaken.samples(60, seed=1), np.arange(6000) / 100
    sine = np.sin(2 * np.pi * (5 + 0.025 * time_s) * time_s)
    samples[:, 0] = level * samples[:, 0].std() * sine / sine.std()
    assert min(score.novelty for score in shaken.scores(model, samples)[3:]) > 1


def test_the_expected_error_follows_the_level_of_excitation(shaken):
    def steady_noise(seed, level):
        samples = shaken.samples(150, seed=seed, level=level, ambient=0, noise=0)
        samples[:, 1:] += 0.05 * np.random.default_rng(seed).standard_normal((len(samples), 3))
        return samples

    model = shaken.train(steady_noise(0, 0.2), steady_noise(1, 2.0), method="linear")
    for level in (0.2, 0.7, 2.0):
        scores = shaken.scores(model, steady_noise(2, level))
        assert shaken.mean(scores, "expected_error") == pytest.approx(shaken.mean(scores), rel=0.2)


def test_rmse_and_relative_error_describe_the_predictions_given(shaken, model):
    *_, prediction, score = shaken.feed(shaken.monitor(model), shaken.samples(20))
    rmse = np.sqrt(np.mean((prediction.predicted - prediction.measured) ** 2, axis=0))
    assert [c.rmse for c in score.channels] == pytest.approx(rmse)
    relative = rmse / prediction.measured.std(axis=0)
    assert [c.relative_error for c in score.channels] == pytest.approx(relative)


def test_a_force_model_never_looks_at_the_responses(shaken, model):
    samples = shaken.samples(20)
    blind = samples * [1, np.nan, 0, -5]
    seeing, unseeing = (
        [r.predicted for r in shaken.feed(shaken.monitor(model), s) if isinstance(r, Prediction)]
        for s in (samples, blind)
    )
    np.testing.assert_array_equal(np.vstack(seeing), np.vstack(unseeing))


def test_neither_a_gap_nor_lost_force_is_scored_as_damage(shaken, model):
    samples, monitor = shaken.samples(120, seed=1), shaken.monitor(model)
    samples[7000:7300, 0] = samples[9000, 0] = np.nan
    results = shaken.feed(monitor, samples[1234:4000], 1234)
    results += shaken.feed(monitor, samples[4077:], 4077)
    scores = shaken.errors(results)
    assert len(scores) > 55
    assert max(c.relative_error / c.expected_error for s in scores for c in s.channels) < 2.5


def test_a_dead_response_costs_only_its_own_score(rig):
    samples = rig.samples(200)
    broken = samples.copy()
    broken[-2000:, -1] = np.nan
    whole, partial = (rig.scores(None, part)[-1] for part in (samples, broken))
    assert partial.channels == whole.channels[:-1]


def test_with_no_force_a_change_of_frequency_raises_the_error(ambient):
    model = ambient.train(ambient.samples(400))
    healthy = ambient.scores(model, ambient.samples(200, seed=1))
    softer = np.array([1.8, 4.4, 7.1, 12.6]) * 0.95
    damaged = ambient.scores(model, ambient.samples(200, seed=1, frequencies_hz=softer))
    assert ambient.mean(damaged) > 1.15 * ambient.mean(healthy)
    assert max(score.novelty for score in damaged) < 1


@pytest.mark.parametrize("size", [30, 1e4])
def test_the_ringing_after_a_glitch_in_the_force_is_not_taken_for_damage(shaken, model, size):
    samples = shaken.samples(100, seed=1)
    samples[3000, 0] += size
    familiar = [score for score in shaken.scores(model, samples) if score.novelty <= 1]
    assert len(familiar) > 50
    assert max(c.relative_error / c.expected_error for s in familiar for c in s.channels) < 2.5
