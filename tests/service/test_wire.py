import time
import tracemalloc
from contextlib import suppress

import msgpack
import numpy as np
import pytest

from malformed import NEVER, TOPIC, WRONG, fuzzed, malformed, message, mutated
from modetrack_sources import Block, wire
from modetrack_sources.limits import MAX_MESSAGE_BYTES
from support import seeds


def test_a_block_survives_the_wire():
    samples = np.array([[1.5, np.nan], [np.pi, -2e-300]]).T
    block = Block(samples, np.float32(51.5), ("ä", "b"), np.int64(2**40), "r", 1.8e9, ("g", ""))
    found = wire.decode(wire.encode(wire.Message("Brücke 1", block, lossless=True)))
    assert (found.stream, found.lossless, found.end) == ("Brücke 1", True, False)
    np.testing.assert_array_equal(found.block.samples, samples)
    for field in ("rate_hz", "channels", "index", "run", "time_s", "units"):
        assert getattr(found.block, field) == getattr(block, field)


@pytest.mark.parametrize("dtype", ["<f4", "<f8", "<i2", "<i4"])
def test_raw_data_runs_sample_after_sample(dtype):
    frames = message(dtype=dtype, data=np.array([1, -2, 3, 4], dtype).tobytes(), unknown="ignored")
    assert wire.decode(frames).block.samples.tolist() == [[1, -2], [3, 4]]


def test_data_may_be_a_long_list_of_rows_with_nil_for_a_missing_value():
    samples = wire.decode(message(dtype=None, data=[[1, None]] * 10_000)).block.samples
    np.testing.assert_array_equal(samples, [[1, np.nan]] * 10_000)


@pytest.mark.parametrize("key", WRONG)
def test_a_wrong_value_is_refused_under_the_name_of_its_key(key):
    for value in WRONG[key] + NEVER:
        with pytest.raises(wire.MalformedMessageError) as refusal:
            wire.decode(message(**{key: value}))
        wrong_width = value == ["a", "b", "c"]
        assert refusal.value.reason == ("data" if wrong_width else {"v": "version"}.get(key, key))


def test_seeded_rubbish_raises_only_the_one_error():
    for frames in malformed(5000, seed=1):
        with pytest.raises(wire.MalformedMessageError) as refusal:
            wire.decode(frames)
        assert refusal.value.reason in wire.REASONS
    for frames in mutated(5000, seed=1):
        with suppress(wire.MalformedMessageError):
            assert wire.decode(frames).block.samples.shape[1] == 2


@pytest.mark.parametrize("seed", seeds(1))
def test_any_message_gives_a_block_or_a_refusal_within_caps_on_time_and_memory(seed):
    read = 0
    for frames in fuzzed(count := 2000, seed):
        began_s = time.thread_time()
        tracemalloc.start()
        try:
            with suppress(wire.MalformedMessageError):
                block = wire.decode(frames).block
                assert block.samples.shape[1] == len(block.channels)
                read += 1
            assert tracemalloc.get_traced_memory()[1] < 3e6 + 100 * len(frames[1])
        finally:
            tracemalloc.stop()
        assert time.thread_time() - began_s < 2  # of the processor; a sound one takes microseconds
    assert count / 10 < read < count * 0.9  # so the damage is neither slight nor total


@pytest.mark.parametrize(
    "payload",
    [
        pytest.param(b"\xdc\xff\xff" * 33_000, id="nested headers"),
        pytest.param(msgpack.packb([[[0]] * 60_000] * 60), id="millions of small lists"),
        pytest.param(bytes(MAX_MESSAGE_BYTES + 1), id="too large"),
    ],
)
def test_a_message_cannot_unpack_into_far_more_than_its_size(payload):
    tracemalloc.start()
    try:
        with pytest.raises(wire.MalformedMessageError):
            wire.decode([TOPIC, payload])
        assert tracemalloc.get_traced_memory()[1] < 2e6 + 2 * len(payload)
    finally:
        tracemalloc.stop()
