"""`modetrack export`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from modetrack.cli import options
from modetrack_sources.errors import InputError


def export(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the CSV files.")],
    stream: Annotated[
        str | None, Option(metavar="NAME", help="Only this stream; else each gets a folder.")
    ] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Such as 2027-03-01T08:00, Unix seconds, or 7d ago."),
    ] = None,
    end: Annotated[str | None, Option("--to", metavar="TIME", help="Likewise.")] = None,
    config: options.Config = None,
    state: options.State = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier files.")] = False,
) -> None:
    """Write the daemon's history of tracks, errors and events as CSV. It may keep running."""
    from modetrack.cli.exporting import OUTPUTS, export_stream, parse_time
    from modetrack.cli.terminal import say
    from modetrack.config import load_config
    from modetrack.replay.outputs import check_out
    from modetrack.service.history import HistoryReader
    from modetrack.service.state import file_name

    start_s = -math.inf if start is None else parse_time(start, "--from")
    end_s = math.inf if end is None else parse_time(end, "--to", day_end=True)
    if start_s > end_s:
        raise InputError(f"--from {start} is later than --to {end}. Swap them.")
    reader = HistoryReader(state or load_config(config).service.state)
    if not reader.path.exists():
        raise InputError(f"There is no history in {reader.path.parent}. Pass the daemon's --state.")
    with reader.readable() as reader:
        streams = reader.streams()
        if not streams:
            raise InputError("The history is empty. Send the daemon some samples first.")
        if stream is not None and stream not in streams:
            known = ", ".join(map(repr, streams[:20]))
            raise InputError(f"The history has no stream {stream!r}. Its streams include {known}.")

        folders = {stream: out} if stream else {name: out / file_name(name) for name in streams}
        outputs = [folder / name for folder in folders.values() for name in OUTPUTS]
        check_out(out, outputs, overwrite=overwrite)
        for name, folder in folders.items():
            say(f"{name}: {export_stream(reader, name, start_s, end_s, folder)}")
