import numpy as np
import pytest
from scipy.signal import chirp, lfilter

from tracking.runs import feed

RATE_HZ, MODES_HZ = 100, np.array([4.1, 6.2, 7.6, 11.2])


def shaken(force, last_drops_to=1.0):
    """Three sensors on four modes. Half-way, the highest changes by a factor."""
    random, responses = np.random.default_rng(0), 0
    for hz in MODES_HZ:
        pole = np.exp(2 * np.pi * hz / RATE_HZ * (1j - 0.015))
        early, late = np.split(force + 0.01 * random.standard_normal(len(force)), 2)
        before, state = lfilter([1], [1, -pole], early, zi=[0j])
        pole **= last_drops_to if hz == MODES_HZ[-1] else 1
        after, _ = lfilter([1], [1, -pole], late, zi=state)
        responses += np.outer(np.append(before, after).imag, random.standard_normal(3))
    responses += 0.003 * responses.std() * random.standard_normal(responses.shape)
    samples = np.column_stack([force, responses])
    return feed([samples], rate_hz=RATE_HZ, columns=("force", "a", "b", "c"))


@pytest.mark.parametrize("from_and_to_hz", [(14, 2.5), (2.5, 14)])
def test_a_sweep_drags_no_track_along(from_and_to_hz):
    first, last = from_and_to_hz
    run = shaken(chirp(np.arange(240 * RATE_HZ) / RATE_HZ, first, 240, last))
    off = np.abs(run.values(since_s=5).hz[:, None] / MODES_HZ - 1)
    assert off.min(axis=1).max() < 0.03
    assert len(set(off.argmin(axis=1))) >= 3
    assert not run.events("unstable")


def test_under_a_random_force_a_sudden_drop_is_followed_by_the_same_track():
    run = shaken(np.random.default_rng(1).standard_normal(80 * RATE_HZ), last_drops_to=0.92)
    (highest,) = [values for values in run.tracks("live").values() if values.hz.min() > 9]
    assert highest.hz[highest.time_s > 45] == pytest.approx(0.92 * MODES_HZ[-1], rel=0.01)
