"""What tests of every package share: measured data, outside programs and the real command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
MODETRACK = str(Path(sys.executable).with_name("modetrack"))


def unavailable(reason):
    """Skip, except in CI, where a missing part would hide a fault."""
    (pytest.fail if os.environ.get("MODETRACK_TESTS_NEED_ALL") else pytest.skip)(reason)


def seeds(count):
    """Those of a seeded test, which must hold on any. `make soak` asks for many times as many."""
    first = int(os.environ.get("MODETRACK_TESTS_SEED", 0))
    return range(first, first + count * int(os.environ.get("MODETRACK_TESTS_TIMES", 1)))


def data_file(name):
    if not (DATA / name).exists():
        unavailable(f"needs the measured record ../shared/data/{name}")
    return DATA / name


def program(name):
    return shutil.which(name) or unavailable(f"needs the program {name} on the PATH")


def in_namespace(flags, script):
    """A prefix that runs a command in private namespaces. `script` ends in `exec "$@"`."""
    prefix = [program("unshare"), flags, "sh", "-c", script, "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        unavailable(f"needs private namespaces, as from unshare {flags}")
    return prefix


def modetrack(*arguments, **options):
    command = [MODETRACK, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
