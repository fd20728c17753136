import json
import math
from contextlib import closing

import numpy as np
import pytest

from made_results import START_S, errors, modal_table, modes, spectrum
from modetrack.results import Event, Prediction
from modetrack.service.history import History, HistoryReader
from modetrack.stage import Layout
from modetrack.web import Board
from modetrack.web.api import Api, Refusal, encoded
from modetrack.web.latest import PREDICTED_SAMPLES

LAYOUT = Layout(50.0, ("deck", "tip"))


@pytest.fixture
def board():
    return Board()


@pytest.fixture
def api(board, tmp_path):
    with closing(History(tmp_path, max_bytes=10**8)) as history:
        history.add("old", [modes(START_S + second, 5.0) for second in range(100)])
    return Api(board, HistoryReader(tmp_path))


def prediction(start, samples):
    ramp = np.arange(start, start + samples, dtype=float)[:, None] * [1, -1]
    return Prediction(start / 50, (start + samples) / 50, 50.0, LAYOUT.responses, ramp, ramp)


def test_alarms_and_faults_are_listed_until_they_end(api, board):
    kinds = [("alarm", 1, None), ("alarm", 2, None), ("sensor_fault", None, "tip")]
    board.update("a", LAYOUT, [Event(0, 0, kind, "", *whose) for kind, *whose in kinds])
    (stream,) = api.streams({})["streams"]
    assert (len(stream["alarms"]), len(stream["faults"])) == (2, 1)
    ends = [Event(1, 1, "alarm_cleared", "", 1), Event(1, 1, "sensor_recovered", "", None, "tip")]
    board.update("a", LAYOUT, ends)
    (stream,) = api.streams({})["streams"]
    assert ([alarm["mode"] for alarm in stream["alarms"]], stream["faults"]) == ([2], [])


def test_values_of_the_old_channels_go_when_the_channels_change_but_not_their_alarms(api, board):
    board.update("a", LAYOUT, [modes(0.0, 5.0, kind="live"), errors(0.0, 0.1), prediction(0, 9)])
    board.update("a", LAYOUT, [Event(0, 0, "alarm", "", None, "tip")])
    board.set_table("a", modal_table([5.0], [[1, 0.5]]), 0.0, 3600)
    board.update("a", Layout(50.0, ("other",)), [])
    latest = api.latest({"stream": "a"})
    assert len(latest["alarms"]) == 1
    assert (latest["modes"], latest["errors"], latest["prediction"]) == ([], None, None)
    assert latest["table"] is None
    assert api.modes({"stream": "a"})["modes"] == []


def test_a_faulty_sensor_is_missing_from_the_shapes_and_a_strong_event_stays_on_show(api, board):
    shaking = [Event(1, 1, "shaking", "strong"), Event(1, 1, "shaking", "it fell", 1)]
    board.update("a", LAYOUT, [*shaking, *[Event(2, 2, "sensor_fault", "", None, "tip")] * 99])
    board.set_table("a", modal_table([5.0], [[0.5, 1]], LAYOUT.responses), 0.0, 3600)
    assert api.modes({"stream": "a"})["modes"][0]["shape"] == [1, None]
    (shown,) = api.latest({"stream": "a"})["shaking"]
    assert (shown["detail"], shown["modes"][0]["detail"]) == ("strong", "it fell")


def test_the_prediction_shown_is_the_newest_unbroken_stretch(api, board):
    def shown():
        found = api.latest({"stream": "a", "channel": "tip"})["prediction"]
        (channel,) = found["channels"]
        return round(50 * found["time_s"]), channel["measured"]

    board.update("a", LAYOUT, [prediction(start, 100) for start in range(0, 2000, 100)])
    first = 2000 - PREDICTED_SAMPLES
    assert shown() == (first, [-i for i in range(first, 2000)])
    board.update("a", LAYOUT, [prediction(2010, 2)])
    assert shown() == (2010, [-2010, -2011])


def test_values_that_are_not_finite_become_null(api, board):
    broken = spectrum(0.0, 5.0)
    broken.psd[:2] = math.nan, math.inf
    gap = prediction(0, 3)
    gap.measured[1] = math.nan
    board.update("a", LAYOUT, [errors(0.0, math.inf), broken, gap])
    latest = json.loads(encoded(api.latest({"stream": "a"}), depth=4))
    assert latest["errors"]["channels"][0]["relative_error"] is None
    assert latest["prediction"]["channels"][0]["measured"] == [0, None, 2]


def test_a_stream_that_is_no_longer_sent_keeps_its_history(api):
    assert api.streams({})["archived"] == ["old"]
    assert api.latest({"stream": "old"})["status"] is None
    month = api.history({"stream": "old", "span": "2678400"})
    assert (month["start_s"], month["end_s"]) == (START_S, START_S + 99)
    assert len(month["tracks"][0]["settled"]["count"]) == 100


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ({}, 400),
        ({"stream": "other"}, 404),
        ({"stream": "old", "start": "today"}, 400),
        ({"stream": "old", "end": "nan"}, 400),
        ({"stream": "old", "end": "1800003600000"}, 400),
        ({"stream": "old", "start": "2", "end": "1"}, 400),
    ],
)
def test_a_bad_query_is_refused(api, query, status):
    with pytest.raises(Refusal) as refused:
        api.history(query)
    assert refused.value.status == status
