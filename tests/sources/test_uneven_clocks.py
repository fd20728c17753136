"""Cheap loggers: lost samples, wandering rates and loops that sleep."""

import numpy as np
import pytest

from modetrack import Pipeline
from modetrack.results import Modes
from modetrack_sources.files import open_recording, table
from modetrack_sources.files.join import Joiner
from recordings import read

ROWS, PERIOD_S = 12_000, 0.01
COUNT = np.arange(ROWS)
TONES_HZ = np.array([1.7, 9.3, 21.0])


def wandering(period_rows):
    return np.cumsum(1 + 0.01 * np.sin(2 * np.pi * COUNT / period_rows))


SAMPLERS = {  # when each sample is taken, in periods
    "2 of 25 lost": lambda rng: COUNT[COUNT % 25 < 23],
    "8 % lost at random": lambda rng: COUNT[rng.random(ROWS) > 0.08],
    "a rate that wanders": lambda rng: wandering(3000),
    "a rate that wanders slowly": lambda rng: wandering(30_000),
    "a rate that steps": lambda rng: np.cumsum(np.where(COUNT < ROWS / 2, 1, 1.1)),
    "a loop that sleeps": lambda rng: np.cumsum(1 + rng.exponential(0.15, ROWS)),
    "and stalls": lambda rng: np.cumsum(
        rng.uniform(1, 1.3, ROWS) + 9.5 * (rng.random(ROWS) < 0.003)
    ),
}


def tones(times_s):
    return 9.81 + np.sin(2 * np.pi * np.outer(times_s, TONES_HZ) + 1)


def saved(path, times_s, samples=None):
    np.savez(path, time=times_s, a=tones(times_s) if samples is None else samples)
    return path


def error(recording, samples, indices, first_s):
    return (samples - tones(first_s + indices / recording.rate_hz)).std(axis=0).max()


