"""The `modetrack` command."""

from typing import Annotated, Any

import typer

from modetrack.cli.commands.check import check
from modetrack.cli.commands.compare import compare
from modetrack.cli.commands.demo import demo
from modetrack.cli.commands.export import export
from modetrack.cli.commands.inspect import inspect
from modetrack.cli.commands.keys import keys
from modetrack.cli.commands.merge import merge
from modetrack.cli.commands.relearn import relearn
from modetrack.cli.commands.replay import replay
from modetrack.cli.commands.run import run
from modetrack.cli.commands.send import PASS_ON, send
from modetrack.cli.commands.train import train
from modetrack.cli.exits import reporting_errors

PANELS: dict[str, tuple[Any, ...]] = {
    "Start here": (demo,),
    "Recorded files": (inspect, replay, compare, merge, train),
    "Live streams": (run, send, export, relearn),
    "Setting up": (check, keys),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"modetrack {version('modetrack')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Track a structure's natural frequencies, live or from recorded files."""


for _panel, _commands in PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel, **(PASS_ON if _command is send else {}))(_command)


def main() -> None:
    with reporting_errors():
        app()
