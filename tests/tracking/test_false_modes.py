from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import butter, lfilter

from support import seeds
from tracking.runs import (
    RATE_HZ,
    assert_one_track_per_mode,
    bridge,
    feed,
    steady_bridge,
    track,
    tracked,
)

COLOURS = {
    "white": ([1], [1]),
    "red": ([1], [1, -0.95]),
    "low-pass": butter(4, 0.3),
    "steep low-pass": butter(8, 0.6),
}


@pytest.mark.parametrize("channels", [1, 6])
@pytest.mark.parametrize("colour", COLOURS)
def test_noise_gives_no_track(colour, channels):
    runs = []
    for seed in seeds(6):
        white = np.random.default_rng(seed).standard_normal((2, 80 * RATE_HZ, channels))
        samples = lfilter(*COLOURS[colour], white[0], axis=0) + 0.01 * white[1]
        runs.append(feed([samples], rate_hz=RATE_HZ))
    # A steep filter has poles of its own at its edge, and now and then one passes for a mode.
    assert sum(bool(run.tracks()) for run in runs) <= len(runs) // 2 * ("low-pass" in colour)
    assert not any(run.events("tone") for run in runs)
    assert all(run.spectra() for run in runs)


@pytest.mark.parametrize(
    ("tone_hz", "start_s"),
    [
        pytest.param(lambda t: 9.7 + 0 * t, 0, id="steady"),
        pytest.param(lambda t: 9.7 + 0 * t, 40, id="switched on"),
        pytest.param(lambda t: 9.7 + 0.2 * np.sin(t / 6), 1, id="wandering"),
        pytest.param(lambda t: 9 + t / 60, 2, id="sweeping"),
    ],
)
def test_a_machine_tone_is_an_event_and_not_a_mode(tone_hz, start_s):
    def humming(seed):
        record = bridge(seed).record(90)
        tone = np.sin(2 * np.pi * np.cumsum(tone_hz(record.time_s)) / RATE_HZ)
        tone[: start_s * RATE_HZ] = 0
        return replace(
            record, samples=record.samples + np.outer(tone, [1, -0.4, 0.7, 0.9, -1, 0.3])
        )

    cases = tracked(humming, 8)
    assert_one_track_per_mode(cases, error=0.01, since_s=30)
    assert 1 <= np.median([len(run.events("tone")) for run, _ in cases]) <= 2
    for event in (event for run, _ in cases for event in run.events("tone")):
        assert float(event.detail.split()[0]) == pytest.approx(tone_hz(event.time_s), rel=0.03)


def test_a_lightly_damped_mode_is_not_a_tone():
    cases = tracked(lambda seed: bridge(seed, damping_ratio=0.002).record(100))
    assert not any(event.time_s > 60 for run, _ in cases for event in run.events("tone"))
    assert_one_track_per_mode(cases, error=0.003, since_s=60)


def test_rejected_poles_carry_a_reason_and_are_seldom_the_modes():
    record, run = steady_bridge()
    spectra = run.spectra() + track(bridge().record(40), expert={"order": 12}).spectra()
    rejected = [pole for spectrum in spectra for pole in spectrum.rejected]
    assert rejected
    assert all(len(pole.reason.split()) > 2 and pole.frequency_hz > 0 for pole in rejected)
    late = [spectrum for spectrum in run.spectra() if spectrum.time_s > 30]
    off = [np.abs(p.frequency_hz / record.frequency_hz[0] - 1) for s in late for p in s.rejected]
    assert sum(each.min() < 0.01 for each in off) < len(late) / 4
