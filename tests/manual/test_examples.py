"""The manual's examples, run as written but on free ports. Others are tested with their topic."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from daemon_process import Daemon
from modetrack.config import load_config
from modetrack_sources.simulated import ForcedStructure, ModalStructure
from support import MODETRACK, ROOT, program

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language=r"\w+"):
    """Each fenced block as its language and its text."""
    return re.findall(rf"^```({language})\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def run(language, text, folder, daemon=None):
    if daemon:
        text = text.replace("http://127.0.0.1:9555", daemon.url)
        text = text.replace("modetrack send", f"modetrack send --to {daemon.listen}")
    if "curl" in text:
        text = text.replace("curl", f"{program('curl')} --fail --noproxy '*'")
    command = [sys.executable, "-c"] if language == "python" else ["sh", "-ec"]
    env = os.environ | {"PATH": f"{Path(MODETRACK).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([*command, text], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{text}\n{done.stderr}"
    return done.stdout


def run_page(page, folder):
    return "".join(run(*block, folder) for block in blocks(page, "sh|python"))


def save(structure, seconds, *paths):
    for path in paths:
        record = structure.record(seconds)
        header = ",".join(["time_s", *record.channels]).replace("force", "Force")
        table = np.column_stack([record.time_s, record.samples])
        np.savetxt(path, table, fmt="%.6g", delimiter=",", header=header, comments="")


def test_the_readme_replays_a_file_and_prints_four_modes(tmp_path):
    save(ModalStructure(), 60, tmp_path / "bridge.csv")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    making, commands, python = blocks("README.md")
    targets = re.findall(r"^make (\w+)", making[1], re.M)
    assert subprocess.run([program("make"), "--dry-run", *targets], cwd=ROOT).returncode == 0
    run(*commands, tmp_path)
    assert (tmp_path / "results/report.html").exists()
    found_hz = sorted(float(line.split()[0]) for line in run(*python, tmp_path).splitlines())
    assert found_hz == pytest.approx([1.8, 4.4, 7.1, 12.6], rel=0.03)


def test_the_tutorial_leads_from_a_file_to_an_alarm_in_a_running_daemon(tmp_path):
    settings, daemon, output = tmp_path / "config.toml", None, ""
    with ExitStack() as running:
        for language, text in blocks("docs/tutorial.md"):
            if language == "toml":
                settings.write_text(text)
            elif text == "modetrack run --config config.toml\n":
                daemon = running.enter_context(Daemon(tmp_path, settings.read_text()))
            else:
                output += run(language, text.replace("--speed 50", "--speed 0"), tmp_path, daemon)
        assert daemon.logged("relearning")
        for page in ("docs/dashboard.md", "docs/devices.md"):  # these go on with the same stream
            for block in blocks(page, "sh"):
                run(*block, tmp_path, daemon)
        for language, text in blocks("docs/history.md", "sh"):
            run(language, text.replace("export", "export --config config.toml"), tmp_path)
    assert re.search(r'modetrack_mode_alarm\{.*stream="bridge".*\} 1', output)
    assert re.search(r"Alarm at 4\d\d\.\d s: mode \d+ fell", output)
    assert re.search(r",alarm,\d+,.?torsion", (tmp_path / "history/events.csv").read_text())


def test_the_archive_tutorial_leads_from_a_folder_to_an_alarm_on_the_trend(tmp_path):
    making, replaying = blocks("docs/archive-tutorial.md", "sh|python")
    run("python", making[1].replace("range(240)", "range(0, 240, 2)"), tmp_path)  # half the time
    (alarm,) = re.findall(r"Alarm at .*", run(*replaying, tmp_path))
    assert re.search(r"at 2027-03-09 .*mode 2 fell by 1\.\d%.*after compensation", alarm)


def test_the_page_on_files_runs(tmp_path):
    names = ("bridge.csv", "monday.csv", "tuesday.csv")
    save(ModalStructure(), 60, *(tmp_path / name for name in names))
    assert "50.0 ('a1'," in run_page("docs/files.md", tmp_path)
    assert (tmp_path / "days/summary.csv").exists()
    assert (tmp_path / "week/tracks.csv").exists()


def test_the_pages_on_shapes_comparing_and_notebooks_run(tmp_path):
    save(ModalStructure(), 30, *(tmp_path / f"{name}.csv" for name in ("bridge", "may", "june")))
    text = (tmp_path / "may.csv").read_text()
    (tmp_path / "north.csv").write_text(text)
    (tmp_path / "south.csv").write_text(text.replace("a5,a6", "a7,a8"))
    (tmp_path / "deck.csv").write_text(blocks("docs/shapes.md", "csv")[0][1])
    script = ["from modetrack.cli.main import app"]  # in one process, as loading takes the longest
    for page in ("shapes", "compare", "python"):
        for language, text in blocks(f"docs/{page}.md", "sh|python"):
            commands = (line.split()[1:] for line in text.splitlines())
            calls = (f"assert not app({words}, standalone_mode=False)" for words in commands)
            script += calls if language == "sh" else [text]
    run("python", "\n".join(script), tmp_path)
    assert "4.00000E+01" in (tmp_path / "results/modes.uff").read_text()
    assert ",a8," in (tmp_path / "whole/shapes.csv").read_text()
    assert (tmp_path / "change/pairs.csv").exists()


def test_the_page_on_prediction_runs(tmp_path):
    names = ("healthy-1.csv", "healthy-2.csv", "today.csv")
    save(ForcedStructure(), 30, *(tmp_path / name for name in names))
    assert "relative_error" in run_page("docs/prediction.md", tmp_path)
    assert (tmp_path / "results/predictions.csv").exists()


@pytest.mark.parametrize(
    ("page", "printed"), [("alarms", r"s: torsion \(mode \d\) fell by"), ("fs-tar", r"\d \[")]
)
def test_the_python_example_prints_what_its_page_says(page, printed, tmp_path):
    assert re.search(printed, run_page(f"docs/{page}.md", tmp_path))


def test_every_settings_example_is_valid(tmp_path):
    examples = [text for page in PAGES for _, text in blocks(page, "toml")]
    assert examples
    for text in examples:
        (tmp_path / "config.toml").write_text(text)
        load_config(tmp_path / "config.toml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere_and_the_readme_lists_the_page(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    assert page.name == "README.md" or f"{page.name})" in (ROOT / "README.md").read_text()
