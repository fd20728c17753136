"""Excel and OpenDocument workbooks, through calamine. A sheet is laid out like a text table."""

import zipfile
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path

from modetrack_sources.extras import import_extra
from modetrack_sources.files import table
from modetrack_sources.files.rows import Pieces
from modetrack_sources.files.table import Table, check_loadable, ignored
from modetrack_sources.files.text import text_table


def read_workbook(path: Path) -> Table:
    calamine = import_extra("python_calamine", extra="formats")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_loadable(sum(m.file_size for m in archive.infolist()), "Save it as CSV.")
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
        sheets = [workbook.get_sheet_by_name(name) for name in workbook.sheet_names]
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)

    def pieces() -> Pieces:
        rows, done = sheet.iter_rows() if sheet.height else iter(()), 0
        while batch := list(islice(rows, 1 + table.CHUNK_VALUES // max(1, sheet.width))):
            done += len(batch)
            lines = ("\t".join(map(_written, row)) for row in batch)
            yield "\n".join([*lines, ""]), min(1.0, done / sheet.height)

    found = text_table(pieces)
    found.notes.extend(
        ignored("Smaller sheets", (s.name for s in sheets if s.height and s is not sheet))
    )
    return found


def _written(cell: object) -> str:
    if type(cell) is float:
        return repr(cell)
    if type(cell) is date:  # which is what calamine makes of the one time that falls on midnight
        return f"{cell} 00:00:00"
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds())
    if isinstance(cell, time):
        return cell.isoformat()
    return " ".join(str(cell).replace('"', "'").split())
