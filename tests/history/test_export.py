import csv
import os
import shutil
import subprocess
import time
from contextlib import closing

import pytest

from made_results import START_S, errors, modes
from modetrack.cli.exporting import parse_time
from modetrack.results import Event
from modetrack.service.history import History
from modetrack_sources.errors import InputError
from support import MODETRACK, in_namespace, modetrack


@pytest.fixture
def state(tmp_path):
    """A history that is still open for writing, as under a running daemon."""
    with closing(History(tmp_path / "state #1?", max_bytes=2_000_000)) as history:
        for second in range(10):
            time_s = START_S + second
            history.add("deck", [modes(time_s, 5.0 + second), errors(time_s, 0.25, "=tip")])
        history.add("../mast", [Event(START_S, START_S, "gap", '=1+1, "lost"')])
        history.commit()
        yield history, tmp_path / "state #1?"


def export(state, out, *flags, **options):
    return modetrack("export", "--state", state[1], "--out", out, *flags, **options)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_range_is_written_with_both_its_ends(state, tmp_path):
    # START_S is 09:00 UTC. A time with no zone is local.
    flags = "--stream", "deck", "--from", "2027-01-15 11:00:02", "--to", START_S + 4
    done = export(state, tmp_path, *flags, env=os.environ | {"TZ": "EET-2"})
    assert "3 track values, 3 errors and 0 events" in done.stdout
    found = [(float(r["time_s"]), r["frequency_hz"]) for r in rows(tmp_path / "tracks.csv")]
    assert found == [(START_S + 2, "7"), (START_S + 3, "8"), (START_S + 4, "9")]
    assert {(r["channel"], r["relative_error"]) for r in rows(tmp_path / "errors.csv")} == {
        ("'=tip", "0.25")
    }
    assert not (tmp_path / "track_means.csv").exists()


def test_amplitude_and_held_follow_the_other_columns(state, tmp_path):
    heard, held = modes(START_S, 5.0, amplitude=0.25), modes(START_S + 1, 5.0, held=True)
    state[0].add("mast", [heard, held])
    state[0].commit()
    export(state, tmp_path, "--stream", "mast", check=True)
    header, *lines = (tmp_path / "tracks.csv").read_text().splitlines()
    assert header.endswith(",compensated_hz,name,amplitude,held")
    assert [line.split(",")[-2:] for line in lines] == [["0.25", "0"], ["0", "1"]]


def test_each_stream_gets_a_folder_inside_out_and_nothing_is_overwritten_unasked(state, tmp_path):
    out = tmp_path / "out"
    assert export(state, out).returncode == 0
    (mast,) = set(out.iterdir()) - {out / "deck"}
    assert rows(mast / "events.csv")[0]["detail"] == '\'=1+1, "lost"'
    again = export(state, out, "--to", "2020-01-01")
    assert (again.returncode, len(rows(out / "deck" / "tracks.csv"))) == (2, 10)
    assert "--overwrite" in again.stderr
    emptied = export(state, out, "--to", "2020-01-01", "--overwrite")
    assert "The history runs from 2027-01-1" in emptied.stdout
    assert rows(out / "deck" / "tracks.csv") == []


@pytest.mark.parametrize("closed", [False, True])
def test_a_read_only_copy_is_exported_with_what_its_log_holds(state, tmp_path, closed):
    if closed:
        state[0].close()
    copy = shutil.copytree(state[1], tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    assert (copy / "history.sqlite-wal").exists() != closed
    mount = f'mount --bind {copy} {copy} && mount -o remount,bind,ro {copy} && exec "$@"'
    command = [MODETRACK, "export", "--state", copy, "--out", tmp_path / "out"]
    subprocess.run([*in_namespace("-rm", mount), *command], check=True)
    assert len(rows(tmp_path / "out/deck/tracks.csv")) == 10


def test_times_that_the_cap_has_trimmed_are_exported_as_means(state, tmp_path):
    for start in range(10, 30_010, 500):
        state[0].add("deck", [modes(START_S + i, 5.0) for i in range(start, start + 500)])
        state[0].commit()
    done = export(state, tmp_path, "--stream", "deck")
    means, singles = rows(tmp_path / "track_means.csv"), rows(tmp_path / "tracks.csv")
    assert "track_means.csv" in done.stdout
    assert (float(means[0]["first_s"]), means[0]["highest"]) in [(START_S, "9"), (START_S, "14")]
    assert float(means[-1]["last_s"]) >= float(singles[0]["time_s"]) - 1


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--stream", "dek"], "'deck'"),
        (["--from", "1d", "--to", "2d"], "Swap"),
        (["--state", "nowhere"], "no history in nowhere"),
    ],
)
def test_a_bad_request_names_the_cure(state, tmp_path, flags, told):
    done = export(state, tmp_path / "out", *flags, cwd=tmp_path)
    assert done.returncode == 2
    assert told in done.stderr
    assert not (tmp_path / "out").exists()


def test_times_are_read_as_people_write_them():
    assert parse_time("2027-01-15T10:00+01:00", "--from") == START_S
    assert parse_time("90 min ago", "--from") == pytest.approx(time.time() - 5400, abs=60)
    day_s = parse_time("2027-01-15", "--to", day_end=True) - parse_time("20270115", "--from")
    assert day_s == pytest.approx(86400)


@pytest.mark.parametrize("text", ["2027", "1800003600000", "3m", "15/01/2027", "nan", ""])
def test_an_ambiguous_time_is_refused(text):
    with pytest.raises(InputError, match=r"--from .* is not a time"):
        parse_time(text, "--from")
