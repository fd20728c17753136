"""LabVIEW measurement files, laid out as NI's specification has them."""

import numpy as np
import pytest

from modetrack_sources.files import text
from recordings import NAMES, START_S, noise, read

SAMPLES = noise(1536)
PARTS = np.split(SAMPLES, 3)
SPECIAL = "***Start_Special***\t\nPacket_Notes\t\n\t1.5\t2.5\n7\t8\t9\n***End_Special***\t\n"


def segment(samples, rate_hz=200, stamp_s=0.0, x0_s=0.0, x_column=False, names=NAMES):
    tags = {
        "Samples": len(samples),
        "Date": "2024/02/01",
        "Time": f"00:{stamp_s // 60:02.0f}:{stamp_s % 60:012.9f}",
        "X_Dimension": "Time",
        "X0": f"{x0_s:.16E}",
        "Delta_X": f"{1 / rate_hz:.6f}",
    }
    lines = [
        "\t",
        "Channels\t2\t\t",
        *(f"{tag}\t{value}\t{value}\t" for tag, value in tags.items()),
    ]
    lines += ["***End_of_Header***\t\t\t", "\t".join(["X_Value", *names, "Comment"])]
    for i, (a, b) in enumerate(samples):
        lines.append(f"{x0_s + i / rate_hz:.6f}" * x_column + f"\t{a}\t{b}")
    return "\n".join([*lines, ""])


@pytest.fixture(params=[text.PIECE_CHARS, 211], ids=["whole", "in pieces"])
def lvm(request, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "PIECE_CHARS", request.param)

    def save(*segments, comma=False):
        content = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n" + "".join(
            segments
        )
        (tmp_path / "a.lvm").write_text(content.replace(".", "," if comma else "."), newline="\r\n")
        return read(tmp_path / "a.lvm")

    return save


@pytest.mark.parametrize("rate_hz", [2048, 5120, 3000, 25600])
def test_a_rounded_interval_gives_the_usual_rate_and_its_precision(lvm, rate_hz):
    recording, _, _ = lvm(segment(SAMPLES, rate_hz))
    assert recording.rate_hz == rate_hz
    assert "fixes the rate only to ±" in recording.notes[0]


@pytest.mark.parametrize("x_column", [False, True])
def test_a_finer_rate_elsewhere_in_the_file_wins(lvm, x_column):
    rate_hz = 51200 / 7
    starts_s = 512 * np.arange(3) / rate_hz
    segments = (segment(p, rate_hz, s, s, x_column) for p, s in zip(PARTS, starts_s, strict=True))
    recording, _, indices = lvm(*segments)
    assert (recording.rate_hz, indices[-1]) == (pytest.approx(rate_hz, rel=2e-5), 1535)


@pytest.mark.parametrize("comma", [False, True])
@pytest.mark.parametrize("x_column", [False, True])
@pytest.mark.parametrize(("stamped", "offset"), [(1, 0), (0, 1), (1, 1)])
def test_each_segment_starts_when_its_header_says(lvm, stamped, offset, x_column, comma):
    starts = zip(PARTS, (0, 2.56, 70), strict=True)
    segments = (segment(p, 200, stamped * s, offset * s, x_column) for p, s in starts)
    recording, samples, indices = lvm(*segments, comma=comma)
    assert (recording.rate_hz, recording.channels, recording.start_s) == (200, NAMES, START_S)
    np.testing.assert_array_equal(samples, SAMPLES)
    np.testing.assert_array_equal(indices, np.r_[0:1024, 14000:14512])


def test_headers_that_repeat_one_start_make_no_gap(lvm):
    np.testing.assert_array_equal(lvm(*map(segment, PARTS))[2], np.arange(1536))


@pytest.mark.parametrize("x_column", [False, True])
def test_a_later_segment_comes_at_its_own_rate(lvm, x_column):
    recording, samples, _ = lvm(
        segment(PARTS[0], x_column=x_column), segment(PARTS[1], 500, 10, x_column=x_column)
    )
    assert {(block.index >= 2000, block.rate_hz) for block in recording.blocks()} == {
        (0, 200),
        (1, 500),
    }
    np.testing.assert_array_equal(samples, SAMPLES[:1024])
    assert any("500 Hz" in note for note in recording.notes)


def test_special_blocks_and_other_channels_are_not_samples(lvm):
    other = segment(PARTS[2], names=("inlet", "outlet"))
    later = segment(PARTS[1], stamp_s=2.56)
    recording, samples, indices = lvm(SPECIAL, segment(PARTS[0]), SPECIAL, other, later, SPECIAL)
    np.testing.assert_array_equal(samples, SAMPLES[:1024])
    assert indices[-1] == 1023 and "other channels" in recording.notes[-1]
