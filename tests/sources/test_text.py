"""Text tables as people, loggers and spreadsheets save them."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from modetrack_sources import InputError
from modetrack_sources.files import open_recording, text
from recordings import NAMES, RATE_HZ, noise, read, ringing

SAMPLES = noise(300)
ROWS = [f"{i / RATE_HZ:.3f},{a:.6f},{b:.6f}" for i, (a, b) in enumerate(SAMPLES)]
HEADER = "time,left,right"
CLEAN = "\n".join([HEADER, *ROWS, ""])
UNTIMED = re.sub(r"(?m)^.*?,", "", CLEAN)
SEMICOLONS = CLEAN.replace(",", ";")
START = datetime(2024, 2, 1, 23, 59, 59, 500000)


def stamped(form, header="timestamp"):
    times = (form(START + timedelta(seconds=i / RATE_HZ)) for i in range(len(ROWS)))
    rows = (f"{time},{row.partition(',')[2]}" for time, row in zip(times, ROWS, strict=True))
    return "\n".join([f"{header},left,right", *rows])


def with_row(number, row, table=CLEAN):
    lines = table.split("\n")
    lines[1 + number] = row
    return "\n".join(lines)


SAME = {
    "windows line ends and a byte order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "    ").replace("\n", "\n  "),
    "a space after each comma": CLEAN.replace(",", ", "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "decimal commas in quotes": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "every cell quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\n0.5", "\n\n,,\n  \n0.5") + ",,\n,,\n",
    "a title and settings": "Bridge 7, span 2\nGain,10,10\n\n" + CLEAN,
    "a row of units": CLEAN.replace(HEADER, HEADER + "\ns,g,m/s2"),
    "a row of groups": "clock,deck,deck\n" + CLEAN,
    "a header as numpy writes it": "# " + CLEAN,
    "a header repeated": CLEAN.replace("\n1.000", f"\n{HEADER}\n1.000"),
    "a total": CLEAN + "Total,3.5,4.5\n",
    "time last": re.sub(r"(?m)^(.*?),(.*)$", r"\2,\1", CLEAN),
    "a column of remarks": CLEAN.replace("\n", ",all well\n").replace("all well", "state", 1),
    "a row counter": "\n".join([f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))]),
    "typographic minus signs": CLEAN.replace("-", "\u2212"),
    "milliseconds": stamped(lambda t: round((t - START).total_seconds() * 1000), "time_ms"),
    "unix milliseconds": stamped(lambda t: round(t.timestamp() * 1000)),
    "unix seconds": stamped(lambda t: f"{t.timestamp():.3f}"),
    "iso timestamps": stamped(datetime.isoformat),
    "iso timestamps with a zone": stamped(lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f}+02:00", "when"),
    "local dates over midnight": stamped(lambda t: f"{t:%d/%m/%Y %I:%M:%S.%f %p}"),
    "date and time apart": stamped(lambda t: f"{t:%d.%m.%Y,%H:%M:%S.%f}", "Date,Time"),
    "a rate in the title": "Sample rate: 0.2 kHz\n" + UNTIMED,
    "a rate in a comment": "# bridge, fs=200\n" + UNTIMED,
    "an interval in the title": "Sample interval,5 ms\n" + UNTIMED,
    "a rate for each channel": "Sweep rate 2 Hz/s\nFs,200,200\n" + UNTIMED,
    "a rate in words": "Deck; sampling frequency 200 Hz\n" + UNTIMED,
    "a logger's comments": ";Title, X16\n;SampleRate, 200,Hz\n;Headers, " + CLEAN,
    "timestamps between spaces": stamped(lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f}").replace(",", " "),
    "a rate column": UNTIMED.replace("\n", ",200\n").replace("200", "Fs", 1),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        (tmp_path / "record.csv").write_text(content, encoding, newline="")
        return tmp_path / "record.csv"

    return save


@pytest.mark.parametrize("piece", [text.PIECE_CHARS, 211])
@pytest.mark.parametrize("form", SAME)
def test_it_gives_what_the_clean_file_gives(saved, form, piece, monkeypatch):
    monkeypatch.setattr(text, "PIECE_CHARS", piece)
    recording, samples, indices = read(saved(SAME[form]))
    assert (recording.rate_hz, recording.channels) == (RATE_HZ, NAMES)
    np.testing.assert_array_equal(samples, SAMPLES)
    assert indices[-1] == len(SAMPLES) - 1


def test_a_file_with_no_header_keeps_its_first_row(saved):
    recording, samples, _ = read(saved("\n".join(ROWS)))
    assert (recording.rate_hz, recording.channels) == (RATE_HZ, ("ch1", "ch2"))
    np.testing.assert_array_equal(samples, SAMPLES)


def test_one_column_with_decimal_commas_is_not_two(saved):
    content = "\n".join(f"{value:.6f}".replace(".", ",") for value in SAMPLES[:, 0])
    np.testing.assert_array_equal(read(saved(content), rate_hz=1)[1], SAMPLES[:, :1])


def test_thousands_separators_are_not_decimal_marks(saved):
    content = "a\tb\n" + "".join(f"{a * 6400:,.0f}\t{b}\n" for a, b in SAMPLES)
    np.testing.assert_array_equal(read(saved(content), rate_hz=1)[1], SAMPLES * [6400, 1])


def test_units_come_from_their_row_or_from_the_names(saved):
    assert open_recording(saved(SAME["a row of units"])).units == ("g", "m/s2")
    assert open_recording(saved(CLEAN.replace("left", "left [g]"))).units == ("g", "")


def test_a_temperature_named_t_is_not_the_time(saved):
    content = "a,T\n" + "".join(f"{a},{20 + i / 100}\n" for i, a in enumerate(SAMPLES[:, 0]))
    assert open_recording(saved(content), rate_hz=1).channels == ("a", "T")


@pytest.mark.parametrize("row", [0, 1, 150, 299])
@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "inf", "about 0.5", "(0.5)"])
def test_a_cell_without_a_number_is_one_missing_value(saved, row, cell):
    content = with_row(row, f"{cell},{SAMPLES[row, 1]}", UNTIMED)
    recording, samples, _ = read(saved(content), rate_hz=RATE_HZ)
    expected = SAMPLES.copy()
    expected[row, 0] = np.nan
    np.testing.assert_array_equal(samples, expected)
    assert ("0.5" in cell) == any(f"Line {row + 2} has {cell!r}" in n for n in recording.notes)


@pytest.mark.parametrize("row", ["0.750,0.1", "0.750,0.1,0.2,0.3"])
def test_a_row_of_the_wrong_length_is_a_missing_sample(saved, row):
    recording, samples, indices = read(saved(with_row(150, row)))
    assert np.isnan(samples[150]).all() and np.isnan(samples).sum() == 2
    assert indices[-1] == len(SAMPLES) - 1
    assert any("Line 152" in note for note in recording.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of numbers"),
        (CLEAN.replace(".", ","), "names 3 columns, but its rows have 6"),
        (re.sub(r"-(\d\.\d+)", r"(\1)", CLEAN), r"Line \d has '\(0.*plain numbers"),
        (
            stamped(lambda t: round((t - START).total_seconds() * 1000)),
            "seconds, milliseconds.*--rate",
        ),
        ("\n".join([HEADER, *reversed(ROWS)]), "does not rise.*--rate"),
        (UNTIMED, "no sample rate.*--rate HZ"),
        ("1," * 600_000, "a line of over"),
        ("\n".join([",".join(["0.5"] * 5000)] * 3), "5,000 columns; the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_says_why(saved, content, message):
    with pytest.raises(InputError, match=f"record.csv .*{message}"):
        read(saved(content))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]
)
@pytest.mark.parametrize("names", [NAMES, ("Brücke [µm/s²]", "T [°C]"), ("é", "b")])
def test_each_encoding_of_windows_is_read(saved, encoding, names):
    content = CLEAN.replace("left,right", ",".join(names)).replace("\n", "\r\n")
    recording, samples, _ = read(saved(content, encoding))
    assert recording.channels == names
    np.testing.assert_array_equal(samples, SAMPLES)


def days(epoch):
    return lambda t: f"{epoch + (t - datetime(1970, 1, 1)) / timedelta(1):.10f}"


DATED = {
    "iso": stamped(datetime.isoformat),
    "day first": stamped(lambda t: f"{t:%d/%m/%Y %H:%M:%S.%f}"),
    "month first": stamped(lambda t: f"{t:%m/%d/%Y %I:%M:%S.%f %p}"),
    "year first": stamped(lambda t: f"{t:%Y/%m/%d %H:%M:%S.%f}"),
    "a month's name": stamped(lambda t: f"{t:%d-%b-%Y %H:%M:%S.%f}"),
    "date and time apart": SAME["date and time apart"],
    "between spaces": SAME["timestamps between spaces"],
    "spreadsheet day numbers": stamped(days(25569), "Date"),
    "datenums": stamped(days(719529), "datenum"),
    "a column for each part": stamped(
        lambda t: f"{t:%Y,%m,%d,%H,%M,%S.%f}", "Year,Month,Day,Hour,Minute,Second"
    ),
    "parts and milliseconds": stamped(
        lambda t: f"{t:%y,%m,%d,%H,%M,%S,%f}"[:-3], "YY,MM,DD,hh,mm,ss,ms"
    ),
    "parts and a time of day": stamped(
        lambda t: f"{t:%Y,%m,%d,%H:%M:%S.%f}", "year,month,day,time"
    ),
}


@pytest.mark.parametrize("form", DATED)
def test_its_dates_are_kept(saved, form):
    recording, samples, indices = read(saved(DATED[form]))
    assert recording.start_s == pytest.approx(START.replace(tzinfo=UTC).timestamp(), abs=1e-4)
    assert (recording.rate_hz, recording.channels, indices[-1]) == (RATE_HZ, NAMES, len(ROWS) - 1)
    np.testing.assert_array_equal(samples, SAMPLES)


@pytest.mark.parametrize(
    ("date", "meant"),
    [
        ("31/01/2024", (1, 31)),
        ("01/31/2024", (1, 31)),
        ("03.04.2024", (4, 3)),
        ("03/04/2024", None),
    ],
)
def test_a_date_with_two_readings_is_never_guessed(saved, date, meant):
    content = stamped(lambda t: f"{date} {t - timedelta(hours=12):%H:%M:%S.%f}")
    recording = open_recording(saved(content))
    assert (recording.rate_hz, recording.is_dated) == (RATE_HZ, bool(meant))
    assert any(f"{date} could have the day or" in note for note in recording.notes) != bool(meant)
    if meant:
        assert recording.start_s == datetime(2024, *meant, 12, tzinfo=UTC).timestamp() - 0.5


def test_a_spreadsheets_minutes_run_on_past_the_hour(saved):
    _, _, indices = read(saved(stamped(lambda t: f"{t:%M:%S.%f}")))
    assert indices[-1] == len(ROWS) - 1


@pytest.mark.parametrize("per_packet", [1, 4])
def test_a_packet_counter_is_no_channel(saved, per_packet):
    rows = (f"{(65500 + i // per_packet) % 65536},{a},{b}" for i, (a, b) in enumerate(SAMPLES))
    recording, _, indices = read(saved("\n".join(["PacketCounter,left,right", *rows])), rate_hz=1)
    assert (recording.channels, indices[-1]) == (NAMES, len(ROWS) - 1)


def test_an_interval_with_no_unit_is_not_guessed(saved):
    with pytest.raises(
        InputError, match=r"dt is 5, which could be seconds or milliseconds.*--rate"
    ):
        open_recording(saved("dt = 5\n" + UNTIMED))


@pytest.mark.parametrize("width", [5, 8])
def test_one_channel_wrapped_over_columns_is_told_from_several(saved, width):
    def printed(rows):
        return saved("Station 7\n" + "".join("".join(f"{v:14.6f}" for v in r) + "\n" for r in rows))

    signal = ringing(20)[:, 0].round(6)
    np.testing.assert_array_equal(
        read(printed(signal.reshape(-1, width)), rate_hz=1)[1][:, 0], signal
    )
    sensors = np.outer(signal, np.linspace(1, 1.1, width))
    assert len(open_recording(printed(sensors), rate_hz=1).channels) == width
