"""One measure of whether two estimates are of the same mode, and one way to pair them off."""

import math
from typing import NamedTuple

import numpy as np

from modetrack.modal.poles import Complexes
from modetrack.modal.shapes import assurance
from modetrack.tracking.filtering import CLEAR, SURE
from modetrack.tracking.track import Track
from modetrack_sources.block import Floats

SPACING = 0.25  # in ln f: about how far an unrelated mode would lie
LEAST_WIDTH = 0.003
LEAP = 0.04  # the scale of what a mode does while nobody hears it
FAR, LOUDER = 0.35, 4.0  # no mode moves so far in ln f at once, or changes its loudness so much
SHAPE_ERROR, UNRELATED = 0.03, 0.5  # one less the MAC, of the same mode and of another
OVERWHELMING = 0.999  # of a shape's length, in one channel
TELLING_CHANNELS = 5  # more add little, since real shapes are smooth


class Estimate(NamedTuple):
    low: float  # of ln f, over the time in question
    high: float
    width: float  # of its peak, and its standard deviation
    shape: Complexes
    unheard: bool = False


def estimate_of(track: Track, *extent: float) -> Estimate:
    low, high = extent or (track.value, track.value)
    return Estimate(low, high, abs(track.damping) + track.deviation + LEAST_WIDTH, track.shape)


def sameness(a: Estimate, b: Estimate, scale: Floats) -> float:
    """The log-likelihood ratio of one mode to two. Each channel counts in units of its `scale`."""
    distance, width = max(a.low - b.high, b.low - a.high, 0.0), math.hypot(a.width, b.width)
    if a.unheard or b.unheard:
        width = math.hypot(width, LEAP)
        near = math.log(SPACING / width) - 1.5 * math.log1p((distance / width) ** 2)
    else:
        near = math.log(SPACING / width) - (distance / width) ** 2 / 2
    if near < -8:
        return near
    x, y = a.shape / scale, b.shape / scale
    if a.unheard or b.unheard:  # one sensor may since have changed its unit
        ruled = [np.abs(z).max() > OVERWHELMING * np.linalg.norm(z) for z in (x, y)]
        if len(x) > 2 and sum(ruled) == 1:
            odd = np.abs(x if ruled[0] else y).argmax()
            x[odd] = y[odd] = 0
    mac = assurance(x, y)
    freedom = min(int(np.count_nonzero(x * y)), TELLING_CHANNELS) - 1
    alike = max(freedom, 0) / 2 * math.log(UNRELATED / (1 - mac + SHAPE_ERROR))
    return near + alike if mac > UNRELATED else -math.inf


def are_twins(a: Estimate, b: Estimate, scale: Floats) -> bool:
    """Whether they are about as likely to be one mode as two of the same frequency could be."""
    width = math.hypot(a.width, b.width)
    return abs(a.low - b.low) < width and sameness(a, b, scale) > math.log(SPACING / width) - 0.5


def has_leapt(old: Track, new: Track, scale: Floats) -> bool:
    """Whether a mode has fallen silent just as one of its shape and strength appeared."""
    replaced = old.state["usual_snr"] < SURE and new.state["usual_snr"] > CLEAR
    as_loud = 1 / LOUDER < new.state["amplitude"] / (old.state["loudest"] + 1e-300) < LOUDER
    x, y = old.shape / scale, new.shape / scale
    alike = np.count_nonzero(x * y) > 1 and assurance(x, y) > 1 - 2 * SHAPE_ERROR
    return bool(replaced and as_loud and alike and abs(old.value - new.value) < FAR)


def pair_off(ratios: list[list[float]]) -> dict[int, int]:
    """Rows to columns, the likeliest pair first, while one mode is likelier than two."""
    pairs: dict[int, int] = {}
    likely = [(-r, i, j) for i, row in enumerate(ratios) for j, r in enumerate(row) if r > 0]
    for _, row, column in sorted(likely):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs
