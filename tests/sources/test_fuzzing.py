"""The short form of `tests/fuzz_files.py`. `make soak` runs the long one."""

import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(("kind", "count"), [("text", 200), ("tdms", 1000)])
def test_a_damaged_file_gives_samples_or_a_message_quickly(kind, count):
    command = [sys.executable, ROOT / "tests/fuzz_files.py", kind, "--count", str(count)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    read, _, refused, *_ = done.stdout.split()
    assert min(int(read), int(refused)) > count / 10  # so the damage is neither slight nor total