@pytest.mark.parametrize("chunk", [table.CHUNK_VALUES, 1000])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_signal_comes_back_on_an_even_grid(tmp_path, monkeypatch, sampler, chunk):
    monkeypatch.setattr(table, "CHUNK_VALUES", chunk)
    times_s = PERIOD_S * SAMPLERS[sampler](np.random.default_rng(0))
    recording, samples, indices = read(saved(tmp_path / "a.npz", times_s))
    assert any("resampled" in note for note in recording.notes)
    # Each tone keeps its frequency: it stays in phase with an exact one for over a minute.
    turned = np.exp(-2j * np.pi * np.outer(indices / recording.rate_hz, TONES_HZ)) * (
        samples - 9.81
    )
    later = turned[len(turned) // 4 :]
    assert np.abs(later.mean(axis=0)) == pytest.approx(0.5, rel=0.01)
    assert len(samples) <= 1.005 * len(times_s)


@pytest.mark.parametrize("sampler", ["2 of 25 lost", "a rate that wanders", "a loop that sleeps"])
@pytest.mark.parametrize("rate_hz", [None, 100])
def test_each_sample_is_the_signal_at_its_new_time(tmp_path, sampler, rate_hz):
    times_s = PERIOD_S * SAMPLERS[sampler](np.random.default_rng(1))
    assert error(*read(saved(tmp_path / "a.npz", times_s), rate_hz=rate_hz), times_s[0]) < 0.01


def test_a_stall_is_a_gap_and_nothing_is_made_up_within_it(tmp_path):
    times_s = PERIOD_S * SAMPLERS["and stalls"](np.random.default_rng(2))
    recording, _, indices = read(saved(tmp_path / "a.npz", times_s))
    assert np.sum(np.diff(indices) > 1) == np.sum(np.diff(times_s) > 5 * PERIOD_S)
    new_s = times_s[0] + indices / recording.rate_hz
    assert np.diff(times_s)[np.searchsorted(times_s, new_s[1:] - 1e-6) - 1].max() < 2 * PERIOD_S


@pytest.mark.parametrize("noise", ["milliseconds", "a host's delay"])
def test_noisy_stamps_of_a_wandering_rate_are_smoothed(tmp_path, noise):
    times_s = PERIOD_S * wandering(6000)
    delays_s = np.random.default_rng(0).uniform(-0.004, 0.004, ROWS)
    stamps_s = times_s.round(3) if noise == "milliseconds" else times_s + delays_s
    recording, samples, indices = read(saved(tmp_path / "a.npz", stamps_s, tones(times_s)))
    turned = np.exp(-2j * np.pi * TONES_HZ[2] * indices / recording.rate_hz) * (
        samples[:, 2] - 9.81
    )
    assert abs(turned.mean()) == pytest.approx(0.5, rel=0.02)


def test_an_even_record_with_noisy_stamps_keeps_its_very_samples(tmp_path):
    stamps_s = PERIOD_S * (COUNT + np.random.default_rng(0).exponential(0.2, ROWS))
    samples = tones(PERIOD_S * COUNT)
    np.testing.assert_array_equal(read(saved(tmp_path / "a.npz", stamps_s, samples))[1], samples)


def test_a_wrong_stamp_or_a_missing_value_spoils_only_its_own_place(tmp_path):
    times_s = PERIOD_S * SAMPLERS["a loop that sleeps"](np.random.default_rng(3))
    samples, stamps_s = tones(times_s), times_s.copy()
    samples[5000, 0], stamps_s[[3000, 7000, 9000]] = np.nan, (1e6, 0, np.nan)
    recording, found, indices = read(saved(tmp_path / "a.npz", stamps_s, samples))
    assert indices[-1] == pytest.approx((times_s[-1] - times_s[0]) * recording.rate_hz, abs=1)
    assert 1 <= np.isnan(found).sum() <= 3
    known = ~np.isnan(found).any(axis=1)
    assert error(recording, found[known], indices[known], times_s[0]) < 0.01


def test_joined_files_are_brought_to_one_rate_by_their_times(tmp_path):
    joiner = Joiner()
    for period_s in (PERIOD_S, 1.004 * PERIOD_S):
        blocks = list(joiner.blocks(open_recording(saved(tmp_path / "a.npz", period_s * COUNT))))
    samples = np.concatenate([block.samples for block in blocks])
    assert blocks[0].rate_hz == 100
    turned = np.exp(-2j * np.pi * TONES_HZ[2] * np.arange(len(samples)) / 100) * (
        samples[:, 2] - 9.81
    )
    assert abs(turned.mean()) == pytest.approx(0.5, rel=0.01)


def modes_hz(path, true_hz):
    pipeline = Pipeline()
    results = [r for block in open_recording(path).blocks() for r in pipeline.process(block)]
    settled = [
        r for r in results + pipeline.finish() if isinstance(r, Modes) and r.kind == "settled"
    ]
    found = np.array([mode.frequency_hz for result in settled for mode in result.modes])
    return np.array([np.mean(found[np.abs(found / hz - 1) < 0.05]) for hz in true_hz])


def test_the_clean_records_modes_are_found(tmp_path):
    true_hz, fine, shifts = np.array([4.4, 9.0, 17.0]), 16, []
    ratio = np.fft.rfftfreq(2 * fine * ROWS, PERIOD_S / fine)[:, None] / true_hz
    for seed in range(3):
        rng = np.random.default_rng(seed)
        forces = rng.normal(size=(len(ratio), 3, 2)) @ [1, 1j]
        motion = np.fft.irfft(forces / (1 - ratio**2 + 0.02j * ratio), axis=0)
        motion = motion @ np.sin(np.outer([1, 2, 3], [0.6, 1.3, 2.0, 2.7]))

        def found(periods, motion=motion, rng=rng):
            rows = np.rint(fine * periods[periods < ROWS]).astype(int)
            samples = motion[rows] + 0.02 * motion.std() * rng.normal(size=(len(rows), 4))
            return modes_hz(saved(tmp_path / "a.npz", rows * PERIOD_S / fine, samples), true_hz)

        clean_hz = found(COUNT)
        names = ("2 of 25 lost", "a rate that wanders slowly", "a loop that sleeps")
        shifts.append([found(SAMPLERS[name](rng)) / clean_hz - 1 for name in names])
    assert np.abs(np.mean(shifts, axis=0)).max() < 0.005
