"""Files as their authors published them."""

import locale
from datetime import UTC, datetime

import numpy as np
import pytest

from modetrack_sources import InputError
from modetrack_sources.files import open_recording, table
from recordings import read
from support import data_file

RECORDS = {  # rate in Hz, samples, channels
    "f16/F16Data_FullMSine_Level1.csv": (400, 73728, 5),
    "f16/F16Data_FullMSine_Level1.mat": (400, 73728, 5),
    "f16/F16Data_SpecialOddMSine_Level2_Validation.mat": (400, 49152, 5),
    "dropbear/ds8_slow_10steps_test0.txt": (5000, 70000, 3),
    "dropbear/ds8_random_dwell_set0_test0.txt": (5000, 60000, 5),
    "cantilever_force/data_set_3_downsampled_by_32.lvm": (1600, 31521, 3),
    "usc_footbridge/roller_VI1.txt": (7314.3, 88800, 3),
    "usc_footbridge/roller_node_p1_001.CSV": (7200.5, 74000, 1),
    "formats/csv/phyphox_Raw_Data.csv": (100.255, 36021, 4),
    "formats/lvm/long_single_header_multi_ch.lvm": (1024, 16384, 3),
    "formats/lvm/multi_time_column.lvm": (51200, 3, 2),
    "formats/lvm/no_decimal_separator.lvm": (4000, 4, 3),
    "formats/lvm/short.lvm": (25600, 10, 2),
    "formats/lvm/short_new_line_end.lvm": (25600, 10, 2),
    "formats/tdms/Digital_Input.tdms": (2000, 20000, 1),
    "formats/tdms/raw1.tdms": (50000, 2000, 7),
    "formats/tdms/raw_timestamps.tdms": (1000, 128, 1),
    "formats/uff/MPSTD#Set001_2024_10_08_10_27_07.uff": (3200, 222400, 4),
    "formats/uff/Sample_UFF58_ascii.uff": (65536, 79292, 1),
    "formats/uff/binary8byte.uff": (100, 250, 1),
    "formats/uff/time-history-not-all-columns-filled.uff": (20000, 13, 1),
    "formats/wav/test-44100Hz-2ch-32bit-float-le.wav": (44100, 441, 2),
    "formats/wav/test-44100Hz-le-1ch-4bytes-rf64.wav": (44100, 4410, 1),
    "formats/wav/test-48000Hz-2ch-64bit-float-le-wavex.wav": (48000, 480, 2),
    "formats/vendor/Example_Catman_Data.bin": (20, 12164, 10),
    "formats/vendor/Example_Drive01.d7d": (100, 9580, 3),
    "formats/vendor/NIS090.AT2": (100, 4096, 1),
    "formats/vendor/SSX70065.IDE": (3072.2, 37361, 3),
    "munich_bridge/munich_AllM100Hz.csv.zip": (100, 72000, 4),
    "formats/wav/test-8000Hz-le-3ch-5S-24bit.wav": (8000, 5, 3),
}
REFUSED = {
    "formats/lvm/with_comments.lvm": "too uneven.*--rate",
    "formats/mat/testfile1.mat": "no measurement",
    "formats/uff/non_ascii_header.uff": "no time record",
    "formats/uff/sample_dataset58_psd.uff": "no time record",
    "weimar_frame/measurement_1.npy": "no sample rate.*--rate",
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_time_record_gives_its_rate_and_length(name):
    rate_hz, rows, channels = RECORDS[name]
    recording, samples, indices = read(data_file(name))
    assert recording.rate_hz == pytest.approx(rate_hz, rel=1e-4)
    assert samples.shape == (rows, channels)
    assert indices[-1] == rows - 1


@pytest.mark.parametrize("name", REFUSED)
def test_any_other_file_says_why_not(name):
    with pytest.raises(InputError, match=REFUSED[name]):
        open_recording(data_file(name))


def test_a_stale_header_is_reported():
    recording = open_recording(data_file("cantilever_force/data_set_3_downsampled_by_32.lvm"))
    assert recording.units == ("Volts", "Pounds", "g")
    assert any("1600 Hz" in note and "51200 Hz" in note for note in recording.notes)


@pytest.mark.parametrize(
    ("name", "channel", "unit", "start"),
    [
        ("Example_Catman_Data.bin", "CH_1_4_2", "°C", "2021-11-04 13:39:11"),
        ("Example_Drive01.d7d", "GPSvel", "kph", "2003-10-09 21:27:46"),
        ("SSX70065.IDE", "Acceleration: Y", "g", "2016-05-03 19:27:45"),
    ],
)
def test_a_vendors_file_gives_its_names_units_and_date(
    name, channel, unit, start, monkeypatch, capfd
):
    encoding = locale.getencoding()
    recording, samples, _ = read(data_file(f"formats/vendor/{name}"))
    assert recording.units[recording.channels.index(channel)] == unit
    assert f"{datetime.fromtimestamp(recording.start_s + 1e-3, UTC):%F %T}" == start
    monkeypatch.setattr(table, "CHUNK_VALUES", 997)
    np.testing.assert_allclose(read(data_file(f"formats/vendor/{name}"))[1], samples)
    assert capfd.readouterr() == ("", "") and locale.getencoding() == encoding


def test_a_zip_of_csmip_files_gives_the_table_of_their_accelerations():
    recording, samples, _ = read(data_file("painter_street/ferndale_2022_v2.zip"))
    reference, expected, _ = read(data_file("painter_street/ferndale_2022.csv"))
    assert (recording.channels, recording.rate_hz) == (reference.channels, 100)
    assert recording.start_s == datetime(2022, 12, 20, 10, 34, 1, tzinfo=UTC).timestamp()
    np.testing.assert_allclose(samples, expected, rtol=1e-5)


def test_a_peer_record_is_one_channel_even_with_a_rate():
    _, samples, _ = read(data_file("formats/vendor/NIS090.AT2"), rate_hz=100)
    assert samples[[0, 1, 5], 0].tolist() == [0.233833e-06, 0.299033e-06, -0.377832e-06]
