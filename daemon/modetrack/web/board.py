"""Where the processing loop leaves what is newest, for the HTTP thread to read."""

from collections.abc import Iterable, Sequence

from modetrack.results import Event, Result, TableMode
from modetrack.settings import NamedMode
from modetrack.stage import Layout
from modetrack.web.latest import Latest
from modetrack.web.table import describe_table
from modetrack.web.timeline import Json


class Posting(Latest):
    """A stream's newest results, and how its samples are arriving."""

    def __init__(self) -> None:
        super().__init__()
        self.figures: Json = {}

    def summary(self) -> Json:
        return super().summary() | {"status": self.figures}


class Board:
    """Written by one thread and read by any. It takes no lock, so no browser delays a sample."""

    def __init__(self) -> None:
        self.problems: Sequence[str] = ()  # of the daemon as a whole, such as a full disk
        self._postings: dict[str, Posting] = {}

    def update(self, stream: str, layout: Layout | None, results: Iterable[Result]) -> None:
        self._posting(stream).take(layout, results)

    def set_alarms(self, stream: str, alarms: Iterable[Event]) -> None:
        """Those that are on. Events alone do not tell of one from before a restart."""
        self._posting(stream).alarms = {(alarm.mode, alarm.channel): alarm for alarm in alarms}

    def set_table(self, stream: str, table: Sequence[TableMode], time_s: float | None) -> None:
        self._posting(stream).table = describe_table(table, time_s)

    def set_unattached_names(self, stream: str, names: Sequence[NamedMode]) -> None:
        self._posting(stream).unattached_names = names

    def set_status(self, stream: str, **figures: float | str | None) -> None:
        """The page shows samples, lost_samples, lag_s, slowdown, silent, age_s and problem."""
        posting = self._posting(stream)
        posting.figures = posting.figures | figures

    def forget(self, stream: str) -> None:
        self._postings.pop(stream, None)

    def streams(self) -> dict[str, Posting]:
        return self._postings.copy()

    def _posting(self, stream: str) -> Posting:
        return self._postings.get(stream) or self._postings.setdefault(stream, Posting())
