"""What a report says of the whole record, beside what it has gathered from the results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from modetrack.correlation.shapes import ModalTable
from modetrack.geometry import Geometry
from modetrack.web.timeline import Json


@dataclass(frozen=True)
class Notice:
    tone: Literal["bad", "warn", "quiet", "good"]
    title: str
    text: str
    details: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.title}: {self.text}"


@dataclass(frozen=True)
class Findings:
    table: ModalTable = ModalTable("", (), ())  # noqa: RUF009
    kind: Literal["record", "archive", "merged"] = "record"
    notices: Sequence[Notice] = ()  # what is wrong or left out, the weightiest first
    notes: Sequence[str] = ()  # how the files were read
    verdict: Sequence[str] = ()  # whether the modes changed
    evidence: Json = field(default_factory=dict)
    geometry: Geometry | None = None
    epoch_s: float | None = None  # the date of the first sample
