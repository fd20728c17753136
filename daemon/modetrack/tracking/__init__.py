"""Find a structure's modes, give them identities and follow each."""

import numpy as np

from modetrack.conditioning.health import SensorHealth
from modetrack.settings import StreamSettings
from modetrack.stage import Layout, Segment
from modetrack.tracking.tracker import Tracker

__all__ = ["Tracker", "warm_up"]


def warm_up() -> None:
    """Compile or load the per-sample loops now, so that the first real block does not wait."""
    time, layout = np.arange(800.0)[:, None], Layout(100.0, ("a",))
    noise = np.random.default_rng(0).standard_normal(time.shape)
    ring_down = np.exp(-time / 300) * np.sin(1.5 * time) + 1e-3 * noise
    segment, _ = SensorHealth(layout).process(Segment(0, 0.0, ring_down, time[:, :0], time[:, :0]))
    Tracker(layout, StreamSettings()).process(segment)
