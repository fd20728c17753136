"""Send an archive file by file, each with its own date, and perhaps wait for more."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from math import inf
from pathlib import Path

from modetrack.cli.folder import Outbox, State
from modetrack.cli.sending import as_asked, publisher_for
from modetrack.cli.sources import dated, stream_name
from modetrack.cli.terminal import say, warn
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.files import records
from modetrack_sources.files.listing import is_many, listed
from modetrack_sources.files.sample import open_dated

LOOK_S, LOOK_SHARE = 1.0, 0.05  # between looks at the folder, and the most time that they take
RETRY_S = 2.0


class BadFileError(Exception):
    """Unlike a refusal by the daemon, this does not pass."""


def is_archive(flags: Namespace) -> bool:
    """Several files are one, unless they are the channels of one record."""
    paths = list(map(Path, flags.sources))
    if any(":" in text[2:] and not Path(text).parent.exists() for text in flags.sources):
        return False  # a device's address, which may look like a pattern
    if any(map(is_many, paths)):
        return True
    return all(map(Path.is_file, paths)) and len(records(paths, flags.rate)) > 1


def send_archive(flags: Namespace) -> None:
    sources = list(map(Path, flags.sources))
    if flags.now:
        raise InputError("The files of an archive keep their dates. Leave out --now.")
    if not (flags.follow and all(map(Path.is_dir, sources))):
        listed(sources)  # an empty folder may fill, but a mistyped pattern should be told now
    first = sources[0].absolute()
    folder = next(path for path in (first, *first.parents) if path.is_dir())
    stream = flags.stream or stream_name(folder.resolve().name)
    outbox = Outbox(sources, flags.to, stream)
    say(f"Sending the files of {folder} to {flags.to} as the stream {stream!r}.")
    sent = bad = 0
    try:
        while True:
            began_s = time.monotonic()
            due = outbox.due(flags.rate, wait=flags.follow)
            rest_s = max(LOOK_S, (time.monotonic() - began_s) / LOOK_SHARE * (not due))
            for path, state in due:
                try:
                    sent += _send_if_new(path, state, outbox, stream, flags)
                except BadFileError as error:
                    warn(str(error))
                    outbox.mark_bad(path, state)
                    bad += 1
            if not flags.follow:
                break
            time.sleep(rest_s)
    except KeyboardInterrupt:
        if not flags.follow:
            raise
    say(f"{sent:,} files sent.")
    if outbox.skipped and not flags.follow:
        say(f"{outbox.skipped:,} were sent before. To send them again, delete {outbox.path}.")
    if bad and not flags.follow:
        raise InputError(f"{bad:,} of the files could not be read. They are named above.")


def _send_if_new(path: Path, state: State, outbox: Outbox, stream: str, flags: Namespace) -> bool:
    """While following, wait for the daemon. It skips what it has of a file that was cut off."""
    told = ""
    while True:
        blocks = _blocks(path, flags)
        if (first := next(blocks, None)) is None or first.time_s is None:
            raise BadFileError(f"{path} has no samples.")
        try:
            if is_new := not outbox.has_sent(first.time_s, state):
                with publisher_for(first, stream, flags, lossless=True) as publisher:
                    for block in chain([first], blocks):
                        publisher.send_block(block)
                say(f"{path.name}: {publisher.offered_samples:,} samples sent.")
        except (ConnectionError, InputError) as error:
            if not flags.follow:
                raise
            if told != (told := str(error)):
                warn(f"{error} Trying {path.name} again until it is taken.")
            time.sleep(RETRY_S)
        else:
            outbox.mark_sent(path, state, first.time_s)
            return is_new


def _blocks(path: Path, flags: Namespace) -> Iterator[Block]:
    try:
        recording = open_dated(path, flags.rate)
        for block in as_asked(dated(recording, flags.speed or inf), flags):
            yield replace(block, file=path.name)
    except InputError as error:
        named = str(error) if path.name in str(error) else f"{path}: {error}"
        raise BadFileError(named) from None
