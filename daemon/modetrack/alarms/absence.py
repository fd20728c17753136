"""Whether a mode has vanished: it is not heard for far longer than ever, while the others are."""

from dataclasses import dataclass

LEAST_S, LEAST_CYCLES = 60.0, 300  # a random load lets no mode rest so long
UNHEARD_OF = 3.0  # times its longest absence so far
PROVEN = 3.0  # times that limit; a mode that was there for less may be one that comes and goes
FAINT = 0.2  # of its usual share of the vibration. Noise passes for so faint a mode now and then.
LONGEST_STEP_S = 10.0  # what one look counts for at most, so that a pause is no absence


@dataclass(slots=True)
class Absence:
    """Times count only while the structure is excited."""

    longest_s: float = 0.0
    heard_s: float = 0.0
    present_s: float = 0.0  # the length of the absence that is going on,
    faint_s: float = 0.0  # and for how long something faint has now been heard in it
    share: float = 0.0  # the mode's usual amplitude, over that of all modes
    is_vanished: bool = False

    def add(self, seconds: float, frequency_hz: float, share: float, *, judged: bool) -> None:
        """`share` is zero if nothing is heard."""
        seconds = min(seconds, LONGEST_STEP_S)
        least_s = max(LEAST_S, LEAST_CYCLES / frequency_hz)
        self.faint_s = self.faint_s + seconds if share else 0.0
        if share > FAINT * self.share or self.faint_s > 2 * least_s:
            self.longest_s = max(self.longest_s, self.present_s)
            self.heard_s, self.present_s, self.is_vanished = self.heard_s + seconds, 0.0, False
            self.share += (share - self.share) * seconds / min(self.heard_s, 10 * least_s)
            return
        self.present_s += seconds
        limit_s = max(least_s, UNHEARD_OF * self.longest_s)
        self.is_vanished |= judged and self.present_s > limit_s and self.heard_s > PROVEN * limit_s
