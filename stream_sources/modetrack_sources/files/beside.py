"""Recordings of different channels as one table."""

from collections.abc import Iterator

from modetrack_sources.errors import InputError
from modetrack_sources.files.lanes import Lane, side_by_side
from modetrack_sources.files.recording import Recording
from modetrack_sources.files.stated import Rate
from modetrack_sources.files.table import Chunk, Table


def beside(parts: list[Recording]) -> Table:
    first = parts[0]
    names = [name for part in parts for name in part.channels]
    if len(set(names)) < len(names):
        raise InputError(
            "is one of several files with the same channels, which follow one another. "
            "Give them, unpacked, to `replay --join`."
        )
    for part in parts:
        if part.rate_hz != first.rate_hz and not part.keep_to(first.rate_hz):
            raise InputError(
                f"has a rate of {first.rate_hz:g} Hz, but {part.path.name} has "
                f"{part.rate_hz:g} Hz. Give files of one rate."
            )
    clocked = all(part.start_s is not None and part.is_dated == first.is_dated for part in parts)
    starts_s = [(part.start_s or 0.0) * clocked for part in parts]
    how = "aligned by their clocks" if clocked else "taken to start together"
    notes = [f"The channels come from {len(parts)} files, {how}."]
    notes += (f"{part.path.name}: {note}" for part in parts for note in part.notes)

    def lane(part: Recording, start_s: float) -> Lane:
        offset = round((start_s - min(starts_s)) * first.rate_hz)
        return ((offset + block.index, block.samples) for block in part.blocks())

    def chunks() -> Iterator[Chunk]:
        widths = [len(part.channels) for part in parts]
        for lost, values in side_by_side(list(map(lane, parts, starts_s)), widths):
            yield Chunk(values, min(part.fraction_read for part in parts), lost)

    units = [unit for part in parts for unit in part.units or [""] * len(part.channels)]
    return Table(
        names, chunks, units, Rate(first.rate_hz), min(starts_s) if clocked else None, notes
    )
