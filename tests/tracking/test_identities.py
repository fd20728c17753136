"""Whatever happens to the load or the stream, a mode keeps its identity and reads true."""

from dataclasses import replace

import numpy as np
import pytest

from modetrack import Block, Pipeline
from modetrack.results import Modes
from modetrack_sources.simulated import ModalStructure
from tracking.runs import (
    BRIDGE_HZ,
    RATE_HZ,
    assert_one_track_per_mode,
    assert_sane,
    bridge,
    feed,
    track,
)


def test_a_mode_that_appears_late_is_found():
    record = ModalStructure(BRIDGE_HZ[::2]).record(120)
    late = ModalStructure([7.3], shapes=bridge().shapes[2:], level=lambda t: t > 70, seed=1)
    run = track(record, record.samples + late.record(120).samples)
    assert sorted(run.medians_hz().values()) == pytest.approx(BRIDGE_HZ, rel=0.01)
    assert 70 < run.events("mode_found")[-1].time_s < 95


@pytest.mark.parametrize("seed", range(2))
def test_modes_end_in_a_silence_and_return_under_their_old_identities(seed):
    record = bridge(seed).record(380)
    record.samples[2000:16_500] = np.random.default_rng(seed).normal(0, 0.05, (14_500, 6))
    run = track(record)
    assert_one_track_per_mode(run, record, error=0.02, since_s=360)
    assert len(run.events("mode_lost")) >= 3
    assert run.medians_hz("live", 290, 330) == {}


@pytest.mark.parametrize(("seed", "gap_s"), list(enumerate([5, 9, 19, 40, 200])))
def test_a_gap_gives_no_wild_value_and_no_new_identity(seed, gap_s):
    record, resumed = bridge(seed).record(85 + gap_s), (40 + gap_s) * RATE_HZ
    before = Block(record.samples[: 40 * RATE_HZ], RATE_HZ, record.channels)
    run = feed([before, replace(before, samples=record.samples[resumed:], index=resumed)])
    assert [event.samples for event in run.events("gap")] == [gap_s * RATE_HZ]
    # The best possible estimate of 3.1 Hz from 25 s has a standard deviation of 0.55 %.
    assert_one_track_per_mode(run, record, error=0.02, since_s=65 + gap_s)
    assert run.medians_hz("live", 40, 40 + gap_s) == {}


@pytest.mark.parametrize(("seed", "factor"), list(enumerate([10, 10, 0.1])))
def test_a_tenfold_step_in_the_load_gives_no_wild_value_and_no_new_identity(factor, seed):
    record = bridge(seed, level=lambda t: factor ** (t > 50), noise=0.01).record(90)
    assert_one_track_per_mode(track(record), record, error=0.01, since_s=30)


@pytest.mark.parametrize("order", [slice(None), slice(None, 0, -1)], ids=["same", "rewired"])
def test_identities_outlast_a_restart(order, tmp_path):
    first, second = Pipeline(), Pipeline()
    before = feed(bridge().blocks(500, 40), first).medians_hz()
    np.savez(tmp_path / "saved.npz", **first.checkpoint())
    with np.load(tmp_path / "saved.npz") as saved:
        second.restore(dict(saved))
    # Without its first-found mode, a pipeline that merely counted again would be caught out.
    del before[min(before)]
    kept = [np.abs(np.subtract(BRIDGE_HZ, hz)).argmin() for hz in before.values()]
    block = ModalStructure(np.take(BRIDGE_HZ, kept), shapes=bridge().shapes[kept]).read(2000)
    block = Block(block.samples[:, order], RATE_HZ, block.channels[order], run="second")
    assert len(before) == 2
    assert feed([block], second).medians_hz(since_s=25) == pytest.approx(before, rel=0.04)


