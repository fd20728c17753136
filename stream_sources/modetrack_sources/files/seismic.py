"""miniSEED, SAC, EVT, K-NET and the other formats of seismic recorders, through ObsPy."""

import glob
import warnings
from functools import lru_cache, partial
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from modetrack_sources.errors import InputError
from modetrack_sources.extras import missing
from modetrack_sources.files.decoding import decoded
from modetrack_sources.files.stated import Rate
from modetrack_sources.files.table import check_loadable
from modetrack_sources.files.traces import Trace

KEPT_BYTES = 256 << 20  # larger sets of files are loaded only as their turn comes
KEPT_FILES = 32
_UNKNOWN = (
    "is in no format that modetrack reads. Export it as CSV, or as another format "
    "that the manual lists."
)


def read_seismic(path: Path, set_bytes: int) -> list[Trace]:
    """`set_bytes` is the size of all the files that are opened with this one."""
    check_loadable(size := path.stat().st_size)
    lazily = set_bytes > max(size, KEPT_BYTES)
    stream, notes = _load(path, headonly=lazily)

    def read(number: int, start: int, stop: int) -> NDArray[Any]:
        trace = (_loaded(path, path.stat().st_mtime_ns) if lazily else stream)[number]
        samples: NDArray[Any] = trace.data[start:stop]
        return samples if trace.stats.calib in (0, 1) else samples * trace.stats.calib

    return [
        Trace(
            trace.id.strip("."),
            "m/s2" if trace.stats._format in ("KNET", "KINEMETRICS_EVT") else "",
            Rate(float(f"{trace.stats.sampling_rate:.7g}")),  # most formats hold it in 32 bits
            trace.stats.starttime.timestamp,
            trace.stats.npts,
            partial(read, number),
            notes,
        )
        for number, trace in enumerate(stream)
        if trace.stats.sampling_rate > 0  # a recorder's log is text, with no rate
    ]


@lru_cache(KEPT_FILES)
def _loaded(path: Path, version: int) -> Any:
    return _load(path, headonly=False)[0]


def _load(path: Path, *, headonly: bool) -> tuple[Any, tuple[str, ...]]:
    try:
        import obspy
    except ImportError:
        raise InputError(
            "is no table of text, nor in another format that is read without more. If it is "
            f"from a seismic recorder, it {missing('obspy', 'formats')}"
        ) from None
    source: str | BytesIO = glob.escape(str(path.absolute()))
    with path.open("rb") as file:
        if file.read(3).startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
            source = BytesIO(decoded(path.read_bytes()).encode())  # as Windows' editors save text
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            stream = obspy.read(source, headonly=headonly, check_compression=False)
        except TypeError as error:
            raise InputError(_UNKNOWN) if "Unknown format" in str(error) else error from None
    faults = (str(w.message) for w in caught if "MSEED" in w.category.__name__)
    shown = (" ".join(fault.split())[:150] for fault in faults)
    return stream, tuple(f"{path.name} has flaws: {fault}" for fault in islice(shown, 1))
