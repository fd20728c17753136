"""Where the processing loop leaves what is newest, for the HTTP thread to read."""

from collections.abc import Iterable, Sequence

from modetrack.correlation.shapes import ModalTable, with_missing
from modetrack.geometry import Geometry
from modetrack.results import Event, Result
from modetrack.settings import NamedMode
from modetrack.stage import Layout
from modetrack.web.latest import Latest
from modetrack.web.shapes import describe_shapes
from modetrack.web.table import describe_table
from modetrack.web.timeline import Json

NO_ROWS = ModalTable("", (), ())


class Posting(Latest):
    """A stream's newest results, and how its samples are arriving."""

    def __init__(self) -> None:
        super().__init__()
        self.figures: Json = {}
        self.geometry: Geometry | None = None
        self.rows = NO_ROWS

    def summary(self) -> Json:
        return super().summary() | {"status": self.figures}

    def pictures(self) -> Json:
        """What is drawn of the table's modes. It is worked out only when a page asks."""
        rows = self.rows if self.table else NO_ROWS
        rows = with_missing(rows, self.faults.copy().keys())
        return describe_shapes(rows, self.geometry) | self.curves(rows.modes)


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

    def set_table(
        self, stream: str, table: ModalTable, time_s: float | None, span_s: float | None
    ) -> None:
        """It covers up to `span_s` before `time_s`, or with None all since the stream started."""
        posting = self._posting(stream)
        posting.rows = table
        posting.table = describe_table(table.modes, time_s) | {"span_s": span_s}

    def set_geometry(self, stream: str, geometry: Geometry | None) -> None:
        self._posting(stream).geometry = geometry

    def is_archive(self, stream: str) -> bool:
        return self._posting(stream).is_archive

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
