"""Write one record in every format, and read records back whole."""

import bz2
import gzip
import lzma
import zipfile
from functools import partial

import h5py
import numpy as np
import pyuff
import scipy.io
import soundfile
from nptdms import ChannelObject, TdmsWriter

from modetrack_sources.files import open_recording

RATE_HZ = 200.0
START_S = 1706745600  # 1 February 2024
NAMES = ("left", "right")


def noise(rows, columns=2, seed=0):
    """Values that every format holds exactly."""
    return np.random.default_rng(seed).integers(-60, 60, (rows, columns)) / 64


def ringing(seconds, frequency_hz=12.0, seed=0):
    """Two sensors on one mode with 2 % damping, driven by noise."""
    rng, rows = np.random.default_rng(seed), round(seconds * RATE_HZ)
    ratio = np.fft.rfftfreq(rows, 1 / RATE_HZ) / frequency_hz
    mode = np.fft.irfft(np.fft.rfft(rng.normal(size=rows)) / (1 - ratio**2 + 0.04j * ratio), rows)
    return np.outer(mode, [1, -0.6]) + 0.05 * rng.normal(size=(rows, 2))


def read(path, **options):
    """The recording, its samples, and each sample's index."""
    recording = open_recording(path, **options)
    blocks = list(recording.blocks())
    indices = np.concatenate([block.index + np.arange(len(block.samples)) for block in blocks])
    return recording, np.concatenate([block.samples for block in blocks]), indices


def write_csv(path, samples, times=None, header="time,left,right", time_format="%.6f"):
    times = np.arange(len(samples)) / RATE_HZ if times is None else times
    formats = [time_format] + ["%.10g"] * samples.shape[1]
    np.savetxt(path, np.c_[times, samples], formats, ",", header=header, comments="")
    return path


def write_tdms(path, samples, rows_per_write=500, mode="w"):
    properties = {"wf_increment": 1 / RATE_HZ, "unit_string": "g"}
    with TdmsWriter(str(path), mode) as writer:
        for start in range(0, len(samples), rows_per_write):
            columns = zip(NAMES, samples[start : start + rows_per_write].T.copy(), strict=True)
            writer.write_segment([ChannelObject("run", n, c, properties) for n, c in columns])
    return path


def write_uff(path, samples, binary=0):
    for name, column in zip(NAMES, samples.T, strict=True):
        dataset = pyuff.prepare_58(
            binary=binary, id1=name, func_type=1, rsp_node=1, rsp_dir=3, ref_node=0, ref_dir=0,
            data=column, x=np.arange(len(column)) / RATE_HZ, abscissa_spacing=1,
            abscissa_spec_data_type=17, ordinate_spec_data_type=12, orddenom_spec_data_type=0,
        )  # fmt: skip
        pyuff.UFF(str(path)).write_sets(dataset, "add")


def _variables(samples):
    return dict(zip(NAMES, samples.T, strict=True)) | {"Fs": RATE_HZ}


def _write_hdf5(path, samples):
    with h5py.File(path, "w", userblock_size=2048) as file:
        dataset = file.create_dataset("test/acceleration", data=samples.T)
        dataset.attrs.update(sample_rate=RATE_HZ, channel_names=NAMES, units="g")
    with path.open("r+b") as file:
        file.write(b"A block of the user's own\n")


def _write_mat73(path, samples):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in _variables(samples).items():
            file[name] = np.atleast_2d(value)
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def _write_npy(path, samples):
    np.save(
        path,
        np.rec.fromarrays([np.arange(len(samples)) / RATE_HZ, *samples.T], names=("t", *NAMES)),
    )


def frame(samples, dated=False):
    import pandas as pd

    seconds = np.arange(len(samples)) / RATE_HZ
    index = pd.to_datetime(START_S + seconds, unit="s").round("ms") if dated else seconds
    return pd.DataFrame(samples, pd.Index(index, name=None if dated else "time"), NAMES)


def _write_mdf(path, samples):
    from asammdf import MDF, Signal

    times = np.arange(len(samples)) / RATE_HZ
    with MDF() as file:
        file.append([Signal(samples[:20, 0], 100 * times[:20], name="slow")])
        file.append(
            [Signal(c, times, "g", n) for n, c in zip(NAMES, samples.T.copy(), strict=True)]
        )
        file.save(path)


def write_seismic(path, traces, format_="MSEED", **options):
    """`traces` are (channel, samples, seconds from the start)."""
    from obspy import Stream, Trace

    made = [
        Trace(
            np.array(samples, "f4"),
            {"channel": name, "sampling_rate": RATE_HZ, "starttime": START_S + s},
        )
        for name, samples, s in traces
    ]
    Stream(made).write(str(path), format_, **options)
    return path


def _packed(opener):
    def write(path, samples):
        text = write_csv(path, samples).read_bytes()
        with opener(path) as file:
            file.write(text)

    return write


def _write_zip(path, samples):
    text = write_csv(path, samples).read_bytes()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("test 7/record.csv", text)
        archive.writestr("__MACOSX/test 7/._record.csv", b"\0\5\x16\7")
        archive.writestr("about.txt", "Measured on the deck.")


WRITERS = {
    "record.csv.gz": _packed(partial(gzip.open, mode="wb")),
    "record.csv.bz2": _packed(partial(bz2.open, mode="wb")),
    "record.csv.xz": _packed(partial(lzma.open, mode="wb", preset=0)),
    "record.zip": _write_zip,
    "record.xlsx": lambda path, samples: frame(samples).to_excel(path, engine="xlsxwriter"),
    "record.parquet": lambda path, samples: frame(samples, dated=True).to_parquet(path),
    "fixed.h5": lambda path, samples: frame(samples).to_hdf(path, key="test"),
    "table.h5": lambda path, samples: frame(samples, True).to_hdf(path, key="test", format="table"),
    "record.mf4": _write_mdf,
    "record.mseed": lambda path, s: write_seismic(
        path, [("X", s[:, 0], 0), ("Y", s[:, 1], 0)], reclen=512
    ),
    "v4.mat": lambda path, samples: scipy.io.savemat(path, _variables(samples), format="4"),
    "record.csv": write_csv,
    "record.tdms": write_tdms,
    "record.uff": write_uff,
    "binary.uff": lambda path, samples: write_uff(path, samples, binary=1),
    "record.h5": _write_hdf5,
    "v73.mat": _write_mat73,
    "v5.mat": lambda path, samples: scipy.io.savemat(path, {"run": _variables(samples)}),
    "record.npy": _write_npy,
    "record.npz": lambda path, samples: np.savez_compressed(path, **_variables(samples)),
    "record.wav": lambda path, samples: soundfile.write(path, samples, round(RATE_HZ), "PCM_16"),
}
