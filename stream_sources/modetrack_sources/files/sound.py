"""WAV and its relatives, through libsndfile. Integer samples are scaled to a full scale of 1."""

import re
from collections.abc import Iterator
from pathlib import Path

import soundfile

from modetrack_sources.files import table
from modetrack_sources.files.stated import Rate
from modetrack_sources.files.table import CUT_SHORT, Chunk, Table

# libsndfile reads what is there, and tells only its log that the header promised more.
_PROMISED = re.compile(r"^ *(?:data|riff(?: size)?) *: (\d+) \(should be (\d+)\)", re.I | re.M)


def read_sound(path: Path) -> Table:
    info = soundfile.info(path)

    def chunks() -> Iterator[Chunk]:
        with soundfile.SoundFile(path) as file:
            step = max(1, table.CHUNK_VALUES // info.channels)
            while len(values := file.read(step, always_2d=True)):
                yield Chunk(values, file.tell() / info.frames)

    sizes = _PROMISED.findall(info.extra_info)
    cut = any(int(promised) > int(present) + 8 for promised, present in sizes)
    names = [f"ch{i + 1}" for i in range(info.channels)]
    return Table(names, chunks, rate=Rate(info.samplerate), notes=[CUT_SHORT] * cut)
