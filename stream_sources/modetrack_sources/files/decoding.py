"""Bytes to text."""

import codecs
import io
import math
from collections.abc import Callable

from charset_normalizer import from_bytes

# A header's few letters among numbers are too little to tell more encodings apart.
ENCODINGS = ["utf_8", "cp1252", "utf_16"]
UNMARKED = ["utf_16_le", "utf_16_be"]  # any short word is valid in these, as Chinese
SAMPLE_BYTES = 1 << 16
_NOT_ASCII = bytes(range(128, 256))


def encoding_of(data: bytes) -> str:
    if len(data) >= SAMPLE_BYTES:
        data = data.rstrip(_NOT_ASCII)  # a sample may end within a letter
    candidates = ENCODINGS + UNMARKED * (b"\0\n\0" in data)
    matches = from_bytes(data, cp_isolation=candidates, threshold=math.inf)
    # Any UTF-8 is valid as Windows-1252 too, and may even score better, but not the reverse.
    found = [match.encoding for match in matches]
    return "utf_8" if not found or (found[0] == "cp1252" and "utf_8" in found) else found[0]


def decoded(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")


def decoder(encoding: str) -> Callable[[bytes], str]:
    """For bytes that come in pieces. Every kind of line end becomes a line feed."""
    letters = codecs.getincrementaldecoder(encoding)("replace")
    lines = io.IncrementalNewlineDecoder(letters, translate=True)
    return lambda data: lines.decode(data).removeprefix("\ufeff")
