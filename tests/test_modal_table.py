"""The modal table of a pipeline, and how often the daemon works it out."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from made_results import table_mode
from modetrack import InputError, Pipeline
from modetrack.service import modal_tables
from modetrack.stage import Layout
from modetrack.web import Board
from modetrack_sources.simulated import ModalStructure

NAMES = [{"name": "torsion", "near_hz": 5}, {"name": "absent", "near_hz": 20}]
TICK_S, COST_S = 0.25, 0.05


def unattached(pipeline):
    return [named.name for named in pipeline.unattached_names()]


def test_the_table_has_names_and_a_name_stays_attached_across_a_restart():
    pipeline = Pipeline(modes=NAMES)
    assert (pipeline.table(), unattached(pipeline)) == ([], ["torsion", "absent"])
    pipeline.process(ModalStructure([5.0, 11.0], channels=3).read(3000))
    pipeline.finish()
    assert [(mode.name, mode.frequency_hz) for mode in pipeline.table()] == [
        ("torsion", pytest.approx(5, rel=0.02)),
        (None, pytest.approx(11, rel=0.02)),
    ]
    resumed = Pipeline(modes=NAMES)
    resumed.restore(pipeline.checkpoint())
    assert unattached(pipeline) == unattached(resumed) == ["absent"]
    with pytest.raises(InputError, match="last_s is 0"):
        pipeline.table(0)


def test_the_table_starts_anew_with_shapes_that_fit_the_new_channels():
    structure, pipeline = ModalStructure([5.0], channels=4), Pipeline(modes=NAMES)
    block = structure.read(3000)
    pipeline.process(replace(block, samples=block.samples[:, :3], channels=block.channels[:3]))
    assert [len(mode.shape) for mode in pipeline.table()] == [3]
    pipeline.process(structure.read(3000))
    pipeline.finish()
    assert [(mode.name, len(mode.shape)) for mode in pipeline.table()] == [("torsion", 4)]


class CostlyStream:
    """A stream and its pipeline in one, whose table takes COST_S on a simulated clock."""

    def __init__(self, name, clock):
        self.name, self._clock, self.pipeline = name, clock, self
        self.layout, self.continuity = Layout(50.0, ("a", "b")), SimpleNamespace(time_s=0.0)
        self.samples = self.tables = 0

    def unattached_names(self):
        return []

    def table(self, last_s):
        self.tables += 1
        self._clock.spent_s += COST_S
        if self.name == "broken":
            raise ZeroDivisionError
        return [table_mode(1, 5.0)]


@pytest.fixture
def tended(monkeypatch):
    clock = SimpleNamespace(spent_s=0.0, thread_time=lambda: clock.spent_s)
    monkeypatch.setattr(modal_tables, "time", clock)

    def run(names, seconds, *, samples_per_tick=1):
        board, streams = Board(), [CostlyStream(name, clock) for name in names]
        tables = modal_tables.ModalTables(board)
        for tick in range(int(seconds / TICK_S)):
            for stream in streams:
                stream.samples += samples_per_tick
            tables.tend(streams, tick * TICK_S)
        return board.streams(), [stream.tables for stream in streams]

    return run


def test_many_streams_share_a_fiftieth_of_the_time_in_turn(tended):
    _, counts = tended(map(str, range(200)), 1100)
    assert sum(counts) * COST_S <= 1100 / 50
    assert set(counts) == {2, 3}


def test_one_stream_gets_a_table_a_minute_and_an_idle_one_no_more(tended):
    assert tended(["deck"], 1200)[1][0] - tended(["deck"], 600)[1][0] == 10
    assert tended(["deck"], 600, samples_per_tick=0)[1] == [1]


def test_a_table_that_fails_is_logged_and_costs_no_other(tended):
    with capture_logs() as logged:
        postings, _ = tended(["broken", "deck"], 10)
    assert logged[0]["event"] == "table_failed"
    assert postings["broken"].table is None
    assert postings["deck"].table["modes"][0]["shape"] == {"real": [1, 0], "imag": [0, 0.5]}
