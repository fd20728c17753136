"""A checkpoint as bytes: one record for each part, with a checksum and named arrays in msgpack.

Each record can be found and read by itself, and lists all the parts, so damage costs only the
parts that it touches and never goes unnoticed.
"""

import re
import struct
import zlib
from typing import Any

import msgpack
import numpy as np

from modetrack.memory import UNREADABLE
from modetrack.stage import Checkpoint

VERSION = 2
MAGIC = b"modetrack checkpoint"
HEADER = struct.Struct(f"<{len(MAGIC)}sII")  # magic, version, CRC-32 of the rest of the record
LENGTH = struct.Struct("<I")  # of the msgpack; format 1 had a single record, and no length


def pack(stream: str, checkpoint: Checkpoint) -> bytes:
    parts: dict[str, dict[str, Any]] = {}
    for key, a in checkpoint.items():
        parts.setdefault(key.partition(".")[0], {})[key] = a.dtype.str, a.shape, a.tobytes()
    content = b""
    for arrays in parts.values():
        body = msgpack.packb({"stream": stream, "parts": list(parts), "arrays": arrays})
        rest = LENGTH.pack(len(body)) + body
        content += HEADER.pack(MAGIC, VERSION, zlib.crc32(rest)) + rest
    return content


def unpack(content: bytes) -> tuple[str, Checkpoint]:
    """A lost part has only the key UNREADABLE. Raises ValueError, with the cause, if all are."""
    records, cause = [], "it is not a checkpoint"
    for found in re.finditer(MAGIC, content):
        try:
            records.append(_record(content[found.start() :]))
        except ValueError as error:
            cause = str(error)
    if not records:
        raise ValueError(cause)
    checkpoint = {
        key: np.frombuffer(data, dtype).reshape(shape).copy()
        for record in records
        for key, (dtype, shape, data) in record["arrays"].items()
    }
    for name in {*records[0].get("parts", ())} - {key.partition(".")[0] for key in checkpoint}:
        checkpoint[f"{name}.{UNREADABLE}"] = np.array("the file is damaged there")
    return records[0]["stream"], checkpoint


def _record(content: bytes) -> Any:
    if len(content) < HEADER.size + LENGTH.size:
        raise ValueError("it is cut short")
    _, version, checksum = HEADER.unpack_from(content)
    if version > VERSION:
        raise ValueError(f"a newer modetrack wrote it (format {version}; this reads {VERSION})")
    rest = body = content[HEADER.size :]
    if version != 1:
        rest = rest[: LENGTH.size + LENGTH.unpack_from(rest)[0]]
        body = rest[LENGTH.size :]
    if zlib.crc32(rest) != checksum:
        raise ValueError("its checksum is wrong")
    return msgpack.unpackb(body)
