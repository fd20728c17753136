"""Blocks of samples as ZeroMQ messages: a topic and a msgpack map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count
from typing import Any

import msgpack
import numpy as np

from modetrack_sources import limits
from modetrack_sources.block import Block, Floats
from modetrack_sources.errors import InputError

VERSION = 1
SAMPLES = b"samples/"
RECEIPTS = b"taken/"
DTYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<i2", "<i4")}
REASONS = (
    *("frames", "topic", "size", "msgpack", "version", "run", "index"),
    *("rate_hz", "channels", "units", "time_s", "dtype", "data"),
)
MAX_KEYS = 256
SMALL_BYTES = 1024  # too short to unpack into much memory, however it nests


class MalformedMessageError(InputError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason  # one of REASONS


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    stream: str
    block: Block
    lossless: bool = False  # the sender waits for the daemon, so nothing needs to be skipped
    end: bool = False  # the run is over
    sent: int | None = None  # with `end`, how many samples the run's messages have held

    @property
    def wants_receipt(self) -> bool:
        return self.lossless and self.end


def samples_topic(stream: str) -> bytes:
    return SAMPLES + stream.encode() + b"/"


def receipt_topic(stream: str, run: str, problem: str | None = None) -> bytes:
    """The daemon subscribes to this, briefly, to tell a lossless sender how its run ended."""
    return RECEIPTS + f"{stream}/{run}/{problem or '':.300}".encode()


def encode(message: Message) -> list[bytes]:
    block = message.block
    fields = {
        "v": VERSION,
        "run": block.run,
        "index": int(block.index),
        "rate_hz": float(block.rate_hz),
        "channels": block.channels,
        "dtype": "<f8",
        "data": block.samples.astype("<f8", copy=False).tobytes(),
    }
    if block.units:
        fields["units"] = block.units
    if block.time_s is not None:
        fields["time_s"] = float(block.time_s)
    if block.file:
        fields["file"] = block.file[-limits.MAX_NAME_LENGTH :].encode(errors="replace").decode()
    if message.lossless:
        fields["lossless"] = True
    if message.end:
        fields["end"] = True
    if message.sent is not None:
        fields["sent"] = message.sent
    return [samples_topic(message.stream), msgpack.packb(fields)]


def decode(frames: Sequence[bytes]) -> Message:
    """Raises MalformedMessageError, and nothing else, for whatever breaks the format."""
    if len(frames) != 2:
        raise MalformedMessageError("frames", f"{len(frames)} frames came; send a topic and a map.")
    stream, fields = _stream_of(frames[0]), _unpack(frames[1])
    if fields.get("v") != VERSION:
        raise _bad("v", fields.get("v"), f"{VERSION}", reason="version")
    run, index, time_s = fields.get("run"), fields.get("index"), fields.get("time_s")
    if type(run) is not str or len(run) > limits.MAX_NAME_LENGTH:
        raise _bad("run", run, f"text of up to {limits.MAX_NAME_LENGTH} characters")
    if type(index) is not int or not 0 <= index <= limits.MAX_INDEX:
        raise _bad("index", index, "a whole number from 0 to 2^53")
    if time_s is not None and not _within(time_s, 0, limits.MAX_TIME_S):
        raise _bad("time_s", time_s, "Unix time in seconds")
    rate_hz, channels, units = check_form(
        fields.get("rate_hz"), fields.get("channels"), fields.get("units")
    )
    samples = _samples_of(fields, len(channels))
    file = file[-limits.MAX_NAME_LENGTH :] if type(file := fields.get("file")) is str else None
    block = Block(samples, rate_hz, channels, index, run, time_s, units, file)
    lossless, end, sent = (
        fields.get("lossless") is True,
        fields.get("end") is True,
        fields.get("sent"),
    )
    return Message(stream, block, lossless, end, sent if type(sent) is int else None)


def check_form(
    rate_hz: Any, channels: Any, units: Any
) -> tuple[float, tuple[str, ...], tuple[str, ...] | None]:
    if not _within(rate_hz, limits.MIN_RATE_HZ, limits.MAX_RATE_HZ):
        span = f"a number from {limits.MIN_RATE_HZ} to {limits.MAX_RATE_HZ:,.0f}"
        raise _bad("rate_hz", rate_hz, span)
    if not _are_names(channels) or "" in channels or len(set(channels)) < len(channels):
        need = f"a list of 1 to {limits.MAX_CHANNELS} different names"
        raise _bad("channels", channels, f"{need}, of up to {limits.MAX_NAME_LENGTH} characters")
    if units is not None and not (_are_names(units) and len(units) == len(channels)):
        raise _bad("units", units, "a list with one text for each channel")
    return float(rate_hz), channels, units


def _within(value: Any, low: float, high: float) -> bool:
    return type(value) in (int, float) and low <= value <= high


def _are_names(names: Any) -> bool:
    return (
        type(names) is tuple
        and 0 < len(names) <= limits.MAX_CHANNELS
        and set(map(type, names)) == {str}
        and max(map(len, names)) <= limits.MAX_NAME_LENGTH
        and "\0" not in "".join(names)
    )


def _bad(key: str, value: Any, need: str, *, reason: str = "") -> MalformedMessageError:
    if isinstance(value, tuple | dict):
        shown = f"a {'list' if isinstance(value, tuple) else 'map'} of {len(value)}"
    elif isinstance(value, str | bytes):
        shown = repr(value[:60])
    else:
        shown = "missing" if value is None else f"{value!r:.60}"
    return MalformedMessageError(reason or key, f"{key} is {shown}; it must be {need}.")


@lru_cache(maxsize=4096)
def _stream_of(topic: bytes) -> str:
    try:
        if topic.startswith(SAMPLES) and topic.endswith(b"/"):
            return limits.check_stream_name(topic[len(SAMPLES) : -1].decode())
    except ValueError as error:
        raise MalformedMessageError("topic", str(error)) from None
    raise _bad("topic", topic, "samples/<stream>/, with both slashes")


def _unpack(payload: bytes) -> dict[Any, Any]:
    if len(payload) > limits.MAX_MESSAGE_BYTES:
        raise _bad("size", len(payload), f"at most {limits.MAX_MESSAGE_BYTES:,} bytes")
    try:
        if len(payload) <= SMALL_BYTES:
            fields = msgpack.unpackb(payload, use_list=False)
        else:
            fields = _unpack_in_bounded_memory(payload)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        detail = f"The second frame is not msgpack within the limits: {error!r:.200}"
        raise MalformedMessageError("msgpack", detail) from None
    if type(fields) is not dict:
        raise _bad("The second frame", fields, "a map", reason="msgpack")
    return fields


def _unpack_in_bounded_memory(payload: bytes) -> Any:
    # msgpack allocates a list as soon as it reads the header. Skipping allocates nothing, and
    # proves that every item promised is there.
    walker = msgpack.Unpacker(max_buffer_size=len(payload))
    walker.feed(payload)
    walker.skip()
    containers = count()

    def counted(container: Any) -> Any:
        if next(containers) > limits.MAX_LISTED_ROWS + MAX_KEYS:
            raise ValueError("too many lists and maps")
        return container

    return msgpack.unpackb(
        payload,
        use_list=False,
        list_hook=counted,
        object_hook=counted,
        max_array_len=limits.MAX_LISTED_ROWS,
        max_map_len=MAX_KEYS,
        max_ext_len=SMALL_BYTES,
    )


def _samples_of(fields: dict[Any, Any], width: int) -> Floats:
    data, name = fields.get("data"), fields.get("dtype")
    if type(data) is bytes:
        if type(name) is not str or name not in DTYPES:
            raise _bad("dtype", name, f"one of {', '.join(DTYPES)}")
        if len(data) % (width * DTYPES[name].itemsize):
            detail = f"{len(data)} bytes are not whole samples of {width} channels of {name}."
            raise MalformedMessageError("data", detail)
        return np.frombuffer(data, DTYPES[name]).astype(np.float64).reshape(-1, width)
    if (
        type(data) is not tuple
        or not all(type(row) is tuple and len(row) == width for row in data)
        or not set(map(type, chain.from_iterable(data))) <= {int, float, type(None)}
    ):
        raise _bad("data", data, f"raw bytes, or a list of rows of {width} numbers")
    return np.array(data, dtype=np.float64).reshape(-1, width)
