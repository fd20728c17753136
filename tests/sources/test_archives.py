"""Many short dated files: through `replay`, and through `send` and a daemon."""

import csv
import json
import os
import signal
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from daemon_process import Daemon, wait_for
from modetrack import Block, Pipeline
from modetrack.cli.exporting import export_stream
from modetrack.cli.folder import Outbox
from modetrack.replay.feeding import Feed, Job
from modetrack.replay.record import replay_job
from modetrack.replay.spreading import Spread
from modetrack.replay.summary import Summary
from modetrack.results import Event, Modes, Trend
from modetrack.service.history import HistoryReader
from modetrack.settings import StreamSettings
from modetrack_sources.files.listing import date_in_name, listed
from support import MODETRACK, modetrack
from weathered import FIRST_S, record

HZ, RATE_HZ, ROWS = np.array([2.2, 4.1, 7.4, 7.9]), 25, 3000
SHAPES = np.sin(np.pi * np.outer([0.14, 0.38, 0.6, 0.81], [1, 2, 3, 4]))
STEP_S, COUNT = 4 * 3600, 12


def true_hz(number):
    """A frost comes and goes, and moves the close pair by more than their distance."""
    return HZ * (1.08 if 5 <= number < 8 else 1)


def samples(number):
    return record(np.random.default_rng(number), true_hz(number), 0.01, SHAPES, RATE_HZ, ROWS)


def write(folder, number):
    """The names do not sort by date."""
    date = datetime.fromtimestamp(FIRST_S + number * STEP_S, UTC)
    path = folder / f"{'ba'[number % 2]}_{date:%Y-%m-%d_%H%M}.npz"
    np.savez(path, deck=samples(number), fs=RATE_HZ)
    os.utime(path, (FIRST_S + number, FIRST_S + number))
    return path


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_right(trend, count, first_s):
    assert len(trend) == len(HZ) * count
    for row in trend:
        number, into_s = divmod(float(row["time_s"]) - first_s, STEP_S)
        assert 0 < into_s < ROWS / RATE_HZ
        true = true_hz(number)[int(row["mode"]) - 1]
        assert float(row["frequency_hz"]) == pytest.approx(true, rel=0.015)
        assert row["date"][:13] == row["file"][2:15].replace("_", "T")


def weather_file(path):
    hours = np.r_[np.arange(-2, 50) + 0.25, 1.4, 2.5, 9.5, 10.75]  # some more, out of turn
    dates = (datetime.fromtimestamp(FIRST_S + 3600 * hour, UTC) for hour in hours)
    lines = [f"{date:%Y-%m-%d %H:%M:%S},{hour}" for date, hour in zip(dates, hours, strict=True)]
    path.write_text("\n".join(["time,=wind", *lines]))
    return path


