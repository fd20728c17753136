"""Have the installed release write one small file of each format, for later ones to open.

    python tests/golden/make.py

Run it once, at the commit that is released. It writes a folder named after the version, with
what that release itself read from the files in `facts.json`.
"""

import json
import lzma
import re
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from daemon_process import Daemon
from modetrack import Block, pbp
from modetrack.stage import Layout
from modetrack_sources import wire
from modetrack_sources.simulated import ForcedStructure, ModalStructure
from support import modetrack

EPOCH_S, RATE_HZ = 1.8e9, 25.0
HEALTHY_HZ, PER_DEGREE = (2.0, 5.0), -0.004
DAMAGE_S, LOSS, END_S = 330, 0.08, 400
SETTINGS = """
[streams.deck]
baseline_s = 300
modes = [{name = "torsion", near_hz = 5}]
[streams.short]
record = true
"""


def temperature(time_s):
    return 15 + 8 * np.sin(2 * np.pi * time_s / 100)


def deck(losses, start_s, end_s, seed=0):
    """Four sensors and a thermometer. `losses(time_s)` gives each mode's loss of frequency."""

    def frequency(mode):
        def at(since_s):
            weather = np.exp(PER_DEGREE * (temperature(start_s + since_s) - 15))
            return HEALTHY_HZ[mode] * weather * (1 - losses(start_s + since_s)[mode])

        return at

    structure = ModalStructure([frequency(0), frequency(1)], channels=4, rate_hz=RATE_HZ, seed=seed)
    record = structure.record(end_s - start_s)
    samples = np.c_[record.samples, temperature(start_s + record.time_s)]
    return Block(samples, RATE_HZ, (*record.channels, "temperature"), time_s=EPOCH_S + start_s)


def ramp(index, count):
    """Samples whose values tell their index."""
    samples = np.arange(index, index + count)[:, None] * [1.0, -0.5]
    time_s = EPOCH_S + index / RATE_HZ
    return Block(samples, RATE_HZ, ("tip", "Brücke"), index, "r", time_s, ("g", "m/s²"))


def model_input(model):
    width = len(model.layout.forces or model.layout.responses)
    return np.sin(np.outer(np.arange(10_000), 0.3 + 0.2 * np.arange(width)))


def write_state(folder, scratch):
    with Daemon(scratch, SETTINGS) as daemon:
        reader = daemon.subscribe("events/deck/")
        damaged = deck(lambda time_s: (0, LOSS * (time_s > DAMAGE_S)), 0, END_S)
        for stream, blocks in (("deck", [damaged]), ("short", [ramp(0, 100), ramp(150, 50)])):
            with daemon.publisher(stream, rate_hz=RATE_HZ, channels=blocks[0].channels) as sender:
                for block in blocks:
                    sender.send_block(block)
        daemon.stop()
        events = reader.events("deck", "baseline_learned", "alarm", "predictor_learned")
    shutil.copy(daemon.state / "checkpoints/deck.checkpoint", folder)
    shutil.copy(next(daemon.state.glob("recordings/short/*.tdms")), folder / "recording.tdms")
    history = (daemon.state / "history.sqlite").read_bytes()
    (folder / "history.sqlite.xz").write_bytes(lzma.compress(history))
    modetrack("export", "--state", daemon.state, "--stream", "deck", "--out", scratch, check=True)
    for name in ("tracks", "errors", "events"):
        table = (scratch / f"{name}.csv").read_bytes()
        (folder / f"{name}.csv.xz").write_bytes(lzma.compress(table))
    learned = [e for e in events if e["kind"] == "baseline_learned" and e["mode"]]
    return {
        "baselines_hz": {
            e["mode"]: float(re.search(r"of (\S+) Hz", e["detail"])[1]) for e in learned
        },
        "alarms": [e for e in events if e["kind"] == "alarm"],
    }


def write_models(folder):
    shaken = ForcedStructure([4.6, 7.9], channels=1).record(140)
    shaken.samples[:, 1] += 0.05 * shaken.samples[:, 1] ** 3  # so that `auto` adds joints
    forced = (
        Layout(shaken.rate_hz, ("a1",), ("force",)),
        shaken.samples[:, 1:],
        shaken.samples[:, :1],
    )
    ambient = ModalStructure(HEALTHY_HZ, channels=2, rate_hz=RATE_HZ).record(200).samples
    free = Layout(RATE_HZ, ("a1", "a2")), ambient, ambient[:, :0]
    cases = {"horizon": (free, "auto")} | {m: (forced, m) for m in ("linear", "auto", "paper")}
    facts = {}
    for name, ((layout, responses, forces), method) in cases.items():
        model = pbp.train(layout, [pbp.Record(responses, forces)], method=method)
        model.save(folder / f"{name}.npz")
        predicted = model.predict(model_input(model))[-5:].tolist()
        facts[name] = {"described": model.describe(), "predicted": predicted}
    return facts


def main():
    folder = Path(__file__).with_name(version("modetrack"))
    folder.mkdir()
    message = wire.Message("short", ramp(150, 3), lossless=True, end=True)
    (folder / "message.msgpack").write_bytes(wire.encode(message)[1])
    with tempfile.TemporaryDirectory() as scratch:
        facts = write_state(folder, Path(scratch)) | {"models": write_models(folder)}
    (folder / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main()
