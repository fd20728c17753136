"""Judge many files by a few of them: whether they are an archive, and of which channels."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from modetrack_sources.days import DAY_S
from modetrack_sources.errors import InputError
from modetrack_sources.files.opening import open_recording
from modetrack_sources.files.recording import Recording

SAMPLED = 16
KEPT_BYTES, KEPT_FILES = 128 << 20, 200  # each may hold a file handle
FEWEST_FILES = 8
SHORTEST_S = 300.0  # shorter files that follow without a pause are pieces of one stream

Files = tuple[Path, ...]  # of one record: one, or one for each channel


class Sample(NamedTuple):
    rate_hz: float
    channels: tuple[str, ...]
    units: tuple[str, ...] | None


class Opener:
    """Opens each file once, though it is looked at before it is read, as far as memory allows."""

    def __init__(self, rate_hz: float | None) -> None:
        self.rate_hz = rate_hz
        self._kept: dict[Path, Recording] = {}
        self._bytes = 0

    def look(self, path: Path) -> Recording:
        recording = self._kept.get(path)
        if recording is None:
            recording = open_recording(path, rate_hz=self.rate_hz)
            self._bytes += max(recording.head_bytes, path.stat().st_size)
            if self._bytes <= KEPT_BYTES and len(self._kept) < KEPT_FILES:
                self._kept[path] = recording
        return recording

    def take(self, paths: Sequence[Path]) -> Recording:
        """To be read. Several paths are the channels of one record."""
        kept = None if paths[1:] else self._kept.pop(paths[0], None)
        return kept or open_recording(paths, rate_hz=self.rate_hz)


def open_dated(path: Path | Files, rate_hz: float | None) -> Recording:
    recording = open_recording(path, rate_hz=rate_hz)
    if not recording.date_by_name():
        raise InputError(
            f"{recording.path} has no date, inside or in its name, and the other files have. "
            "Name it as in deck_2027-03-01_0800.csv."
        )
    return recording


def by_record(paths: Sequence[Path], opener: Opener) -> list[Files]:
    """Each file alone, unless the channels of most records lie in several that start together."""
    alone: list[Files] = [(path,) for path in paths]
    sampled = [each for n in _sampled(len(paths)) if (each := _dated(paths[n], opener))]
    if not any({*a.channels}.isdisjoint(b.channels) for a, b in combinations(sampled, 2)):
        return alone
    try:
        reach_s = _duration_s(opener.take([sampled[0].path])) / 2
    except InputError:
        reach_s = 1.0
    del sampled
    heads = [(r.start_s, n, r.channels) for n, p in enumerate(paths) if (r := _dated(p, opener))]
    groups: list[list[int]] = []
    began_s, names, spare = -float("inf"), set[str](), {*range(len(paths))}
    for start_s, place, channels in sorted(heads):
        assert start_s is not None
        if start_s > began_s + reach_s:
            groups.append([])
            began_s, names = start_s, set()
        if names.isdisjoint(channels):  # a copy stays alone, and is reported
            groups[-1].append(place)
            names.update(channels)
            spare.remove(place)
    if 2 * sum(len(group) > 1 for group in groups) <= len(groups) or not groups[1:]:
        return alone
    return [tuple(paths[n] for n in sorted(group)) for group in groups] + [
        alone[n] for n in sorted(spare)
    ]


def _sampled(count: int) -> list[int]:
    return sorted({n * (count - 1) // (SAMPLED - 1) for n in range(SAMPLED)})


def _dated(path: Path, opener: Opener) -> Recording | None:
    with suppress(InputError):  # it is reported when its turn comes
        if (recording := opener.look(path)).date_by_name():
            return recording
    return None


def _duration_s(recording: Recording) -> float:
    return sum(len(block.samples) / block.rate_hz for block in recording.blocks())


def as_archive(paths: Sequence[Files], opener: Opener, *, surely: bool = False) -> Sample | None:
    """The usual form of dated files that have pauses between them, or span a day or more."""
    forms: Counter[Sample] = Counter()
    starts_s, duration_s = set(), 0.0
    for files in (paths[place] for place in _sampled(len(paths))):
        with suppress(InputError):  # it is reported when its turn comes
            recording = opener.take(files) if files[1:] else opener.look(files[0])
            if recording.count and not surely:
                return None  # the daemon's own recordings of one stream
            if recording.date_by_name() and recording.start_s:
                starts_s.add(recording.start_s)
                duration_s = duration_s or _duration_s(opener.take(files))
            forms[Sample(recording.rate_hz, recording.channels, recording.units)] += 1
    if len(starts_s) <= 0.75 * forms.total():
        return None
    usual = forms.most_common(1)[0][0]
    alike = sum(n for form, n in forms.items() if not {*form.channels}.isdisjoint(usual.channels))
    if alike < 0.75 * forms.total():
        return None  # a file for each channel, to be laid side by side
    span_s = max(starts_s) - min(starts_s)
    has_pauses = span_s > 2 * duration_s * (len(paths) - 1)
    is_long = span_s >= DAY_S and len(paths) > 2 and (has_pauses or duration_s >= SHORTEST_S)
    is_archive = surely or is_long or (has_pauses and len(paths) >= FEWEST_FILES)
    return usual if is_archive else None


def by_date(paths: Sequence[Path], opener: Opener) -> list[Path]:
    """As given, unless all have dates. One that cannot be read stays after the one before it."""
    starts_s = [0.0]
    for path in paths:
        starts_s.append(starts_s[-1])
        with suppress(InputError):
            recording = opener.look(path)
            if not recording.date_by_name():
                return list(paths)
            starts_s[-1] = recording.start_s or 0.0
    return [paths[n] for n in sorted(range(len(paths)), key=lambda n: starts_s[n + 1])]
