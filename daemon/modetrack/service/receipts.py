"""Whether every sample that a lossless sender has sent was taken in."""

from dataclasses import dataclass

from modetrack_sources.wire import Message

MOST_RUNS = 64


@dataclass(slots=True)
class _Run:
    storage_losses: int  # the storage's count when the run began
    samples: int = 0
    problem: str | None = None


class Receipts:
    """One stream's lossless runs that have not ended."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}

    def note(self, message: Message, storage_losses: int) -> None:
        run = self._runs.setdefault(message.block.run, _Run(storage_losses))
        run.samples += len(message.block.samples)
        if len(self._runs) > MOST_RUNS:
            del self._runs[next(iter(self._runs))]

    def spoil(self, run: str, problem: str) -> None:
        if (known := self._runs.get(run)) and not known.problem:
            known.problem = problem

    def settle(self, end: Message, storage_losses: int) -> str | None:
        """Why the run that this message ends gets no clean receipt, if it does not."""
        run = self._runs.pop(end.block.run)
        if run.problem:
            return run.problem
        if end.sent is not None and run.samples < end.sent:
            return f"Only {run.samples:,} of its {end.sent:,} samples came to this daemon."
        if storage_losses > run.storage_losses:
            return "Some of its results or raw samples could not be written. See the daemon's log."
        return None
