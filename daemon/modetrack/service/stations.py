"""Streams that hold only context. They have no pipeline, and lend their readings to others."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from modetrack.conditioning.station import Station
from modetrack.service.storage import Storage
from modetrack_sources.errors import InputError
from modetrack_sources.wire import Message

MOST_CHANNELS = 32
SAVE_EVERY_S = 600.0  # well within the time for which a reading stands


class Stations:
    def __init__(self, storage: Storage, names: Collection[str] = ()) -> None:
        self.names, self._storage = names, storage
        self._stations: dict[str, Station] = {}
        self._problems: dict[str, str] = {}  # why readings were refused since the last receipt
        self._unsaved: set[str] = set()
        self._unsaved_s = 0.0

    def get(self, name: str | None) -> Station | None:
        """None while the disk does not give what it had."""
        with suppress(OSError):
            return self._loaded(name) if name else None
        return None

    def take(self, message: Message, arrived_s: float) -> None:
        name, block = message.stream, message.block
        try:
            station = self._loaded(name)
        except OSError as error:
            self._problems[name] = f"Its earlier readings cannot be read: {error.strerror}."
            return
        if len({*station.channels, *block.channels}) > MOST_CHANNELS:
            self._problems[name] = f"A context stream may have {MOST_CHANNELS} channels."
        elif len(times_s := np.arange(len(block.samples)) / block.rate_hz):
            first_s = arrived_s - times_s[-1] if block.time_s is None else block.time_s
            station.add(first_s + times_s, block.samples, block.channels)
            self._unsaved.add(name)

    def receipt(self, name: str) -> str | None:
        """Store all there is. Returns why some of this stream is not stored, if it is not."""
        self.save()
        return self._problems.pop(name, None) or self._storage.sync(recording=False)

    def tend(self, elapsed_s: float) -> None:
        self._unsaved_s += elapsed_s
        if self._unsaved_s >= SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        for name in self._unsaved:
            self._storage.stations.put(name, self._stations[name].checkpoint())
        self._unsaved, self._unsaved_s = set(), 0.0

    def _loaded(self, name: str) -> Station:
        if name not in self._stations:
            station = Station()
            try:
                if saved := self._storage.stations.load(name):
                    station.restore(saved)
            except (KeyError, InputError):  # it is damaged, or of a newer release
                self._storage.stations.set_aside(name, move=True)
            self._stations[name] = station
        return self._stations[name]
