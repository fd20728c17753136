"""The cost of `analyse` beside `replay`, of `compare`, and of opening a report in Chromium.

Given the paths of reports, it times only the opening of those.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from modetrack_sources.simulated import ModalStructure

MODETRACK = str(Path(sys.executable).with_name("modetrack"))
SIZES = ((6, 120), (6, 3600), (60, 120))  # channels and seconds
REPEATS = 3


def cpu_s(*command: object) -> float:
    """The least of a few runs, each a new process."""
    spent = []
    for _ in range(REPEATS):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        spent.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(spent)


def opening_s(report: Path) -> float:
    """The CPU time of the page's thread, until every plot is drawn."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(report.as_uri())
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def main() -> None:
    if reports := sys.argv[1:]:
        for report in reports:
            print(f"{report}: {opening_s(Path(report).resolve()):.1f} s of CPU")
        return
    print("Channels  Seconds  replay  analyse  compare  Opening (CPU seconds)")
    for channels, seconds in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            file, out, pairs = (Path(folder, name) for name in ("a.npz", "out", "pairs"))
            np.savez(file, a=ModalStructure(channels=channels).record(seconds).samples, fs=50)
            # A notebook does not end, and the command spares itself the last collection.
            script = "import modetrack, os, sys; modetrack.analyse(sys.argv[1]).modes; os._exit(0)"
            figures = (
                cpu_s(MODETRACK, "replay", file, "--out", out, "--overwrite"),
                cpu_s(sys.executable, "-c", script, file),
                cpu_s(MODETRACK, "compare", out, out, "--out", pairs, "--overwrite"),
                opening_s(out / "report.html"),
            )
        print(f"{channels:8} {seconds:8}", *(f"{figure:7.1f} " for figure in figures), flush=True)


if __name__ == "__main__":
    main()
