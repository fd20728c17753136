"""One level's Kalman filter, which has a resonator for each track and so keeps them apart.

    x[t] = sum_m Re(shape_m q_m[t]) + noise,   q_m[t] = pole_m q_m[t-1] + drive

The level's own tracks are read, and retune their resonators at every sample. Those of other levels
are guests: they are only taken out. State 2 m is the real part of q_m, and 2 m + 1 its imaginary.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modetrack.compiled import compiled
from modetrack.tracking.filtering import SURE, conclude, is_ripe, value_at
from modetrack.tracking.gains import Filter, refresh
from modetrack.tracking.inputs import fit_inputs, left_over, less_inputs, read_inputs
from modetrack.tracking.readings import HEARD, LEAST_DAMPING, listen
from modetrack.tracking.state import FORCE_LAGS
from modetrack_sources.block import Floats

ESTIMATES = 4  # value, variance, amplitude and whether it is held
REFRESH = 16  # samples between gains
SCATTER = 10  # samples of memory for each component
WIDE = 0.6  # the memory of a resonator that hears all frequencies
POWER_CYCLES, FALL = 16, 30.0  # a resonator's power may lag a free decay by at most the latter


@compiled
def demodulate(
    kalman: Filter,
    tracks: NDArray[Any],
    active: int,
    leaders: NDArray[Any],
    series: Floats,
    sound: NDArray[np.int64],
    start: int,
    instants: Floats,
    estimates: Floats,
) -> None:
    """Take in `series`, from FORCE_LAGS samples before the level's sample `start`.

    The first `active` of the own `tracks` are read. `estimates` gets theirs at each of `instants`.
    """
    clock, resonators, observe, gain = (
        kalman.clock[0],
        kalman.resonators,
        kalman.observe,
        kalman.gain,
    )
    size, states = observe.shape
    step, leader = 1 << clock.level, leaders[0]
    scale = 2 * math.pi * step / clock.rate_hz
    state, innovation, correction = np.empty(states), np.empty(size), np.empty(states)
    unforced, forced = np.empty(size), np.empty(states)
    inputs = np.empty(len(kalman.input_inverse))
    input_gain, told = np.zeros(len(inputs) + 1), 0
    for t in range(FORCE_LAGS, len(series) + 1):
        arrival = (start + t - FORCE_LAGS + 1) * step - 1.0
        while told < len(instants) and instants[told] < arrival:
            for m in range(active):
                track, estimate = tracks[m], estimates[m, told]
                instant = instants[told]
                estimate[0], estimate[1] = value_at(track, leader, instant, instant, clock.rate_hz)
                estimate[2], estimate[3] = track.amplitude, track.snr < HEARD or sound[t - 1] < 2
            told += 1
        if t == len(series):
            break

        for m in range(len(resonators)):
            resonator = resonators[m]
            resonator.state *= resonator.pole
            state[2 * m], state[2 * m + 1] = resonator.state.real, resonator.state.imag
        measured = sound[t] > (FORCE_LAGS if len(inputs) else 1)
        if measured:
            for j in range(size):
                left = series[t, j] - clock.emphasis * series[t - 1, j]
                for n in range(states):
                    left -= observe[j, n] * state[n]
                innovation[j] = left
                unforced[j] = left
            if len(inputs):
                read_inputs(series, t, size, clock.orders, inputs)
                fit_inputs(inputs, kalman.input_inverse, input_gain)
                for j in range(size):
                    weights = kalman.input_weights[j]
                    unforced[j] = less_inputs(innovation[j] + 0j, inputs, input_gain, weights).real
            _weigh(kalman, innovation)
            if clock.stale >= 1:
                refresh(kalman, tracks, active)
            for n in range(states):
                total = part = 0.0
                for j in range(size):
                    total += gain[n, j] * innovation[j]
                    part += gain[n, j] * unforced[j]
                forced[n], correction[n] = total - part, part
            for m in range(len(resonators)):
                resonator = resonators[m]
                resonator.state += complex(correction[2 * m], correction[2 * m + 1])
                resonator.state += complex(forced[2 * m], forced[2 * m + 1])
                power = resonator.state.real**2 + resonator.state.imag**2 + resonator.error
                fading = max(resonator.angle / (2 * math.pi * POWER_CYCLES), 1 / (clock.seen + 2))
                resonator.power += fading * (power - resonator.power)
                resonator.lately += min(max(resonator.angle / 16, fading), 1.0) * (
                    power - resonator.lately
                )
                resonator.power = min(resonator.power, FALL * resonator.lately)

        for m in range(active):
            track, resonator = tracks[m], resonators[m]
            before = track.gathered.information
            if measured:
                own, change = (
                    complex(state[2 * m], state[2 * m + 1]),
                    complex(correction[2 * m], correction[2 * m + 1]),
                )
                loop, driven = track.loop, 0.0
                if len(inputs):
                    rung = own
                    own = less_inputs(own, inputs, input_gain, kalman.input_weights[size + m])
                    pushed = complex(forced[2 * m], forced[2 * m + 1])
                    driven = left_over(
                        loop, inputs[: len(inputs) - 2 * clock.orders], pushed, rung - own
                    )
                for j in range(size):
                    kalman.shape_steps[m, j] += unforced[j] * own.conjugate()
                for n in range(states):
                    kalman.shape_steps[m, size + n] += correction[n] * own.conjugate()
                kalman.shape_steps[m, size + states] += complex(own.real**2 + own.imag**2, 1.0)
                track.amplitude = track.amplitude_gain * math.sqrt(resonator.power)
                if track.snr < SURE and loop.memory < WIDE:  # it has rung down into the noise
                    resonator.power = min(resonator.power, 2 * resonator.lately)
                loop.tuned += (1 - loop.memory) * (track.now - loop.tuned)
                listen(track, own, change, resonator.angle, driven, size == 1)
            else:
                track.loop.sensitivity *= resonator.pole
                track.evidence -= 1 - track.loop.memory if sound[t] == 0 else 0.0
            position = arrival - track.loop.delay
            track.gathered_samples += 1
            track.gathered_position += (track.gathered.information - before) * (
                position - track.position
            )
            if is_ripe(track):
                if track.gathered.information > 1e-9:
                    position = track.position + track.gathered_position / track.gathered.information
                conclude(track, leader, position, arrival, clock.rate_hz)
                ahead = arrival + step * (0.5 if track.variance > 1e-4 else 4)
                moved, track.now = (
                    track.now,
                    value_at(track, leader, ahead, arrival, clock.rate_hz)[0],
                )
                clock.stale += abs(track.now - moved) * 50
                resonator.angle = min(max(scale * math.exp(track.now), 0.01), 3.1)
                resonator.damping, resonator.deviation = (
                    max(track.damping, LEAST_DAMPING),
                    math.sqrt(track.variance),
                )
                track.turn = complex(math.cos(resonator.angle), math.sin(resonator.angle))
                resonator.pole = track.turn * math.exp(-resonator.angle * resonator.damping)


@compiled
def _weigh(kalman: Filter, innovation: Floats) -> None:
    """Learn the innovations' scatter. The gain is refreshed more often at first, and at a blow."""
    clock, size, before, after = kalman.clock[0], len(innovation), 1e-300, 1e-300
    clock.seen += 1
    fading = 1 / min(clock.seen + size, SCATTER * (size + 2))
    for i in range(size):
        before += kalman.scatter[i, i]
        for j in range(size):
            kalman.scatter[i, j] += fading * (innovation[i] * innovation[j] - kalman.scatter[i, j])
        after += kalman.scatter[i, i]
    clock.stale += 1 / REFRESH + 16 / clock.seen + (after > 2 * before)
