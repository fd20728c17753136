import numpy as np
import pytest
from scipy.signal import chirp, lfilter

from support import seeds
from tracking.runs import MOST_FALSE, feed

RATE_HZ, MODES_HZ = 100, np.array([4.1, 6.2, 7.6, 11.2])


def shaken(force, seed, last_drops_to=1.0):
    """Three sensors on four modes. Half-way, the highest changes by a factor."""
    random, responses = np.random.default_rng([seed, 1]), 0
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
    force = chirp(np.arange(240 * RATE_HZ) / RATE_HZ, first, 240, last)
    runs, dragged, found = [shaken(force, seed) for seed in seeds(7)], [], []
    for run in runs:
        values = run.values(since_s=5)
        off = np.abs(values.hz[:, None] - MODES_HZ)
        # The ambient load is faint, so a young track may be vague, if it says so.
        dragged.append(np.mean(off.min(axis=1) > np.maximum(0.03 * values.hz, 3 * values.std_hz)))
        found.append(len(set(off.argmin(axis=1))))
    assert np.median(dragged) < MOST_FALSE
    assert np.median(found) >= 3
    assert np.median([len(run.events("unstable")) for run in runs]) == 0


def test_under_a_random_force_a_sudden_drop_is_followed_by_the_same_track():
    errors = []
    for seed in seeds(5):
        force = np.random.default_rng(seed).standard_normal(80 * RATE_HZ)
        tracks = shaken(force, seed, last_drops_to=0.92).tracks("live", 35).values()
        highest = max(tracks, key=lambda values: values.hz[0])
        later = np.interp(np.arange(45, 80), highest.time_s, highest.hz)
        errors.append(np.quantile(np.abs(later / (0.92 * MODES_HZ[-1]) - 1), 0.9))
    assert np.median(errors) < 0.01
