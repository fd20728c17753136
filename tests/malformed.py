"""Seeded messages that break the wire format, or nearly do."""

import random

import msgpack
import numpy as np

TOPIC = b"samples/fuzz/"
SOUND = {
    "v": 1,
    "run": "r",
    "index": 0,
    "rate_hz": 100.0,
    "channels": ["a", "b"],
    "dtype": "<f4",
    "data": np.arange(8, dtype="<f4").tobytes(),
}
NEVER = [
    {},
    {"a": 1},
    [[[]]],
    [1.5],
    msgpack.ExtType(1, b"x"),
    -1,
    float("nan"),
    float("inf"),
    -1e300,
]
WRONG = {
    "v": [None, 0, 2, "1"],
    "run": [None, 7, b"r", "r" * 201],
    "index": [None, 0.5, "0", True, 2**53 + 1, 2**64 - 1],
    "rate_hz": [None, 0, 1e-300, 1e7, "100", True],
    "channels": [
        None,
        [],
        "ab",
        ["a", "a"],
        ["a", ""],
        ["a", 2],
        ["a", "b" * 201],
        ["a", "b", "c"],
    ],
    "units": ["g", ["g"], ["g", 1]],
    "time_s": ["now", 1.8e12, msgpack.Timestamp(1)],
    "dtype": [None, ">f4", "O", "f4", "<c16", 4],
    "data": [None, b"123", "text", [1, 2], [[1]], [[1, 2], [3]], [["1", "2"]], [[[1], [2]]]],
}
WRONG_TOPICS = [b"", b"fuzz", b"samples/", b"samples//", b"samples/fuzz", b"samples/../../x/"]
WRONG_TOPICS += [b"samples/\xff/", b"samples/a\nb/", b"samples/" + b"x" * 101 + b"/", b"taken/"]


def message(**changes):
    return [TOPIC, msgpack.packb(SOUND | changes)]


def malformed(count, seed):
    """Messages that must each be refused."""
    choice, sound = (chance := random.Random(seed)).choice, message()[1]
    makers = [
        lambda: message(**{(key := choice(list(WRONG))): choice(WRONG[key] + NEVER)}),
        lambda: message(**{(key := choice(list(WRONG))): choice(WRONG[key])}),
        lambda: [TOPIC, sound[: chance.randrange(len(sound))]],
        lambda: [TOPIC, sound + chance.randbytes(chance.randint(1, 9))],
        lambda: [TOPIC, chance.randbytes(chance.randrange(2000))],
        lambda: [TOPIC, choice([b"\x91", b"\xdc\xff\xff", b"\x81\xa0"]) * chance.randrange(1500)],
        lambda: [choice(WRONG_TOPICS), sound],
        lambda: choice([[TOPIC], [sound], [TOPIC, sound, b""]]),
    ]
    return (choice(makers)() for _ in range(count))


def mutated(count, seed):
    """Sound messages with a few bytes changed. Some are still sound, with odd values."""
    chance = random.Random(seed)
    for number in range(count):
        payload = bytearray(message(index=4 * number, time_s=1.8e9 + number / 25)[1])
        for _ in range(chance.randint(1, 3)):
            payload[chance.randrange(len(payload))] = chance.randrange(256)
        yield [TOPIC, bytes(payload)]


def fuzzed(count, seed):
    """Short and long sound messages with a value replaced, and then bytes cut, moved or added."""
    chance = random.Random(seed)
    names = [f"c{i}" for i in range(300)]
    starts = [
        SOUND | {"time_s": 1.8e9, "units": ["g", ""], "lossless": True, "end": True, "sent": 4},
        SOUND | {"data": [[1, None], [2.5, -3]] * 200},
        SOUND | {"channels": names, "units": names, "dtype": "<i2", "data": bytes(1200)},
    ]
    # Of lists, maps, texts, bytes and extensions that promise far more than follows.
    headers = [bytes([code]) + b"\xff" * 4 for code in b"\xdc\xdd\xde\xdf\xdb\xc6\xc9"]
    headers += [b"\xd7\xff" + b"\xff" * 8, b"\xc7\x0c\xff" + b"\x7f" * 12, b"\x91", b"\x81\x90"]

    def value(depth):
        if depth and chance.random() < 0.4:
            items = [value(depth - 1) for _ in range(chance.randrange(4))]
            return chance.choice([items, items * 100, dict(zip("abc", items, strict=False))])
        atoms = [
            None,
            True,
            0,
            2**53,
            2**64 - 1,
            -(2**63),
            5e-324,
            1e308,
            "",
            "a",
            "\0",
            b"\xff" * 8,
        ]
        return chance.choice(atoms + NEVER)

    for _ in range(count):
        fields = chance.choice(starts).copy()
        if chance.random() < 0.5:
            fields[chance.choice([*fields, "other", 7])] = value(2)
        payload = bytearray(msgpack.packb(fields))
        for _ in range(chance.randrange(3)):
            at, other = chance.randrange(len(payload)), chance.randrange(len(payload))
            new = [chance.randbytes(1), payload[other : other + 40], chance.choice(headers)]
            payload[at : at + chance.randrange(3)] = chance.choice(new) * chance.choice([1, 1, 600])
        yield [TOPIC, bytes(payload)]