def hammered(frequencies_hz, rate_hz, pause_s, noise):
    """Three hits, the first after a tenth of a pause."""
    random, time_s = np.random.default_rng(pause_s), np.arange(pause_s * rate_hz) / rate_hz
    decays = np.exp(2 * np.pi * np.outer(time_s, frequencies_hz) * (1j - 0.015)).imag
    hits = [decays * random.uniform(0.5, 2, 3) @ bridge().shapes for _ in range(3)]
    samples = np.vstack([np.zeros((len(time_s) // 10, 6)), *hits])
    return samples + random.normal(0, noise, samples.shape)


def test_hammer_hits_are_all_heard_when_the_converter_reads_zero_between_them():
    frequencies_hz = 62, 146, 252
    run = feed([np.round(1000 * hammered(frequencies_hz, 1000, 3, 1e-4))], rate_hz=1000)
    assert len(run.tracks()) == 3
    for hit_s in (0.3, 3.3, 6.3):
        found_hz = sorted(run.medians_hz(None, hit_s, hit_s + 0.5).values())
        assert found_hz == pytest.approx(frequencies_hz, rel=0.01), hit_s


@pytest.mark.parametrize("pause_s", [15, 60])
def test_every_hammer_hit_gives_the_same_identities(pause_s):
    run = feed([hammered(BRIDGE_HZ, RATE_HZ, pause_s, 0.002)], rate_hz=RATE_HZ)
    overall = run.medians_hz()
    assert sorted(overall.values()) == pytest.approx(BRIDGE_HZ, rel=0.01)
    for hit_s in pause_s * np.arange(0.1, 3):
        assert run.medians_hz(None, hit_s, hit_s + 8) == pytest.approx(overall, rel=0.01), hit_s
    for mode, values in run.tracks().items():
        assert np.abs(values.hz / overall[mode] - 1).max() < 0.1


def test_a_long_run_of_zeros_gives_no_mode_and_does_not_delay_the_first():
    silent_s, signal = 200_000 / RATE_HZ, bridge().record(50).samples
    run = feed([np.zeros((200_000, 6)), signal], rate_hz=RATE_HZ)
    assert_sane(run)
    assert run.values().issued_s.min() > silent_s
    assert sorted(run.medians_hz().values()) == pytest.approx(BRIDGE_HZ, rel=0.01)
    assert len(run.tracks("live", until_s=silent_s + 30)) == 3


def test_a_mode_that_returns_is_not_settled_twice_for_the_same_time():
    run = feed([hammered(BRIDGE_HZ, RATE_HZ, 25, 0.002)], rate_hz=RATE_HZ, max_lag_s=40)
    assert len(run.events("mode_found")) > 3
    assert all((np.diff(values.time_s) > 0).all() for values in run.tracks("settled").values())


def test_a_restart_resumes_from_what_was_known():
    same, first_errors = [], []
    for seed in range(8):
        structure = ModalStructure([1.8, 4.4], channels=3, rate_hz=20, seed=seed)
        first, second = Pipeline(rate_hz=20), Pipeline(rate_hz=20)
        before = feed([structure.record(300).samples], first).medians_hz(since_s=200)
        second.restore({k: v for k, v in first.checkpoint().items() if "continuity" not in k})
        after = feed([structure.record(60).samples], second).tracks("live")
        same.append(after.keys() == before.keys())
        first_errors += [abs(v.hz[0] / before[m] - 1) for m, v in after.items() if m in before]
    assert all(same)
    assert np.median(first_errors) < 0.005  # from 20 cycles alone, the bound is 1.1 %


def test_a_mode_that_is_not_heard_is_marked_as_held():
    record = bridge(level=lambda t: 1.0 * (t < 60), noise=0.1).record(110)
    live = [modes for modes in track(record).of(Modes) if modes.kind == "live"]
    held = [(modes.time_s, mode.held) for modes in live for mode in modes.modes]
    assert np.mean([flag for time_s, flag in held if 20 < time_s < 60]) < 0.1
    assert np.mean([flag for time_s, flag in held if time_s > 85]) > 0.7
