"""`modetrack send`."""

import os
import signal
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from modetrack.cli import options
from modetrack_sources.addresses import DEFAULT_ENDPOINT
from modetrack_sources.errors import InputError


def send(
    source: Annotated[
        list[str],
        Argument(
            metavar="FILE...|DEVICE",
            help="A file, or one for each channel; - for standard input; audio:NAME, serial:PORT, "
            "ni:CHANNELS or mqtt://HOST/TOPIC.",
        ),
    ],
    to: Annotated[str, Option(metavar="EP", help="Where the daemon listens.")] = DEFAULT_ENDPOINT,
    stream: Annotated[
        str | None, Option(metavar="NAME", help="By default, the file's or device's name.")
    ] = None,
    speed: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Times real time; 0 is as fast as the daemon takes it. A file's default is 1.",
        ),
    ] = None,
    follow: Annotated[
        bool, Option("--follow", help="Keep sending a text or TDMS file as it grows.")
    ] = False,
    now: Annotated[
        bool, Option("--now", help="Send a file as a new record of the present, whatever its date.")
    ] = False,
    rate: options.Rate = None,
    channels: options.Channels = None,
    force: options.Force = None,
    context: options.Context = None,
    names: Annotated[
        str | None, Option(metavar="A,B,...", help="Name the source's channels, in order.")
    ] = None,
    baud: Annotated[int, Option(metavar="N", min=1, help="For serial:.")] = 115200,
    sensitivity: Annotated[
        list[float] | None,
        Option(metavar="MV_PER_G", help="For ni:; once for all channels, or once for each."),
    ] = None,
    password_file: Annotated[
        Path | None, Option(metavar="FILE", help="For mqtt://USER@HOST; the user's password.")
    ] = None,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="For mqtts://; the broker's own authority.")
    ] = None,
    client_cert: Annotated[
        Path | None, Option(metavar="FILE", help="For mqtts://; this sender's certificate.")
    ] = None,
    client_key: Annotated[
        Path | None, Option(metavar="FILE", help="Its key, if that is in a file of its own.")
    ] = None,
    bind: Annotated[bool, Option("--bind", help="Bind --to; the daemon connects.")] = False,
    server_key: Annotated[
        Path | None, Option(metavar="FILE", help="The daemon's .key file, to encrypt.")
    ] = None,
    secret_key: Annotated[
        Path | None, Option(metavar="FILE", help="This sender's .key_secret file, to encrypt.")
    ] = None,
) -> None:
    """Send a file or a device's samples to a running daemon."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from modetrack.cli.sending import Tally, first_of, renamed, selected
    from modetrack.cli.sources import Request, open_source
    from modetrack.cli.terminal import say
    from modetrack_sources.devices.mqtt import Credentials
    from modetrack_sources.publisher import Publisher
    from modetrack_sources.roles import Roles

    if speed is not None and not speed >= 0:
        raise InputError(f"--speed is {speed}. Give a positive number, or 0 for no pacing.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run ends in order
    labels = tuple(name.strip() for name in names.split(",")) if names else ()
    request = Request(
        endpoint=to,
        stream=stream,
        rate_hz=rate,
        speed=speed,
        follow=follow,
        now=now,
        inputs=len(labels) or None,
        baud=baud,
        sensitivities_mv_g=sensitivity or [],
        credentials=Credentials(password_file, ca_file, client_cert, client_key),
    )
    opened = open_source(source, request)
    blocks = renamed(opened.blocks, labels) if labels else opened.blocks
    if channels or force or context:
        blocks = selected(blocks, Roles(*(tuple(n or ()) for n in (channels, force, context))))

    first, interrupted = first_of(blocks), False
    publisher = Publisher(
        stream or opened.name,
        rate_hz=first.rate_hz,
        channels=first.channels,
        units=first.units,
        endpoint=to,
        lossless=opened.lossless,
        bind=bind,
        server_key=server_key,
        secret_key=secret_key,
    )
    tally = Tally(opened, publisher, first)
    with publisher:
        try:
            for block in chain([first], blocks):
                tally.add(block)
                publisher.send_block(block)
        except KeyboardInterrupt:
            interrupted = True
    say(str(tally))
    if interrupted and opened.finite:
        raise Exit(130)
