"""What each format's reader returns: columns of numbers, before time is told from channels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError
from modetrack_sources.files.stated import Rate

CHUNK_VALUES = 1 << 17  # 1 MB: large enough to hide the cost of a call, small enough for a cache
FOLLOW_POLL_S = 0.05
MAX_LOADED_BYTES = 2 << 30  # for formats whose libraries can only load them whole
CUT_SHORT = "The file is cut short. Its whole samples are read."
LISTED = 5  # names in a note


class Chunk(NamedTuple):
    """Successive rows. A followed file gives an empty chunk whenever it has nothing new."""

    values: Floats  # (row, column)
    fraction_read: float
    lost_before: int = 0  # samples that the format itself says are missing before these
    pace: float = 1.0  # their rate as a multiple of the table's, where the format says it changes


@dataclass(frozen=True)
class Table:
    names: Sequence[str]  # empty where a column has none
    chunks: Callable[[], Iterator[Chunk]]
    units: Sequence[str] = ()
    rate: Rate = Rate()  # as the header states it  # noqa: RUF009
    # The Unix time that the header gives the first row, or the zero of a time column.
    start_s: float | None = None
    notes: list[str] = field(default_factory=list)  # may grow while the chunks are read
    # For one of the daemon's rotated recordings: which count of samples, and its place in it.
    count: tuple[str, int] | None = None
    # Where day and month cannot be told apart: the Unix time of its zero, by either reading.
    midnights_s: tuple[float, float] | None = None


def sliced(
    read: Callable[[int, int], NDArray[Any]], rows: int, columns: int, *, fresh: bool = False
) -> Callable[[], Iterator[Chunk]]:
    """The chunks of a table whose rows from `start` to `stop` can be `read` directly.

    Unless `read` gives `fresh` arrays, they are copied, since a chunk's taker may change it.
    """

    def chunks() -> Iterator[Chunk]:
        step = max(1, CHUNK_VALUES // columns)
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            yield Chunk(
                np.array(read(start, stop), float, copy=None if fresh else True), stop / rows
            )

    return chunks


def unix_seconds(values: Any) -> Any:
    """Dates and durations as numbers. Other values pass unchanged."""
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values


def check_loadable(size: int, cure: str = "Export it in parts.") -> None:
    if size > MAX_LOADED_BYTES:
        raise InputError(
            f"holds {size / 2**30:.1f} GB; the limit for its format is "
            f"{MAX_LOADED_BYTES >> 30} GB. {cure}"
        )


def ignored(what: str, names: Iterable[str]) -> list[str]:
    """A note that names what is left out, if anything is."""
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - LISTED:,} more" if unique[LISTED:] else ""
    return [f"{what} are ignored: {', '.join(map(repr, unique[:LISTED]))}{more}."] if unique else []


def note_once(notes: list[str], subject: str, rest: str) -> None:
    if not any(note.startswith(subject) for note in notes):
        notes.append(f"{subject} {rest}")


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Readers say what a file "has" or "is"; this puts the file's name in front."""
    try:
        yield
    except InputError as error:
        own_sentence = str(error)[:1].isupper()
        raise InputError(f"{path}{':' * own_sentence} {error}") from None
    except ConnectionError:
        raise  # a device went away, which is no fault of the user's
    except Exception as error:  # the formats' libraries raise every kind, even bare Exception
        cause = " ".join(str(error).split())[:200]
        if not (cause and cause.isprintable()) or "\\x" in cause:  # some quote the file's bytes
            cause = type(error).__name__
        raise InputError(
            f"{path} cannot be read ({cause}). Check that it is whole and readable, "
            "or export it again."
        ) from error
