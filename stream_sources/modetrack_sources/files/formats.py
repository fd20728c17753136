"""Which reader takes a file. Extensions mislead, so its first bytes decide."""

import re
import zipfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from modetrack_sources.errors import InputError
from modetrack_sources.extras import missing
from modetrack_sources.files.decoding import SAMPLE_BYTES, decoded

PACKED, TEXT, TDMS = "packed.unpack", "text.read_text", "tdms.read_tdms"
SEISMIC, HDF5, NUMPY = "seismic.read_seismic", "hdf5.read_hdf5", "arrays.read_numpy"
PEER, CSMIP = "strong_motion.read_peer", "strong_motion.read_csmip"
WORKBOOK, UFF = "workbook.read_workbook", "uff.read_uff"
OF_TRACES = (SEISMIC, PEER, CSMIP)  # these take many files at once, and give `Trace`s

_BINARY = {
    rb"\x93NUMPY": NUMPY,
    rb"TDSm": TDMS,
    rb"RIFF|RIFX|RF64|riff|fLaC": "sound.read_sound",
    rb"MATLAB 5": "matlab.read_mat",
    # Version 4 begins with a matrix: its type, its size, whether it is complex, and its name.
    rb"[\0-\x34]\0{3}.{8}[\0\1]\0{3}[\2-\x41]\0{3}[A-Za-z]": "matlab.read_mat",
    rb"\0\0[\3\4].{9}\0{3}[\0\1]\0{3}[\2-\x41][A-Za-z]": "matlab.read_mat",
    rb"    -1(\r|\n| {74})": UFF,
    rb"\x1f\x8b\x08|BZh[1-9]|\xfd7zXZ": PACKED,
    rb"PAR1": "parquet.read_parquet",
    rb"\xd0\xcf\x11\xe0": WORKBOOK,
    rb"MULTI_STREAM_FILE": "vendors.dewesoft.read_dewesoft",
    rb"\x1a\x45\xdf\xa3.{,40}mide": "vendors.endaq.read_endaq",
    rb"[\x92-\x9f]\x13": "vendors.catman.read_catman",
    rb"MDF     |UnFinMF ": "vendors.mdf.read_mdf",
}
_TEXT = {
    r"PEER .*\n.*\n.*\n.*NPTS": PEER,
    r"(?i:corrected accelerogram)": CSMIP,
    # K-NET, SLIST, Seismic Handler; GSE, full SEED; SAC, whose header has 14 lines of 5 floats.
    r"Origin Time .*\nLat\.|TIMESERIES \S+, \d+ samples|DELTA: .*\nLENGTH: ": SEISMIC,
    r"(.*\n){,40}?WID[12] +\d{4}|\d{6}V.0[01]\d": SEISMIC,
    r"(?s:(?=.*-12345))(( *-?\d+\.\d+(?i:e[+-]\d+)?){5} *\r?\n){14} *-?\d+ ": SEISMIC,
}
_HDF5_MARK = b"\x89HDF\r\n\x1a\n"
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x19\x1c-\x1f]")


def format_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(SAMPLE_BYTES)
        if start.startswith(b"PK\x03\x04"):
            return _zipped_format(path)
        for mark, reader in _BINARY.items():
            if re.match(mark, start, re.DOTALL):
                return reader
        if _is_hdf5(file):
            return HDF5
    text = decoded(start)[:4096].rstrip("\0")  # a logger may leave the rest of its file zeroed
    plain = len(text.encode("ascii", "ignore"))
    if (start and not text) or plain < len(text) / 2 or len(_CONTROLS.findall(text)) > plain / 50:
        return SEISMIC  # it has thirty formats, which few marks give away
    return next((reader for mark, reader in _TEXT.items() if re.match(mark, text)), TEXT)


def reader_of(format_: str) -> Callable[..., Any]:
    """Loaded on use, since most bring a slow library."""
    module, _, function = format_.rpartition(".")
    try:
        reader: Callable[..., Any] = getattr(import_module(f"{__package__}.{module}"), function)
    except ModuleNotFoundError as error:  # a sender is installed without them
        raise InputError(missing(error.name or module)) from None
    return reader


def _is_hdf5(file: BinaryIO) -> bool:
    """A block of the user's own may stand in front, of 512 bytes or any double of that."""
    for offset in (0, *(512 << doublings for doublings in range(16))):
        file.seek(offset)
        if file.read(len(_HDF5_MARK)) == _HDF5_MARK:
            return True
    return False


def _zipped_format(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if all(name.endswith(".npy") for name in names):
        return NUMPY
    return WORKBOOK if {"[Content_Types].xml", "mimetype"} & set(names) else PACKED
