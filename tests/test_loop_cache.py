"""The cache of compiled loops, in a small package that is upgraded, damaged and locked."""

import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT

OUTER = """
from modetrack.compiled import compiled
from modetrack.parts import inner

@compiled
def outer(x):
    return inner.scaled(x)
"""
INNER = """
from modetrack.compiled import compiled
from modetrack.constants import (
    FACTOR,
)

@compiled
def scaled(x):
    return FACTOR * x
"""
RUN = "from modetrack.outer import outer; {}; print(outer(1), len(outer.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "modetrack"
    (folder / "parts").mkdir(parents=True)
    for name in ("compiled.py", "loop_cache.py"):
        shutil.copy(ROOT / "daemon/modetrack" / name, folder)
    sources = {"outer": OUTER, "parts/inner": INNER, "constants": "FACTOR = 2"}
    for name, text in (sources | {"__init__": "", "parts/__init__": ""}).items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package, meanwhile="pass", **variables):
    """The loop's result, and whether it came from the cache."""
    variables = {"NUMBA_CACHE_DIR": str(package.parent / "cache")} | variables
    done = subprocess.run(
        [sys.executable, "-B", "-c", RUN.format(meanwhile)],
        cwd=package.parent,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    result, hits = map(int, done.stdout.split())
    return result, bool(hits)


def test_an_upgrade_runs_only_new_code_and_a_damaged_cache_is_made_again(package):
    upgrade = "open('modetrack/constants.py', 'w').write('FACTOR = 3')"
    assert run(package, meanwhile=upgrade) == (2, False)  # the old release is still running
    assert run(package) == (3, False)
    files = list(package.parent.glob("cache/*/*"))
    assert len(files) == 2
    for path in files:
        content = path.read_bytes()
        path.write_bytes(content[:2000] + bytes(500) + content[2500:])
    assert run(package) == (3, False)
    assert run(package) == (3, True)


def test_loops_compile_when_the_disk_is_full_or_there_is_no_folder_to_write_to(package):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(package, meanwhile=full) == (2, False)
    assert not list(package.parent.glob("cache/*/*"))
    for folder in (package, package / "parts"):
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], os.devnull)
    assert run(package, **nowhere) == (2, False)
