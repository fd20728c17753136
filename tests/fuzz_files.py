"""Damage text tables and TDMS files at random, and read each under a cap on time and memory.

    python tests/fuzz_files.py [text|tdms] [--first SEED] [--count N]

Each must give samples or an InputError. One that only wraps a MemoryError, or a crash of the text
parser, does not count.
"""

import argparse
import random
import re
import resource
import signal
import struct
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from nptdms import ChannelObject, RootObject, TdmsWriter

from modetrack_sources import InputError
from modetrack_sources.files import open_recording
from recordings import noise, write_tdms

CPU_S = 2.0  # a sound file of this size takes a hundredth
MEMORY_BYTES = 300e6
WORDS = [
    *'",;\t|\r\n\0#-.e0é',
    *('""', "nan", "inf", "1e999", "1e-320", "1e308", "-1e308", "time", "Fs", "dt"),
    *("9" * 400, "9" * 18, "2024-02-30T25:61", "31/12/9999", "00:00:60", "\n\n", "Delta_X\t0\n"),
    *("***Start_Special***\n", "***End_of_Header***\n", "Sample rate: 0 Hz\n", "\ufeff"),
]
NUMBERS = [0, 1, 7, 0x20, 0x44, 0x1269, 2**16, 2**24, 2**28, 2**31 - 1, 2**32 - 1, 2**40, 2**64 - 1]
FLOATS = [0.0, -1.0, 1e-12, 1e12, 1e300, float("nan"), float("inf")]


class TooSlow(BaseException):
    """No handler of the readers catches it."""


def text_seeds(_):
    def table(header, stamp, delimiter=","):
        rows = (delimiter.join([stamp(i), str(a), str(b)]) for i, (a, b) in enumerate(noise(260)))
        return "\n".join([header, *rows, ""])

    segment = (
        "\t\nChannels\t2\nDate\t2024/02/01\nTime\t10:00:0{}.5\nX0\t0\t0\nDelta_X\t0.000488\n"
        "***End_of_Header***\nX_Value\ta\tb\tComment"
    )
    labview = [table(segment.format(second), lambda i: "", "\t") for second in (1, 2)]
    tables = [
        table("Deck\ntime,a,b\ns,g,g", lambda i: f"{i / 200:.3f}"),
        table("time;a;b", lambda i: f"{i / 100 + np.sin(i * i) / 500:.4f}", ";").replace(".", ","),
        table("# fs=200\nn a b", str, " "),
        table("when,a,b", lambda i: f"2024-02-01T10:00:{i / 100:06.3f}"),
        table("Date,Time,a,b", lambda i: f'"03/04/2024",23:59:{i / 100:06.3f}'),
        table("year,month,day,hour,min,sec,a,b", lambda i: f"2024,2,1,10,0,{i / 100}"),
        table("time_ms,a,b", lambda i: str(10 * (i + 2 * (i // 23)))),
        "".join(["LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\n", *labview]),
    ]
    return [text.encode() for text in tables] + [tables[0].encode("utf-16")]


def tdms_seeds(path):
    plain = write_tdms(path, noise(60), rows_per_write=20).read_bytes()
    start = np.datetime64("2024-01-01T00:00:00", "us")
    with TdmsWriter(str(path)) as writer:
        for second in range(3):
            timing = {"wf_increment": 0.01, "wf_start_time": start + second * 10**6}
            counts = ChannelObject("g", "a", np.arange(12, dtype="i2"), timing)
            writer.write_segment([RootObject({"n": 1}), counts, ChannelObject("h", "s", ["text"])])
    sessions = path.read_bytes()
    with TdmsWriter(str(path)) as writer:
        times = ChannelObject("g", "t", start + 10_000 * np.arange(12))
        writer.write_segment([times, ChannelObject("g", "a", np.arange(12.0))])
    return [plain, sessions, path.read_bytes()]


def damage_text(data, at, rng):
    word = rng.choice(WORDS).encode()
    match rng.randrange(4):
        case 0:
            data[at : at + rng.randrange(6)] = word
        case 1:  # a long run is what makes a pattern backtrack
            data[at:at] = (word + rng.choice([b"", b" ", b"1", b"a"])) * (20_000 // len(word))
        case 2:
            data[:] = data.replace(data[at : at + rng.randint(1, 2)], word[:20])
        case 3:
            data[at:] = re.sub(rb"(?m)^[^,;\s]+", lambda _: word, data[at:], count=1)


def damage_tdms(data, at, rng):
    new = rng.choice(
        [struct.pack("<Q", rng.choice(NUMBERS))[: rng.choice([1, 4, 8])]] * 3
        + [struct.pack("<d", rng.choice(FLOATS))]
    )
    data[at : at + len(new)] = new


def damaged(seeds, damage, rng):
    data = bytearray(rng.choice(seeds))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(1 + min(len(data), rng.choice([200, len(data)])))
        match rng.randrange(10):
            case 0:
                del data[at : at + rng.choice([1, 50, len(data)])]
            case 1:
                data[at:at] = data[at : at + rng.randrange(500)]
            case 2:
                data[at : at + 1] = rng.randbytes(1)
            case _:
                damage(data, at, rng)
    return data


def outcome(path, rate_hz):
    signal.setitimer(signal.ITIMER_PROF, CPU_S)
    try:
        recording = open_recording(path, rate_hz=rate_hz)
        end = 0
        for block in recording.blocks():
            assert block.samples.shape[1] == len(recording.channels) and block.index >= end
            assert 0 < block.rate_hz < np.inf and not np.isinf(block.samples).any()
            end = block.index + len(block.samples)
        return "read"
    except InputError as error:
        cause = error
        while cause := cause.__cause__ or cause.__context__:
            where = traceback.extract_tb(cause.__traceback__)
            in_text = any(frame.filename.endswith("text.py") for frame in where)
            if isinstance(cause, MemoryError) or (in_text and cause is error.__cause__):
                raise cause from None
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def too_slow(*_):
    raise TooSlow


KINDS = {"text": (text_seeds, damage_text), "tdms": (tdms_seeds, damage_tdms)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=20_000)
    options, counts = parser.parse_args(), Counter()
    sys.modules["obspy"] = None  # what no longer looks like either kind is not for these parsers
    signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + int(MEMORY_BYTES),) * 2
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "file"
        for kind in options.kinds:
            make, damage = KINDS[kind]
            seeds = make(path)
            for seed in range(options.first, options.first + options.count):
                rng = random.Random(seed)
                path.write_bytes(damaged(seeds, damage, rng))
                try:
                    counts[outcome(path, rng.choice([None, None, 100]))] += 1
                except (Exception, TooSlow) as error:
                    counts["failed"] += 1
                    frames = traceback.extract_tb(error.__traceback__)[-3:]
                    where = " ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames)
                    print(f"{kind}, seed {seed}: {error!r:.100} in {where}", flush=True)
    print(f"{counts['read']} read, {counts['refused']} refused, {counts['failed']} failed")
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
