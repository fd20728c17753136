"""How fast files are read, beside numpy.loadtxt, and how much memory a large one takes.

    python benchmarks/reading.py [--gigabytes 2]

Times are CPU times. The large files go to a temporary folder. They are replayed as a fast DAQ's
record of a slow structure, so that the run takes minutes.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from timeit import timeit

import numpy as np
from nptdms import ChannelObject, TdmsWriter

from modetrack_sources.files import open_recording
from modetrack_sources.simulated import ModalStructure

MODETRACK = Path(sys.executable).with_name("modetrack")
RATE_HZ, FAST_HZ = 256, 10240
VALUES = 3_000_000


def cpu_seconds(*works):
    """The best of five turns for each: a shared host's pace varies."""
    turns = [[timeit(work, timer=time.process_time, number=1) for work in works] for _ in range(5)]
    return np.min(turns, axis=0)


def as_text(table, cell="%.9g", delimiter=","):
    text = io.StringIO()
    np.savetxt(text, table, cell, delimiter)
    return text.getvalue()


def text_cases():
    """A label, the clean text that loadtxt gets, and the text that modetrack gets."""
    rng = np.random.default_rng(0)
    for channels in (1, 15, 150):
        header = ",".join(f"a{i}" for i in range(channels)) + "\n"
        clean = header + as_text(rng.normal(size=(VALUES // channels, channels)))
        yield f"clean, {channels} channels", clean, clean
    rows = VALUES // 4
    table = np.c_[np.arange(rows) / RATE_HZ, rng.normal(size=(rows, 3))]
    clean = "time,a,b,c\n" + as_text(table, "%.8f")
    yield "time column and 3 channels", clean, clean
    yield "  with decimal commas", clean, clean.replace(",", ";").replace(".", ",")
    table[::1000, 2] = np.nan
    yield "  with empty cells", clean, "time,a,b,c\n" + as_text(table, "%.8f").replace("nan", "")
    stamps = np.datetime64("2024-01-01", "us") + (table[:, 0] * 1e6).astype("m8[us]")
    lines = zip(stamps.astype(str), as_text(table[:, 1:], "%.8f").splitlines(), strict=True)
    yield "  with ISO timestamps", clean, "time,a,b,c\n" + "\n".join(map(",".join, lines))


def compare_with_loadtxt(folder):
    print(f"{'Text':30}{'MB/s':>8}{'Speed beside loadtxt on the clean file':>42}")
    clean_path, path = folder / "clean.csv", folder / "case.csv"
    for label, clean, text in text_cases():
        clean_path.write_text(clean)
        path.write_text(text)
        theirs, ours = cpu_seconds(
            lambda: np.loadtxt(clean_path, delimiter=",", skiprows=1),
            lambda: sum(1 for _ in open_recording(path, rate_hz=RATE_HZ).blocks()),
        )
        print(f"{label:30}{len(text) / ours / 1e6:8.0f}{theirs / ours:41.2f}x", flush=True)


def write_text(path, samples, size):
    text = as_text(samples)
    with path.open("w") as file:
        for _ in range(max(1, round(size / len(text)))):
            file.write(text)


def write_tdms(path, samples, size):
    segments = [as_segment(second) for second in np.split(samples, len(samples) // FAST_HZ)]
    with TdmsWriter(str(path)) as writer:
        for segment in segments * max(1, round(size / samples.nbytes)):
            writer.write_segment(segment)


def write_one_segment(path, samples, size):
    column = np.tile(samples[:, 0], max(1, round(size / samples.nbytes)))
    shifted = [
        column[i : i - samples.shape[1]] for i in range(samples.shape[1])
    ]  # views: no copies
    with TdmsWriter(str(path)) as writer:
        writer.write_segment([ChannelObject("run", f"a{i}", c) for i, c in enumerate(shifted)])


def as_segment(samples):
    return [ChannelObject("run", f"a{i}", column) for i, column in enumerate(samples.T.copy())]


def usage_of(*arguments):
    # A child starts with its parent's peak memory, so a small process stands between.
    probe = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)"
    )
    command = [sys.executable, "-c", probe, MODETRACK, *map(str, arguments)]
    return map(float, subprocess.check_output(command).split())


def measure_large_files(folder, size):
    structure = ModalStructure(frequencies_hz=[5, 13, 31], channels=15, rate_hz=FAST_HZ)
    samples = structure.read(20 * FAST_HZ).samples
    command = ["replay", "--out", folder / "out", "--overwrite", "--band", 2, 40]
    print(f"\n{'Replay, 15 channels':30}{'File MB':>8}{'CPU s':>10}{'Peak MB':>10}")
    for label, write in (
        ("text", write_text),
        ("TDMS", write_tdms),
        ("TDMS in one segment", write_one_segment),
    ):
        for share in (0.1, 1):
            write(path := folder / "large", samples, share * size)
            cpu_s, peak = usage_of(*command, path, "--rate", FAST_HZ)
            print(f"{label:30}{path.stat().st_size / 1e6:8.0f}{cpu_s:10.1f}{peak / 1e6:10.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        compare_with_loadtxt(Path(folder))
        measure_large_files(Path(folder), options.gigabytes * 1e9)


if __name__ == "__main__":
    main()
