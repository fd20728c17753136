"""Training data, and the stretches of it that are held out for validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from modetrack.pbp.scoring import Doubt
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Progress = Callable[[float], None]  # told the share of the work that is done

HELD_OUT_EVERY = 5  # one stretch in so many
STRETCHES = 20  # in a record, if it has that many windows
REPEATED = 0.9  # the correlation of a force with itself a period later
TOLERATED_DOUBT = 0.01  # a few missing forces add less error than leaving their aftermath out


class TooLittleDataError(InputError):
    """More samples of the same kind could mend it."""


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """Samples without a gap, each array (time, channel). NaN marks a missing value."""

    responses: Floats
    forces: Floats | None = None

    @property
    def inputs(self) -> Floats:
        """What a predictor may see: the forces or, where there are none, the responses."""
        return self.forces if self.forces is not None and self.forces.shape[1] else self.responses


@dataclass(frozen=True, slots=True, eq=False)
class TrainingSet:
    """Records end to end. No fit sees the responses at `held_out` samples as targets."""

    inputs: Floats
    responses: Floats
    age: Rows  # samples since the start of the record
    held_out: Mask
    window: int  # samples to a score

    @classmethod
    def split(cls, records: Sequence[Record], window: int) -> Self:
        ages, held_out = [np.arange(len(record.responses)) for record in records], []
        for number, (record, age) in enumerate(zip(records, ages, strict=True)):
            stretch = age // (window * max(1, len(age) // (STRETCHES * window)))
            # Hold out the same part of every period, or validation would measure recall.
            if period := _period(record, shortest=2 * HELD_OUT_EVERY * window):
                stretch = age * HELD_OUT_EVERY // period
            # Staggered, so that what one record of a repeated test holds out, the next supplies.
            held_out.append((stretch + 2 * number + 1) % HELD_OUT_EVERY == 0)
        return cls(
            _finite(np.concatenate([record.inputs for record in records])),
            _finite(np.concatenate([record.responses for record in records])),
            np.concatenate(ages),
            np.concatenate(held_out),
            window,
        )

    def spans(self) -> Iterator[slice]:
        starts = np.flatnonzero(self.age == 0)
        return map(slice, starts, [*starts[1:], len(self.age)])

    def settled(self, settling: int) -> Mask:
        """Where the start of a record, and any missing input, lie far enough back."""
        settled = self.age >= settling
        if np.isnan(self.inputs).any():
            for span in self.spans():
                doubt = Doubt(settling, TOLERATED_DOUBT)
                for first in range(span.start, span.stop, self.window):
                    part = slice(first, min(first + self.window, span.stop))
                    settled[part] &= not doubt.spoils(self.inputs[part])
        return settled


def share_of(progress: Progress, first: float, share: float) -> Progress:
    return lambda done: progress(first + share * done)


def windows(samples: NDArray[Any], window: int) -> NDArray[Any]:
    """The whole windows of a (time, channel) array, as (window, time, channel)."""
    whole = len(samples) // window
    return samples[: whole * window].reshape(whole, window, samples.shape[1])


def centre_and_scale(samples: Floats) -> tuple[Floats, Floats]:
    """Each channel's mean and deviation. The scale is NaN where a channel never varies."""
    known = ~np.isnan(samples)
    count = np.maximum(known.sum(axis=0), 1)
    centre = np.where(known, samples, 0).sum(axis=0) / count
    scale = np.sqrt(np.where(known, (samples - centre) ** 2, 0).sum(axis=0) / count)
    return centre, np.where(varies(samples), scale, np.nan)


def varies(samples: Floats) -> Mask:
    moving: Mask = np.fmax.reduce(samples) > np.fmin.reduce(samples)
    return moving


def spread_rows(wanted: Mask, most: int) -> Rows:
    """At most `most` of the `wanted` rows, unevenly spaced so that no tone can alias."""
    rows = np.flatnonzero(wanted)
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _period(record: Record, shortest: int) -> int | None:
    """The least lag, of `shortest` or more, at which the forces repeat."""
    length = len(record.responses)
    if record.forces is None or not record.forces.size or length < 2 * shortest:
        return None
    forces = _finite(record.forces)
    centre, scale = centre_and_scale(forces)
    forces = np.nan_to_num((forces - centre) / scale)
    size = 2 ** (2 * length).bit_length()
    power = sum(np.abs(np.fft.rfft(force, size)) ** 2 for force in forces.T)
    lags = np.arange(length * 2 // 3)
    likeness = np.fft.irfft(power, size)[lags] / (length - lags)
    if not likeness[0] or (best := likeness[shortest:].max()) < REPEATED * likeness[0]:
        return None
    first = shortest + int(np.argmax(likeness[shortest:] >= REPEATED * best))
    return first + int(np.argmax(np.diff(likeness[first:], append=-np.inf) < 0))


def _finite(samples: Floats) -> Floats:
    return np.where(np.isfinite(samples), samples, np.nan)
