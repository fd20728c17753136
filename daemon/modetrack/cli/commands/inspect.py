"""`modetrack inspect`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from modetrack.cli import options


def inspect(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="A recorded file, one file for each channel, or a model."),
    ],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    rate: options.Rate = None,
    channels: options.Channels = None,
    force: options.Force = None,
    context: options.Context = None,
) -> None:
    """Show a file's channels, rate, length, gaps and faulty channels."""
    from modetrack.cli import inspection
    from modetrack.cli.terminal import warn
    from modetrack.settings import StreamSettings
    from modetrack_sources.files import open_recording, records
    from modetrack_sources.files.listing import is_many, listed

    if any(map(is_many, files)) and len(records(files := listed(files), rate)) > 1:
        warn(f"This is the first of {len(files):,} files.")
        files = files[:1]
    if model := inspection.model_in(files[0]):
        facts, show = model.describe(), inspection.print_model
    else:
        roles = StreamSettings(
            channels=tuple(channels or ()), force=tuple(force or ()), context=tuple(context or ())
        )
        facts = inspection.describe(open_recording(files, rate_hz=rate), roles)
        show = inspection.print_recording
    if as_json:
        print(json.dumps(facts, indent=2, allow_nan=False))
    else:
        show(facts)
