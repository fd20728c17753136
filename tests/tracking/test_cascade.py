import numpy as np
import pytest

from modetrack.conditioning.cascade import KEPT, Cascade, arrival_delay


def cascaded(samples, levels=4, cuts=()):
    cascade = Cascade(levels, samples.shape[1], samples.shape[1])
    for part in np.split(samples, cuts):
        cascade.push(part)
    return cascade


def newest(cascade, level, count):
    stop = cascade.count >> level
    return cascade.samples[level, np.arange(stop - count, stop) % KEPT]


@pytest.mark.parametrize("level", range(4))
def test_white_noise_stays_white_and_each_halving_keeps_half_its_power(level):
    cascade = cascaded(np.random.default_rng(0).standard_normal((KEPT * 10, 32)))
    power = np.abs(np.fft.rfft(newest(cascade, level, KEPT), axis=0)[1:]) ** 2 / KEPT
    bands = power.reshape(16, -1).mean(axis=1)  # each with a standard error of 2.2 %
    np.testing.assert_allclose(bands[1:], 2.0**-level, rtol=0.1)  # no pole is sought in the first


@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.parametrize("angle", [0.6, 1.4, 2.2])
def test_a_burst_arrives_as_late_as_the_stated_delay(level, angle):
    step = 2**level
    position, middle = np.arange(1000 * step), 500 * step
    wave = np.exp(-(((position - middle) / (80 * step)) ** 2) + 1j * angle * position / step)
    cascade = cascaded(np.column_stack([wave.real, wave.imag]))
    envelope = (newest(cascade, level, 1000) ** 2).sum(axis=1)
    arrival = np.average(position[step - 1 :: step], weights=envelope)
    assert arrival - middle == pytest.approx(arrival_delay(level, angle), abs=0.05 * step)


def test_a_wave_too_fast_for_a_level_does_not_fold_into_it():
    wave = np.sin(np.outer(np.arange(4000), np.pi * np.linspace(0.61, 0.99, 20)))
    assert newest(cascaded(wave), 1, 500).std(axis=0).max() < 0.003


def test_an_offset_is_removed_and_block_cuts_change_nothing():
    random = np.random.default_rng(1)
    samples = random.standard_normal((3000, 2))
    cut = cascaded(samples + 1e4, cuts=np.sort(random.choice(3000, 200)))
    np.testing.assert_allclose(cut.samples, cascaded(samples).samples, atol=1e-9)


def test_a_lone_spike_and_a_missing_value_are_replaced_and_marked():
    samples = np.random.default_rng(2).standard_normal((1000, 2))
    samples[400, 0], samples[600, 1] = 1e6, np.nan
    cascade = cascaded(samples)
    assert np.abs(cascade.samples).max() < 6
    assert np.argwhere(cascade.made_up[0]).tolist() == [[400, 0], [600, 1]]
