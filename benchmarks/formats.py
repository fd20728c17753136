"""What each reader costs beside its bare library, on a small file and on a large one.

    python benchmarks/formats.py [FORMAT ...] [--megabytes 200]

The bare call loads the same samples as one (time, channel) array of doubles. Times are CPU times,
the best of a few turns, without imports. Memory is the growth of a fresh process's peak.
"""

import argparse
import gzip
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from timeit import timeit
from unittest.mock import patch

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np

from modetrack_sources.files import open_recording

SAMPLES = Path(__file__).resolve().parents[2] / "shared/data/formats/vendor"
RATE_HZ, WRITE_ROWS = 1000, 10_000
NAMES = [f"a{i}" for i in range(8)]
HEADER = ",".join(NAMES) + "\n"


def stacked(columns):
    return np.stack(list(columns), axis=1, dtype=float)


def times(samples):
    return np.arange(len(samples)) / RATE_HZ


def write_text(path, samples, head=f"# fs={RATE_HZ}\n{HEADER}", row="{},", opener=open):
    """One stretch of rows, again and again. `row` puts a time, if any, in front of the cells."""
    text = io.StringIO()
    np.savetxt(text, samples[:WRITE_ROWS], "%.7f", row[-1])
    lines = text.getvalue().splitlines(keepends=True)
    row = row.removeprefix("{},")
    with opener(path, "wt") as file:
        file.write(head)
        file.writelines(
            row.format(i / RATE_HZ) + lines[i % len(lines)] for i in range(len(samples))
        )


def write_tdms(path, samples):
    from nptdms import ChannelObject, TdmsWriter

    with TdmsWriter(str(path)) as writer:
        for first in range(0, len(samples), WRITE_ROWS):
            columns = zip(NAMES, samples[first : first + WRITE_ROWS].T.copy(), strict=True)
            timing = {"wf_increment": 1 / RATE_HZ}
            writer.write_segment([ChannelObject("run", *column, timing) for column in columns])


def write_hdf5(path, samples):
    with import_module("h5py").File(path, "w") as file:
        file["a"], file["fs"] = samples, RATE_HZ


def write_uff(path, samples):
    import pyuff

    for name, column in zip(NAMES, samples.T, strict=True):
        dataset = pyuff.prepare_58(
            binary=1, id1=name, func_type=1, rsp_node=1, rsp_dir=3, ref_node=0, ref_dir=0,
            data=column, x=times(column), abscissa_spacing=1, abscissa_spec_data_type=17,
            ordinate_spec_data_type=12, orddenom_spec_data_type=0,
        )  # fmt: skip
        pyuff.UFF(str(path)).write_sets(dataset, "add")


def write_mdf(path, samples):
    from asammdf import MDF, Signal

    with MDF() as file:
        columns = zip(NAMES, samples.T.copy(), strict=True)
        file.append([Signal(column, times(samples), name=name) for name, column in columns])
        file.save(path)


def write_seismic(path, samples):
    from obspy import Stream, Trace

    columns = zip(NAMES, (1000 * samples.T).astype("i4", order="C"), strict=True)
    traces = [
        Trace(column, {"channel": name, "sampling_rate": RATE_HZ}) for name, column in columns
    ]
    Stream(traces).write(str(path), "MSEED")


def frame(samples):
    return import_module("pandas").DataFrame(np.c_[times(samples), samples], None, ["t", *NAMES])


def bare_mdf(asammdf, path):
    with asammdf.MDF(path) as file:
        signals = file.select(NAMES, copy_master=False)
        return stacked([signals[0].timestamps, *(signal.samples for signal in signals)])


def bare_dewesoft(dewesoft, path):
    with dewesoft.DWFile(str(path)) as file:
        return stacked(file[name].scaled()[1] for name in channels_of(path))


def bare_endaq(idelib, path):
    with idelib.importFile(str(path), quiet=True) as document:
        sessions = (channel.getSession() for channel in document.channels.values())
        return max(sessions, key=len).arraySlice().T


def bare_catman(apread, path):
    with patch.object(apread.APReader, "connect"):  # it would ask which channel is the time
        return [channel.data for channel in apread.APReader(str(path)).Channels]


@cache
def channels_of(path):
    return open_recording(path).channels