def test_a_folder_gives_one_dated_row_for_each_mode_and_file_in_whatever_order_done(tmp_path):
    (folder := tmp_path / "deck").mkdir()
    paths = [write(folder, number) for number in range(COUNT)]
    (folder / "cut.npz").write_bytes(paths[0].read_bytes()[:999])
    (folder / f"copy of {paths[3].name}").write_bytes(paths[3].read_bytes())
    flags = "--join", "--baseline", "1d", "--context-file", weather_file(folder / "weather.csv")
    done = modetrack("replay", folder, *flags, "--out", folder / "out")
    assert done.returncode == 2 and "cut.npz" in done.stderr
    trend, events = rows(folder / "out/trend.csv"), rows(folder / "out/events.csv")
    assert_right(trend, COUNT, 0)
    read_h = [float(row["'=wind"]) - float(row["time_s"]) // 3600 for row in trend]
    assert read_h == pytest.approx([-0.75] * len(trend))
    bad = [event["detail"] for event in events if event["kind"] == "bad_file"]
    assert len(bad) == 2 and "of the same time" in bad[0] and "cut.npz" in bad[1]
    dates = [event["date"][:13] for event in events if event["kind"] == "bad_file"]
    assert dates[0] == paths[3].name[2:15].replace("_", "T")
    assert len(rows(folder / "out/modes.csv")) == len(HZ)

    files, settings = tuple(listed([folder / "*.npz"])), StreamSettings(baseline_s="1d")
    job = Job("deck", files, tmp_path / "backwards", settings, None, None, (), flags[-1])
    replay_job(job, spread=lambda work, batches: Spread()(work, batches[::-1]))
    for name in ("trend.csv", "events.csv", "modes.csv"):
        assert rows(job.folder / name) == rows(folder / "out" / name)


def test_a_file_that_cannot_be_read_is_dated_by_its_name_or_its_neighbours(tmp_path):
    files = [write(tmp_path, number) for number in range(5)]
    files[1].write_bytes(b"")
    files[3] = tmp_path / "gone.npz"
    replay_job(Job("deck", tuple(files), tmp_path / "out", StreamSettings(bursts=True), None, None))
    events = rows(tmp_path / "out/events.csv")
    assert [float(e["time_s"]) for e in events if e["kind"] == "bad_file"] == [STEP_S, 3 * STEP_S]


def write_columns(path, names, values):
    table = np.column_stack([np.arange(ROWS) / RATE_HZ, values])
    np.savetxt(path, table, "%.6g", ",", header=",".join(["time", *names]), comments="")


def dated(number):
    return f"{datetime.fromtimestamp(FIRST_S + number * STEP_S, UTC):%Y-%m-%d_%H%M}"


def replayed(folder, out):
    return replay_job(Job("deck", tuple(listed([folder])), out, StreamSettings(), None, None))


def test_a_file_for_each_channel_and_hour_is_an_archive(tmp_path):
    (folder := tmp_path / "deck").mkdir()
    for number in range(8):
        for name, values in zip("abcd", samples(number).T, strict=True):
            write_columns(folder / f"{name}_{dated(number)}.csv", [name], values)
    (folder / f"c_{dated(2)}.csv").write_text("")
    (folder / f"0_{dated(4)}.csv").write_bytes((folder / f"d_{dated(4)}.csv").read_bytes())
    summary = replayed(folder, tmp_path / "out")
    assert_right(rows(tmp_path / "out/trend.csv"), 8, 0)
    assert summary.table.channels == tuple("abcd")
    empty, copy = summary.problems
    assert f"c_{dated(2)}" in empty and "of the same time" in copy


def test_a_renamed_channel_is_named_with_its_files(tmp_path):
    (folder := tmp_path / "deck").mkdir()
    for number in range(8):
        names = ["a", "b", "c", "old" if number < 5 else "new"]
        write_columns(folder / f"a_{dated(number)}.csv", names, samples(number))
    notices = replayed(folder, tmp_path / "out").notices
    (text,) = (notice.text for notice in notices if notice.title == "Other channels")
    assert f"3 files from a_{dated(5)}.csv to a_{dated(7)}.csv: old missing; new not used" in text


def test_an_archives_evidence_has_the_tone_that_was_rejected(tmp_path):
    tone = np.sin(2 * np.pi * 5.7 * np.arange(ROWS) / RATE_HZ)[:, None]
    for number in range(3):
        values = samples(number)
        np.savez(tmp_path / f"a_{dated(number)}.npz", deck=values + values.std() * tone, fs=RATE_HZ)
    job = Job("deck", tuple(listed([tmp_path])), tmp_path, StreamSettings(bursts=True), None, None)
    feed = Feed(job, pipeline := Pipeline(job.settings), Summary("deck"), lambda _: None)
    list(feed.results(Spread(), tmp_path))
    sharpest, *_ = feed.rejections.describe(pipeline.table())
    assert (sharpest["frequency_hz"], sharpest["share"]) == (pytest.approx(5.7, rel=0.01), 1)


def test_a_followed_folder_is_sent_once_through_restarts_of_both_sides(tmp_path):
    (folder := tmp_path / "deck").mkdir()
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path / "sender")}
    first, *_ = [write(folder, number) for number in range(4)]
    with Daemon(tmp_path, '[streams.deck]\ncontext_stream = "weather"') as daemon:
        command = [MODETRACK, "send", folder, "--to", daemon.listen]

        def stretches():
            return json.loads(daemon.get("/api/trend?stream=deck")[1])["stretches"]

        weather = modetrack("send", weather_file(tmp_path / "weather.csv"), "--to", daemon.listen)
        assert weather.returncode == 0, weather.stderr
        subprocess.run(command, env=env, check=True, capture_output=True)
        assert stretches() == 4
        daemon.kill()
        write(folder, 4)
        (folder / "old").mkdir()
        first.rename(folder / "old" / first.name)
        with subprocess.Popen([*command, "--follow"], env=env, stdout=subprocess.PIPE) as sender:
            try:
                daemon.start()
                write(folder, 5)
                wait_for(lambda: stretches() == 6)
            finally:
                sender.send_signal(signal.SIGTERM)
            assert first.name not in sender.stdout.read().decode()
        assert daemon.metric("modetrack_samples_total", stream="deck") == 2 * ROWS
        table = wait_for(lambda: json.loads(daemon.get("/api/latest?stream=deck")[1])["table"])
        assert table["span_s"] is None and min(mode["seen"] for mode in table["modes"]) > 0.4
    export_stream(HistoryReader(daemon.state), "deck", 0, np.inf, tmp_path / "out")
    assert_right(trend := rows(tmp_path / "out/trend.csv"), 6, FIRST_S)
    assert [float(trend[n]["'=wind"]) for n in (4, -1)] == [3.25, 19.25]


