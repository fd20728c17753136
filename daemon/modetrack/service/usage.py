"""Notice a stream that receives samples and uses none, whatever the cause."""

UNUSED_S = 10.0  # longer than any wait at the door


class Usage:
    def __init__(self) -> None:
        self.problem: str | None = None
        self.excuse = "they are out of order"  # the newest known cause
        self._first_s: float | None = None  # when the oldest of the unused samples came
        self._newest_s = 0.0

    def offer(self, arrived_s: float) -> None:
        self._newest_s = arrived_s
        if self._first_s is None or arrived_s < self._first_s:
            self._first_s = arrived_s

    def use(self) -> None:
        self._first_s = None

    def review(self) -> bool:
        """Bring `problem` up to date, and return whether it has begun or ended."""
        starved = self._first_s is not None and self._newest_s - self._first_s > UNUSED_S
        if starved == (self.problem is not None):
            return False
        self.problem = f"Samples arrive, but none is used: {self.excuse}." if starved else None
        return True
