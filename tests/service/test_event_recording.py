"""Raw samples are kept around an event, in bounded memory and within the cap."""

import tracemalloc

import numpy as np
import pytest

from modetrack import Block
from modetrack.conditioning.continuity import Stretch
from modetrack.service import recent, recording
from modetrack.service.recording import Recordings
from modetrack_sources.files import open_recording

RATE_HZ, BLOCK_S, EPOCH_S = 10.0, 10, 1.8e9


def play(recordings, seconds, events_s=(), *, streams=("deck",), lost_s=None, channels=2):
    """Each sample's value is its time."""
    names = tuple(f"a{n}" for n in range(channels))
    for time_s in range(0, seconds, BLOCK_S):
        start = round(time_s * RATE_HZ)
        times = (start + np.arange(BLOCK_S * RATE_HZ)) / RATE_HZ
        for stream in streams:
            if time_s in events_s:
                recordings.note_event(stream)
            if time_s != lost_s:
                block = Block(np.tile(times[:, None], channels), RATE_HZ, names)
                recordings.offer(stream, "count", Stretch(block, start, EPOCH_S))
        recordings.write()


def recorded(state, stream="deck"):
    """For each file, from when to when each of its stretches runs."""
    files = []
    for path in sorted(state.glob(f"recordings/{stream}/*.tdms")):
        opened = open_recording(path)
        times = np.concatenate([block.samples[:, 0] for block in opened.blocks()])
        assert opened.start_s == pytest.approx(EPOCH_S + times[0], abs=1e-3)
        runs = np.split(times, np.flatnonzero(~np.isclose(np.diff(times), 1 / RATE_HZ)) + 1)
        files.append([(run[0], round(run[-1])) for run in runs])
    return files


def disk_bytes(state):
    return sum(path.stat().st_size for path in state.rglob("*") if path.is_file())


@pytest.mark.parametrize("memory_bytes", [recent.MEMORY_BYTES, 10_000])
def test_each_event_gets_a_file_and_near_ones_share_it(tmp_path, monkeypatch, memory_bytes):
    monkeypatch.setattr(recent, "MEMORY_BYTES", memory_bytes)
    recordings = Recordings(tmp_path, max_bytes=10**9)
    play(recordings, 4000, [900, 1200, 3000], lost_s=3050)
    recordings.close()
    assert recorded(tmp_path) == [[(480, 1380)], [(2580, 3050), (3060, 3190)]]
    assert not list(tmp_path.glob("recent/*"))


def test_a_quiet_stream_writes_nothing(tmp_path):
    play(Recordings(tmp_path, max_bytes=10**9), 2000)
    assert not list(tmp_path.iterdir())


def test_many_streams_wait_on_the_disk_and_an_event_on_all_is_kept_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "MEMORY_BYTES", 200_000)
    monkeypatch.setattr(recording, "CATCH_UP_BYTES", 500_000)
    recordings, streams = Recordings(tmp_path, max_bytes=10**9), [f"s{n}" for n in range(10)]
    tracemalloc.start()
    play(recordings, 600, streams=streams, channels=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6 < 3e6 < disk_bytes(tmp_path)
    for stream in streams:
        recordings.note_event(stream)
    recordings.write()
    assert not recorded(tmp_path, streams[-1])
    recordings.write(everything=True)
    assert [recorded(tmp_path, stream) for stream in streams] == [[[(180, 600)]]] * len(streams)


def test_under_a_small_cap_the_newest_samples_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "MEMORY_BYTES", 0)
    recordings = Recordings(tmp_path, max_bytes=100_000)
    play(recordings, 3000, [900, 1800, 2700])
    assert disk_bytes(tmp_path) <= 100_000
    kept = [stretch for file in recorded(tmp_path) for stretch in file]
    assert any(first <= 2650 < last for first, last in kept)
    assert kept[-1][1] == 2880