def test_a_file_is_due_only_once_it_has_stopped_growing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    outbox = Outbox([tmp_path], "somewhere", "deck")
    old, growing = write(tmp_path, 0), tmp_path / "a_2027-01-01_0000.csv"
    growing.write_text("1\n")
    assert outbox.due(None, wait=True) == []
    ((path, state),) = outbox.due(None, wait=True)
    assert path == old
    outbox.mark_sent(old, state, FIRST_S)
    later_s = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: later_s)
    for _ in range(3):
        later_s += 100
        growing.write_text(growing.read_text() * 2)
        assert outbox.due(None, wait=True) == []
    later_s += 130
    assert [path for path, _ in outbox.due(None, wait=True)] == [growing]


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("deck_2027-03-01_0800.csv", "2027-03-01T08:00"),
        ("20270301T080910Z.tdms", "2027-03-01T08:09:10"),
        ("s12_20270301080910.mat", "2027-03-01T08:09:10"),
        ("2027.03.01 08h09m10.txt", "2027-03-01T08:09:10"),
        ("2027-03-01T08-00-00+0200.csv", "2027-03-01T06:00"),
        ("site/2027/03/01/0800.csv", "2027-03-01T08:00"),
        ("log_1803888000.npz", "2027-03-01T08:00"),
        ("2027-03-01.wav", "2027-03-01"),
        ("2027-03-01/run.csv", None),
        ("01-03-2027.csv", None),
        ("20271399.csv", None),
        ("run_0042.csv", None),
    ],
)
def test_a_name_gives_a_date_only_if_it_is_plain(name, date):
    date_s = date and datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()
    assert date_in_name(Path(name)) == date_s


def test_a_folder_is_listed_by_number_without_what_lies_beside_the_records(tmp_path):
    for name in ("r10.csv", "r9.csv", "r9.tdms_index", ".hidden", "later/r1.csv", "r[1].csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    names = ["r1.csv", "r9.csv", "r10.csv", "r[1].csv"]
    assert [path.name for path in listed([tmp_path])] == names
    assert [path.name for path in listed([tmp_path / "r[1].csv"])] == ["r[1].csv"]


def blocks(size, **fields):
    for number in range(9):
        burst = samples(number)
        for first in range(0, ROWS, size):
            index = number * STEP_S * RATE_HZ + first
            yield Block(burst[first : first + size], RATE_HZ, tuple("abcd"), index, **fields)


def piped(blocks):
    pipeline = Pipeline()
    return [result for block in blocks for result in pipeline.process(block)] + pipeline.finish()


def test_bursts_give_the_same_trend_however_they_are_cut():
    whole, cut = (
        [r for r in piped(blocks(size, file="f")) if isinstance(r, Trend)] for size in (ROWS, 173)
    )
    assert len(whole) == 9 and cut == whole


def test_files_whose_fitted_rates_differ_or_that_lack_a_channel_are_one_archive():
    def file(n):
        fields = {"run": str(n), "time_s": FIRST_S + n * STEP_S, "file": str(n)}
        names = tuple("abc" if n == 3 else "abcd")
        return Block(samples(n)[:, : len(names)], RATE_HZ * (1 + 1e-5 * n), names, **fields)

    results = piped(map(file, range(4)))
    kinds = sorted(r.kind for r in results if isinstance(r, Event))
    assert kinds == ["channels_changed", *["mode_found"] * len(HZ), "sensor_fault"]
    times_s = [r.time_s - FIRST_S for r in results if isinstance(r, Trend)]
    assert times_s == pytest.approx(60 + STEP_S * np.arange(4), abs=0.1)


def test_a_mode_that_leaps_keeps_its_identity_though_one_sensor_shows_no_shape():
    def file(number):
        hz = np.array([2.2 * (0.85 if number >= 11 else 1), 4.1, 7.4])
        burst = record(np.random.default_rng(number), hz, 0.005, np.ones((1, 3)), RATE_HZ, ROWS)
        return Block(burst, RATE_HZ, ("a",), number * STEP_S * RATE_HZ, file=str(number))

    trend = [result for result in piped(map(file, range(15))) if isinstance(result, Trend)]
    last = {mode.mode: mode.frequency_hz for mode in trend[-1].modes}
    assert last == pytest.approx({1: 1.87, 2: 4.1, 3: 7.4}, rel=0.015)


def test_a_logger_that_records_in_bursts_is_recognised_by_its_pauses():
    results = piped(blocks(ROWS))
    trend = [result for result in results if isinstance(result, Trend)]
    assert [round(each.time_s // STEP_S) for each in trend] == list(range(9))
    assert len({frozenset(mode.mode for mode in each.modes) for each in trend[3:]}) == 1
    assert sum(isinstance(r, Modes) and r.time_s > 3 * STEP_S for r in results) == 2 * 6
    assert not [r for r in results if isinstance(r, Event) and r.kind == "alarm"]
