from dataclasses import replace

import numpy as np
import pytest

from modetrack.modal.shapes import assurance
from modetrack.results import Modes
from modetrack_sources.simulated import (
    ForcedStructure,
    ModalStructure,
    MovingMassBeam,
    ThreeMassChain,
)
from tracking.runs import assert_one_track_per_mode, bridge, tracked


def test_a_steady_bridge_gives_its_frequencies_and_shapes():
    cases = tracked(lambda seed: bridge(seed).record(80))
    assert_one_track_per_mode(cases, error=0.006, since_s=30)
    likeness = []
    for run, _ in cases:
        last = [result for result in run.of(Modes) if result.kind == "live"][-1]
        modes = sorted(last.modes, key=lambda mode: mode.frequency_hz)
        for mode, true in zip(modes, bridge().shapes, strict=True):
            assert max(mode.shape, key=abs) == pytest.approx(1)
            likeness.append(assurance(np.array(mode.shape), true))
    assert np.mean(likeness) > 0.98


@pytest.mark.parametrize("channels", [3, 6])
def test_the_first_values_of_a_stream_are_not_wild(channels):
    cases = tracked(lambda seed: bridge(seed, channels=channels).record(35), 10)
    assert_one_track_per_mode(cases, error=0.015, since_s=25, young_cycles=0)


def test_the_modes_of_a_beam_follow_a_moving_mass():
    cases = tracked(lambda seed: MovingMassBeam(seed=seed).record(20))
    assert_one_track_per_mode(cases, error=0.02, since_s=6, wild=0.25)


def test_the_modes_of_a_chain_follow_its_springs():
    cases = tracked(lambda seed: ThreeMassChain(seed=seed).record(425))
    assert_one_track_per_mode(cases, error=0.02, since_s=80, wild=0.2)


def test_identities_follow_the_shapes_through_a_crossing():
    crossing = [lambda t: 6 + t / 60, lambda t: 8 - t / 60]
    cases = tracked(lambda seed: ModalStructure(crossing, seed=seed).record(120))
    assert_one_track_per_mode(cases, error=0.01, since_s=20)


def test_modes_three_percent_apart_are_told_apart():
    cases = tracked(
        lambda seed: ModalStructure([7, 7.21], damping_ratio=0.01, seed=seed).record(80)
    )
    assert_one_track_per_mode(cases, error=0.006, since_s=30)


@pytest.mark.parametrize("shapes", [np.ones((3, 1)), None], ids=["1 channel", "60 channels"])
def test_any_number_of_channels_will_do(shapes):
    cases = tracked(lambda seed: bridge(seed, channels=60, shapes=shapes).record(90))
    assert_one_track_per_mode(cases, error=0.01, since_s=50)


def test_a_dozen_modes_get_a_dozen_identities():
    hz, options = np.linspace(6, 19, 12), {"channels": 30, "damping_ratio": 0.01}
    cases = tracked(lambda seed: ModalStructure(hz, seed=seed, **options).record(50), 7)
    assert_one_track_per_mode(cases, error=0.01, since_s=35)


@pytest.mark.parametrize(("hz", "rate_hz"), [(0.2, 2), (0.2, 20), (2000, 25_600)])
def test_slow_and_fast_structures_need_no_settings(hz, rate_hz):
    seconds, options = (300 if hz < 1 else 1500) / hz, {"channels": 3, "rate_hz": rate_hz}
    cases = tracked(
        lambda seed: ModalStructure([hz, 2.7 * hz], seed=seed, **options).record(seconds)
    )
    assert_one_track_per_mode(cases, error=0.01, since_s=seconds / 2)


def test_the_edges_of_a_measured_force_are_not_taken_for_modes():
    cases = tracked(lambda seed: ForcedStructure(seed=seed).record(60))
    assert_one_track_per_mode(cases, error=0.005, since_s=30)


def test_only_modes_inside_the_band_are_tracked():
    cases = tracked(lambda seed: bridge(seed).record(50), band_hz=(5, 10))
    inside = [
        (run, replace(whole, frequency_hz=whole.frequency_hz[:, 1:2])) for run, whole in cases
    ]
    assert_one_track_per_mode(inside, error=0.01, since_s=20)
