"""A contest among FS-TAR fits: each window, ridge and order predicts the rows that come next."""

import math

import numpy as np

from modetrack.fstar.recursive import ShiftedMoments
from modetrack.modal.screening import FrozenModel
from modetrack.settings import Expert
from modetrack.tracking.fitting import read, refit, score
from modetrack_sources.block import Floats

WINDOWS = (12.0, 30.0, 90.0, 300.0, 1000.0)  # samples
# The entries, as (window, multiple of the ridge), by rising window. A measured force makes the
# residual small and the model long, and a short window or a slope could explain any sweep.
ENTRIES = ((0, 1.0), (1, 1.0), (2, 1.0), (3, 1.0), (4, 1.0))
FORCED_ENTRIES, FORCED_SLOPE = ((3, 6e-3), (3, 6e-5), (4, 6e-3), (4, 6e-5)), 1e3

# A sampled structure is ARMA, so the minimal order is biased. High orders split poles unless the
# ridge grows steeply with the lag.
LEAST_ORDER, LEAST_LONG_ORDER, LONG, FORCED_ORDER = 4, 6, 50, 16
MOST_ORDER = (16, 16, 10, 8, 7, 6, 5, 5, 4, 4, 4, 4)  # by the number of components
SIGNAL_RIDGE, LEVEL_RIDGE, LAG_POWER, SLOPE_RIDGE = 0.05, 0.25, 5.5, 80.0

LOSS_MEMORY, ORDER_COST = 80, 0.03  # samples; loss per sample and e-fold of the order
# The loss per sample and component for each step beyond the window that the modes' pace allows. It
# is higher over the first samples, when a long window can win by luck.
OVERLONG_COST, YOUNG = 0.04, 250
SCORE_AT, READ_AT = -0.4, -0.6  # in windows from now: a fit is poorest at its newest edge


class Contest:
    def __init__(self, responses: int, forces: int, pins: Expert, rate_hz: float) -> None:
        self.order = pins.order or (FORCED_ORDER if forces else MOST_ORDER[responses - 1])
        self._responses, self._forces, self._pinned_order = responses, forces, pins.order
        windows, entries = list(WINDOWS), list(FORCED_ENTRIES if forces else ENTRIES)
        if pins.window_s:
            windows = [max(pins.window_s * rate_hz, 4.0)]
            entries = sorted({(0, ridge) for _, ridge in entries})
        if pins.ridge:
            entries = sorted({(window, pins.ridge) for window, _ in entries})
        self.moments = ShiftedMoments(np.array(windows), (self.order + 1) * (responses + forces))
        lag = np.maximum(np.arange(1, self.order + 1) / 2, 1)
        cost = np.column_stack([LEVEL_RIDGE * lag**LAG_POWER, SLOPE_RIDGE * lag**2])
        self._entries = []
        for w, ridge in entries:
            lags = pins.order or max(int(windows[w] / 6) + 2, LEAST_ORDER)  # what it can afford
            self._entries.append((w, cost[:lags] * [ridge, ridge * FORCED_SLOPE if forces else 1]))
        self._lengths = [windows[w] for w, _ in entries]
        self._order_cost = ORDER_COST * np.log1p(
            np.tile(np.arange(self.order + 1), (len(entries), 1))
        )
        for standing, (_, lag_cost) in zip(self._order_cost, self._entries, strict=True):
            standing[len(lag_cost) + 1 :] = np.inf
        self._losses, self._scored = np.zeros((len(entries), self.order + 1)), 0.0
        self._fits: list[Floats] = []
        self._next_longer = 0.0  # than the last winner's window
        self._covariance, self._whiten = np.zeros((responses, responses)), np.eye(responses)

    def inherit(self, earlier: "Contest") -> None:
        """Keep the standings over a change of subspace."""
        if earlier._forces == self._forces:
            orders = np.minimum(np.arange(self.order + 1), earlier.order)
            self._losses, self._scored = earlier._losses[:, orders].copy(), earlier._scored

    def run(
        self, rows: Floats, weights: Floats, longest: float
    ) -> tuple[FrozenModel, float] | None:
        """Score the fits on `rows`, refit them, and return the best with its gain over white noise.

        A window beyond `longest` must win clearly, and sits out unless it is next to the winner's.
        """
        used = int(np.count_nonzero(weights))
        if used and self._fits:
            self._score(rows, weights, used)
        self.moments.add(rows, weights)
        if not used:
            return None

        lengths, moments = self._lengths, self.moments.moments
        longest = max(longest, lengths[0])
        challenging = max(longest, self._next_longer)
        totals = self.moments.totals
        self._fits = [
            refit(moments[w], totals[w], self._covariance, SIGNAL_RIDGE, cost, self._forces)
            for length, (w, cost) in zip(lengths, self._entries, strict=True)
            if length <= challenging
        ]
        entry, order, gain = len(self._fits) - 1, 0, 0.0
        if self._scored:
            ranking = (self._losses + self._scored * self._order_cost)[: entry + 1]
            cost = self._scored * self._responses * OVERLONG_COST * (1 + YOUNG / totals[-1, 0])
            for n, length in enumerate(lengths[: entry + 1]):
                if length > longest:
                    ranking[n:] += cost
            entry, order = divmod(int(ranking.argmin()), self.order + 1)
            gain = -float(self._losses[entry, order])
        self._next_longer = lengths[min(entry + 1, len(lengths) - 1)]
        least = LEAST_LONG_ORDER if lengths[entry] > LONG else LEAST_ORDER
        w, order = self._entries[entry][0], self._pinned_order or min(max(order, least), self.order)
        total, offset = float(totals[w, 0]), self._offset(entry, READ_AT)
        taps, self._covariance, self._whiten = read(
            self._fits[entry], order, self._responses, self._forces, total, offset
        )
        return FrozenModel(taps, self._covariance, self._whiten, moments[w, 0], total), gain

    def _score(self, rows: Floats, weights: Floats, used: int) -> None:
        keep, losses = math.exp(-used / max(LOSS_MEMORY, 3 * used)), self._losses
        self._scored = keep * self._scored + used
        losses *= keep
        for n, factor in enumerate(self._fits):
            offset = self._offset(n, SCORE_AT)
            score(factor, offset, rows, weights, self._whiten, self._forces, losses[n])
        # A window that sits out takes its neighbour's standing, to start level when it returns.
        losses[len(self._fits) :] = losses[len(self._fits) - 1]

    def _offset(self, entry: int, at: float) -> float:
        """From the window's centre to the point `at` windows from now, in nominal windows."""
        total, moment = self.moments.totals[self._entries[entry][0]].tolist()
        return float(at * total / self._lengths[entry] - moment / (total + 1e-300))
