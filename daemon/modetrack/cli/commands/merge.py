"""`modetrack merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from modetrack.cli import options
from modetrack_sources.errors import InputError


def merge(
    setups: Annotated[
        list[Path], Argument(metavar="RESULTS...", help="Each set-up's folder of results.")
    ],
    out: options.Out,
    reference: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[,NAME...]",
            help="A sensor that stayed: its channel, or its channel in each set-up; repeatable.",
        ),
    ] = None,
    geometry: options.GeometryFile = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Merge set-ups that share reference sensors into one table with whole shapes."""
    from modetrack.cli.findings import print_modes
    from modetrack.cli.terminal import say
    from modetrack.correlation.merging import Merger
    from modetrack.geometry import load_geometry
    from modetrack.replay.outputs import check_apart, check_out
    from modetrack.replay.reading import read_tables
    from modetrack.replay.roving import OUTPUTS, write_merged

    if len({folder.resolve() for folder in setups}) < max(len(setups), 2):
        raise InputError("Give the results of two or more set-ups, each once.")
    tables = read_tables(setups)
    names = [[n] if n in tables[0].channels else n.split(",") for n in reference or ()]
    merger = Merger(tables, names)
    structure = load_geometry(geometry) if geometry else None
    if structure:
        structure.check(merger.table.channels)
    check_apart(out, setups)
    check_out(out, [out / name for name in OUTPUTS], overwrite=overwrite)
    findings = write_merged(merger, structure, out)
    for line in (*findings.notes, *findings.notices):
        say(str(line))
    print_modes(merger.table)
    say(f"The results are in {out}")
