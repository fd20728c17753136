"""`modetrack train`: fit a predictor to records of the healthy structure."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from modetrack.cli import options

METHOD_HELP = (
    "With a force: `auto` adds nonlinear joints if they help, `linear` never does, and `paper` is "
    "the published look-up, which suits only repeats of its training."
)


def train(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Records of the healthy state.")],
    out: Annotated[Path, Option("--out", metavar="MODEL.npz", help="Where to write the model.")],
    config: options.Config = None,
    rate: options.Rate = None,
    channels: options.Channels = None,
    force: options.Force = None,
    context: options.Context = None,
    method: Annotated[Literal["auto", "linear", "paper"], Option(help=METHOD_HELP)] = "auto",
    horizon: Annotated[
        float | None,
        Option(metavar="SECONDS", help="With no force: how far ahead. By default, from the data."),
    ] = None,
) -> None:
    """Fit a predictor to records of the healthy structure."""
    from modetrack import pbp
    from modetrack.cli import training
    from modetrack.config import load_config, with_flags
    from modetrack_sources.files.listing import listed

    defaults = load_config(config).stream(None)
    settings = with_flags(defaults, channels=channels, force=force, context=context)
    training.check_destination(out)
    layout, records = training.read_records(listed(files, but=[out]), settings, rate)
    with training.shown_progress() as progress:
        model = pbp.train(layout, records, method=method, horizon_s=horizon, progress=progress)
    model.save(out)
    training.print_summary(model, out)
