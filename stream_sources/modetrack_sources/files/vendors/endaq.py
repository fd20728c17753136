"""enDAQ's and Slam Stick's .ide, through the maker's idelib."""

from pathlib import Path
from typing import Any

from modetrack_sources.extras import import_extra
from modetrack_sources.files.table import CUT_SHORT, Table, check_loadable, sliced
from modetrack_sources.files.vendors.groups import Group, largest


def read_endaq(path: Path) -> Table:
    idelib = import_extra("idelib", extra="formats")
    check_loadable(path.stat().st_size)
    with idelib.importFile(str(path), quiet=True) as document:
        groups = [_group(channel) for channel in document.channels.values()]
        found = largest(groups, document.sessions[0].utcStartTime or None)
        if document.fileDamaged:
            found.notes.append(CUT_SHORT)
    return found


def _group(channel: Any) -> Group:
    samples, axes = channel.getSession(), channel.subchannels

    def read(start: int, stop: int) -> Any:
        rows = samples.arraySlice(start, stop)
        rows[0] *= 1e-6
        return rows.T

    names, units = [axis.displayName for axis in axes], [axis.units[1] for axis in axes]
    return Group(names, units, len(samples), sliced(read, len(samples), 1 + len(axes)))
