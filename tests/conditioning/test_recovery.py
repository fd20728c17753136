"""A sensor that works is used, whatever befell it before."""

import numpy as np
import pytest

from modetrack.conditioning.health import SensorHealth
from modetrack.stage import Layout, Segment
from modetrack_sources.simulated import ModalStructure
from support import seeds

RATE_HZ = 50


def knock(values, row):
    values[row : row + 200] += 1e4 * np.exp(-np.arange(200) / 20) * np.cos(np.arange(200))


def from_mg_to_g(values, row):
    values[row:] /= 1000


def from_g_to_mg(values, row):
    values[row:] *= 1000


@pytest.mark.parametrize("at_s", [1, 60])
@pytest.mark.parametrize("accident", [knock, from_mg_to_g, from_g_to_mg])
def test_every_sensor_is_in_use_a_minute_after_an_accident_to_one(accident, at_s):
    for seed in seeds(10):
        record = ModalStructure(channels=2 + seed % 5, seed=seed).record(at_s + 180)
        samples, health = record.samples, SensorHealth(Layout(RATE_HZ, record.channels))
        accident(samples[:, seed % 2], at_s * RATE_HZ)
        segment, events = health.process(Segment(0, 0.0, samples, samples[:, :0], samples[:, :0]))
        assert np.isfinite(segment.responses[(at_s + 60) * RATE_HZ :]).all(), f"seed {seed}"
        kinds = [event.kind for event in events]
        assert kinds.count("sensor_fault") == kinds.count("sensor_recovered")
