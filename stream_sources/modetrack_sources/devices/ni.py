"""IEPE accelerometers on NI-DAQmx hardware. Not yet tried on real hardware."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from modetrack_sources.block import Block
from modetrack_sources.devices.count import BUFFER_S, SampleCount
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra

# Of the device's own buffer, then of those in the driver. Each stops a sound acquisition.
OVERFLOWS = (-200010, -200361, -209829, -200222, -200279, -200283, -200613, -200714)
LEAST_EXCITATION_A = 0.002  # what an IEPE sensor needs
RANGE_MV = 5000.0  # the input range of the usual modules


def ni_blocks(
    physical: str, *, rate_hz: float, sensitivities_mv_g: Sequence[float]
) -> Generator[Block]:
    """`physical` is as in `cDAQ1Mod1/ai0:3`. Give one sensitivity for all, or one for each."""
    nidaqmx = import_extra("nidaqmx", extra="ni")
    from nidaqmx.stream_readers import AnalogMultiChannelReader

    started = False
    try:
        terminals = nidaqmx.utils.unflatten_channel_string(physical)
        if not terminals or len(sensitivities_mv_g) not in (1, len(terminals)):
            raise InputError(
                f"ni:{physical} has {len(terminals)} channels. Name them as in ni:Dev1/ai0:3, and "
                "give --sensitivity MV_PER_G once for all, or once for each."
            )
        if not all(0 < sensitivity < np.inf for sensitivity in sensitivities_mv_g):
            raise InputError("Give --sensitivity a positive number of mV/g.")
        with nidaqmx.Task() as task:
            sensitivities = np.broadcast_to(sensitivities_mv_g, len(terminals)).tolist()
            for terminal, sensitivity in zip(terminals, sensitivities, strict=True):
                task.ai_channels.add_ai_accel_chan(
                    terminal,
                    min_val=-RANGE_MV / sensitivity,
                    max_val=RANGE_MV / sensitivity,
                    sensitivity=sensitivity,
                    current_excit_val=_excitation_a(nidaqmx, terminal),
                )
            continuous = nidaqmx.constants.AcquisitionType.CONTINUOUS
            task.timing.cfg_samp_clk_timing(rate_hz, sample_mode=continuous)
            actual_hz = task.timing.samp_clk_rate  # the driver silently takes a rate that it has
            task.in_stream.input_buf_size = 1 << round(2 * BUFFER_S * actual_hz).bit_length()
            reader = AnalogMultiChannelReader(task.in_stream)
            task.start()
            started = True
            count = SampleCount(actual_hz, tuple(terminals), ("g",) * len(terminals))
            while True:
                by_channel = np.empty((len(terminals), count.block_rows))
                try:
                    reader.read_many_sample(by_channel, count.block_rows)
                    waiting = task.in_stream.avail_samp_per_chan
                except nidaqmx.DaqError as error:
                    _restart_after_overflow(task, error)
                    count.resume()
                else:
                    yield count.block(by_channel.T, waiting=waiting)
    except nidaqmx.errors.Error as error:
        raise (OSError if started else InputError)(f"NI-DAQmx, on {physical}: {error}") from None


def _excitation_a(nidaqmx: Any, terminal: str) -> float:
    """A module supplies only certain currents. The least that will do warms the sensor least."""
    module = terminal.lstrip("/").partition("/")[0]
    offered: list[float] = nidaqmx.system.Device(module).ai_current_int_excit_discrete_vals
    if enough := [amperes for amperes in offered if round(amperes, 6) >= LEAST_EXCITATION_A]:
        return min(enough)
    raise InputError(f"{module} supplies no IEPE current. Give the channels of a module that does.")


def _restart_after_overflow(task: Any, error: Any) -> None:
    if error.error_code not in OVERFLOWS:
        raise error
    task.stop()
    task.start()
