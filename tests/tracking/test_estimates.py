"""What is said beside the frequency: its spread, the damping and the spectrum."""

import numpy as np
import pytest
from scipy.signal import lfilter

from modetrack_sources.simulated import ForcedStructure, ModalStructure
from support import seeds
from tracking.runs import RATE_HZ, bridge, feed, steady_bridge, track, truth_at


@pytest.mark.parametrize("swing", [0, 0.04], ids=["steady", "changing"])
def test_the_95_percent_interval_holds_the_truth_about_that_often(swing):
    frequencies = [lambda t, hz=hz: hz * (1 + swing * np.sin(t / 8 + hz)) for hz in (4, 8, 13)]
    scores = {"live": [], "settled": []}
    for seed in seeds(5):
        record = ModalStructure(frequencies, channels=4, seed=seed).record(70)
        run, instants = track(record), np.arange(25, 70)
        for kind, found in scores.items():
            for values in run.tracks(kind).values():
                # At even times: values come more often while they move.
                held = values[np.searchsorted(values.time_s[1:], instants)]
                off = np.abs(held.hz[:, None] - truth_at(record, held.time_s)).min(axis=1)
                found.extend(off / held.std_hz)
    for kind, found in scores.items():
        assert np.mean(np.less(found, 1.96)) > 0.87, kind
        assert np.median(found) > 0.3, f"{kind}: over twice too wide, for 0.67 is exact"


@pytest.mark.parametrize("damping_ratio", [0.005, 0.02, 0.05])
def test_damping_is_right_within_a_quarter(damping_ratio):
    structure = ModalStructure([6, 10, 14], damping_ratio=damping_ratio, channels=4)
    run = track(structure.record(150))
    found = [np.median(values.damping) for values in run.tracks("settled", 100).values()]
    least_spread = (damping_ratio / (2 * np.pi * 6 * 125)) ** 0.5  # the Cramer-Rao bound at 6 Hz
    assert found == pytest.approx([damping_ratio] * 3, abs=3 * least_spread)
    assert np.mean(found) == pytest.approx(damping_ratio, rel=0.25)
    assert run.events("unstable") == []


@pytest.mark.parametrize("onset_s", [20, 120])
def test_a_mode_that_starts_to_grow_is_called_unstable(onset_s):
    """It grows 500-fold in 30 s."""
    random, angle, state, parts = np.random.default_rng(0), 2 * np.pi * 6.6 / RATE_HZ, [0j], []
    for damping_ratio, duration_s in ((0.015, onset_s), (-0.005, 30)):
        pole, force = np.exp(angle * (1j - damping_ratio)), random.normal(size=duration_s * RATE_HZ)
        part, state = lfilter([1], [1, -pole], force, zi=state)
        parts.append(part.imag)
    samples = np.outer(np.concatenate(parts), [0.5, 1, -0.7])
    run = feed([samples + random.normal(0, 0.1, samples.shape)], rate_hz=RATE_HZ)
    (event,) = run.events("unstable")
    assert event.time_s > onset_s
    assert run.medians_hz() == pytest.approx({event.mode: 6.6}, rel=0.01)


def area(run, since_s):
    spectra = [spectrum for spectrum in run.spectra() if spectrum.time_s > since_s]
    assert all((np.diff(spectrum.frequency_hz) > 0).all() for spectrum in spectra)
    return np.mean([np.trapezoid(spectrum.psd, spectrum.frequency_hz) for spectrum in spectra])


def test_the_spectrum_integrates_to_the_variance_and_peaks_at_the_modes():
    record, run = steady_bridge()
    records = [bridge(seed).record(120) for seed in range(4)]
    shares = [area(track(r), 20) / r.samples[20 * RATE_HZ :].var(axis=0).sum() for r in records]
    assert np.mean(shares) == pytest.approx(1, rel=0.25)
    last = run.spectra()[-1]
    for hz in record.frequency_hz[0]:
        near = np.abs(last.frequency_hz / hz - 1) < 0.25
        assert last.frequency_hz[near][last.psd[near].argmax()] == pytest.approx(hz, rel=0.03)


def test_the_spectrum_of_noise_integrates_to_its_variance():
    records = np.random.default_rng(0).normal(size=(4, 3000, 2)) * [3, 40]
    areas = [area(feed([samples], rate_hz=RATE_HZ), 20) for samples in records]
    assert np.mean(areas) == pytest.approx(3**2 + 40**2, rel=0.15)


def test_the_start_of_a_record_leaves_no_hump_below_the_modes():
    record = ModalStructure([11.0]).record(120)
    samples = record.samples[np.abs(record.samples[:200, 0]).argmax() :]
    last = track(record, samples).spectra()[-1]
    floor = np.median(last.psd[(last.frequency_hz > 1) & (last.frequency_hz < 4)])
    assert last.psd[last.frequency_hz < 0.5].max() < 30 * floor


def test_the_spectrum_includes_what_a_measured_force_drives():
    record = ForcedStructure().record(50)
    variance = record.samples[:, 1:].var(axis=0).sum()
    assert area(track(record), 20) == pytest.approx(variance, rel=0.3)


def test_settled_values_are_closer_to_a_changing_truth_than_live_ones():
    record = ModalStructure([lambda t: 9 + 0.5 * np.sin(t / 4)], channels=3).record(80)
    run = track(record)
    live, settled = (
        np.abs(values.hz - truth_at(record, values.time_s)[:, 0]).mean()
        for values in (run.values("live", 20), run.values("settled", 20))
    )
    assert settled < 0.8 * live


def test_a_mode_that_is_lost_while_unstable_is_called_so_again():
    time_s = np.arange(20 * RATE_HZ) / RATE_HZ
    burst = np.pad(np.exp(2 * np.pi * 6.6 * time_s * (1j + 0.005)).imag, (0, 40 * RATE_HZ))
    samples = np.outer(np.tile(burst, 2), [0.5, 1, -0.7])
    run = feed([samples + np.random.default_rng(0).normal(0, 0.01, samples.shape)], rate_hz=RATE_HZ)
    assert [event.time_s > 60 for event in run.events("unstable")] == [False, True]


def test_a_lag_of_less_than_a_sample_still_settles_the_whole_track():
    run = track(ModalStructure([7.3], channels=2).record(20), max_lag_s=0.01)
    assert np.ptp(run.values("settled").time_s) > 0.9 * np.ptp(run.values("live").time_s) > 5
