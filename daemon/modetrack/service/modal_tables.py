"""Keep each stream's modal table and unattached names on the board, at a bounded cost."""

import logging
import math
import time
from collections.abc import Collection
from dataclasses import dataclass

from modetrack.correlation.shapes import ModalTable
from modetrack.pipeline import Pipeline
from modetrack.service.logs import LimitedLog
from modetrack.service.stream import Stream
from modetrack.stage import Layout
from modetrack.web import Board

RECENT_S = 3600.0
LOOP_SHARE = 0.02  # of the loop's time, for all streams together
AGE_SHARE, LONGEST_WAIT_S = 0.25, 60.0  # a young table changes quickly, and an old one slowly


@dataclass(slots=True)
class _Posted:
    """What the board has of one set of a pipeline's stages."""

    pipeline: Pipeline
    layout: Layout | None
    since_s: float
    due_s: float
    tabled_s: float = -math.inf
    named_samples: int = -1  # the stream's count when its names were posted
    tabled_samples: int = -1


class ModalTables:
    """For the processing thread only, since a pipeline is not thread-safe."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._posted: dict[Stream, _Posted] = {}
        self._rests_until_s = -math.inf
        self._log = LimitedLog(lines=1)

    def tend(self, streams: Collection[Stream], now_s: float) -> None:
        """Post the names that may have changed, and at most one table: the oldest that is due."""
        self._posted = {stream: self._current(stream, now_s) for stream in streams}
        due = []
        for stream, posted in self._posted.items():
            if posted.named_samples != stream.samples:
                posted.named_samples = stream.samples
                self._board.set_unattached_names(stream.name, stream.pipeline.unattached_names())
            if posted.layout and posted.tabled_samples != stream.samples and posted.due_s <= now_s:
                due.append(stream)
        if due and now_s >= self._rests_until_s:
            self._post_table(min(due, key=lambda stream: self._posted[stream].tabled_s), now_s)

    def _current(self, stream: Stream, now_s: float) -> _Posted:
        posted, pipeline = self._posted.get(stream), stream.pipeline
        if posted and posted.pipeline is pipeline and posted.layout is pipeline.layout:
            return posted
        return _Posted(pipeline, pipeline.layout, since_s=now_s, due_s=now_s)

    def _post_table(self, stream: Stream, now_s: float) -> None:
        posted, pipeline, began_s = self._posted[stream], stream.pipeline, time.thread_time()
        try:
            # An hour of an archive is mostly pause, and may hold no file at all.
            span_s = None if self._board.is_archive(stream.name) else RECENT_S
            responses = posted.layout.responses if posted.layout else ()
            table = ModalTable(stream.name, responses, pipeline.table(span_s or math.inf))
            self._board.set_table(stream.name, table, pipeline.continuity.time_s, span_s)
        except Exception as error:  # it changes no state, so tracking can go on without it
            self._log.write("", logging.ERROR, "table_failed", stream=stream.name, exc_info=error)
        posted.tabled_s, posted.tabled_samples = now_s, stream.samples
        posted.due_s = now_s + min(AGE_SHARE * (now_s - posted.since_s), LONGEST_WAIT_S)
        self._rests_until_s = now_s + (time.thread_time() - began_s) / LOOP_SHARE
