"""The modal table, and the tracks of structures with many modes, pooled over seeds."""

from functools import cache

import numpy as np
import pytest

from modetrack import Pipeline
from modetrack.modal.shapes import assurance
from modetrack.tracking.table import MOST_ENTRIES, Entry, Table
from modetrack_sources.simulated import ModalStructure
from support import seeds
from tracking.runs import BRIDGE_HZ, RATE_HZ, assert_same_tracks, bridge, feed

DURATION_S = 600


def tabled(samples, rate_hz=RATE_HZ, **settings):
    pipeline = Pipeline(rate_hz=rate_hz, **settings)
    return feed([samples], pipeline), pipeline.table()


@cache
def population():
    """Nine modes, of which some are weak and two are close, in the noise of four sensors."""
    cases = []
    for seed in seeds(4):
        random = np.random.default_rng(seed)
        hz = 2.5 * np.cumprod([1, *random.permutation([1.03, *random.uniform(1.15, 1.35, 7)])])
        structure = ModalStructure(
            hz,
            damping_ratio=random.uniform(0.005, 0.02, 9),
            shapes=random.normal(size=(9, 4)) * random.uniform(0.3, 1, (9, 1)),
            noise=0.2,
            seed=seed,
        )
        cases.append((structure, *tabled(structure.record(DURATION_S).samples, max_lag_s=30)))
    return cases


def paired():
    """Each true frequency, damping and shape, with the nearest row and the run."""
    for structure, run, table in population():
        truth = structure.frequency_hz(0.0)[0], structure.damping_ratio, structure.shapes
        for hz, damping, shape in zip(*truth, strict=True):
            yield hz, damping, shape, min(table, key=lambda row: abs(row.frequency_hz - hz)), run


def bound(hz, damping, seconds=DURATION_S):
    """Cramer and Rao's, on ln f and on the damping ratio."""
    return np.sqrt(damping / (2 * np.pi * hz * seconds))


def test_the_table_has_each_mode_once_and_close_to_the_bound():
    assert sum(abs(len(table) - 9) for *_, table in population()) <= 1
    misses = [
        np.array([row.frequency_hz / hz - 1, row.damping_ratio - damping]) / bound(hz, damping)
        for hz, damping, _, row, _ in paired()
    ]
    # The bound is that of a lone mode with no noise, whose median miss would be 0.67.
    assert np.median(np.abs(misses), axis=0).max() < 2.5 * 0.67, np.median(misses, axis=0)
    assert np.median([assurance(shape, row.shape) for _, _, shape, row, _ in paired()]) > 0.99


def test_the_intervals_of_the_table_are_honest():
    scores = np.abs(
        [
            [(r.frequency_hz - hz) / r.frequency_std_hz, (r.damping_ratio - z) / r.damping_std]
            for hz, z, _, r, _ in paired()
        ]
    )
    assert (np.mean(scores < 1.96, axis=0) > 0.8).all()  # of 36, with a true share of 0.95
    assert (np.median(scores, axis=0) > 0.3).all()


def test_the_tracks_are_those_of_the_table_and_have_no_bias():
    errors = [
        np.mean(run.tracks("settled", 0.3 * DURATION_S)[row.mode].hz / hz - 1)
        / bound(hz, damping, 0.7 * DURATION_S)
        for hz, damping, _, row, run in paired()
    ]
    assert np.median(np.abs(errors)) < 4 * 0.67
    assert abs(np.median(errors)) < 1.5


def test_one_sensor_gives_all_the_modes_of_a_cable():
    order = np.arange(1, 11)
    hz = 1.7 * order * np.sqrt(1 + 5e-4 * order**2)
    cable = ModalStructure(hz, damping_ratio=0.003, shapes=np.sin(0.15 * order)[:, None])
    _, table = tabled(cable.record(DURATION_S).samples, max_lag_s=30)
    assert [row.frequency_hz for row in table] == pytest.approx(hz, rel=4 * bound(1.7, 0.003))


