import math
import resource
import sqlite3
import threading
from contextlib import closing, contextmanager, nullcontext

import numpy as np
import pytest

from made_results import START_S, errors, modes, spectrum, trend
from modetrack.results import Event, Modes
from modetrack.service.history import History, HistoryReader, queries, schema, writer
from modetrack_sources.errors import InputError


@pytest.fixture
def history(tmp_path):
    with closing(History(tmp_path, max_bytes=10**9)) as opened:
        yield opened


@pytest.fixture
def past(tmp_path):
    return HistoryReader(tmp_path)


def store(history, results, stream="deck"):
    history.add(stream, results)
    history.commit()


def plotted(past, start_s, end_s):
    return past.timeline("deck", start_s, end_s).describe()


def times(past):
    return [result.time_s for result in past.results("deck")]


@contextmanager
def no_room_to_write():
    """The kernel refuses to write files, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_values_come_back_exactly_and_streams_stay_apart(history, past):
    odd = "'; DROP TABLE tracks; --\n é"
    track = modes(START_S + 1 / 3, math.pi, kind="live", compensated_hz=math.e, name=odd)
    error, event = errors(START_S, 1 / 7, odd), Event(START_S, START_S, "gap", odd, 2, odd, 2**40)
    store(history, [track, error, event], odd)
    store(history, [modes(START_S, 9.0)])
    found, *others = past.results(odd)
    assert others == [error, event]
    assert (found.kind, found.time_s, found.issued_s) == ("live", track.time_s, track.issued_s)
    (mode,) = found.modes
    assert (mode.frequency_hz, mode.compensated_hz, mode.name) == (math.pi, math.e, odd)
    assert past.timeline(odd, START_S, START_S + 1).events[0]["detail"] == odd
    assert past.streams() == [odd, "deck"]


@pytest.mark.parametrize("disk_fails", [False, True])
def test_a_record_sent_again_adds_only_the_rows_that_are_missing(history, past, disk_fails):
    def send(opening, seconds):
        history.begin_run("deck", opening)
        alarm = Event(START_S + 7, START_S + 7, "alarm", "", 1)
        store(history, [alarm, *(modes(START_S + second, 5.0) for second in seconds)])

    with no_room_to_write() if disk_fails else nullcontext():
        send((START_S, 1), range(20))
        send((START_S, 1), range(30))
    send((START_S, 1), range(40))
    assert sorted(times(past)) == [START_S + second for second in sorted([7, *range(40)])]
    with closing(sqlite3.connect(history._path)) as file:
        assert file.execute("SELECT sum(count) FROM tracks_60s").fetchone() == (40,)
    send((START_S, 2), range(40))  # another record, whose logger has the same wrong clock
    assert len(times(past)) == 82


def test_a_range_is_read_whole_across_pages_of_equal_times(history, past, monkeypatch):
    monkeypatch.setattr(queries, "PAGE_ROWS", 7)
    store(history, [modes(START_S + i, 1.0, 2.0, 3.0) for i in range(30)])
    found = [(r.time_s - START_S, r.modes[0].mode) for r in past.results("deck", START_S + 5)]
    assert found == [(i, mode) for i in range(5, 30) for mode in (1, 2, 3)]


@pytest.mark.parametrize("span_s", [100, 2000, 20_000, 200_000, 3_000_000])
@pytest.mark.parametrize("origin_s", [START_S, -54_000.0])
def test_every_rollup_holds_the_count_mean_and_extremes_in_any_order_of_arrival(
    history, past, span_s, origin_s
):
    random = np.random.default_rng(span_s)
    time_s, hz = origin_s + random.uniform(0, span_s, 3000), random.normal(5, 0.1, 3000)
    for part in np.array_split(np.c_[time_s, hz], 7):
        store(history, [made(t, f) for t, f in part.tolist() for made in (modes, errors)])
    timeline = past.timeline("deck", origin_s, origin_s + span_s)
    for rows in (timeline.settled, timeline.errors):
        assert 150 < len(rows) <= 1010
        assert rows[:, 1].sum() == 3000
        assert (np.diff(rows[:, 2]) > 0).all()
        for _, count, first_s, last_s, lowest, highest, mean, *_ in rows:
            inside = hz[(time_s > first_s - 2e-5) & (time_s < last_s + 2e-5)]
            expected = len(inside), inside.min(), inside.max(), inside.mean()
            assert (count, lowest, highest, mean) == pytest.approx(expected, rel=1e-12)


def test_live_values_are_plotted_only_after_each_modes_last_settled_one(history, past):
    store(history, [modes(START_S + i, 1.0, 2.0, kind="live") for i in range(10)])
    store(history, [modes(START_S + 3, 1.0, 2.0), modes(START_S + 7, 1.0)])
    first, second = plotted(past, START_S, START_S + 10)["tracks"]
    assert (first["live"]["first_s"][0], second["live"]["first_s"][0]) == (START_S + 7, START_S + 3)


def test_values_that_are_not_finite_are_plotted_as_missing(history, past):
    store(history, [errors(START_S, math.inf), errors(START_S + 9, math.nan)])
    store(history, [errors(START_S + 20, 0.5), Event(START_S, START_S, "gap", "", samples=2**64)])
    for span_s in (30, 1000):
        (series,) = plotted(past, START_S, START_S + span_s)["errors"]
        assert series["relative_error"] == [None, None, 0.5]


def test_spectra_of_different_ranges_keep_their_peaks_on_one_axis(history, past):
    store(history, [spectrum(START_S, 5.0, low_hz=3), spectrum(START_S + 240, 8.0, low_hz=0.5)])
    for span_s in (300, 20_000):
        spectrogram = plotted(past, START_S, START_S + span_s)["spectrogram"]
        levels = np.array(spectrogram["psd_db"], dtype=float)
        peaks = np.array(spectrogram["frequency_hz"])[np.nanargmax(levels, axis=1)]
        assert peaks == pytest.approx([5, 8], rel=0.025)
        assert np.isnan(levels[:, 0]).tolist() == [True, False]


def test_a_flood_of_gaps_does_not_hide_an_alarm(history, past):
    kinds = ["alarm"] + ["gap"] * 1000
    store(history, [Event(START_S + i, START_S + i, kind, "") for i, kind in enumerate(kinds)])
    shown = plotted(past, START_S, START_S + 2000)
    assert shown["events"][0]["kind"] == "alarm"
    assert len(shown["events"]) + shown["events_omitted"] == 1001


def test_a_name_taken_out_of_the_settings_goes_after_a_restart(tmp_path, past):
    for name in ("torsion", None):
        with closing(History(tmp_path, max_bytes=10**8)) as history:
            store(history, [modes(START_S, 5.0, kind="live", name=name)])
        assert plotted(past, START_S, START_S + 1)["tracks"][0]["name"] == name


def test_the_cap_holds_and_trimmed_times_are_still_plotted_from_rollups(tmp_path, past):
    cap = 3_000_000
    with closing(History(tmp_path, max_bytes=cap)) as history:
        store(history, [Event(START_S, START_S, "alarm", "early"), first := trend(START_S, 5.0)])
        for start in range(0, 40_000, 200):
            store(history, [modes(START_S + i, 5.0, 9.0) for i in range(start, start + 200)])
            assert history.size_bytes <= cap
        assert history.size_bytes > 0.6 * cap
    kept = [result.time_s for result in past.results("deck") if isinstance(result, Modes)]
    assert START_S + 20_000 < kept[0] < kept[-1] == START_S + 39_999
    assert past.extent("deck") == (START_S, START_S + 39_999)
    early = plotted(past, START_S, START_S + 599)
    assert sum(early["tracks"][0]["settled"]["count"]) == 600
    assert [event["detail"] for event in early["events"]] == ["early"]
    assert first in past.results("deck")
    means = list(past.means(schema.TRACKS, "deck", -math.inf, math.inf))
    assert means[0][2] == START_S
    assert means[-1][3] >= kept[0] - 1
    assert 80_000 <= sum(row[1] for row in means) + len(kept) < 80_200


def test_a_long_trend_is_thinned_for_the_plot_and_keeps_its_newest_stretch(history, past):
    store(history, [trend(START_S + 3600 * hour, 5.0) for hour in range(9000)])
    shown = past.trend("deck", 0, math.inf)
    assert (shown["stretches"], shown["time_s"][-1]) == (9000, START_S + 3600 * 8999)
    assert len(shown["time_s"]) == pytest.approx(3000, abs=10)
    assert max(np.diff(shown["time_s"])) <= 5 * 3600


def test_a_few_rows_from_a_clock_at_1970_hide_nothing_older(tmp_path, past):
    with closing(History(tmp_path, max_bytes=2_000_000)) as history:
        for start in range(0, 40_000, 500):
            store(history, [modes(START_S + i, 5.0) for i in range(start, start + 500)])
        store(history, [modes(float(i), 5.0) for i in range(10)])
    assert times(past)[10] > START_S + 20_000  # the early single values are gone
    assert sum(plotted(past, START_S, START_S + 599)["tracks"][0]["settled"]["count"]) == 600
    means = sum(row[1] for row in past.means(schema.TRACKS, "deck", -math.inf, math.inf))
    assert 40_010 <= means + len(times(past)) < 40_100
    assert past.around("deck", 100, 200) == [9, START_S]


def test_alarms_outlast_a_flood_of_events_and_even_of_another_streams_alarms(tmp_path, past):
    ours = [Event(START_S, START_S, kind, "", 1) for kind in ("alarm", "alarm_cleared", "alarm")]
    with closing(History(tmp_path, max_bytes=2_000_000)) as history:
        store(history, ours)
        for kind in ["gap", "alarm"] * 30:
            store(history, [Event(START_S, START_S, kind, "x" * 80)] * 1000, "noisy")
            assert history.size_bytes <= 2_000_000
    assert list(past.results("deck", START_S)) == ours
    assert past.lasting_events("deck") == ours[2:]
    assert 1000 < len(list(past.results("noisy"))) < 20_000


def test_alarms_outlast_a_flood_of_events_while_the_disk_is_full(history, past, monkeypatch):
    monkeypatch.setattr(writer, "HELD_ROWS", 2)
    with no_room_to_write():
        store(history, [Event(0, 0, kind, "") for kind in ["gap", "alarm", *["late"] * 5]])
    history.commit()
    assert [event.kind for event in past.results("deck")] == ["alarm", "late", "late"]
    assert history.dropped_rows == 4


def test_a_lowered_cap_shrinks_the_file(tmp_path, history):
    store(history, [modes(START_S + i / 50, 5.0, 9.0) for i in range(40_000)])
    history.close()
    assert history.size_bytes > 5_000_000
    with closing(History(tmp_path, max_bytes=2_000_000)) as smaller:
        for i in range(20):
            store(smaller, [modes(START_S + 1000 + i, 5.0)])
        assert smaller.size_bytes <= 2_000_000


def test_a_full_disk_stops_writing_which_resumes_with_the_held_rows(history, past, monkeypatch):
    monkeypatch.setattr(writer, "HELD_ROWS", 5)
    store(history, [modes(0.0, 5.0)])
    with no_room_to_write():
        for i in range(1, 9):
            store(history, [modes(float(i), 5.0)])
            store(history, [errors(0.0, 0.1)] * (i == 1), "new")
        during = history.healthy, times(past)
    assert during == (False, [0])
    history.commit()
    assert (history.healthy, history.dropped_rows) == (True, 3)
    assert times(past) == [0, 4, 5, 6, 7, 8]
    assert list(past.results("new")) == [errors(0.0, 0.1)]


def test_a_history_that_starts_on_a_full_disk_is_made_later(tmp_path, past):
    with no_room_to_write():
        history = History(tmp_path, max_bytes=10**8)
    assert "not being written" in history.problem
    store(history, [modes(1.0, 5.0)])
    history.close()
    assert times(past) == [1]


def test_another_programs_lock_only_delays_writing(history, past):
    with closing(sqlite3.connect(past.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        store(history, [modes(1.0, 5.0)])
        assert "locked" in history.problem
    history.commit()
    assert times(past) == [1]


def test_a_history_deleted_to_make_room_starts_again(history, past, tmp_path):
    store(history, [modes(1.0, 5.0)])
    for path in tmp_path.iterdir():
        path.unlink()
    store(history, [modes(2.0, 5.0)])
    assert times(past) == [2]


def test_a_damaged_file_is_kept_and_a_new_one_started(tmp_path, past):
    past.path.write_bytes(b"not a database" * 1000)
    with pytest.raises(OSError, match="cannot be read"):
        past.streams()
    with closing(History(tmp_path, max_bytes=10**8)) as history:
        store(history, [modes(1.0, 5.0)])
    assert times(past) == [1]
    assert (tmp_path / "damaged-1-history.sqlite").read_bytes() == b"not a database" * 1000


def test_no_damaged_file_replaces_an_earlier_one(tmp_path, past):
    for content in (b"first", b"second", b"third"):
        past.path.write_bytes(content * 1000)
        History(tmp_path, max_bytes=10**8).close()
        if content == b"second":
            (tmp_path / "damaged-1-history.sqlite").unlink()
    kept = sorted(tmp_path.glob("damaged-*.sqlite"))
    assert [path.read_bytes() for path in kept] == [b"second" * 1000, b"third" * 1000]


def test_a_later_releases_file_is_refused_and_left_alone(tmp_path, past):
    with closing(sqlite3.connect(past.path)) as connection:
        connection.execute(f"PRAGMA user_version = {schema.VERSION + 1}")
    before = past.path.read_bytes()
    for opening in (past.streams, lambda: History(tmp_path, max_bytes=10**8)):
        with pytest.raises(InputError, match="Upgrade modetrack"):
            opening()
    assert past.path.read_bytes() == before


def test_nothing_is_lost_when_one_thread_adds_while_another_commits(history, past):
    adder = threading.Thread(
        target=lambda: [history.add("deck", [modes(float(i), 5.0)]) for i in range(20_000)]
    )
    adder.start()
    while adder.is_alive():
        history.commit()
    history.commit()
    assert times(past) == list(range(20_000))
