"""`modetrack compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from modetrack.cli import options


def compare(
    before: Annotated[Path, Argument(metavar="BEFORE", help="A folder of results.")],
    after: Annotated[Path, Argument(metavar="AFTER", help="A later one, of the same sensors.")],
    out: options.Out,
    geometry: options.GeometryFile = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Pair the modes of two results, and give the change of each."""
    from modetrack.cli.terminal import print_table, say
    from modetrack.correlation.comparison import Comparison
    from modetrack.geometry import load_geometry
    from modetrack.replay import comparing
    from modetrack.replay.outputs import check_apart, check_out
    from modetrack.replay.reading import read_tables

    comparison = Comparison(*read_tables([before, after]))
    structure = load_geometry(geometry) if geometry else None
    if structure:
        structure.check(comparison.channels, comparison.unshared)
    check_apart(out, [before, after])
    check_out(out, [out / name for name in comparing.OUTPUTS], overwrite=overwrite)
    comparing.write_comparison(comparison, structure, out)
    for notice in comparing.notices(comparison):
        say(str(notice))
    print_table(comparing.HEADINGS, map(comparing.terminal_cells, comparison.pairs))
    say(comparing.KEY)
    say(f"The results are in {out}")
