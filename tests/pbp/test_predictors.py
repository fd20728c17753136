"""The mathematics of the three predictors."""

from dataclasses import replace

import numpy as np
import pytest

from alarms_feed import kinds
from modetrack import pbp
from modetrack.alarms import Alarms
from modetrack.pbp import kernel, paper
from modetrack.pbp.predictors.force import descent, fitting
from modetrack.pbp.predictors.force.recurrence import Trace
from modetrack.pbp.records import TrainingSet
from modetrack.results import Errors
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Segment
from modetrack_sources.errors import InputError

RATTLING = Layout(100.0, ("a",), ("f",))


def relative_error(predicted, measured):
    return np.sqrt(np.nanmean((predicted - measured) ** 2) / np.mean(measured**2))


def rattling(seed, count, level=1.0, period=None):
    """A mass on a spring, with dry friction and an end stop."""
    random = np.random.default_rng(seed)
    noise = np.resize(random.standard_normal(period or count), count)
    force = level * np.convolve(noise, np.ones(3) / 3, "same")
    position, velocity, acceleration = 0.0, 0.0, []
    for push in force.tolist():
        joint = 0.1 * np.tanh(3 * velocity) + 0.3 * max(position - 1, 0)
        acceleration.append(push - 0.2 * position - 0.05 * velocity - joint)
        velocity += acceleration[-1]
        position += velocity
    return pbp.Record(np.array(acceleration)[:, None], force[:, None])


def test_the_kernel_is_equation_17_and_has_no_limit_on_degree():
    particles, point = np.random.default_rng(0).random((7, 3)), np.array([0.2, 0.5, 0.9])
    plain = np.prod(particles ** (40 * point) * (1 - particles) ** (40 - 40 * point), axis=1)
    assert kernel.weights(point[:, None], particles, 40)[:, 0] == pytest.approx(plain / plain.sum())
    assert kernel.weights(particles.T, particles, 1e6) == pytest.approx(np.eye(7))


def test_the_compiled_loop_follows_the_stated_equations(model):
    predictor = descent.with_joints(model.predictor, joints=3, seed=0)
    random = np.random.default_rng(0)
    predictor = replace(predictor, readout=random.standard_normal(predictor.readout.shape))
    forces, state, expected = random.standard_normal((40, 1)), predictor.start(), []
    for force in predictor.scaled_forces(forces):
        motion = np.r_[state, force, 1] @ predictor.sense
        points = (1 + motion / np.hypot(1, motion)).reshape(-1, 2, 1) / 2
        shares = kernel.weights(points, predictor.particles, predictor.degree)[..., 0]
        drive = np.r_[force, 1, (shares * predictor.values).sum(axis=1)]
        expected.append(
            np.r_[state, drive] @ predictor.readout * predictor.scale + predictor.centre
        )
        turned = predictor.poles * ([1, 1j] @ state.reshape(2, -1))
        state = np.r_[turned.real, turned.imag] + drive @ predictor.entry
    np.testing.assert_allclose(predictor.predict(forces, predictor.start()), expected, atol=2e-3)


@pytest.mark.parametrize("name", list(descent.RATES))
def test_the_adjoint_agrees_with_finite_differences(model, name):
    random = np.random.default_rng(1)
    predictor = descent.with_joints(model.predictor, joints=3, seed=0)
    predictor = replace(predictor, readout=0.1 * random.standard_normal(predictor.readout.shape))
    forces = random.standard_normal((60, 2, 1))
    trace, slopes = (Trace.empty(predictor.weights, 60, 2) for _ in range(2))
    predictor.run(forces, trace)
    slope = descent.gradient(predictor, trace, slopes, predictor.read(trace)).by[name]
    direction = np.sign(slope) * random.random(slope.shape)

    def loss(step):
        old, move = getattr(predictor, name), step * direction
        if name == "poles":
            new = old * np.exp(move @ [-1, 1j])
        elif name == "particles":
            new = 1 / (1 + (1 / old - 1) * np.exp(-move.reshape(old.shape)))
        else:
            new = old + move
        moved = replace(predictor, **{name: new})
        moved.run(forces, trace)
        power = np.mean(moved.read(trace).astype(float) ** 2, axis=0)
        return np.sqrt(power + descent.ERROR_FLOOR**2).sum()

    step = 0.01 / np.sum(slope * direction)
    assert loss(step) - loss(-step) == pytest.approx(0.02, rel=0.03)