LVM = (
    "LabVIEW Measurement\t\n***End_of_Header***\n\nChannels\t8\nDelta_X\t0.001\n"
    "***End_of_Header***\nX_Value\t" + "\t".join(NAMES) + "\n"
)
# A file's name: its writer, its bytes for each sample, the library, and the bare call.
FORMATS = {
    "plain.csv": (write_text, 10.5, "numpy", lambda m, p: m.loadtxt(p, delimiter=",", skiprows=2)),
    "timed.csv": (
        partial(write_text, head=f"time,{HEADER}", row="{:.3f},"),
        11.6, "numpy", lambda m, p: m.loadtxt(p, delimiter=",", skiprows=1),
    ),
    "a.lvm": (
        partial(write_text, head=LVM, row="{:.3f}\t"),
        11.6, "numpy", lambda m, p: m.loadtxt(p, delimiter="\t", skiprows=7),
    ),
    "a.csv.gz": (
        partial(write_text, opener=partial(gzip.open, compresslevel=1)),
        10.5, "numpy", lambda m, p: m.loadtxt(p, delimiter=",", skiprows=2),
    ),
    "a.xlsx": (
        lambda p, s: frame(s).to_excel(p, index=False, engine="xlsxwriter"), 12, "python_calamine",
        lambda m, p: np.array(m.load_workbook(p).get_sheet_by_index(0).to_python()[1:]),
    ),
    "a.parquet": (
        lambda p, s: frame(s).to_parquet(p), 9, "pyarrow.parquet",
        lambda m, p: stacked(c.to_numpy() for c in m.read_table(p, use_threads=False).columns),
    ),
    "a.tdms": (
        write_tdms, 8, "nptdms",
        lambda m, p: stacked(channel[:] for channel in m.TdmsFile.read(p)["run"].channels()),
    ),
    "a.h5": (write_hdf5, 8, "h5py", lambda m, p: m.File(p)["a"][:]),
    "a.npy": (np.save, 8, "numpy", lambda m, p: m.load(p)),
    "a.npz": (lambda p, s: np.savez(p, a=s, fs=RATE_HZ), 8, "numpy", lambda m, p: m.load(p)["a"]),
    "a.mat": (
        lambda p, s: import_module("scipy.io").savemat(p, {"a": s, "fs": RATE_HZ}), 8, "scipy.io",
        lambda m, p: np.ascontiguousarray(m.loadmat(p)["a"]),
    ),
    "a.uff": (
        write_uff, 8, "pyuff", lambda m, p: stacked(s["data"] for s in m.UFF(str(p)).read_sets()),
    ),
    "a.wav": (
        lambda p, s: import_module("soundfile").write(p, s / 8, RATE_HZ, "PCM_24"), 3,
        "soundfile", lambda m, p: m.read(p)[0],
    ),
    "a.mf4": (write_mdf, 9, "asammdf", bare_mdf),
    "a.mseed": (write_seismic, 2.2, "obspy", lambda m, p: stacked(t.data for t in m.read(p))),
    # Nothing here can write these.
    "Example_Drive01.d7d": (None, 0, "dwdatareader", bare_dewesoft),
    "SSX70065.IDE": (None, 0, "idelib", bare_endaq),
    "Example_Catman_Data.bin": (None, 0, "apread", bare_catman),
}  # fmt: skip
LARGEST_MB = {"a.xlsx": 10}  # a sheet ends at a million rows, and takes minutes to write


def ours(_, path):
    rate_hz = RATE_HZ if path.suffix == ".npy" else None  # it has no place for one
    return sum(len(block.samples) for block in open_recording(path, rate_hz=rate_hz).blocks())


def work(who, small, large):
    """In a process of its own: print the seconds for each file, and the large one's memory."""
    warnings.simplefilter("ignore")
    _, _, library, bare = FORMATS[small.name]
    read = partial(ours if who == "ours" else bare, import_module(library))

    def seconds(path, turns):
        work = partial(read, path)
        return min(timeit(work, timer=time.process_time, number=1) for _ in range(turns))

    def peak_mb():
        status = Path("/proc/self/status").read_text()  # getrusage starts from the parent's peak
        return int(status.split("VmHWM:")[1].split()[0]) / 1e3

    small_s, before_mb = seconds(small, 8), peak_mb()
    large_s = seconds(large, 3) if large.exists() else np.nan
    print("\n", small_s, large_s, peak_mb() - before_mb)


def measure(name, megabytes, folder):
    write, value_bytes, *_ = FORMATS[name]
    paths = [folder / "small" / name if write else SAMPLES / name, folder / "large" / name]
    for path, size in zip(paths, (1, min(megabytes, LARGEST_MB.get(name, np.inf))), strict=True):
        if write:
            path.parent.mkdir()
            rows = round(1e6 * size / value_bytes / len(NAMES))
            write(path, np.random.default_rng(0).normal(size=(rows, len(NAMES))))
    command = [sys.executable, __file__, "--work"]
    bare, own = (
        np.array(done.stdout.split()[-3:], dtype=float)
        for who in ("bare", "ours")
        for done in [subprocess.run([*command, who, *paths], capture_output=True, check=True)]
    )
    row = f"{name:24}{1e3 * bare[0]:8.1f}{1e3 * own[0]:8.1f}{own[0] / bare[0]:7.2f}"
    if write:
        row += f"{paths[1].stat().st_size / 1e6:9.0f}{bare[1]:8.2f}{own[1]:8.2f}"
        row += f"{own[1] / bare[1]:7.2f}{bare[2]:9.0f}{own[2]:8.0f}"
    print(row, flush=True)


def main():
    if sys.argv[1:2] == ["--work"]:
        return work(sys.argv[2], *map(Path, sys.argv[3:]))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    parser.add_argument("--megabytes", type=float, default=200)
    options = parser.parse_args()
    print(f"{'':24}{'Small, ms':>23}{'Large, s':>32}{'Memory, MB':>17}")
    print(f"{'':24}    bare    ours  ratio       MB    bare    ours  ratio     bare    ours")
    for name in options.formats:
        if FORMATS[name][0] or (SAMPLES / name).exists():
            with tempfile.TemporaryDirectory() as folder:
                measure(name, options.megabytes, Path(folder))
    return None


if __name__ == "__main__":
    main()
