"""The daemon's ZeroMQ sockets. Heartbeats stay off: with a full queue they abort the process."""

import logging
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import zmq
from zmq.auth.thread import ThreadAuthenticator

from modetrack.config import Service
from modetrack.results import Result
from modetrack.service import messages
from modetrack.service.logs import LimitedLog
from modetrack.service.security import Credentials
from modetrack_sources import wire
from modetrack_sources.errors import InputError
from modetrack_sources.limits import MAX_MESSAGE_BYTES

INCOMING_MESSAGES = 32  # for each sender; the rest wait in the kernel and at the sender
OUTGOING_MESSAGES = 10_000  # for each reader; a slower one misses the newest
MAX_TOPIC_BYTES = 1024
MAX_SUBSCRIPTIONS = 10_000
LINGER_MS = 300

# Plain integers: pyzmq's enums take a microsecond for each operation.
_EVENTS, _READABLE, _MORE = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.SNDMORE)

Socket = zmq.Socket[bytes]


@dataclass(slots=True)
class _Inlet:
    socket: Socket
    sender: str | None  # the endpoint, if this socket connects
    heard_s: float


class Sockets:
    """Samples in and results out. With keys, only the listed clients may use either."""

    def __init__(self, service: Service, credentials: Credentials) -> None:
        self.credentials = credentials
        self.subscriptions: set[bytes] = set()
        self.empty_s = time.monotonic()  # whatever is still unread came after this
        self._wanted: dict[tuple[str, type], bytes] = {}
        self._log = LimitedLog(lines=1)
        self._context = zmq.Context()
        self._poller = zmq.Poller()
        self._authenticator: ThreadAuthenticator | None = None
        self._inlets: list[_Inlet] = []
        try:
            if credentials.key_pair:
                self._authenticator = ThreadAuthenticator(self._context)
                self._authenticator.configure_curve_callback(credentials_provider=self)
                self._authenticator.start()
            self._outlet = self._socket(zmq.XPUB, service.publish, MAX_TOPIC_BYTES)
            self._outlet.sndhwm, self._outlet.linger = OUTGOING_MESSAGES, LINGER_MS
            self.publish_endpoint = _bind(self._outlet, service.publish, "publish")
            listener = self._subscriber(service.listen)
            self.listen_endpoint = _bind(listener, service.listen, "listen")
            self._inlets = [_Inlet(listener, None, 0.0), *map(self._connect, service.connect)]
        except BaseException:
            self.close()
            raise

    def callback(self, _domain: str, key: bytes) -> bool:
        """The authenticator's question: is this client's key on the list?"""
        admitted = key in self.credentials.client_keys
        if not admitted:
            self._log.write("key", logging.WARNING, "client_refused", public_key=key.decode())
        return admitted

    def wait(self, timeout_s: float) -> None:
        began_s = time.monotonic()
        if timeout_s and not any(_readable(inlet.socket) for inlet in self._inlets):
            self._poller.poll(1 + int(1000 * timeout_s))
            # A process that was stopped wakes later than the first message came.
            self.empty_s = min(time.monotonic(), began_s + timeout_s)
        while _readable(self._outlet):
            self._note_subscription(self._outlet.recv())

    def receive(self) -> Iterator[list[bytes]]:
        """The messages that are there now, from each socket in turn."""
        while ready := [inlet for inlet in self._inlets if _readable(inlet.socket)]:
            self._inlets.append(self._inlets.pop(0))  # the caller may stop after any message
            for inlet in ready:
                inlet.heard_s = time.monotonic()
                yield inlet.socket.recv_multipart()
        self.empty_s = time.monotonic()

    def publish(self, stream: str, results: Sequence[Result]) -> None:
        if not self.subscriptions:
            return
        for result in results:
            if topic := self._topic(stream, type(result)):
                payload = messages.encode(result)
                self._outlet.send(topic, _MORE)
                self._outlet.send(payload)

    def send_receipt(self, message: wire.Message, problem: str | None) -> None:
        topic = wire.receipt_topic(message.stream, message.block.run, problem)
        for inlet in self._inlets:
            inlet.socket.subscribe(topic)
            inlet.socket.unsubscribe(topic)

    def renew_silent_links(self, silent_after_s: float) -> None:
        """A connecting SUB never notices a dead link, nor returns after an oversized message."""
        for number, inlet in enumerate(self._inlets):
            silent = time.monotonic() - inlet.heard_s > silent_after_s
            if inlet.sender and silent and not _readable(inlet.socket):
                self._poller.unregister(inlet.socket)
                inlet.socket.close()
                self._inlets[number] = self._connect(inlet.sender)

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        self._context.destroy()

    def _socket(self, kind: int, endpoint: str, max_frame_bytes: int) -> Socket:
        made = self._context.socket(kind)
        made.linger, made.maxmsgsize, made.ipv6 = 0, max_frame_bytes, "[" in endpoint
        made.tcp_keepalive, made.tcp_keepalive_idle = 1, 60
        made.backlog = 1024  # a fleet of senders reconnects at once after a restart
        if self.credentials.key_pair:
            made.curve_publickey, made.curve_secretkey = self.credentials.key_pair
            made.curve_server = True
        self._poller.register(made, zmq.POLLIN)
        return made

    def _subscriber(self, endpoint: str) -> Socket:
        # ZeroMQ hangs up on an oversized frame without a word. The margin lets us count most.
        made = self._socket(zmq.SUB, endpoint, 2 * MAX_MESSAGE_BYTES)
        made.rcvhwm = INCOMING_MESSAGES
        made.subscribe(b"")  # all topics, so that a mistyped one is counted, not ignored
        made.subscribe(wire.RECEIPTS)
        return made

    def _connect(self, endpoint: str) -> _Inlet:
        made = self._subscriber(endpoint)
        try:
            made.connect(endpoint)
        except zmq.ZMQError as error:
            raise InputError(f"Cannot connect to {endpoint}: {error.strerror}.") from None
        return _Inlet(made, endpoint, time.monotonic())

    def _note_subscription(self, change: bytes) -> None:
        if change[:1] == b"\1":
            too_many = len(self.subscriptions) >= MAX_SUBSCRIPTIONS
            self.subscriptions.add(b"" if too_many else change[1:])
        elif change[:1] == b"\0":
            self.subscriptions.discard(change[1:])
        self._wanted.clear()

    def _topic(self, stream: str, kind: type) -> bytes:
        """The topic of a result, or nothing if no one reads it and encoding it can be spared."""
        if (topic := self._wanted.get((stream, kind))) is None:
            topic = (
                f"{messages.TOPICS[kind]}/{stream}/".encode() if kind in messages.TOPICS else b""
            )
            if not any(map(topic.startswith, self.subscriptions)):
                topic = b""
            if len(self._wanted) > MAX_SUBSCRIPTIONS:
                self._wanted.clear()
            self._wanted[stream, kind] = topic
        return topic


def _readable(candidate: Socket) -> bool:
    return bool(cast(int, candidate.get(_EVENTS)) & _READABLE)


def _bind(made: Socket, endpoint: str, flag: str) -> str:
    """Bind, and return the endpoint with its real port."""
    try:
        if endpoint.startswith("ipc://"):
            _refuse_live_path(endpoint.removeprefix("ipc://"))
        made.bind(endpoint)
    except (zmq.ZMQError, OSError) as error:
        cause = error.strerror or str(error)
        raise OSError(f"Cannot bind {endpoint}: {cause}. Choose another with --{flag}.") from None
    return made.getsockopt_string(zmq.LAST_ENDPOINT)


def _refuse_live_path(path: str) -> None:
    # ZeroMQ deletes whatever is at an ipc path, be it another daemon's socket or a file.
    taken = Path(path).is_file()
    if sys.platform != "win32":
        with socket.socket(socket.AF_UNIX) as probe:
            taken |= probe.connect_ex(path) == 0
    if taken:
        raise OSError("Address already in use")