@pytest.fixture(scope="module")
def jointed():
    """Trained on one period of force, repeated, at two levels; and the progress that it showed."""
    records, shown = [rattling(0, 20_000, level, period=4000) for level in (0.7, 1.3)], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "JOINTS", 8)
        patch.setattr(fitting, "TRIAL_PASSES", 40)
        patch.setattr(fitting, "FINAL_PASSES", 16)
        return pbp.train(RATTLING, records, progress=shown.append), records, shown


def test_joints_beat_the_linear_bank_on_a_new_force_and_stay_bounded(jointed):
    (model, records, shown), new = jointed, rattling(1, 5000)
    straight = pbp.train(RATTLING, records, method="linear")
    errors = [relative_error(m.predict(new.forces), new.responses) for m in (model, straight)]
    assert errors[0] < 0.6 * errors[1]
    assert shown == sorted(shown)
    assert shown[-1] == 1
    assert model.predict(1e6 * new.forces).std() < 1e8 * new.responses.std()


def test_a_saved_committee_expects_its_error_on_a_new_force_at_a_new_level(jointed, tmp_path):
    jointed[0].save(tmp_path / "m")
    model, new = pbp.Model.load(tmp_path / "m"), rattling(1, 10_000)
    assert model.describe() == jointed[0].describe() | {"members": 3}
    segment = Segment(0, 0.0, new.responses, new.forces, new.forces[:, :0])
    results = pbp.PredictionMonitor(RATTLING, StreamSettings(), model).process(segment)
    scores = [result.channels[0] for result in results if isinstance(result, Errors)]
    assert 0.6 < np.median([each.relative_error / each.expected_error for each in scores]) < 1.3
    passed = Alarms(RATTLING, StreamSettings(baseline_s=30)).process(segment, results)
    assert kinds(passed, "baseline_learned", "alarm") == ["baseline_learned"]


@pytest.mark.parametrize("period", [1500, 4001])
def test_the_same_part_of_every_period_is_held_out(period):
    held_out = TrainingSet.split([rattling(0, 20_000, period=period)], 128).held_out
    assert np.array_equal(held_out[period:], held_out[:-period])
    assert held_out.mean() == pytest.approx(0.2, abs=0.02)


def test_two_forces_are_told_apart(shaken):
    def both(seed):
        one = shaken.samples(200, seed=seed)
        other = shaken.samples(200, seed=seed + 1)[:, [0, 3, 1, 2]]
        return pbp.Record(one[:, 1:] + other[:, 1:], np.column_stack([one[:, 0], other[:, 0]]))

    layout = Layout(100.0, ("a1", "a2", "a3"), ("left", "right"))
    model, new = pbp.train(layout, [both(0)], method="linear"), both(2)
    assert relative_error(model.predict(new.forces)[600:], new.responses[600:]) < 0.05


def test_a_force_prediction_is_causal_and_forgets_where_it_started(shaken, model):
    force = shaken.samples(40)[:, :1]
    whole = model.predict(force)
    np.testing.assert_allclose(model.predict(force[:1001]), whole[:1001], atol=1e-5)
    np.testing.assert_allclose(model.predict(force[777:])[-1000:], whole[-1000:], atol=1e-3)


def test_a_horizon_prediction_uses_nothing_newer_than_its_horizon(ambient):
    samples = ambient.samples(200)
    model = ambient.train(samples, horizon_s=0.1)
    changed = samples.copy()
    changed[5000:] += 1
    differs = np.abs(model.predict(changed) - model.predict(samples)).max(axis=1) > 1e-6
    assert model.describe()["horizon_s"] == 0.1
    assert np.argmax(differs) == 5005


def test_the_papers_method_looks_up_aligned_repeats_and_fails_on_shifted_ones(shaken):
    samples = np.tile(shaken.samples(81.92), (6, 1))
    model = shaken.train(samples, method="paper")
    assert model.predictor.input_basis.shape == (16, 1, 8192)
    for shift, low, high in ((0, 0, 0.01), (500, 0.9, 2)):
        part = samples[shift:][: 20 * paper.OUTPUT_WINDOW]
        assert low <= relative_error(model.predict(part[:, :1]), part[:, 1:]) < high


@pytest.mark.parametrize(
    "spoil", [lambda s: s[:200], lambda s: s[:1], lambda s: 0 * s, lambda s: np.nan * s]
)
def test_records_that_teach_nothing_are_refused(rig, spoil):
    with pytest.raises(InputError, match="Give"):
        rig.train(spoil(rig.samples(60)))
