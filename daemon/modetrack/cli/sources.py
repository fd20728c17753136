"""What `send` reads from."""

import math
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from modetrack.cli.terminal import printable, warn
from modetrack_sources.block import Block
from modetrack_sources.devices.audio import audio_blocks
from modetrack_sources.devices.lines import open_lines, open_standard_input, serial_link
from modetrack_sources.devices.live import live_blocks, without_garbled
from modetrack_sources.devices.messages import open_messages
from modetrack_sources.devices.mqtt import PORTS, Credentials, mqtt_link
from modetrack_sources.devices.ni import ni_blocks
from modetrack_sources.errors import InputError
from modetrack_sources.files import open_recording
from modetrack_sources.files.dating import GivenDates, kept_up, modified_s
from modetrack_sources.files.pacing import cut, paced
from modetrack_sources.files.readings import slow_readings
from modetrack_sources.files.recording import Recording
from modetrack_sources.limits import MAX_STREAM_NAME_LENGTH, MIN_RATE_HZ

DEVICES = ("serial", "audio", "ni", *PORTS)


@dataclass(frozen=True)
class Source:
    name: str
    blocks: Iterator[Block]
    notes: list[str] = field(default_factory=list)  # they grow as the blocks are read
    lossless: bool = False  # it can wait for the daemon, which hardware cannot
    finite: bool = False


def open_source(flags: Namespace, inputs: int | None) -> Source:
    source, *others = flags.sources
    kind, colon, address = source.partition(":")
    if not (colon and kind in DEVICES):
        kind, address = "serial" if Path(source).is_char_device() else "", source
    if source != "-" and not kind:
        return _open_files(flags.sources, flags)
    if others or flags.now:
        raise InputError("Several sources and --now are for files. Give one device by itself.")
    if source == "-":
        recording = open_standard_input(rate_hz=flags.rate)
        blocks = recording.dated_blocks() if recording.is_dated else recording.blocks()
        blocks = paced(without_garbled(blocks), flags.speed or math.inf)
        return Source("stdin", blocks, recording.notes, lossless=True)
    if flags.speed:
        raise InputError("A device sets its own pace. Leave out --speed.")
    return _open_device(kind, address, flags, inputs)


def _open_device(kind: str, address: str, flags: Namespace, inputs: int | None) -> Source:
    rate_hz = flags.rate
    if kind == "serial":
        link = serial_link(address, baud=flags.baud, tell=warn)
        recording = open_lines(link.name, link.received(), rate_hz)
        return Source(kind, live_blocks(recording, link), recording.notes)
    if kind == "audio":
        return Source(kind, audio_blocks(address, rate_hz=rate_hz, inputs=inputs))
    if kind == "ni":
        if rate_hz is None:
            raise InputError(f"ni:{address} needs a sample rate to ask for. Pass --rate HZ.")
        blocks = ni_blocks(address, rate_hz=rate_hz, sensitivities_mv_g=flags.sensitivity)
        return Source(kind, blocks)
    credentials = Credentials(
        flags.password_file, flags.ca_file, flags.client_cert, flags.client_key
    )
    topic, link = mqtt_link(f"{kind}:{address}", credentials, warn)
    return Source(stream_name(topic.replace("/", "-")), *open_messages(link, rate_hz))


def _open_files(paths: Sequence[str], flags: Namespace) -> Source:
    follow = flags.follow
    as_dated = not (paths[1:] or flags.rate or flags.now)
    if as_dated and (rows := slow_readings(path := Path(paths[0]), follow=follow)):
        return Source(stream_name(path.stem), rows, lossless=True, finite=not follow)
    recording = open_recording(paths, rate_hz=flags.rate, follow=follow)
    name = stream_name(recording.path.stem)
    speed = (float(not follow) if flags.speed is None else flags.speed) or math.inf
    if not flags.now and recording.date_by_name():
        blocks = dated(recording, speed)
        return Source(name, blocks, recording.notes, lossless=True, finite=not follow)
    given = GivenDates(flags.to, flags.stream or name, warn)

    def propose_s(span_s: float) -> float:
        """A growing file ends at its last change, and any other when its sending does."""
        if follow:
            return modified_s(recording.path) - span_s
        return max(time.time() + span_s / max(1, speed) - span_s, given.end_s)

    as_it_is = open_recording(paths, rate_hz=flags.rate) if follow else recording
    start_s = given.start_s(as_it_is, propose_s, anew=flags.now)
    blocks = given.dated(paced(recording.blocks(), speed), start_s)
    if follow and not recording.shows_gaps and speed == math.inf:
        blocks = kept_up(recording, blocks)
    return Source(name, blocks, recording.notes, lossless=True, finite=not follow)


def dated(recording: Recording, speed: float) -> Iterator[Block]:
    """A weather station's rows come more slowly than any stream, so each goes with its own date."""
    if recording.rate_hz >= MIN_RATE_HZ:
        return paced(recording.dated_blocks(), speed)
    rows = (row for block in recording.dated_blocks() for row in cut(block, 1))
    return (replace(row, rate_hz=MIN_RATE_HZ) for row in rows)


def stream_name(text: str) -> str:
    return printable(text)[:MAX_STREAM_NAME_LENGTH]
