"""One stream by itself. No input is known to break a pipeline, so here one is made to break."""

import time
from contextlib import closing

from modetrack import Block, Pipeline
from modetrack.config import Config, Service
from modetrack.results import Event
from modetrack.service.backlog import Arrival
from modetrack.service.setup import Setup
from modetrack.service.storage import Storage
from modetrack.service.stream import RETRY_AFTER_S, Stream
from modetrack_sources.wire import Message


def test_a_pipeline_that_breaks_rests_then_resumes_from_its_checkpoint(
    tmp_path, bridge, monkeypatch
):
    def events(start, stop, now_s):
        block = Block(bridge.samples[start:stop], bridge.rate_hz, bridge.channels, start)
        results = stream.process(Arrival(Message("s", block, end=True), 1.8e9, now_s, 0), now_s)
        return {result.kind: result for result in results if isinstance(result, Event)}

    config = Config(service=Service(state=tmp_path))
    with closing(Storage(config.service)) as storage:
        stream, began_s = Stream("s", Setup(config), storage), time.monotonic()
        assert "predictor_learned" in events(0, 5000, began_s)
        with monkeypatch.context() as broken:
            broken.setattr(Pipeline, "analyse", lambda *_, **__: 1 / 0)
            assert "ZeroDivisionError" in events(5000, 5100, began_s)["stream_error"].detail
        assert not events(5100, 5200, began_s)
        resumed = events(5200, 10_000, time.monotonic() + RETRY_AFTER_S)
    assert resumed["gap"].samples == 200
    assert "stream_recovered" in resumed
    assert "predictor_learned" not in resumed
    assert (stream.samples, stream.problem) == (10_000, None)


def test_the_age_of_a_silence_outlasts_a_restart(tmp_path, bridge):
    config, hour_ago_s = Config(service=Service(state=tmp_path)), time.time() - 3600
    block = Block(bridge.samples[:50], bridge.rate_hz, bridge.channels, 0, time_s=hour_ago_s)
    with closing(Storage(config.service)) as storage:
        stream = Stream("s", Setup(config), storage)
        stream.process(Arrival(Message("s", block, end=True), hour_ago_s, 0, 0), 0)
    with closing(Storage(config.service)) as storage:
        (restarted := Stream("s", Setup(config), storage)).start()
    assert 3590 < restarted.age_s < 3700
