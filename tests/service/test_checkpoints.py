from contextlib import suppress

import numpy as np
import pytest

from modetrack.service import checkpoint_file
from modetrack.service.state import file_name

ARRAYS = {
    "scalar": np.array(1.5),
    "empty": np.empty((0, 3), np.int64),
    "no names": np.array([], dtype=str),
    "text": np.array(["Brücke", ""]),
    "strided": (np.arange(6).reshape(2, 3) * 1j).T,
}
# What format 1 wrote for {"x": [1.0, 2.0]}. Every release must read it.
FORMAT_1 = bytes.fromhex(
    "6d6f6465747261636b20636865636b706f696e7401000000dd2b672c82a673747265616da173a661"
    "727261797381a17893a33c66389102c410000000000000f03f0000000000000040"
)


def test_arrays_come_back_as_they_were_and_writable():
    stream, arrays = checkpoint_file.unpack(checkpoint_file.pack("a b", ARRAYS))
    assert stream == "a b"
    for key, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[key], array, strict=True)
        assert arrays[key].flags.writeable


def test_the_first_format_still_reads():
    assert checkpoint_file.unpack(FORMAT_1)[1]["x"].tolist() == [1.0, 2.0]


def test_any_cut_and_any_changed_byte_is_noticed_and_costs_only_the_parts_it_touches():
    content = checkpoint_file.pack("s", {f"{name}.x": array for name, array in ARRAYS.items()})
    for at in range(len(content)):
        changed = content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        kept = checkpoint_file.unpack(changed)[1]
        assert sorted(key.partition(".")[2] for key in kept) == ["unreadable", *"xxxx"]
        with suppress(ValueError):  # not one part is whole
            kept = checkpoint_file.unpack(content[:at])[1]
            assert len(kept) == len(ARRAYS) and "strided.unreadable" in kept


def test_a_newer_format_is_refused_as_that():
    with pytest.raises(ValueError, match="a newer modetrack wrote it"):
        checkpoint_file.unpack(checkpoint_file.HEADER.pack(checkpoint_file.MAGIC, 99, 0) + bytes(9))


def test_file_names_differ_even_where_case_does_not_count():
    names = ["a", "A", "a.", "a_", "a ", ".", "..", "ä", "ö", "橋" * 100]
    files = [file_name(name) for name in names]
    assert len({file.lower() for file in files}) == len(names)
    assert all(file.isascii() and "." not in file and len(file) < 101 for file in files)
