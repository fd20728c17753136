"""A connection to a device that is made again whenever it breaks."""

import time
from collections.abc import Callable, Iterator
from itertools import chain

from modetrack_sources.errors import InputError

BATCH_S = 0.02  # a connection is emptied this often, so that lines are parsed many at a time
RETRY_S = 0.5

Tell = Callable[[str], None]


class Link:
    """`connect` gives whole lines or messages, and an empty one on connecting and when idle.

    Only the first connection may fail, since that is most likely a mistake in the command.
    """

    def __init__(self, name: str, connect: Callable[[], Iterator[bytes]], tell: Tell) -> None:
        self.name, self.breaks = name, 0
        self._connect, self._tell = connect, tell
        connection = connect()
        self._first = chain([next(connection)], connection)

    def received(self) -> Iterator[bytes | None]:
        """It never ends. None marks each break."""
        connection: Iterator[bytes] = self._first
        told = ""
        while True:
            try:
                for data in connection:
                    if told:
                        self._tell(f"{self.name} is back.")
                        told = ""
                    yield data
            except (OSError, InputError) as error:
                if not told:
                    self.breaks += 1
                    yield from (None, b"")
                if told != (problem := f"{self.name} is away. Waiting for it. {error}"):
                    self._tell(told := problem)
            time.sleep(RETRY_S)
            connection = self._connect()