@pytest.mark.parametrize("hits", [1, 4])
@pytest.mark.parametrize("noise", [0, 1e-3])
def test_free_decays_give_both_modes_with_their_damping(hits, noise):
    hz, damping, time_s = np.array([0.55, 1.7]), np.array([0.02, 0.01]), np.arange(3000) / RATE_HZ
    poles = 2 * np.pi * hz * (1j * np.sqrt(1 - damping**2) - damping)
    blows = np.zeros(hits * len(time_s))
    blows[:: len(time_s)] = 1
    decay = np.exp(np.outer(np.arange(len(blows)) / RATE_HZ, poles)).imag @ [1, 0.6]
    samples = np.convolve(blows, decay)[: len(blows)]
    _, table = tabled(samples + np.random.default_rng(hits).normal(0, noise, len(samples)))
    assert [row.frequency_hz for row in table] == pytest.approx(hz, rel=0.003)
    assert [row.damping_ratio for row in table] == pytest.approx(damping, rel=0.15)


@pytest.mark.parametrize("seconds", [5, 20])
def test_one_blow_gives_a_mode_that_is_gone_in_a_second_and_no_mode_of_noise(seconds):
    hz, time_s, right = np.array([5, 31]), np.arange(-1, seconds - 1, 1 / 200).clip(min=0), []
    decay = np.exp(np.outer(time_s, 2 * np.pi * hz * (1j - np.array([0.01, 0.02])))).imag @ [1, 0.5]
    for seed in seeds(9):
        _, table = tabled(decay + np.random.default_rng(seed).normal(0, 0.002, len(decay)), 200)
        near = np.abs(np.array([row.frequency_hz for row in table])[:, None] / hz - 1) < 0.02
        right.append([*near.any(axis=0), near.any(axis=1).all()])  # within the higher's own width
    assert np.median(right, axis=0).all(), right


def test_a_shape_is_whole_although_the_principal_components_leave_much_of_it_out():
    errors = []
    for seed in seeds(3):
        shapes = np.random.default_rng(seed).normal(size=(14, 40))
        hz = np.geomspace(8, 19, 14)
        structure = ModalStructure(hz, damping_ratio=0.004, shapes=shapes, seed=seed)
        _, table = tabled(structure.record(200).samples)
        errors += [
            1 - assurance(shapes[np.abs(hz - row.frequency_hz).argmin()], row.shape)
            for row in table
        ]
    assert np.median(errors) < 0.05  # twelve components alone leave out more than that


def test_a_mode_that_moved_has_its_mean_and_its_range():
    record = ModalStructure([4, lambda t: 9 + np.sin(t * np.pi / 50)], channels=3).record(300)
    _, (steady, moved) = tabled(record.samples)
    assert moved.frequency_hz == pytest.approx(9, rel=0.01)
    assert [moved.lowest_hz, moved.highest_hz] == pytest.approx([8, 10], rel=0.04)
    assert steady.highest_hz / steady.lowest_hz < 1.02
    assert steady.seen > 0.8


def test_the_amplitude_is_the_rms_at_the_sensor_that_moves_most():
    samples = ModalStructure([7], shapes=[[0.5, -3, 1]], damping_ratio=0.005).record(200).samples
    _, (row,) = tabled(samples)
    assert row.amplitude == pytest.approx(samples[:, 1].std(), rel=0.15)


def test_asking_for_the_table_changes_no_result():
    pipeline = Pipeline()

    def blocks():
        for block in bridge().blocks(700, 70):
            yield block
            pipeline.table()

    assert_same_tracks(feed(blocks(), pipeline), feed(bridge().blocks(700, 70)), 1e-12)
    assert [row.frequency_hz for row in pipeline.table()] == pytest.approx(BRIDGE_HZ, rel=0.02)


def test_years_of_stretches_stay_few_and_keep_the_recent_past_apart():
    table, hours = Table(), 5000
    for hour in range(hours):
        value = 1.0 + 0.1 * (hour >= hours - 2)
        span = 3600.0 * hour, 3600.0 * (hour + 1), 3600.0, 3600.0
        table.add(7, Entry(*span, value, 1e-6, 0.01, 1e-6, value, value, np.ones(2, complex), 1.0))
    assert len(table._entries[7]) <= MOST_ENTRIES
    (recent,) = table.rows({}, 3600.0 * (hours - 1), 3600.0)
    (whole,) = table.rows({}, -np.inf, 3600.0 * hours)
    assert np.log([recent.frequency_hz, whole.frequency_hz]) == pytest.approx([1.1, 1], abs=2e-3)
    assert whole.seen == pytest.approx(1)
