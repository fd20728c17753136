"""The resonators' sample-by-sample loop, and its adjoint.

Many lanes, each a different stretch of a record, step together so that the work is matrix
products. A live stream is one lane.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled

Singles = NDArray[np.float32]

CLIP_EVERY = 4  # steps
ONE = np.float32(1)
TINY = np.float32(1e-15)  # keeps decaying values out of the denormal range, which is very slow


class Weights(NamedTuple):
    """Those of the joints are repeated for each lane, so that one loop serves all."""

    cos: Singles  # (mode,): the poles
    sin: Singles
    entry: Singles  # (drive, state)
    sense: Singles  # (2, state, joint): to each joint's two coordinates
    slopes: Singles  # (particle, 2, lane x joint): with `intercepts`, the kernel's logarithm
    intercepts: Singles  # (particle, lane x joint)
    values: Singles

    def for_lanes(self, lanes: int) -> "Weights":
        """From those for one."""
        return (
            Weights(*self[:4], *(np.tile(part, lanes) for part in self[4:])) if lanes > 1 else self
        )


class Trace(NamedTuple):
    """What a run leaves behind."""

    states: Singles  # (time + 1, lane, state): real parts, then imaginary
    drives: Singles  # (time, lane, drive): the forces, a constant 1, then the joints' forces
    points: Singles  # (2, time, lane, joint), in (-1, 1)
    shares: Singles  # (time, particle, lane x joint)

    @classmethod
    def empty(cls, weights: Weights, steps: int, lanes: int) -> Self:
        _, states, joints = weights.sense.shape
        return cls(
            np.zeros((steps + 1, lanes, states), np.float32),
            np.empty((steps, lanes, len(weights.entry)), np.float32),
            np.empty((2, steps, lanes, joints), np.float32),
            np.empty((steps, len(weights.values), lanes * joints), np.float32),
        )


@compiled
def _exp(x: np.float32) -> np.float32:
    """A polynomial, since the library's exp cannot be vectorised. Good to 0.1 % up to |x| = 20."""
    x = max(x, np.float32(-60)) * np.float32(1 / 64)
    y = ONE + x * (ONE + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
    for _ in range(6):
        y *= y
    return y


@compiled
def forward(weights: Weights, trace: Trace) -> None:
    """Fill `trace`, given its first state, its forces and their share of the points."""
    cos, sin, entry, sense, slopes, intercepts, values = weights
    states, drives, points, shares = trace
    (steps, lanes, width), modes, joints = drives.shape, len(cos), sense.shape[2]
    sensed, count = np.empty_like(points[0, 0]), lanes * joints
    motion, total = sensed.reshape(count), np.empty_like(values[0])
    flat_points, mean = points.reshape(2, steps, count), np.empty_like(total)
    for t in range(steps):
        if joints:
            for c in range(2):
                np.dot(states[t], sense[c], sensed)
                for i in range(count):
                    whole = motion[i] + flat_points[c, t, i]
                    flat_points[c, t, i] = whole / np.sqrt(ONE + whole * whole)
            for i in range(count):
                total[i] = mean[i] = 0
            for p in range(len(values)):
                for i in range(count):
                    across = slopes[p, 0, i] * flat_points[0, t, i] + intercepts[p, i]
                    shares[t, p, i] = _exp(slopes[p, 1, i] * flat_points[1, t, i] + across)
                for i in range(count):
                    total[i] += shares[t, p, i]
            for i in range(count):
                total[i] = ONE / total[i]
            for p in range(len(values)):
                for i in range(count):
                    shares[t, p, i] *= total[i]
                    mean[i] += shares[t, p, i] * values[p, i]
            for lane in range(lanes):
                pushes, means = drives[t, lane, width - joints :], mean[lane * joints :]
                for j in range(joints):
                    pushes[j] = means[j]
        np.dot(drives[t], entry, states[t + 1])
        for lane in range(lanes):
            real, imag = states[t, lane, :modes], states[t, lane, modes:]
            next_real, next_imag = states[t + 1, lane, :modes], states[t + 1, lane, modes:]
            for m in range(modes):
                next_real[m] += cos[m] * real[m] - sin[m] * imag[m] + TINY
            for m in range(modes):
                next_imag[m] += cos[m] * imag[m] + sin[m] * real[m] + TINY


@compiled
def backward(weights: Weights, trace: Trace, by: Trace, limit: float, sizes: Singles) -> Weights:
    """Carry the loss's slopes `by` states and drives back in time, filling in those by points.

    Those are taken before the squashing. Returns the slopes by the poles and by the joints'
    weights. Those by `entry` and `sense` are products of `trace` and `by`, left to the caller.

    Each lane's slopes by the states are held to a norm of `limit`. `sizes` gets their mean
    norms, and the logarithm of the factor by which they were cut in all.
    """
    cos, sin, entry, sense, slopes, intercepts, values = weights
    states, drives, points, shares = trace
    by_states, by_drives, by_points, _ = by
    (steps, lanes, width), modes, joints = drives.shape, len(cos), sense.shape[2]
    first, count = width - joints, lanes * joints
    to_pushes, to_states = entry[first:].T.copy(), sense.transpose(0, 2, 1).copy()
    by_cos, by_sin, by_slopes = np.zeros_like(cos), np.zeros_like(sin), np.zeros_like(slopes)
    by_intercepts, by_values = np.zeros_like(intercepts), np.zeros_like(values)
    pushed, sensed = np.empty_like(points[0, 0]), np.empty((2, lanes, 2 * modes), np.float32)
    by_push, push, by_log = pushed.reshape(count), np.empty_like(values[0]), values[0].copy()
    flat_points, by_flat = points.reshape(2, steps, count), by_points.reshape(2, steps, count)
    for t in range(steps - 1, -1, -1):
        np.dot(by_states[t + 1], to_pushes, pushed)
        for lane in range(lanes):
            direct, known = by_drives[t, lane, first:], drives[t, lane, first:]
            copy = push[lane * joints :]
            for j in range(joints):
                pushed[lane, j] += direct[j]
            for j in range(joints):
                copy[j] = known[j]
        for c in range(2):
            for i in range(count):
                by_flat[c, t, i] = 0
        for p in range(len(values)):
            for i in range(count):
                by_value = by_push[i] * shares[t, p, i]
                by_values[p, i] += by_value
                by_log[i] = by_value * (values[p, i] - push[i])
            for i in range(count):
                by_intercepts[p, i] += by_log[i]
            for c in range(2):
                for i in range(count):
                    by_slopes[p, c, i] += by_log[i] * flat_points[c, t, i]
                for i in range(count):
                    by_flat[c, t, i] += by_log[i] * slopes[p, c, i]
        for c in range(2):
            for i in range(count):
                room = abs(ONE - flat_points[c, t, i] * flat_points[c, t, i])
                by_flat[c, t, i] *= room * np.sqrt(room)
            np.dot(by_points[c, t], to_states[c], sensed[c])
        for lane in range(lanes):
            real, imag = states[t, lane, :modes], states[t, lane, modes:]
            later_real, later_imag = by_states[t + 1, lane, :modes], by_states[t + 1, lane, modes:]
            now_real, now_imag = by_states[t, lane, :modes], by_states[t, lane, modes:]
            for m in range(2 * modes):
                by_states[t, lane, m] += sensed[0, lane, m] + sensed[1, lane, m] + TINY
            for m in range(modes):
                now_real[m] += cos[m] * later_real[m] + sin[m] * later_imag[m]
            for m in range(modes):
                now_imag[m] += cos[m] * later_imag[m] - sin[m] * later_real[m]
            if t % CLIP_EVERY == 0:
                power = TINY
                for m in range(2 * modes):
                    power += by_states[t, lane, m] * by_states[t, lane, m]
                kept = np.float32(min(limit / np.sqrt(power), 1))
                sizes[0, lane] += kept * np.sqrt(power) * CLIP_EVERY / steps
                sizes[1, lane] -= np.log(kept)
                for m in range(2 * modes):
                    by_states[t, lane, m] *= kept
            for m in range(modes):
                by_cos[m] += later_real[m] * real[m] + later_imag[m] * imag[m]
            for m in range(modes):
                by_sin[m] += later_imag[m] * real[m] - later_real[m] * imag[m]
    return Weights(by_cos, by_sin, entry, sense, by_slopes, by_intercepts, by_values)


def flat(array: Singles) -> Singles:
    """Time and lane as one axis."""
    return array.reshape(array.shape[0] * array.shape[1], array.shape[2])
