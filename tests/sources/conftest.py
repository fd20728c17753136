import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
import zmq

from daemon_process import PATIENCE_S
from modetrack_sources import wire
from support import MODETRACK


class Receiver:
    """A plain socket in the daemon's place."""

    def __init__(self, socket):
        self.socket, self.blocks = socket, []

    @contextmanager
    def sender(self, *arguments, program=(MODETRACK,), **options):
        endpoint = self.socket.last_endpoint.decode()
        command = [*program, "send", *map(str, arguments), "--to", endpoint]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def take(self, rows):
        """The first `rows` samples, and their indices."""
        while sum(len(block.samples) for block in self.blocks) < rows:
            assert self.socket.poll(1000 * PATIENCE_S)
            self.blocks.append(wire.decode(self.socket.recv_multipart()).block)
        indices = np.concatenate([b.index + np.arange(len(b.samples)) for b in self.blocks])
        return np.concatenate([b.samples for b in self.blocks])[:rows], indices[:rows]


@pytest.fixture
def receiver():
    with zmq.Context() as context, context.socket(zmq.XSUB) as socket:
        socket.linger, socket.rcvhwm = 0, 0
        socket.bind("tcp://127.0.0.1:*")
        socket.send(b"\1samples/")
        yield Receiver(socket)
