"""Choose the few combinations of a level's channels that are worth modelling."""

from dataclasses import dataclass

import numpy as np

from modetrack.conditioning.cascade import Shares
from modetrack.modal.poles import Complexes
from modetrack_sources.block import Floats

FEWEST, MOST = 8, 12  # components, if there are as many; more lags make up for those left out
IMPOSSIBLE = 20.0  # times both a channel's RMS step and the rest of a shape
MISSED = 1.5  # times the power that the best subspace leaves out, which calls for a new one


@dataclass(frozen=True, slots=True, eq=False)
class Subspace:
    projection: Floats  # (component, channel): the responses' components, then the inputs
    lift: Floats  # (response channel, response component), in the channels' own units
    scale: Floats  # each response's RMS step, or infinity if it is left out
    emphasis: float  # the share of a sample that the one before predicts

    @property
    def size(self) -> int:
        return int(self.lift.shape[1])

    @property
    def inputs(self) -> int:
        return len(self.projection) - self.size

    @property
    def reduce(self) -> Floats:
        """(response component, response channel)"""
        return self.projection[: self.size, : len(self.lift)]

    def plausible(self, shape: Complexes) -> Complexes:
        """Without an entry that is far too large for its channel, whose unit must have changed."""
        sizes = np.abs(shape) / self.scale
        others = float(np.linalg.norm(np.delete(sizes, odd := sizes.argmax())))
        if sizes[odd] > IMPOSSIBLE * max(others, 1) and others > 0:
            return np.where(np.arange(len(shape)) == odd, 0, shape)
        return shape


def choose_subspace(
    samples: Floats, made_up: Shares, responses: int, present: Subspace | None
) -> Subspace | None:
    """Principal components of recent `samples`, or `present` if that still serves.

    They are those of the steps, so that the level's own octave chooses them. None if no response
    shows anything.
    """
    steps = np.diff(samples, axis=0)
    lately, overall = made_up[-16:].mean(axis=0), made_up.mean(axis=0)
    rms = np.sqrt(np.einsum("tc,tc->c", steps, steps) / len(steps))
    usable = (lately < 0.5 + lately.min()) & (overall < 0.25 + overall.min()) & (rms > 1e-100)
    if lately[:responses].min() > 0.5 or not usable[:responses].any():
        return None
    scale, kept = np.where(usable, rms, np.inf), np.flatnonzero(usable[:responses])
    standard = steps[:, kept] / scale[kept]
    if len(kept) <= len(steps):
        powers, directions = np.linalg.eigh(standard.T @ standard)
    else:
        powers, courses = np.linalg.eigh(standard @ standard.T)
        directions = standard.T @ (courses[:, -MOST:] / np.abs(powers[-MOST:]) ** 0.5)
    sound = powers[powers > 1e-10 * powers[-1]]  # a copied channel adds nothing
    size = min(max(int((sound > 3 * sound[len(sound) // 4]).sum()), FEWEST), len(sound), MOST)
    directions = directions[:, : -size - 1 : -1]
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(size)])

    if (
        present
        and size - 2 <= present.size <= len(sound)
        and np.array_equal(present.projection.any(axis=0), usable)
    ):
        axes = np.linalg.qr(present.lift[kept] / scale[kept, None])[0]
        missed = powers.sum() - np.square(standard @ axes).sum()
        drift = np.log(present.scale[kept] / scale[kept])
        if missed < MISSED * powers[: -present.size].sum() + 1e-6 * powers[-1] and np.ptp(drift) < (
            5 if present.size == len(kept) else 2
        ):
            return present
    inputs = responses + np.flatnonzero(usable[responses:])
    projection, lift = np.zeros((size + len(inputs), len(rms))), np.zeros((responses, size))
    projection[:size, kept] = directions.T / scale[kept]
    projection[size + np.arange(len(inputs)), inputs] = 1 / scale[inputs]
    lift[kept] = directions * scale[kept, None]
    emphasis = 1 - 0.5 / np.mean(samples[:, kept].var(axis=0) / scale[kept] ** 2)
    return Subspace(projection, lift, scale[:responses], 0.9 * max(float(emphasis), 0))
