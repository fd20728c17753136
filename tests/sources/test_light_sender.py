"""The light install, as a Python that can import only its dependencies. `make installs` is real."""

import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from daemon_process import PATIENCE_S
from recordings import noise, write_csv
from support import ROOT

LIGHT, FULL = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (ROOT / "sender", ROOT)
)
PACKAGES = ROOT / "daemon/modetrack", ROOT / "stream_sources/modetrack_sources"


def files_of(requirements):
    """The installed files of these, and of all that they need."""
    for needed in map(Requirement, requirements):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            found = distribution(needed.name)
            yield from (file for file in found.files if file.parts[0] != "..")
            yield from files_of(found.requires or ())


@pytest.fixture(scope="module")
def files():
    extras = [LIGHT["optional-dependencies"][name][0] for name in ("mqtt", "serial", "audio")]
    return set(files_of([*LIGHT["dependencies"], *extras]))


@pytest.fixture(scope="module")
def python(files, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    packages = {file.parts[0]: file.dist.locate_file(file.parts[0]) for file in files}
    for target in (*packages.values(), *PACKAGES):
        (site / target.name).symlink_to(target)
    module, function = LIGHT["scripts"]["modetrack"].split(":")
    (site / "__main__.py").write_text(f"from {module} import {function}; {function}()")
    return [sys.executable, "-IS", site]


def test_it_states_what_the_full_install_does():
    assert (LIGHT["name"], LIGHT["version"]) == (FULL["name"], f"{FULL['version']}+sender")
    assert set(LIGHT["dependencies"]) < set(FULL["dependencies"])
    for extra, needed in LIGHT["optional-dependencies"].items():
        assert needed == FULL["optional-dependencies"][extra]


def test_it_takes_under_100_mb(files):
    own = [file for package in PACKAGES for file in package.rglob("*") if file.suffix != ".loop"]
    paths = filter(Path.is_file, [*(file.locate() for file in files), *own])
    assert 50e6 < sum(path.stat().st_size for path in paths) < 100e6
    assert not {"numba", "scipy", "plotly"} & {file.parts[0] for file in files}


def test_it_sends_a_file_and_has_the_publisher(python, receiver, tmp_path):
    record = write_csv(tmp_path / "a.csv", noise(50))
    with receiver.sender(record, "--channels", "right", program=python) as process:
        assert (receiver.take(50)[0] == noise(50)[:, 1:]).all()
        assert process.wait(PATIENCE_S) == 0
    code = "from modetrack import Block, InputError, Publisher; import serial, paho.mqtt.client"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=python[-1], check=True)


@pytest.mark.parametrize(
    ("arguments", "said"), [(["run"], "`pip install .`"), (["send", "a.mat"], 'install "scipy"')]
)
def test_what_it_lacks_is_named(python, tmp_path, arguments, said):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 5.0 MAT-file")
    done = subprocess.run([*python, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and said in done.stderr
