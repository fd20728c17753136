"""Replay a joined archive: identify each file by itself, anywhere, and judge them by date."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from modetrack.conditioning.columns import Columns
from modetrack.replay.spreading import Spread
from modetrack.roles import assign_roles
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Segment, check_size
from modetrack.tracking.burst import Burst, Bursts
from modetrack_sources.errors import InputError
from modetrack_sources.files.listing import date_in_name
from modetrack_sources.files.sample import Files, Sample, open_dated

BATCH, FEWEST_BATCHES = 16, 64  # files in one task


@dataclass
class Identified:
    files: Files
    start_s: float = np.inf  # Unix time
    stop_s: float = np.inf
    bursts: list[Burst] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    channels: tuple[str, ...] = ()
    problem: str = ""

    @property
    def path(self) -> Path:
        return self.files[0]


class Campaign:
    """What each file showed waits on the disk, so that memory does not grow with their number."""

    def __init__(
        self,
        files: Sequence[Files],
        sample: Sample,
        settings: StreamSettings,
        rate_hz: float | None,
    ) -> None:
        self.layout = assign_roles(sample.rate_hz, sample.channels, sample.units, settings)
        check_size(self.layout)
        self.notes: Counter[str] = Counter()
        self.first_s = np.inf
        self._files, self._settings, self._rate_hz = files, settings, rate_hz
        self._places: list[tuple[float, tuple[int, float], str, int]] = []

    def in_order(
        self, spread: Spread, folder: Path, on_progress: Callable[[float], None]
    ) -> Iterator[Identified]:
        """Files of no known date come last. Bursts have the time from `first_s`."""
        size = min(BATCH, 1 + len(self._files) // FEWEST_BATCHES)
        batches = [tuple(self._files[n : n + size]) for n in range(0, len(self._files), size)]
        work = partial(
            identify_all, layout=self.layout, settings=self._settings, rate_hz=self._rate_hz
        )
        starts_s: dict[Path, float] = {}
        with tempfile.TemporaryFile(dir=folder) as spool:
            while batches:
                again: list[tuple[Files, ...]] = []
                for paths, outcome in spread(work, batches):
                    if isinstance(outcome, Exception) and paths[1:]:
                        again += [(files,) for files in paths]
                        continue
                    if isinstance(outcome, Exception):
                        problem = f"{paths[0][0]} failed: {outcome!r}"
                        outcome = [Identified(paths[0], problem=problem)]
                    for one in outcome:
                        if one.problem:
                            one.start_s = one.stop_s = date_in_name(one.path) or np.inf
                        else:
                            starts_s[one.path] = one.start_s
                        # Of two copies that start together, the fuller comes first and is kept.
                        rank = (-len(one.channels), -one.stop_s)
                        self._places.append((one.start_s, rank, str(one.path), spool.tell()))
                        self.notes.update(one.notes)
                        pickle.dump(one, spool)
                    on_progress(0.9 * len(self._places) / len(self._files))
                batches = again
            guessed_s = _between_neighbours([files[0] for files in self._files], starts_s)
            self._places = sorted(
                (start_s if start_s < np.inf else guessed_s.get(name, np.inf), rank, name, place)
                for start_s, rank, name, place in self._places
            )
            self.first_s, last = min(starts_s.values(), default=np.inf), None
            for number, (start_s, *_, place) in enumerate(self._places, 1):
                spool.seek(place)
                one = replace(pickle.load(spool), start_s=start_s)
                if last and not one.problem and one.start_s < (last.start_s + last.stop_s) / 2:
                    problem = f"{one.path} is of the same time as {last.path}, and is left out."
                    one = Identified(one.files, one.start_s, problem=problem)
                last = last if one.problem else one
                bursts = [_from(self.first_s, burst) for burst in one.bursts]
                yield replace(one, bursts=bursts)
                on_progress(0.9 + 0.1 * number / len(self._places))


def _between_neighbours(files: Sequence[Path], starts_s: dict[Path, float]) -> dict[str, float]:
    """If the files that were read are listed by date, that roughly dates the others."""
    places = [place for place, path in enumerate(files) if path in starts_s]
    dates_s = [starts_s[files[place]] for place in places]
    if not places or dates_s != sorted(dates_s):
        return {}
    guessed_s = np.interp(range(len(files)), places, dates_s).tolist()
    return {str(path): s for path, s in zip(files, guessed_s, strict=True) if path not in starts_s}


def identify_all(
    records: Sequence[Files], *, layout: Layout, settings: StreamSettings, rate_hz: float | None
) -> list[Identified]:
    identified = []
    with threadpool_limits(1):
        for files in records:
            try:
                identified.append(_identify(files, layout, settings, rate_hz))
            except InputError as error:
                identified.append(Identified(files, problem=str(error)))
    return identified


def _identify(
    files: Files, layout: Layout, settings: StreamSettings, rate_hz: float | None
) -> Identified:
    path, recording = files[0], open_dated(files, rate_hz)
    assert recording.start_s is not None
    roles = layout.responses, layout.forces, layout.context
    columns = [Columns(role, among=recording.channels) for role in roles]
    if len(columns[0].absent) == len(layout.responses):
        raise InputError(
            f"{path} has the channels {list(recording.channels)}, but the other files have "
            f"{list(layout.responses)}. Replay it by itself."
        )
    bursts, found = Bursts(layout, settings), []
    for block in recording.blocks():
        if block.rate_hz != recording.rate_hz:
            recording.notes.append("Its rate changes, and only the part before that is used.")
            break
        by_role = (role.of(block.samples) for role in columns)
        segment = Segment(block.index, recording.start_s, *by_role)
        found += bursts.process(segment, path.name, block.rate_hz)
    if not (found := found + bursts.finish()):
        raise InputError(f"{path} has too few samples in a row to show a mode.")
    return Identified(
        files, recording.start_s, found[-1].stop_s, found, recording.notes, recording.channels
    )


def _from(epoch_s: float, burst: Burst) -> Burst:
    return replace(burst, start_s=burst.start_s - epoch_s, stop_s=burst.stop_s - epoch_s)
