import numpy as np
import pytest

from modetrack import InputError
from modetrack_sources.simulated import ForcedStructure
from tracking.runs import (
    BRIDGE_HZ,
    assert_one_track_per_mode,
    assert_sane,
    bridge,
    track,
    tracked,
)


@pytest.mark.parametrize("pin", [{"order": 6}, {"order": 12}, {"window_s": 10}, {"ridge": 0.3}])
def test_a_sensible_pin_changes_the_estimates_and_still_finds_the_modes(pin):
    cases = tracked(lambda seed: bridge(seed).record(80), expert=pin)
    assert_one_track_per_mode(cases, error=0.01, since_s=50)
    run, record = cases[0]
    assert run.medians_hz() != track(record).medians_hz()


def test_a_pinned_level_sees_only_the_modes_below_its_own_nyquist_frequency():
    run = track(bridge().record(60), expert={"level": 1})
    assert sorted(run.medians_hz().values()) == pytest.approx(BRIDGE_HZ[:2], rel=0.01)
    assert run.spectra()[-1].frequency_hz.max() <= 12.5


def test_a_pinned_level_that_cannot_see_the_band_is_refused():
    with pytest.raises(InputError, match=r"below 6\.25 Hz, but the band starts at 7 Hz"):
        track(bridge().record(1), band_hz=(7, 20), expert={"level": 2})


def test_order_two_on_one_channel_has_room_for_one_pole():
    record = bridge(shapes=np.ones((3, 1))).record(50)
    assert len(track(record).tracks()) == 3
    assert len(track(record, expert={"order": 2, "level": 0}).tracks()) <= 1


def test_a_longer_window_gives_a_steadier_spectrum():
    def flicker(window_s):
        spectra = track(bridge().record(50), expert={"window_s": window_s, "level": 0}).spectra()
        return np.diff(np.log([spectrum.psd for spectrum in spectra[-8:]]), axis=0).std()

    assert flicker(30) < 0.7 * flicker(1)


def test_a_heavy_ridge_flattens_the_spectrum():
    def relief(ridge):
        run = track(bridge().record(30), expert={"ridge": ridge, "level": 0})
        return np.ptp(np.log(run.spectra()[-1].psd))

    assert relief(1e6) < 0.5 * relief(1)


@pytest.mark.parametrize(
    "pin",
    [
        {"order": 2},
        {"order": 32},
        {"window_s": 1e-9},
        {"window_s": 1e12},
        {"level": 20},
        {"ridge": 1e-300},
        {"ridge": 1e300},
        {"order": 32, "window_s": 0.01, "level": 0, "ridge": 1e-12},
    ],
    ids=str,
)
def test_any_legal_pin_gives_finite_results(pin):
    assert_sane(track(bridge(channels=2).record(12), expert=pin))
    assert_sane(track(ForcedStructure(channels=1).record(6), expert=pin))
