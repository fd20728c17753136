"""Predict the responses from the forces alone: a bank of resonators, with nonlinear joints.

    point  = squash(sense' [state; force; 1])          two coordinates for each joint
    joint  = the particle-Bernstein mean of that joint's values, at its point
    output = readout' [state; force; 1; joint]
    state <- poles x state + entry' [force; 1; joint]

A joint's force is a weighted mean of stored values and every pole is stable, so a bounded force
gives a bounded prediction, however unlike the training it is.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from modetrack.pbp import kernel
from modetrack.pbp.predictors.force.poles import Complexes
from modetrack.pbp.predictors.force.recurrence import Singles, Trace, Weights, flat, forward
from modetrack_sources.block import Floats

STEPS_AT_ONCE = 2048
LARGEST_FORCE = 1e12  # deviations of the training force; its square still fits single precision


@dataclass(frozen=True, eq=False)
class ResonatorPredictor:
    method: ClassVar[str] = "resonators"
    memory: ClassVar[int] = sys.maxsize

    force_centre: Floats
    force_scale: Floats
    centre: Floats
    scale: Floats
    poles: Complexes
    entry: Floats
    sense: Floats
    readout: Floats
    particles: Floats  # (joint, particle, coordinate), in the unit square
    values: Floats  # (joint, particle)
    degree: float

    def start(self) -> Floats:
        return np.zeros(2 * len(self.poles))

    def predict(self, inputs: Floats, state: Floats) -> Floats:
        scaled = [self.read(trace)[:, 0] for trace in self.traces(inputs, state)]
        predicted: Floats = np.concatenate(scaled) * self.scale + self.centre
        predicted[~np.isfinite(inputs[:, self.force_scale > 0]).all(axis=1)] = np.nan
        return predicted

    def traces(self, inputs: Floats, state: Floats) -> Iterator[Trace]:
        """Run one lane over `inputs`, a part at a time."""
        for first in range(0, len(inputs), STEPS_AT_ONCE):
            forces = self.scaled_forces(inputs[first : first + STEPS_AT_ONCE])
            trace = Trace.empty(self.weights, len(forces), 1)
            trace.states[0, 0] = state
            self.run(forces[:, None], trace)
            state[:] = trace.states[-1, 0]
            yield trace

    def scaled_forces(self, inputs: Floats) -> Floats:
        """In deviations, with the mean in place of a missing value."""
        forces = (inputs - self.force_centre) / self.force_scale
        return np.where(np.abs(forces) < LARGEST_FORCE, forces, 0)

    def run(self, forces: Floats, trace: Trace) -> None:
        count = forces.shape[2]
        trace.drives[..., :count], trace.drives[..., count] = forces, 1
        for c, points in enumerate(trace.points):
            direct = self.sense[-count - 1 :, c::2].astype(np.float32)
            np.matmul(flat(trace.drives)[:, : count + 1], direct, out=flat(points))
        forward(self.weights.for_lanes(forces.shape[1]), trace)

    def read(self, trace: Trace) -> Singles:
        """The responses in deviations, (time, lane, response)."""
        readout, states = self.readout.astype(np.float32), 2 * len(self.poles)
        responses = flat(trace.states[:-1]) @ readout[:states]
        responses += flat(trace.drives) @ readout[states:]
        return responses.reshape(*trace.drives.shape[:2], -1)

    @cached_property
    def weights(self) -> Weights:
        joints, states = len(self.values), 2 * len(self.poles)
        slopes, intercepts = kernel.exponents(self.particles, self.degree)
        # Coordinates run from -1 to 1 here, and the constant keeps the exponents near zero.
        intercepts += slopes.sum(axis=2) / 2 + self.degree * np.log(2) * slopes.shape[2]
        parts = (
            *(self.poles.real, self.poles.imag, self.entry),
            self.sense[:states].reshape(states, joints, 2).transpose(2, 0, 1),
            *(slopes.transpose(1, 2, 0) / 2, intercepts.T, self.values.T),
        )
        # The compiled loop trusts these.
        drives, particles = len(self.force_scale) + 1 + joints, (*self.values.shape, 2)
        if self.entry.shape != (drives, states) or self.particles.shape != particles:
            raise ValueError("the arrays do not belong together")
        return Weights(*(np.array(part, np.float32, order="C") for part in parts))
