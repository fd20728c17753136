"""How far an input lies outside training. Nothing here rises because the structure has changed."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modetrack.pbp.records import Mask, TrainingSet, windows
from modetrack.pbp.scoring import line_powers
from modetrack_sources.block import Floats

# Margins, in amplitude, that a fresh realisation of the training input stays within.
FORCE_MARGIN = 1.25
RESPONSE_MARGIN = 2.5  # a lightly damped response has few degrees of freedom in one window
QUIET_MARGIN = 3.0
# The weakest lines that together held this share of a force's power were never really excited.
UNEXCITED_SHARE = 1e-3
STRAY_SHARE = 1e-2  # of a force's power on those lines makes it a new kind of force
# A sine drives one mode far harder than a broad force of the same power, and shows every error
# that the broad one averaged out. Spectra are pooled over some windows, to steady their breadth.
NARROW_MARGIN, POOLED = 2.0, 4
NEGLIGIBLE = 1e-3  # of a force's greatest power; the spectrum of so little is that of its noise
FAINT = 0.01  # of that again: so little has no breadth to speak of
MOST_NOVEL = 1000.0


@dataclass(frozen=True, slots=True, eq=False)
class InputRange:
    """The powers that training stayed within, window by window, with their margins."""

    loudest: Floats  # (input,)
    quietest: Floats
    loudest_response: Floats
    unexcited: Mask  # (line, force); empty with no force: the spectrum is then the structure's
    narrowest: Floats  # (force,): the least breadth, in lines

    @classmethod
    def measure(cls, data: TrainingSet, *, forced: bool) -> Self:
        inputs, responses = (
            _deviations(np.concatenate([windows(part[span], data.window) for span in data.spans()]))
            for part in (data.inputs, data.responses if forced else data.responses[:, :0])
        )
        power = _power(inputs)
        loudest = power.max(axis=0)
        quietest = np.where(power > 0, power, loudest).min(axis=0) / QUIET_MARGIN**2
        if not forced:
            loudest[loudest == 0] = quietest[loudest == 0] = np.nan  # never seen, never predicted
            none = np.empty(0)
            return cls(loudest * RESPONSE_MARGIN**2, quietest, none, np.empty((0, 0), bool), none)

        loudest *= FORCE_MARGIN**2
        each = _line_shares(inputs, loudest)
        pooled = sliding_window_view(each, min(POOLED, len(each)), axis=0).mean(axis=-1)
        narrowest, shares = _breadth(pooled).min(axis=0) / NARROW_MARGIN, each.mean(axis=0)
        rising = np.sort(shares, axis=0)
        weak = rising.cumsum(axis=0) <= UNEXCITED_SHARE * rising.sum(axis=0)
        unexcited = shares <= np.where(weak, rising, 0).max(axis=0)
        loudest_response = _power(responses).max(axis=0) * RESPONSE_MARGIN**2
        return cls(loudest, quietest, loudest_response, unexcited, narrowest)


class Watchman:
    """Holds one unbroken input against the range. For each window: `hear`, then `judge`."""

    def __init__(self, trained: InputRange) -> None:
        self._trained, self._forced = trained, bool(trained.unexcited.size)
        self._spectra: deque[Floats] = deque(maxlen=POOLED)
        self._stray = self._narrow = 0.0

    @property
    def is_stray(self) -> bool:
        """Whether part of the force lies at frequencies that were never excited."""
        return self._stray > 1

    def hear(self, inputs: Floats) -> None:
        deviations, trained = _deviations(inputs), self._trained
        self._power = _power(deviations)
        if self._forced:
            self._spectra.append(shares := _line_shares(deviations, trained.loudest))
            self._stray = (shares * trained.unexcited).sum(axis=0).max() / STRAY_SHARE
            if len(self._spectra) == POOLED:
                self._narrow = (trained.narrowest / _breadth(np.mean(self._spectra, axis=0))).max()

    def judge(self, predicted: Floats) -> tuple[float, float]:
        """The factor, in amplitude, by which the window lies beyond the range. Up to 1 is inside.

        The second is the same, leaving aside an input that is too quiet or too narrow.
        """
        power, trained = self._power, self._trained
        with np.errstate(divide="ignore", invalid="ignore"):
            lacking = np.fmax(1 / np.fmax.reduce(power / trained.quietest), self._narrow)
            if self._forced:
                driven = predicted.var(axis=0) / trained.loudest_response
                loud = np.fmax.reduce([*power / trained.loudest, *driven, self._stray])
            else:  # a new input lifts every response, whereas damage may lift only one
                loud = np.fmin.reduce((power / trained.loudest)[power > 0], initial=np.nan)
        novelty, excess = np.fmin(np.sqrt([np.fmax(loud, lacking), loud]), MOST_NOVEL).tolist()
        return novelty, excess


def _deviations(samples: Floats) -> Floats:
    known = np.isfinite(samples)
    values = np.where(known, samples, 0)
    values -= values.sum(axis=-2, keepdims=True) / np.maximum(known.sum(axis=-2, keepdims=True), 1)
    values *= known
    return values


def _power(deviations: Floats) -> Floats:
    return np.asarray(np.einsum("...tc,...tc->...c", deviations, deviations) / deviations.shape[-2])


def _line_shares(deviations: Floats, loudest: Floats) -> Floats:
    lines = line_powers(deviations)
    total = lines.sum(axis=-2, keepdims=True) + NEGLIGIBLE * loudest
    return np.asarray(lines / np.where(total > 0, total, 1))


def _breadth(shares: Floats) -> Floats:
    """The effective number of lines in (..., line, force) spectra. Too faint a force has many."""
    total, lines = shares.sum(axis=-2), shares.shape[-2]
    breadth = total**2 / np.maximum(np.sum(shares**2, axis=-2), 1e-30)
    return np.asarray(np.where(total > FAINT, breadth, lines))
