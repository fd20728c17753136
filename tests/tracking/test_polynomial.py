import numpy as np
import pytest

from modetrack.modal.polynomial import polynomial, transfer


def model(seed, responses, forces=0):
    taps = np.random.default_rng(seed).normal(0, 0.4, (5, responses, responses + forces))
    taps[0, :, :responses] = np.eye(responses)
    return taps


@pytest.mark.parametrize("seed", range(6))
def test_the_transfer_matrix_agrees_with_numpy(seed):
    size = seed + 1
    taps, z = model(seed, size, forces=seed % 3), 0.7 * np.exp(1j * seed)
    whole = np.tensordot(z ** -np.arange(5), taps, 1)
    inverse = np.linalg.inv(whole[:, :size])
    np.testing.assert_allclose(polynomial(taps, z), whole)
    np.testing.assert_allclose(transfer(taps, z), np.hstack([inverse, inverse @ whole[:, size:]]))
