"""Whatever happens to the load or the stream, a mode keeps its identity and reads true."""

from dataclasses import replace

import numpy as np
import pytest

from modetrack import Block, Pipeline
from modetrack.results import Modes
from modetrack_sources.simulated import ModalStructure
from support import seeds
from tracking.runs import (
    BRIDGE_HZ,
    RATE_HZ,
    WILD,
    assert_one_track_per_mode,
    assert_sane,
    bridge,
    feed,
    track,
    tracked,
)


def test_a_mode_that_appears_late_is_found():
    record = ModalStructure(BRIDGE_HZ[::2]).record(120)
    late = ModalStructure([7.3], shapes=bridge().shapes[2:], level=lambda t: t > 70, seed=1)
    run = track(record, record.samples + late.record(120).samples)
    assert sorted(run.medians_hz().values()) == pytest.approx(BRIDGE_HZ, rel=0.01)
    assert 70 < run.events("mode_found")[-1].time_s < 95


def test_modes_end_in_a_silence_and_return_under_their_old_identities():
    def interrupted(seed):
        record = bridge(seed).record(380)
        record.samples[2000:16_500] = np.random.default_rng(seed).normal(0, 0.05, (14_500, 6))
        return record

    cases = tracked(interrupted)
    assert_one_track_per_mode(cases, error=0.01, since_s=360)
    assert np.median([len(run.events("mode_lost")) for run, _ in cases]) >= 3
    assert np.median([len(run.tracks("live", 290, 330)) for run, _ in cases]) == 0


@pytest.mark.parametrize("gap_s", [5, 19, 40, 200])
def test_a_gap_gives_no_wild_value_and_no_new_identity(gap_s):
    cases = []
    for seed in seeds(5):
        record, resumed = bridge(seed).record(85 + gap_s), (40 + gap_s) * RATE_HZ
        before = Block(record.samples[: 40 * RATE_HZ], RATE_HZ, record.channels)
        run = feed([before, replace(before, samples=record.samples[resumed:], index=resumed)])
        assert [event.samples for event in run.events("gap")] == [gap_s * RATE_HZ]
        assert run.medians_hz("live", 40, 40 + gap_s) == {}
        cases.append((run, record))
    # The best possible estimate of 3.1 Hz from 25 s has a standard deviation of 0.55 %.
    assert_one_track_per_mode(cases, error=0.01, since_s=65 + gap_s)


@pytest.mark.parametrize("factor", [10, 0.1])
def test_a_tenfold_step_in_the_load_gives_no_wild_value_and_no_new_identity(factor):
    options = {"level": lambda t: factor ** (t > 50), "noise": 0.01}
    cases = tracked(lambda seed: bridge(seed, **options).record(90))
    assert_one_track_per_mode(cases, error=0.01, since_s=30)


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
    assert feed([block], second).medians_hz(since_s=25) == pytest.approx(before, rel=0.02)


def hammered(frequencies_hz, rate_hz, pause_s, noise, seed=0):
    """Three hits, the first after a tenth of a pause."""
    random, time_s = np.random.default_rng(seed), np.arange(pause_s * rate_hz) / rate_hz
    decays = np.exp(2 * np.pi * np.outer(time_s, frequencies_hz) * (1j - 0.015)).imag
    hits = [decays * random.uniform(0.5, 2, 3) @ bridge().shapes for _ in range(3)]
    samples = np.vstack([np.zeros((len(time_s) // 10, 6)), *hits])
    return samples + random.normal(0, noise, samples.shape)


@pytest.mark.parametrize(
    ("hz", "rate_hz", "pause_s", "noise", "step"),
    [
        pytest.param(BRIDGE_HZ, RATE_HZ, 15, 0.002, 1e-9, id="still ringing"),
        pytest.param(BRIDGE_HZ, RATE_HZ, 60, 0.002, 1e-9, id="noise between"),
        pytest.param((62, 146, 252), 1000, 3, 1e-4, 1e-3, id="the converter reads zero between"),
    ],
)
def test_every_hammer_hit_gives_the_same_identities(hz, rate_hz, pause_s, noise, step):
    heard, counts, off = [], [], []
    for seed in seeds(8):
        samples = np.round(hammered(hz, rate_hz, pause_s, noise, seed) / step)
        run = feed([samples], rate_hz=rate_hz)
        counts.append(len(run.tracks()))
        off.append(np.abs(run.values().hz[:, None] / hz - 1).min(axis=1).max())
        for hit_s in pause_s * np.arange(0.1, 3):
            found = np.array([*run.medians_hz(None, hit_s, hit_s + 25 / hz[0]).values(), 0])
            heard += list(np.abs(found[:, None] / hz - 1).min(axis=0) < 0.01)
    assert np.mean(heard) > 0.9
    assert np.median(counts) == 3
    assert np.median(off) < WILD


def test_a_long_run_of_zeros_gives_no_mode_and_does_not_delay_the_first():
    silent_s, signal = 200_000 / RATE_HZ, bridge().record(50).samples
    run = feed([np.zeros((200_000, 6)), signal], rate_hz=RATE_HZ)
    assert_sane(run)
    assert run.values().issued_s.min() > silent_s
    assert sorted(run.medians_hz().values()) == pytest.approx(BRIDGE_HZ, rel=0.01)
    assert len(run.tracks("live", until_s=silent_s + 30)) == 3


def test_a_mode_that_returns_is_not_settled_twice_for_the_same_time():
    run = feed([hammered(BRIDGE_HZ, RATE_HZ, 200, 0.002)], rate_hz=RATE_HZ, max_lag_s=320)
    assert len(run.events("mode_found")) > 3
    assert all((np.diff(values.time_s) > 0).all() for values in run.tracks("settled").values())


def test_a_restart_resumes_from_what_was_known():
    same, first_errors = [], []
    for seed in seeds(8):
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
