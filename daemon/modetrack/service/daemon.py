"""The processing loop: receive, give each stream a turn, publish, and keep house."""

import gc
import logging
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import numpy as np
from threadpoolctl import threadpool_limits

from modetrack import pbp, tracking
from modetrack.config import Config
from modetrack.results import Result
from modetrack.service import state
from modetrack.service.history import HistoryReader
from modetrack.service.logs import LimitedLog, configure_logs, log
from modetrack.service.metrics import TOO_MANY_STREAMS, Metrics
from modetrack.service.modal_tables import ModalTables
from modetrack.service.server import Server, bind_http
from modetrack.service.setup import Setup
from modetrack.service.sockets import Sockets
from modetrack.service.stations import Stations
from modetrack.service.storage import Storage
from modetrack.service.stream import Stream
from modetrack.service.systemd import Signals, notify
from modetrack.service.webhook import Webhook
from modetrack.web import Board, routes
from modetrack_sources import wire
from modetrack_sources.days import DAY_S
from modetrack_sources.errors import InputError

TICK_S = 0.25
SPELL_S = 0.02  # of receiving, then of processing, so that neither starves the other
BACKLOG_BYTES = 64_000_000  # over all streams; beyond it, messages wait at their senders
ROUNDS = 4
DRAIN_S = 1.0
STALLED_S = 30.0
FORGET_AFTER_S = 7 * DAY_S
SWITCH_INTERVAL_S = 0.0005  # how long the HTTP and storage threads can keep the loop waiting


def serve(read_config: Callable[[], Config], signals: Signals) -> None:
    """Run until SIGTERM or SIGINT."""
    setup = Setup(read_config())
    service = setup.config.service
    configure_logs()
    with (
        state.owning(service.state),
        closing(Sockets(service, setup.credentials)) as sockets,
        bind_http(service.http) as listener,
    ):
        log.info("starting", detail="the first start compiles for up to a minute")
        tracking.warm_up()
        pbp.warm_up()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        with (
            closing(Storage(service)) as storage,
            threadpool_limits(1),
            np.errstate(invalid="ignore"),
        ):
            Daemon(setup, sockets, storage, listener.dup()).run(read_config, signals)
    log.info("stopped")


