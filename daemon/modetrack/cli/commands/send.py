"""`modetrack send`. Its flags are in `cli/sender.py`, which also runs without typer."""

from typing import Any

from typer import Context

from modetrack.cli import sender

# How to register it, so that every argument is passed on.
PASS_ON: dict[str, Any] = {
    "add_help_option": False,
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
}


def send(context: Context) -> None:
    """Send a file or a device's samples to a running daemon."""
    sender.send(context.args)
