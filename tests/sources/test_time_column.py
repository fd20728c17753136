"""Rates, jitter and gaps."""

import numpy as np
import pytest

from modetrack_sources import InputError
from modetrack_sources.files import text
from modetrack_sources.files.join import Joiner
from recordings import noise, read, write_csv

ROWS = 6000


@pytest.fixture(params=[text.PIECE_CHARS, 1500], ids=["whole", "in pieces"])
def timed(request, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "PIECE_CHARS", request.param)

    def read_with(times, name="time", **options):
        path = write_csv(tmp_path / "a.csv", noise(len(times)), times, f"{name},a,b", "%.9f")
        recording, _, indices = read(path, **options)
        return recording, indices

    return read_with


CLOCKS = {
    "exact": lambda t, rng, period: t,
    "10 % jitter": lambda t, rng, period: t + rng.normal(0, 0.1 * period, len(t)),
    "45 % jitter": lambda t, rng, period: t + rng.uniform(-0.45, 0.45, len(t)) * period,
    "whole milliseconds": lambda t, rng, period: np.round(t, 3),
    "whole hundredths": lambda t, rng, period: np.floor(t * 100) / 100,
    "read in bursts": lambda t, rng, period: t - 0.99 * period * (np.rint(t / period) % 40),
    "a few late stamps": lambda t, rng, period: t + 3 * period * (rng.random(len(t)) < 0.002),
}


@pytest.mark.parametrize("rate_hz", [256, 800, 2048])
@pytest.mark.parametrize("clock", CLOCKS)
def test_jitter_is_tolerated_and_a_jump_is_a_gap(timed, clock, rate_hz):
    kept = np.r_[0:2000, 2400:ROWS]
    recording, indices = timed(CLOCKS[clock](kept / rate_hz, np.random.default_rng(3), 1 / rate_hz))
    assert recording.rate_hz == pytest.approx(rate_hz, rel=5e-4)
    assert np.flatnonzero(np.diff(indices) != 1).tolist() == [1999]
    assert indices[-1] == pytest.approx(ROWS - 1, abs=0 if clock == "exact" else 4)


@pytest.mark.parametrize("seed", range(4))
def test_every_lost_row_is_counted_exactly(timed, seed):
    rng = np.random.default_rng(seed)
    kept = np.flatnonzero(rng.random(ROWS) > 0.003 * (seed + 1))
    kept[len(kept) // 2 :] += rng.integers(10**6)
    recording, indices = timed(1000 + kept / 500)
    assert recording.rate_hz == 500
    np.testing.assert_array_equal(indices, kept - kept[0])


@pytest.mark.parametrize("rate_hz", [256, 1024, 5000])
@pytest.mark.parametrize("decade_s", [100, 1000])
def test_times_that_run_out_of_digits_make_no_gaps(timed, rate_hz, decade_s):
    exact = decade_s + np.arange(-2000, ROWS - 2000) / rate_hz
    recording, indices = timed(
        np.where(exact < decade_s, exact, exact.round(3 if decade_s == 100 else 2))
    )
    assert (recording.rate_hz, indices[-1]) == (pytest.approx(rate_hz, rel=1e-4), ROWS - 1)


def test_stamps_in_whole_seconds_give_the_rate(timed):
    recording, indices = timed(1.7e9 + np.floor(0.3 + np.arange(ROWS) / 100))
    assert (recording.rate_hz, indices[-1]) == (100, ROWS - 1)


@pytest.mark.parametrize("stamp", [0, 1e6, np.nan])
def test_one_wrong_stamp_is_no_gap(timed, stamp):
    times = 50 + np.arange(ROWS) / 100
    times[3000] = stamp
    recording, indices = timed(times)
    assert (recording.rate_hz, indices[-1]) == (100, ROWS - 1)


def test_time_that_starts_again_is_a_reported_break(timed):
    recording, indices = timed(np.r_[0:3000, 0:3000] / 100)
    np.testing.assert_array_equal(indices, np.r_[0:3000, 3001:6001])
    assert "steps back" in recording.notes[-1] and "3,001" in recording.notes[-1]


@pytest.mark.parametrize("later_hz", [50, 200])
@pytest.mark.parametrize("share", [0.3, 0.5, 0.8])
def test_a_large_change_of_rate_is_refused(timed, later_hz, share):
    periods = np.where(np.arange(ROWS) < share * ROWS, 1 / 100, 1 / later_hz)
    with pytest.raises(InputError, match=r"changes its sample rate|too uneven"):
        timed(np.cumsum(periods))


def test_random_times_need_a_rate_from_the_user(timed):
    times = np.cumsum(np.random.default_rng(0).exponential(0.01, ROWS))
    with pytest.raises(InputError, match=r"too uneven.*--rate"):
        timed(times)
    recording, indices = timed(times, rate_hz=100)
    assert (recording.channels, indices[-1]) == (("a", "b"), ROWS - 1)


def test_a_counter_shows_gaps_and_may_wrap(timed):
    kept = np.r_[0:250, 260:ROWS]
    np.testing.assert_array_equal(timed(kept % 256, "seq", rate_hz=100)[1], kept)


@pytest.mark.parametrize(
    ("second_start_s", "pause"), [(1.7e9 + 5, 0), (1.7e9 + 7, 400), (1.7e9 - 60, 1), (0, 0)]
)
def test_joined_files_are_placed_by_their_clocks(tmp_path, second_start_s, pause):
    samples, times, joiner = noise(1000), np.arange(1000) / 200, Joiner()
    first = write_csv(tmp_path / "1.csv", samples, 1.7e9 + times)
    second = write_csv(
        tmp_path / "2.csv", samples[:, ::-1], second_start_s + times, "time,right,left"
    )
    blocks = [block for path in (first, second) for block in joiner.blocks(read(path)[0])]
    assert [block.index for block in blocks] == [0, 1000 + pause]
    np.testing.assert_array_equal(blocks[1].samples, samples)


def test_joined_files_whose_dates_have_two_readings_are_placed_by_the_nearer(tmp_path):
    joiner, firsts = Joiner(), []
    for day in (11, 12, 13):
        rows = (f"{day}/03/2024 10:00:{i / 100:05.2f},{i % 7}\n" for i in range(500))
        (tmp_path / "a.csv").write_text("time,a\n" + "".join(rows))
        firsts += [block.index for block in joiner.blocks(read(tmp_path / "a.csv")[0])]
    assert firsts == [0, 8_640_000, 17_280_000]
