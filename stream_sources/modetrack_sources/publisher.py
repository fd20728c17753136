"""Send samples to a running daemon."""

import time
import uuid
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np
import zmq
from numpy.typing import ArrayLike
from zmq.utils.monitor import recv_monitor_message

from modetrack_sources import curve, wire
from modetrack_sources.addresses import DEFAULT_ENDPOINT, check_endpoint
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.limits import MAX_INDEX, MAX_TIME_S, check_stream_name

MESSAGE_VALUES = 2**15  # longer blocks are cut, which bounds what the queues can hold
QUEUE_MESSAGES = 1000
LOSSLESS_QUEUE_MESSAGES = 16
GREETING_S = 1.0  # a live sender waits this long for the daemon, then starts without it
LINGER_S = 5.0
# TCP tries a broken link ever more seldom, for up to two minutes. A new connection is quicker.
DEAD_LINK_S, CONNECT_S = 10.0, 2.0
RESENT_S = 15.0  # what was sent this shortly before a connection broke may not have arrived


class _Sent(NamedTuple):
    at_s: float
    frames: list[bytes]
    samples: int  # that count as dropped if it never goes; none once it has gone


class Publisher:
    """Sends one stream. Use it in a `with` block, so that the last samples leave before exit.

    By default `send` never blocks, since a DAQ loop must not stall. While the daemon is slow or
    away, up to 1,000 blocks wait; later ones are counted in `dropped_samples` and show in the
    daemon as a gap. After a broken connection, the last seconds are sent again.

    With `lossless`, it waits up to `timeout_s` for a daemon, `send` waits for room, and `close`
    returns once the daemon has processed and stored every sample. If the daemon goes away, they
    raise ConnectionError; if it has not kept every sample, InputError gives its reason.

    With `bind`, the daemon connects to this endpoint. `server_key` and `secret_key` are the
    daemon's .key file and this sender's .key_secret file, from `modetrack keys`.
    """

    def __init__(
        self,
        stream: str,
        *,
        rate_hz: float,
        channels: Sequence[str],
        units: Sequence[str] | None = None,
        endpoint: str = DEFAULT_ENDPOINT,
        lossless: bool = False,
        timeout_s: float = 10.0,
        bind: bool = False,
        server_key: str | Path | None = None,
        secret_key: str | Path | None = None,
    ) -> None:
        self.stream, self.endpoint = check_stream_name(stream), check_endpoint(endpoint)
        self.offered_samples = self.dropped_samples = 0
        if isinstance(channels, str):
            raise InputError(f"channels is one text. Give a list, as in [{channels!r}].")
        rate_hz, names, units = wire.check_form(
            float(rate_hz), tuple(map(str, channels)), tuple(map(str, units)) if units else None
        )
        self._id = uuid.uuid4().hex[:16]
        self._next = Block(np.empty((0, len(names))), rate_hz, names, units=units)
        self._lossless = lossless
        self._topics: set[bytes] = set()
        self._receipt = b""
        self._run_samples = 0
        self._recent: deque[_Sent] = deque(maxlen=2 * QUEUE_MESSAGES)
        self._waiting: deque[_Sent] = deque()  # for a new connection
        self._most_waiting = QUEUE_MESSAGES
        self._link: zmq.Socket[bytes] | None = None  # tells when a live sender's connection breaks
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.XPUB)
        try:
            self._open(bind, server_key, secret_key)
            if not self._await_daemon(timeout_s if lossless else GREETING_S) and lossless:
                raise ConnectionError(
                    f"No daemon answered at {endpoint} within {timeout_s:g} s. "
                    "Start `modetrack run`, or check the endpoint and the keys."
                )
        except BaseException:
            self._context.destroy(linger=0)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type and self._lossless:
            self._context.destroy(linger=0)
        else:
            self.close()

    def send(self, samples: ArrayLike, *, time_s: float | None = None) -> None:
        """Send the next (time, channel) array. `time_s` is the Unix time of its first sample."""
        array = np.asarray(samples, dtype=float)
        if array.ndim == 1:  # the samples of a single channel, or else one sample
            array = array[:, None] if len(self._next.channels) == 1 else array[None, :]
        self.send_block(replace(self._next, samples=array, time_s=time_s))

    def skip(self, samples: int) -> None:
        """Declare that the device lost this many samples before the next `send`."""
        self._next = replace(self._next, index=self._next.index + samples)

    def send_block(self, block: Block) -> None:
        """Send a block under its own index, rate and channels."""
        width = len(block.channels)
        if block.samples.shape[1:] != (width,):
            raise InputError(f"The array has shape {block.samples.shape}; give (time, {width}).")
        if block.time_s is not None and not 0 <= block.time_s <= MAX_TIME_S:
            raise InputError(f"time_s is {block.time_s}; give Unix time in seconds.")
        if (block.rate_hz, block.channels) != (self._next.rate_hz, self._next.channels):
            wire.check_form(float(block.rate_hz), block.channels, block.units)
        if not 0 <= block.index <= MAX_INDEX - len(block.samples):
            raise InputError(f"index is {block.index}; give a number from 0 to 2^53.")
        if self._lossless and self._run_samples and block.run != self._next.run:
            self._end_run()  # each run needs its own receipt
        rows, run = MESSAGE_VALUES // width, self._run_name(block.run)
        for first in range(0, len(block.samples), rows):
            samples = block.samples[first : first + rows]
            time_s = None if first else block.time_s
            self._post(
                replace(block, samples=samples, index=block.index + first, run=run, time_s=time_s)
            )
        end = block.index + len(block.samples)
        self._next = replace(block, samples=block.samples[:0], index=end, time_s=None)

    def close(self) -> None:
        """End the run, so that the daemon issues the settled values it still owes."""
        if self._context.closed:
            return
        try:
            self._end_run()
            while self._waiting and self._await_daemon(LINGER_S) and self._pass_on_waiting():
                time.sleep(0.01)
        finally:
            self.dropped_samples += sum(sent.samples for sent in self._waiting)
            self._context.destroy(linger=round(1000 * LINGER_S) if self._is_heard() else 0)

    def _end_run(self) -> None:
        run = self._run_name(self._next.run)
        self._receipt = wire.receipt_topic(self.stream, run)
        self._post(replace(self._next, run=run), end=True)
        self._run_samples = 0
        while self._lossless and wire.RECEIPTS in self._topics and self._receipt:
            self._hear(timeout_s=1.0)
            if self._receipt:
                self._require_daemon()

    def _run_name(self, run: str) -> str:
        """Differs for each Publisher too, since each counts its samples from the start."""
        return f"{self._id}-{zlib.crc32(run.encode()):08x}"

    def _open(self, bind: bool, server_key: str | Path | None, secret: str | Path | None) -> None:
        socket = self._socket
        socket.xpub_nodrop = True
        socket.sndhwm = LOSSLESS_QUEUE_MESSAGES if self._lossless else QUEUE_MESSAGES
        socket.immediate = self._lossless  # a lost connection then cancels its subscriptions
        socket.ipv6 = "[" in self.endpoint
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30
        socket.connect_timeout = round(1000 * CONNECT_S)
        if not self._lossless:  # giving up a connection loses what was on its way
            socket.tcp_maxrt = round(1000 * DEAD_LINK_S)
            if not bind:
                self._link = socket.get_monitor_socket(zmq.EVENT_CONNECTED | zmq.EVENT_DISCONNECTED)
        if server_key and secret:
            curve.use_secret_key(socket, Path(secret))
            socket.curve_serverkey = curve.public_key(Path(server_key))
        elif server_key or secret:
            raise InputError("Encryption needs both the daemon's key and this sender's secret key.")
        try:
            (socket.bind if bind else socket.connect)(self.endpoint)
        except zmq.ZMQError as error:
            raise InputError(f"Cannot use {self.endpoint}: {error.strerror}.") from None

    def _await_daemon(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not self._is_heard() and (left_s := deadline - time.monotonic()) > 0:
            self._hear(left_s)
        return self._is_heard()

    def _hear(self, timeout_s: float = 0.0) -> None:
        """Keep up with the receivers' subscriptions."""
        if timeout_s:
            self._socket.poll(round(1000 * timeout_s))
        while cast(int, self._socket.get(zmq.EVENTS)) & zmq.POLLIN:
            change = self._socket.recv()
            (self._topics.add if change[:1] == b"\1" else self._topics.discard)(change[1:])
            if self._receipt and change[1:].startswith(self._receipt):
                problem = change[1 + len(self._receipt) :].decode(errors="replace")
                self._receipt = b""
                if problem:
                    raise InputError(f"The daemon could not take the whole stream. {problem}")

    def _is_heard(self) -> bool:
        return any(map(wire.samples_topic(self.stream).startswith, self._topics))

    def _require_daemon(self) -> None:
        if not self._is_heard():
            raise ConnectionError(f"The daemon at {self.endpoint} went away before the end.")

    def _post(self, block: Block, *, end: bool = False) -> None:
        self._run_samples += len(block.samples)
        sent_in_all = self._run_samples if end and self._lossless else None
        frames = wire.encode(wire.Message(self.stream, block, self._lossless, end, sent_in_all))
        self._hear()
        if self._lossless:
            self._require_daemon()
        self.offered_samples += len(block.samples)  # first, since Ctrl-C may end the call
        message = _Sent(time.monotonic(), frames, len(block.samples))
        self._mend_link()
        self._pass_on_waiting()
        if self._waiting and len(self._waiting) < self._most_waiting:
            self._waiting.append(message)
        elif self._waiting or not self._hand_over(message):
            self.dropped_samples += message.samples

    def _hand_over(self, message: _Sent) -> bool:
        try:
            self._socket.send_multipart(message.frames, 0 if self._lossless else zmq.DONTWAIT)
        except zmq.Again:
            return False
        if self._link and self._is_heard():
            self._recent.append(_Sent(time.monotonic(), message.frames, 0))
        return self._is_heard()

    def _pass_on_waiting(self) -> bool:
        """Returns whether any went."""
        before = len(self._waiting)
        while self._waiting and self._is_heard() and self._hand_over(self._waiting[0]):
            self._waiting.popleft()
        return len(self._waiting) < before

    def _mend_link(self) -> None:
        """Line up what a broken connection may have lost. The daemon uses each sample once."""
        events = []
        while self._link and cast(int, self._link.get(zmq.EVENTS)) & zmq.POLLIN:
            events.append(recv_monitor_message(self._link)["event"])
        if zmq.EVENT_DISCONNECTED in events and self._recent:
            self._waiting.extendleft(reversed(self._recent))
            self._most_waiting = max(self._most_waiting, len(self._recent) + QUEUE_MESSAGES)
            self._recent.clear()
            if events[-1] == zmq.EVENT_DISCONNECTED:  # empty the queue, which would go first
                self._socket.linger = 0
                self._socket.disconnect(self.endpoint)
                self._socket.connect(self.endpoint)
                self._topics.clear()
        while self._recent and self._recent[0].at_s < time.monotonic() - RESENT_S:
            self._recent.popleft()
