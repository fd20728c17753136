"""Which level of the cascade follows a mode, and how long a window its survey may use.

A mode is best followed on the coarsest level that holds it: on finer ones close modes merge and
accelerations read high. But a structure that needs short windows cannot spare half its samples.
"""

import math

from modetrack.modal.screening import Pole
from modetrack.tracking.survey import Fit, Survey
from modetrack.tracking.track import Track
from modetrack_sources.errors import InputError

MOVE_DOWN, MOVE_UP = 0.57 * math.pi, 0.72 * math.pi  # angles per sample, with room between them
HURRIED, UNHURRIED = 15, 70  # windows at which moving down is never, and always, worth it
HIGHEST, MEMORY = 0.63 * math.pi, 2000  # to move down, it has stayed below this for so many samples
LOWEST_HZ, MOST_LEVELS = 0.05, 24  # without a band; no civil structure rings more slowly

# A window is no longer than its modes have stayed within this of their present ln f,
STEADY_WITHIN, LEAST_LONGEST = 0.07, 40
FRANTIC_SAMPLES = 10  # and is the shortest if they have not even stayed for this long


def levels_for(rate_hz: float, band_hz: tuple[float, float], pinned: int | None) -> range:
    """The levels on which some frequency of the band may be followed."""
    if pinned is not None:
        if band_hz[0] >= (highest_hz := rate_hz / 2 ** (pinned + 1)):
            raise InputError(
                f"expert.level = {pinned} leaves only frequencies below {highest_hz:.4g} Hz, but "
                f"the band starts at {band_hz[0]:g} Hz. Pin a lower level, or none."
            )
        return range(pinned, pinned + 1)

    def coarsest(angle: float, frequency_hz: float) -> int:
        halvings = math.log2(angle * rate_hz / (2 * math.pi * min(frequency_hz, rate_hz)))
        return min(max(int(halvings), 0), MOST_LEVELS)

    last = coarsest(MOVE_DOWN, band_hz[0] or min(LOWEST_HZ, band_hz[1] / 8))
    return range(min(coarsest(MOVE_UP, band_hz[1]), last), last + 1)


def too_fine(fit: Fit, pole: Pole) -> bool:
    """Whether a pole is better left for the next coarser level to find."""
    return 2.3 * pole.angle < _move_down_below(fit)


def should_move(track: Track, own: Survey, fit: Fit, pole: Pole) -> bool:
    """Whether a track should leave its `own` level for that of `fit`, which sees it as `pole`."""
    follower = track.follower
    angle = (
        2 * math.pi * math.exp(follower.value) / own.rate_hz * 2.0 ** (fit.level - follower.level)
    )
    if follower.level < fit.level:
        losing = track.misses > 3 or not own.fit
        limit = _move_down_below(own.fit) if own.fit and not losing else MOVE_DOWN
        as_sharp = pole.damping_ratio < 2 * abs(follower.pole.damping_ratio) + 0.01
        if not (angle < limit and pole.doubt <= 1 and as_sharp):
            return False
        # A mode that is low only for the moment would soon outgrow the coarser level.
        return bool(angle * math.exp(follower.range(MEMORY)[1] - follower.value) < HIGHEST)
    hurried = 2 * angle > 1.4 * _move_down_below(fit) and pole.doubt <= 1
    outgrown = 2 * angle > (MOVE_DOWN * 0.7 if follower.faded else MOVE_UP)
    return follower.level == fit.level + 1 and (outgrown or track.misses > 2 or hurried)


def longest_window(modes: list[Track]) -> float:
    """A long window predicts well by smearing a moving mode, which makes a poor filter."""
    steady = min((track.follower.steady_for(STEADY_WITHIN) for track in modes), default=math.inf)
    return max(steady, LEAST_LONGEST) if steady >= FRANTIC_SAMPLES else 0.0


def _move_down_below(fit: Fit) -> float:
    """The angle on the next coarser level below which a mode is better off there."""
    return MOVE_DOWN * math.sqrt(min(max(fit.pace - HURRIED, 0) / (UNHURRIED - HURRIED), 1))
