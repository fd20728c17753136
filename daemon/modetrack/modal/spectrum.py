"""The frozen-time power spectral density of an autoregressive model."""

import numpy as np

from modetrack.compiled import compiled
from modetrack.modal.poles import Complexes
from modetrack.modal.polynomial import transfer
from modetrack_sources.block import Floats


def frozen_psd(
    coefficients: Floats, covariance: Floats, frequency_hz: Floats, rate_hz: float
) -> Complexes:
    """The one-sided PSD matrix, (frequency, k, k), in units squared per hertz.

    `coefficients` are as for `frozen_poles`, and `covariance` is that of the residuals.
    """
    taps = np.array([np.eye(len(covariance)), *coefficients], order="C")
    gains = np.array([transfer(taps, z) for z in np.exp(2j * np.pi * frequency_hz / rate_hz)])
    psd: Complexes = gains @ (covariance * 2 / rate_hz) @ gains.conj().swapaxes(1, 2)
    return psd


@compiled
def summed_power(
    taps: Floats, covariance: Floats, forces: Complexes, lift: Floats, angles: Floats
) -> Floats:
    """The two-sided spectrum per sample at `angles`, summed over the channels of `lift`.

    `forces` is (angle, segment, force): transforms whose squares add up to the forces' spectrum.
    """
    size, gram, power = len(covariance), lift.T @ lift, np.zeros(len(angles))
    for n, angle in enumerate(angles):
        gains = transfer(taps, np.exp(1j * angle))
        for a in range(size):
            for c in range(size):
                shaped = weighted = 0j
                for b in range(size):
                    shaped += gains[a, b] * covariance[b, c]
                    weighted += gram[a, b] * gains[b, c]
                power[n] += (shaped * weighted.conjugate()).real
        for segment in forces[n]:
            driven = np.zeros(size, np.complex128)
            for a in range(size):
                for f in range(len(segment)):
                    driven[a] += gains[a, size + f] * segment[f]
            for a in range(size):
                for b in range(size):
                    power[n] += gram[a, b] * (driven[a] * driven[b].conjugate()).real
    return power
