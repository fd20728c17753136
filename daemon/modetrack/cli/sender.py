"""The flags of `send`, and the light install's command. typer would make that a third larger."""

import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from modetrack.cli.exits import reporting_errors
from modetrack_sources.addresses import DEFAULT_ENDPOINT
from modetrack_sources.errors import InputError


def parser() -> ArgumentParser:
    made = ArgumentParser(
        "modetrack send",
        "%(prog)s [options] FILE...|FOLDER|DEVICE",
        "Send a file or a device's samples to a running daemon.",
        allow_abbrev=False,
    )
    made.add_argument(
        "sources",
        nargs="+",
        metavar="FILE...|FOLDER|DEVICE",
        help="A file, or one for each channel; an archive's files, folder or pattern; "
        "- for standard input; audio:NAME, serial:PORT, ni:CHANNELS or mqtt://HOST/TOPIC.",
    )
    add = made.add_argument_group("the daemon").add_argument
    add("--to", default=DEFAULT_ENDPOINT, metavar="EP", help="Where it listens: %(default)s.")
    add("--stream", metavar="NAME", help="By default, the source's name.")
    add("--bind", action="store_true", help="Bind --to; the daemon connects.")
    add("--server-key", type=Path, metavar="FILE", help="Its .key file, to encrypt.")
    add("--secret-key", type=Path, metavar="FILE", help="This sender's .key_secret file.")

    add = made.add_argument_group("the samples").add_argument
    add("--rate", type=float, metavar="HZ", help="Their rate, if the source has none.")
    add("--names", metavar="A,B,...", help="Name the source's channels, in order.")
    roles = {"channels": "A response channel", "force": "A force", "context": "A temperature"}
    for flag, role in roles.items():
        add(f"--{flag}", action="append", default=[], metavar="NAME", help=f"{role}; repeatable.")

    add = made.add_argument_group("files").add_argument
    pace = "Times real time, by default 1; 0, as for an archive, is as fast as the daemon can."
    add("--speed", type=float, metavar="X", help=pace)
    add(
        "--follow",
        action="store_true",
        help="Go on with a folder's new files, or a file's new rows.",
    )
    add("--now", action="store_true", help="Send it as a new record of the present.")

    add = made.add_argument_group("devices").add_argument
    add("--baud", type=int, default=115200, metavar="N", help="For serial:; %(default)s.")
    each = "For ni:; once for all channels, or once for each."
    add("--sensitivity", type=float, action="append", default=[], metavar="MV_PER_G", help=each)
    for flag, meaning in {
        "--password-file": "For mqtt://USER@HOST; the user's password.",
        "--ca-file": "For mqtts://; the broker's own authority.",
        "--client-cert": "For mqtts://; this sender's certificate.",
        "--client-key": "Its key, if that is in a file of its own.",
    }.items():
        add(flag, type=Path, metavar="FILE", help=meaning)
    return made


def send(arguments: Sequence[str]) -> None:
    flags = parser().parse_intermixed_args(arguments)
    if flags.speed is not None and not flags.speed >= 0:
        raise InputError(f"--speed is {flags.speed}. Give a positive number, or 0 for no pacing.")
    if flags.baud < 1:
        raise InputError(f"--baud is {flags.baud}. Give a positive number.")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from modetrack.cli.sending import send_all
    from modetrack.cli.sending_archive import is_archive, send_archive

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run ends in order
    (send_archive if is_archive(flags) else send_all)(flags)


def main() -> None:
    with reporting_errors():
        if sys.argv[1:2] == ["send"]:
            send(sys.argv[2:])
        elif sys.argv[1:] == ["--version"]:
            from importlib.metadata import version

            print(f"modetrack {version('modetrack')}")
        else:
            raise InputError(
                "This is the light install, which has only `modetrack send`. "
                "For the other commands, run `pip install .` in the checkout."
            )
