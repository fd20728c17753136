"""Estimate a mode's damping ratio from how far its filter's residual opposes its motion."""

from modetrack.compiled import compiled
from modetrack_sources.block import Floats

# A fit leaves some colour in its residual, which can make the plain estimate a quarter too low. The
# stated one therefore holds the residual against the motion of about ten samples before.
PLAIN, RECENT, STATED = range(3)
MEMORIES = (4000.0, 200.0, 4000.0)  # samples; the recent one sees growth soon
ECHO_KEEP = 0.9
SURELY_NEGATIVE = 4.0  # standard errors
SIGNAL, DECAYED = range(2)  # sums whose ratio is the damping ratio
SUMS_SHAPE = (len(MEMORIES), 2)


@compiled
def add_decay(
    sums: Floats, motion: complex, echo: complex, shrinkage: complex, angle: float, weight: float
) -> None:
    """Take in one step, in which `motion` fell short of an undamped mode's by `shrinkage`."""
    for n, memory in enumerate(MEMORIES):
        against = weight * (echo if n == STATED else motion).conjugate()
        sums[n, SIGNAL] += angle * (motion * against).real - sums[n, SIGNAL] / memory
        sums[n, DECAYED] += (shrinkage * against).real - sums[n, DECAYED] / memory


def damping_ratio(sums: Floats, kind: int, angle: float) -> tuple[float, float]:
    """The estimate of one `kind`, and its standard error."""
    if not sums[kind, SIGNAL] > sums[PLAIN, SIGNAL] / 4 and kind == STATED:
        kind = PLAIN  # the mode has forgotten its motion of so long ago
    signal, decayed = sums[kind].tolist()
    return decayed / (signal + 1e-300), (signal * angle + 1e-300) ** -0.5
