"""USB and audio-class accelerometer interfaces, through PortAudio."""

from collections.abc import Generator, Iterator
from typing import Any

from modetrack_sources.block import Block
from modetrack_sources.devices.count import BUFFER_S, SampleCount
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra

USUAL_INPUTS = 8  # a device that offers more is most likely a software mixer that fakes them


def audio_blocks(
    device: str, *, rate_hz: float | None = None, inputs: int | None = None
) -> Generator[Block]:
    """`device` is part of a name, a number, or empty for the default. Full scale is 1."""
    try:
        sounddevice = import_extra("sounddevice", extra="audio")
    except OSError as error:
        raise InputError(f"{error}. Install it, as with: apt install libportaudio2") from None
    which = int(device) if device.isdecimal() else device or None
    try:
        about = sounddevice.query_devices(which, "input")
        if inputs is None and (inputs := about["max_input_channels"]) > USUAL_INPUTS:
            raise InputError(
                f"{about['name']} offers {inputs} inputs. Say which are wired with --names."
            )
        stream = sounddevice.InputStream(
            device=about["index"],
            channels=inputs,
            samplerate=rate_hz,
            dtype="float32",
            latency=BUFFER_S,
        )
    except InputError:
        raise
    except (ValueError, sounddevice.PortAudioError) as error:
        found = [d["name"] for d in sounddevice.query_devices() if d["max_input_channels"]]
        raise InputError(
            f"Cannot open the audio input {device!r}: {error}. Check its name, --rate and "
            f"--names. The inputs here are: {', '.join(map(repr, found)) or 'none'}."
        ) from None
    try:
        with stream:
            names = tuple(f"ch{i + 1}" for i in range(stream.channels))
            count = SampleCount(stream.samplerate, names, ("full scale",) * len(names))
            while True:
                yield from _until_overflow(stream, count)
                stream.abort()  # the break may also lie in the samples still buffered
                stream.start()
                count.resume()
    except sounddevice.PortAudioError as error:
        raise OSError(f"The audio input {about['name']!r} stopped: {error}") from None


def _until_overflow(stream: Any, count: SampleCount) -> Iterator[Block]:
    """PortAudio mends an overflow within one read and flags it at the next, so each block waits."""
    held = None
    while True:
        samples, overflowed = stream.read(count.block_rows)
        if overflowed:
            if held:
                count.take_back()
            return
        sound, held = held, count.block(samples.astype(float), waiting=stream.read_available)
        if sound:
            yield sound
