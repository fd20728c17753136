"""Install modetrack afresh in two ways, and use each. It needs the package index and minutes.

    python scripts/try_installs.py [light] [lowest]

light: the sender alone, which must fit its limit and reach the daemon in .venv.
lowest: every dependency and extra at its stated lower bound, under the tests of files and devices.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
LIGHT_BYTES = 100e6
TEST_TOOLS = ("pytest", "tables", "xlsxwriter")


def install(folder, *requirements):
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", *requirements], check=True)
    return folder / "bin"


def light(folder):
    from daemon_process import Daemon
    from recordings import ringing, write_csv

    programs = install(folder / "venv", f"{ROOT / 'sender'}[mqtt,serial,audio]")
    size = sum(file.lstat().st_size for file in (folder / "venv/lib").rglob("*") if file.is_file())
    print(f"The light sender takes {size / 1e6:.0f} MB.")
    assert size < LIGHT_BYTES
    record = write_csv(folder / "deck.csv", ringing(10))
    with Daemon(folder) as daemon:
        command = [programs / "modetrack", "send", record, "--to", daemon.listen, "--speed", "0"]
        subprocess.run(command, check=True, env=os.environ | {"XDG_STATE_HOME": str(folder)})
        assert daemon.metric("samples_total", stream="deck") == 2000


def lowest(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [group for name, group in project["optional-dependencies"].items() if name != "dev"]
    stated = [each for group in (project["dependencies"], *extras) for each in group]
    pins = [re.sub(r">=([^,]+).*", r"==\1", each) for each in stated]
    assert all("==" in pin for pin in pins), "a dependency has no lower bound"
    programs = install(folder / "venv", ROOT, *pins, *TEST_TOOLS)
    # These tests replay files of every format, train a model, and send to a daemon.
    command = [programs / "python", "-m", "pytest", "-q", "tests/sources"]
    subprocess.run(command, check=True, cwd=ROOT, env=os.environ | {"NUMBA_CACHE_DIR": str(folder)})
    print("The lower bounds hold:", *pins)


if __name__ == "__main__":
    trials = {"light": light, "lowest": lowest}
    for name in sys.argv[1:] or trials:
        with tempfile.TemporaryDirectory() as scratch:
            trials[name](Path(scratch))
