"""Drivers that cannot run, or cannot overflow, without hardware, and are faked at their edge."""

import sys
import time
from itertools import islice
from types import SimpleNamespace
from unittest.mock import MagicMock

import nidaqmx
import numpy as np
import pytest
from nidaqmx._base_interpreter import BaseInterpreter

from modetrack_sources import InputError
from modetrack_sources.devices import count
from modetrack_sources.devices.audio import audio_blocks
from modetrack_sources.devices.ni import ni_blocks

ACTUAL_HZ = 51200 / 31  # the lowest rate of an NI 9234
STALL_ROWS = 5000
SAMPLE_CLOCK_RATE, AVAILABLE, CHANNEL_COUNT = 0x1344, 0x1223, 0x217B
CURRENTS = 0x29CB


class Converter:
    """Each sample's value is its number. The third read comes too late."""

    def __init__(self, monkeypatch):
        self.acquired = self.reads = 0
        clock = SimpleNamespace(monotonic=lambda: self.acquired / ACTUAL_HZ, time=time.time)
        monkeypatch.setattr(count, "time", clock)

    def read(self, rows):
        self.reads += 1
        overflowed = self.reads == 3
        self.acquired += rows + STALL_ROWS * overflowed
        return np.arange(self.acquired - rows, self.acquired), overflowed


def assert_numbered_truly(blocks):
    assert blocks[2].index - blocks[0].index > STALL_ROWS
    for block in blocks:
        assert block.rate_hz == ACTUAL_HZ
        numbers = block.index + np.arange(len(block.samples))
        np.testing.assert_array_equal(block.samples, np.c_[numbers, -numbers])


@pytest.fixture
def daqmx(monkeypatch):
    """The real nidaqmx package, over a fake of the C library's interpreter."""
    converter, driver = Converter(monkeypatch), MagicMock(BaseInterpreter)
    driver.error_code = -200279

    def read(task, rows, timeout, fill_mode, array):
        numbers, overflowed = converter.read(rows)
        if overflowed:
            raise nidaqmx.DaqReadError("The read failed.", driver.error_code, 0)
        array[:] = numbers, -numbers
        return array, rows

    driver.create_task.return_value = object(), True
    driver.get_task_attribute_string.return_value = "task"
    driver.get_timing_attribute_double.side_effect = lambda _, key: {SAMPLE_CLOCK_RATE: ACTUAL_HZ}[
        key
    ]
    driver.get_read_attribute_uint32.side_effect = lambda _, key: {AVAILABLE: 0, CHANNEL_COUNT: 2}[
        key
    ]
    driver.currents_a = {"Dev1": [0, 0.002]}
    driver.get_device_attribute_double_array.side_effect = lambda module, key: {
        CURRENTS: driver.currents_a[module]
    }[key]
    driver.read_analog_f64.side_effect = read
    monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", lambda *_: driver)
    return driver


@pytest.mark.parametrize("error_code", [-200010, -200279, -200283, -200361, -200613])
def test_daqmx_sends_the_actual_rate_and_counts_an_overflow(daqmx, error_code):
    daqmx.error_code = error_code
    source = ni_blocks("Dev1/ai0:1", rate_hz=1000, sensitivities_mv_g=[100, 10])
    blocks = list(islice(source, 4))
    source.close()
    assert_numbered_truly(blocks)
    assert (blocks[0].channels, blocks[0].units) == (("Dev1/ai0", "Dev1/ai1"), ("g", "g"))
    created = [call.args for call in daqmx.create_ai_accel_chan.call_args_list]
    assert [(args[1], args[5], args[7]) for args in created] == [
        ("Dev1/ai0", 50, 100),
        ("Dev1/ai1", 500, 10),
    ]
    assert (daqmx.start_task.call_count, daqmx.clear_task.call_count) == (2, 1)


def test_each_module_is_asked_for_a_current_that_it_has(daqmx):
    daqmx.currents_a = {"Mod1": [0, 0.0021], "Mod2": [0.01, 0.004, 0], "Mod3": [0.001]}
    next(ni_blocks("Mod1/ai0,/Mod2/ai0", rate_hz=1000, sensitivities_mv_g=[100]))
    assert [call.args[10] for call in daqmx.create_ai_accel_chan.call_args_list] == [0.0021, 0.004]
    with pytest.raises(InputError, match="Mod3 supplies no IEPE current"):
        next(ni_blocks("Mod3/ai0", rate_hz=1000, sensitivities_mv_g=[100]))


def test_any_other_daqmx_error_ends_the_run(daqmx):
    daqmx.error_code = -88709  # the device was removed
    with pytest.raises(OSError, match="The read failed"):
        list(islice(ni_blocks("Dev1/ai0:1", rate_hz=1000, sensitivities_mv_g=[100]), 4))


@pytest.mark.parametrize("sensitivities", [[], [1, 2, 3], [0]])
def test_a_sensitivity_is_never_guessed(daqmx, sensitivities):
    with pytest.raises(InputError, match="--sensitivity"):
        next(ni_blocks("Dev1/ai0:1", rate_hz=1000, sensitivities_mv_g=sensitivities))


@pytest.mark.parametrize("reads_late", [0, 1])  # with ALSA, it is 1
def test_portaudio_sends_the_actual_rate_and_counts_an_overflow(monkeypatch, reads_late):
    converter, sounddevice = Converter(monkeypatch), MagicMock(PortAudioError=ArithmeticError)

    def read(rows):
        numbers, _ = converter.read(rows)
        return np.c_[numbers, -numbers], converter.reads == 3 + reads_late

    stream = MagicMock(samplerate=ACTUAL_HZ, channels=2, read_available=0, read=read)
    sounddevice.InputStream.return_value = stream
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice)
    assert_numbered_truly(list(islice(audio_blocks("", rate_hz=1600, inputs=2), 4)))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "nidaqmx", None)
    with pytest.raises(InputError, match=r'`ni`. Run: .* -m pip install "nidaqmx"'):
        next(ni_blocks("Dev1/ai0", rate_hz=1000, sensitivities_mv_g=[100]))
