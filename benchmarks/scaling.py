"""Time and memory of `replay` when one size of the job grows tenfold.

python benchmarks/scaling.py
"""

import tempfile
from pathlib import Path

from nptdms import TdmsWriter

from modetrack_sources.simulated import ModalStructure
from reading import as_segment, usage_of

USUAL = {"channels": 6, "rate_hz": 50, "duration_s": 3600, "settings": ""}
CASES = {
    "Start-up alone": {"duration_s": 60},
    "The bridge: 6 channels at 50 Hz for an hour": {},
    "60 channels": {"channels": 60},
    "500 Hz": {"rate_hz": 500},
    "Ten hours": {"duration_s": 36_000},
    "A window pinned at 30 s": {"settings": "expert.window_s = 30"},
    "A window pinned at 300 s": {"settings": "expert.window_s = 300"},
}


def measure(folder: Path, channels: int, rate_hz: float, duration_s: float, settings: str):
    source, config = folder / "bridge.tdms", folder / "config.toml"
    with TdmsWriter(str(source)) as writer:
        for block in ModalStructure(channels=channels, rate_hz=rate_hz).blocks(3000, duration_s):
            writer.write_segment(as_segment(block.samples))
    config.write_text(f"[defaults]\n{settings}")
    flags = "--rate", rate_hz, "--config", config, "--out", folder / "out", "--overwrite"
    return min(tuple(usage_of("replay", source, *flags)) for _ in range(2))


if __name__ == "__main__":
    print(f"| Case | CPU s | Peak MB |\n{'|---' * 3}|")
    with tempfile.TemporaryDirectory() as name:
        for label, changes in CASES.items():
            cpu_s, peak = measure(Path(name), **USUAL | changes)
            print(f"| {label} | {cpu_s:.1f} | {peak / 1e6:.0f} |", flush=True)