class Daemon:
    def __init__(
        self, setup: Setup, sockets: Sockets, storage: Storage, listener: socket.socket
    ) -> None:
        self._setup, self._sockets, self._storage = setup, sockets, storage
        self._streams: dict[str, Stream] = {}
        self._stations = Stations(storage, setup.config.context_streams())
        self._ready: deque[Stream] = deque()  # those with a backlog, in the order of their turns
        self._backlog_bytes = 0
        self._reads_s: deque[float] = deque()  # when the last few rounds of messages were read
        self._tended_s = time.monotonic()
        self._log = LimitedLog(lines=1)
        self._board = Board()
        self._tables = ModalTables(self._board)
        self._webhook = Webhook()
        self._webhook.direct(setup.credentials.webhook_url)
        self._metrics = Metrics(self._streams, self._board, storage, self._webhook)
        self._metrics.subscriptions.set_function(lambda: len(sockets.subscriptions))
        # Known streams are listed at once, so that one which never comes back shows as silent.
        for name in setup.config.streams:
            self._stream(name)
        self._unlisted = storage.checkpoints.saved()
        self._list_saved_streams()
        self._server = Server(
            listener,
            routes(self._board, HistoryReader(storage.folder)),
            self._metrics.registry,
            self._problems,
            setup.credentials.token,
        )

    def run(self, read_config: Callable[[], Config], signals: Signals) -> None:
        gc.freeze()  # a full collection over the imported libraries would hold up a block
        signals.starting = False
        log.info(
            "ready",
            listen=self._sockets.listen_endpoint,
            publish=self._sockets.publish_endpoint,
            dashboard=self._server.url,
            state=str(self._storage.folder),
        )
        notify("READY=1")
        while not signals.stop:
            until_tick_s = max(0.0, self._tended_s + TICK_S - time.monotonic())
            self._sockets.wait(0.0 if self._ready else until_tick_s)
            began_s = time.monotonic()
            self._receive()
            self._work()
            if signals.reload:
                signals.reload = False
                self._reload(read_config)
            if time.monotonic() - self._tended_s >= TICK_S:
                self._tend()
            self._metrics.busy.inc(time.monotonic() - began_s)
        self._drain()

    def _receive(self) -> None:
        if self._backlog_bytes > BACKLOG_BYTES:
            return
        deadline_s = time.monotonic() + SPELL_S
        for frames in self._sockets.receive():
            now_s = time.monotonic()
            try:
                self._enqueue(wire.decode(frames), len(frames[1]), now_s)
            except wire.MalformedMessageError as error:
                self._reject(error.reason, frames[0], str(error))
            if now_s > deadline_s or self._backlog_bytes > BACKLOG_BYTES:
                return

    def _enqueue(self, message: wire.Message, size: int, now_s: float) -> None:
        if message.stream in self._stations.names:
            self._stations.take(message, time.time())
            if message.wants_receipt:
                self._sockets.send_receipt(message, self._stations.receipt(message.stream))
            return
        stream = self._streams.get(message.stream) or self._stream(message.stream)
        if stream is None:
            detail = "The daemon has as many streams as service.max_streams allows."
            if message.wants_receipt:
                self._sockets.send_receipt(message, detail)
            raise wire.MalformedMessageError(TOO_MANY_STREAMS, detail)
        if not stream.backlog:
            self._ready.append(stream)
        unix_s = time.time()
        stream.heard(message.block, unix_s)
        self._backlog_bytes -= stream.backlog.size
        stream.backlog.add(message, size, unix_s, (self._unread_since_s(stream, now_s), now_s))
        self._backlog_bytes += stream.backlog.size

    def _unread_since_s(self, stream: Stream, now_s: float) -> float:
        """The earliest time at which the stream's newest message can have reached the socket."""
        reads_s = self._reads_s
        reads_s.append(now_s)
        while len(reads_s) > ROUNDS * len(self._streams):
            reads_s.popleft()
        # ZeroMQ reads its senders in turn, so one that missed several rounds had nothing waiting.
        passed_over = stream.backlog.added_s < reads_s[0]
        return max(self._sockets.empty_s, reads_s[0] if passed_over else 0.0)

    def _reject(self, reason: str, topic: bytes, detail: str) -> None:
        self._metrics.rejected.labels(reason).inc()
        fields = {"reason": reason, "topic": topic[:120].decode(errors="replace"), "detail": detail}
        self._log.write(reason, logging.WARNING, "message_rejected", **fields)

    def _work(self) -> None:
        deadline_s = time.monotonic() + SPELL_S
        while self._ready and (now_s := time.monotonic()) < deadline_s:
            stream = self._ready.popleft()
            self._backlog_bytes -= stream.backlog.size
            arrival = stream.backlog.take()
            self._backlog_bytes += stream.backlog.size
            if stream.backlog:
                self._ready.append(stream)
            self._pass_on(stream, stream.process(arrival, now_s))
            self._metrics.latency.observe(time.monotonic() - arrival.sent_s)
            if arrival.message.wants_receipt:
                self._sockets.send_receipt(arrival.message, stream.receipt(arrival.message))

    def _pass_on(self, stream: Stream, results: Sequence[Result]) -> None:
        self._sockets.publish(stream.name, results)
        self._webhook.tell(stream.name, results)
        self._board.update(stream.name, stream.pipeline.layout, results)
        self._board.set_alarms(stream.name, stream.alarms)

    def _stream(self, name: str) -> Stream | None:
        """The stream of this name, made if there is room or a silent one can give way."""
        config = self._setup.config
        if name not in self._streams:
            if len(self._streams) >= config.service.max_streams and name not in config.streams:
                spare = max(self._spare_streams(), key=lambda s: s.idle_s, default=None)
                if spare is None:
                    return None
                self._forget(spare)
            stream = self._streams[name] = Stream(name, self._setup, self._storage, self._stations)
            self._board.set_geometry(name, self._setup.geometry(name))
            self._pass_on(stream, stream.start())
        return self._streams[name]

    def _list_saved_streams(self) -> None:
        """Those saved lately or in alarm. A file that cannot be read now is tried again."""
        for path in self._unlisted.copy():
            with suppress(OSError):
                name, in_alarm = self._storage.checkpoints.peek(path.stem)
                if name and (in_alarm or time.time() - path.stat().st_mtime < FORGET_AFTER_S):
                    self._stream(name)
                self._unlisted.remove(path)

    def _spare_streams(self) -> list[Stream]:
        named = self._setup.config.streams
        silent = (s for s in self._streams.values() if s.silent and not s.backlog)
        return [s for s in silent if not s.alarms and s.name not in named]

    def _forget(self, stream: Stream) -> None:
        """Its checkpoint stays, so it can come back."""
        del self._streams[stream.name]
        self._board.forget(stream.name)
        self._webhook.forget(stream.name)
        self._storage.recordings.forget(stream.name)

    def _tend(self) -> None:
        now_s = time.monotonic()
        # Time for which the daemon itself stood still is not held against a sender.
        elapsed_s, self._tended_s = min(now_s - self._tended_s, 4 * TICK_S), now_s
        silent_after_s = self._setup.config.service.silent_after_s
        for stream in self._streams.values():
            self._pass_on(stream, stream.tend(elapsed_s, silent_after_s))
            self._board.set_status(
                stream.name,
                samples=stream.samples,
                lost_samples=stream.events.samples["gap"],
                lag_s=stream.overload.lag_s,
                slowdown=stream.overload.slowdown,
                silent=stream.silent,
                age_s=round(stream.age_s, 1),
                problem=stream.problem,
            )
        for stream in self._spare_streams():
            if stream.idle_s > FORGET_AFTER_S:
                self._forget(stream)
        self._stations.tend(elapsed_s)
        self._tables.tend(self._streams.values(), now_s)
        self._storage.streams = len(self._streams)
        self._list_saved_streams()
        self._relearn_on_request()
        self._sockets.renew_silent_links(silent_after_s)
        self._board.problems = self._problems()
        if not self._storage.is_hung:
            notify("WATCHDOG=1")

    def _relearn_on_request(self) -> None:
        for request in state.relearning_requests(self._storage.folder):
            with suppress(OSError):  # a request that cannot be removed must not act again and again
                listed = (name for name in self._streams if state.file_name(name) == request.name)
                name = next(listed, "") or self._storage.checkpoints.peek(request.name)[0]
                stream = self._stream(name) if name else None
                if stream or not name:  # else it waits for room
                    request.unlink()
                if stream:
                    self._pass_on(stream, stream.relearn())

    def _problems(self) -> list[str]:
        problems = [problem for problem in self._storage.problems().values() if problem]
        # By number only: /healthz needs no token.
        if count := sum(stream.uses_no_samples for stream in list(self._streams.values())):
            streams = "1 stream receives" if count == 1 else f"{count} streams receive"
            problems.append(f"{streams} samples and use{'s' * (count == 1)} none of them.")
        if self._storage.is_hung:
            problems.append("The disk does not answer.")
        if time.monotonic() - self._tended_s > STALLED_S:
            problems.append("The processing loop has stalled.")
        return problems

    def _reload(self, read_config: Callable[[], Config]) -> None:
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            setup = Setup(read_config())
            setup.check_may_follow(self._setup)
        except Exception as error:  # whatever is wrong with the new settings, the old ones work
            self._metrics.reload_ok.set(0)
            cause = str(error) if isinstance(error, InputError) else repr(error)
            log.error("reload_refused", error=cause, detail="the old settings stay in use")
        else:
            self._setup, self._stations.names = setup, setup.config.context_streams()
            self._sockets.credentials = setup.credentials
            self._server.token = setup.credentials.token
            self._webhook.direct(setup.credentials.webhook_url)
            self._storage.set_caps(setup.config.service)
            for stream in self._streams.values():
                self._board.set_geometry(stream.name, setup.geometry(stream.name))
                self._pass_on(stream, stream.reconfigure(setup))
            self._metrics.reload_ok.set(1)
            log.info("reloaded")
        notify("READY=1")

    def _drain(self) -> None:
        notify("STOPPING=1")
        self._server.stop()
        deadline_s = time.monotonic() + DRAIN_S
        self._receive()
        while self._ready and time.monotonic() < deadline_s:
            self._work()
            self._sockets.wait(0.0 if self._ready else SPELL_S)
            self._receive()
        for stream in self._streams.values():
            self._pass_on(stream, stream.finish())
        self._stations.save()
        self._webhook.close()
        if self._ready:
            log.warning("stopped_with_backlog", streams=[stream.name for stream in self._ready])
