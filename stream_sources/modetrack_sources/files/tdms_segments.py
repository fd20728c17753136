"""What npTDMS knows of a file's segments but does not publish.

All use of its insides is here, and is why its version is pinned. It keeps only the last value of a
property, which hides when each session began. And it loads each write whole, even to return a few
samples, so a file that was written in one piece is read straight from the offsets that it found.
"""

import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from nptdms import TdmsFile
from nptdms.base_segment import RawChannelDataChunk
from nptdms.common import toc_properties
from numpy.typing import NDArray

from modetrack_sources.errors import InputError

TIMING = ("wf_start_time", "wf_start_offset", "wf_increment", "wf_xunit_string")
LARGE_WRITE_BYTES = 16_000_000
MAX_LOADED_BYTES = 50_000_000  # npTDMS holds up to three copies of a write that it unpacks

Reader = Callable[[int, int], NDArray[Any]]  # takes the first sample and a count


class _Extent(NamedTuple):
    """The samples of one channel in one write."""

    first: int
    length: int
    position: int  # in bytes, as is the stride
    stride: int
    dtype: np.dtype[Any]


class _Handle(BufferedReader):
    """Python sets aside as many bytes as are asked for, and a damaged length asks for gigabytes."""

    most_bytes = 0

    def read(self, size: int | None = -1, /) -> bytes:
        return BufferedReader.read(self, size and min(size, self.most_bytes))


class SegmentedFile(TdmsFile):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        # Given a path, npTDMS would trust a .tdms_index beside it, which is stale after a crash.
        self._handle, began_s = _Handle(FileIO(path)), time.monotonic()
        self.size = self._handle.most_bytes = path.stat().st_size
        self._close_handle = weakref.finalize(self, self._handle.close)
        self._timings: dict[str, list[tuple[int, dict[str, Any]]]] = defaultdict(list)
        super().__init__(self._handle, read_metadata_only=True, keep_open=True)
        self.opening_s = time.monotonic() - began_s
        self._segments = self._reader._segments
        end = self._segments[-1].next_segment_pos if self._segments else 0
        self.is_cut = bool(self.file_status.incomplete_final_segment or end < self.size)
        self._choose_how_to_read()

    def close(self) -> None:
        super().close()
        self._close_handle()

    def timings(self, channel: Any) -> list[tuple[int, dict[str, Any]]]:
        """The first sample of each write that changed the channel's timing, and that timing."""
        changes = self._timings[channel.path] or [(0, {})]
        return [(first, self._convert_properties(timing)) for first, timing in changes]

    def _read_file(self, reader: Any, *arguments: Any) -> None:
        read_segment = reader._read_segment_metadata

        def read_and_watch(handle: BinaryIO, position: int, *arguments: Any) -> Any:
            if position >= self.size:  # what a writer has added since may begin within a segment
                raise EOFError
            segment, properties = read_segment(handle, position, *arguments)
            for path, pairs in (properties or {}).items():
                if stated := {key: value for key, value in pairs if key in TIMING}:
                    known = reader.object_metadata.get(path)
                    self._note_timing(self._timings[path], known.num_values if known else 0, stated)
            return segment, properties

        reader._read_segment_metadata = read_and_watch
        super()._read_file(reader, *arguments)
        del reader._read_segment_metadata

    @staticmethod
    def _note_timing(
        changes: list[tuple[int, dict[str, Any]]], first: int, stated: dict[str, Any]
    ) -> None:
        before, timing = changes[-1] if changes else (0, {})
        if not changes or before == first or not stated.keys() & timing.keys():
            changes[-1:] = [(before, timing | stated)]  # properties may be set after the samples
        elif timing | stated != timing:
            changes.append((first, timing | stated))

    def _choose_how_to_read(self) -> None:
        kinds = {id(segment.ordered_objects): segment for segment in self._segments}.values()
        sizes = (sum(item.data_size for item in _written(segment)) for segment in kinds)
        largest = min(max(sizes, default=0), self.size)
        plain = all(
            not segment._have_daqmx_objects()
            and all(item.data_type.nptype is not None for item in _written(segment))
            for segment in kinds
        )
        self._direct = plain and largest > LARGE_WRITE_BYTES
        if not plain and largest > MAX_LOADED_BYTES:
            raise InputError(
                f"has {largest / 1e6:,.0f} MB in one write, with raw DAQmx data, text or times; "
                f"the limit is {MAX_LOADED_BYTES / 1e6:.0f} MB. Write it in shorter segments."
            )
        counts = (item.number_values for segment in kinds for item in _written(segment))
        self.least_rows: int = 1 if self._direct else max(counts, default=1)  # worth one read

    def reader(self, channel: Any) -> Reader:
        if self._direct:
            return partial(
                _read_directly, self._handle, channel, cache(partial(self._extents, channel.path))
            )
        return lambda first, count: channel.read_data(first, count)

    def _extents(self, path: str) -> list[_Extent]:
        extents: list[_Extent] = []
        first = 0
        for segment in self._segments:
            items, position = _written(segment), segment.data_position
            order = ">" if segment.toc_mask & toc_properties["kTocBigEndian"] else "<"
            row_size = sum(i.data_type.size for i in items) * segment._have_interleaved_data()
            for chunk in range(segment.num_chunks):
                cut = (
                    segment.final_chunk_lengths_override
                    if chunk + 1 == segment.num_chunks
                    else None
                )
                at = position
                for item in items:
                    count = item.number_values if cut is None else cut.get(item.path, 0)
                    dtype = item.data_type.nptype.newbyteorder(order)
                    if item.path == path:
                        extents.append(_Extent(first, count, at, row_size or dtype.itemsize, dtype))
                        first += count
                    at += dtype.itemsize * (1 if row_size else count)
                    position += item.data_size
        return extents


def _written(segment: Any) -> list[Any]:
    return [item for item in segment.ordered_objects if item.has_data]


def _read_directly(
    handle: BinaryIO, channel: Any, extents: Callable[[], list[_Extent]], first: int, count: int
) -> NDArray[Any]:
    parts = []
    for extent in extents():
        skipped = max(0, first - extent.first)
        taken = min(extent.length, first + count - extent.first) - skipped
        if taken > 0:
            handle.seek(extent.position + skipped * extent.stride)
            raw = handle.read((taken - 1) * extent.stride + extent.dtype.itemsize)
            parts.append(np.ndarray(taken, extent.dtype, raw, strides=(extent.stride,)))
    if not parts:
        return np.empty(0)
    return np.asarray(channel._scale_data(RawChannelDataChunk.channel_data(np.concatenate(parts))))
