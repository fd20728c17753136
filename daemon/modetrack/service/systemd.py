"""What passes between the daemon and its supervisor: signals in, notifications out."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress


def handle(handler: Callable[..., object], *names: str) -> None:
    """Set a handler for those of these signals that the system has."""
    for name in names:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)


class Signals:
    """Notes SIGTERM, SIGINT and SIGHUP for the loop to act on."""

    def __init__(self) -> None:
        self.starting = True
        self.stop = self.reload = False
        handle(self._note_stop, "SIGTERM", "SIGINT", "SIGBREAK")
        handle(self._note_reload, "SIGHUP")

    def _note_stop(self, *_: object) -> None:
        if self.starting:
            os._exit(0)  # nothing is there to save yet, and a first compilation takes long
        self.stop = True

    def _note_reload(self, *_: object) -> None:
        self.reload = True


def notify(*assignments: str) -> None:
    """Send one sd_notify datagram, if a supervisor listens."""
    if sys.platform == "linux" and (address := os.environ.get("NOTIFY_SOCKET")):
        abstract = address.startswith("@")
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(
                "\n".join(assignments).encode(),
                socket.MSG_DONTWAIT,
                f"\0{address[1:]}" if abstract else address,
            )
