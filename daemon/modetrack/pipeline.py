"""One stream's whole flow, from blocks of samples to results. It does no I/O and reads no clock."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from modetrack.alarms import Alarms
from modetrack.conditioning.continuity import Continuity, Stretch
from modetrack.conditioning.health import SensorHealth
from modetrack.pbp import Model, PredictionMonitor
from modetrack.results import Event, Result
from modetrack.roles import assign_roles
from modetrack.settings import StreamSettings
from modetrack.stage import Checkpoint, Layout, Reading, Segment
from modetrack.tracking import Tracker
from modetrack_sources.block import Block
from modetrack_sources.errors import InputError
from modetrack_sources.limits import MAX_CHANNELS

RELEARN = "pipeline.relearn"


class Pipeline:
    """Tracks the modes of one stream and scores its responses against a predictor.

    Give `process` either `Block`s, or plain (time, channel) arrays after stating `rate_hz` and,
    if you like, the `columns`' names. Other keywords are fields of `StreamSettings`. How the
    samples are cut into blocks does not change the results.
    """

    def __init__(
        self,
        settings: StreamSettings | None = None,
        *,
        model: Model | None = None,
        rate_hz: float | None = None,
        columns: Sequence[str] = (),
        **overrides: Any,
    ) -> None:
        self.settings = StreamSettings.model_validate({**dict(settings or {}), **overrides})
        self.slowdown = 1  # under overload, update this many times less often
        self._model = model
        self._rate_hz, self._columns, self._array_index = rate_hz, tuple(columns), 0
        self._continuity = Continuity()
        self._stages: _Stages | None = None
        self._restored: Checkpoint = {}

    @property
    def layout(self) -> Layout | None:
        """The rate and the channels' roles, once a block has shown them."""
        return self._stages.layout if self._stages else None

    def process(self, block: Block | ArrayLike, *, arrived_s: float = 0.0) -> list[Result]:
        """Take in samples and return what is new. `arrived_s` dates a run that has no `time_s`."""
        block = _checked(block) if isinstance(block, Block) else self._as_block(block)
        return self._take(self._continuity.admit(block, arrived_s))

    def finish(self) -> list[Result]:
        """Return the results still owed when a file ends or a stream falls silent."""
        results = self._take(self._continuity.flush())
        return results + self._stages.finish() if self._stages else results

    def relearn(self) -> None:
        """Learn the alarm baselines, and a predictor that no file supplied, again from now."""
        if self._stages:
            self._stages.relearn()
        else:
            # Left for the stages, which announce the end of their alarms. It outlasts a restart.
            self._restored = self._restored | {RELEARN: np.array(True)}

    def checkpoint(self) -> Checkpoint:
        """What must outlast a restart: identities, baselines, the learned model, the count."""
        stages = self._stages.checkpoint() if self._stages else self._restored
        return stages | _prefixed("continuity", self._continuity.checkpoint())

    def restore(self, checkpoint: Checkpoint) -> None:
        """Resume from `checkpoint`. Call it before the first block."""
        self._restored = checkpoint
        if saved := _part("continuity", checkpoint):
            self._continuity.restore(saved)

    def _take(self, admitted: list[Event | Stretch]) -> list[Result]:
        results: list[Result] = []
        for item in admitted:
            if isinstance(item, Event):
                results.append(item)
                continue
            if not self._stages or not self._stages.fit(item.block):
                stages = _Stages(item.block, self.settings, self._model)
                if self._stages:
                    results += self._stages.finish()
                stages.restore(self._stages.checkpoint() if self._stages else self._restored)
                self._stages = stages
            results += self._stages.process(item, self.slowdown)
        return results

    def _as_block(self, array: ArrayLike) -> Block:
        if self._rate_hz is None:
            raise InputError("An array needs a sample rate. Use Pipeline(rate_hz=...).")
        samples = np.asarray(array, dtype=float)
        samples = samples.reshape(-1, 1) if samples.ndim < 2 else samples
        if not self._columns and samples.shape[1] > MAX_CHANNELS:
            raise InputError(
                f"The array has shape {samples.shape}; (time, channel) is needed. Transpose it."
            )
        self._columns = self._columns or tuple(f"ch{i + 1}" for i in range(samples.shape[1]))
        block = _checked(Block(samples, self._rate_hz, self._columns, self._array_index))
        self._array_index += len(samples)
        return block


class _Stages:
    """The stages for one rate and channel list."""

    def __init__(self, first: Block, settings: StreamSettings, model: Model | None) -> None:
        self._form = first.rate_hz, first.channels
        self.layout = layout = assign_roles(
            first.rate_hz, first.channels, first.units, settings, model.layout if model else None
        )
        self._columns = [
            np.array([first.channels.index(name) for name in names], dtype=np.intp)
            for names in (layout.responses, layout.forces, layout.context)
        ]
        self.health = SensorHealth(layout)
        self.tracker = Tracker(layout, settings)
        self.monitor = PredictionMonitor(layout, settings, model)
        self.alarms = Alarms(layout, settings)

    def fit(self, block: Block) -> bool:
        return self._form == (block.rate_hz, block.channels)

    def process(self, stretch: Stretch, slowdown: int) -> list[Result]:
        by_role = (stretch.block.samples.take(columns, axis=1) for columns in self._columns)
        segment, faults = self.health.process(Segment(stretch.start, stretch.origin_s, *by_role))
        tracks = self.tracker.process(segment, slowdown)
        scores = self.monitor.process(segment)
        return self.alarms.process(segment, _in_order([*faults, *tracks, *scores]))

    def finish(self) -> list[Result]:
        return self.alarms.process(
            None, _in_order([*self.tracker.finish(), *self.monitor.finish()])
        )

    def checkpoint(self) -> Checkpoint:
        saved: Checkpoint = {}
        for name, stage in self._lasting().items():
            saved |= _prefixed(name, stage.checkpoint())
        return saved

    def restore(self, checkpoint: Checkpoint) -> None:
        for name, stage in self._lasting().items():
            if saved := _part(name, checkpoint):
                stage.restore(saved)
        if RELEARN in checkpoint:
            self.relearn()

    def relearn(self) -> None:
        self.monitor.relearn()
        self.alarms.relearn()

    def _lasting(self) -> dict[str, Tracker | PredictionMonitor | Alarms]:
        return {"tracker": self.tracker, "monitor": self.monitor, "alarms": self.alarms}


def _checked(block: Block) -> Block:
    if block.samples.shape[1:] != (len(block.channels),):
        raise InputError(
            f"The array has shape {block.samples.shape}; (time, {len(block.channels)}) is needed."
        )
    if not 0 < block.rate_hz < np.inf:
        raise InputError(f"The sample rate is {block.rate_hz}. Give rate_hz a positive number.")
    return block


def _in_order(results: list[Result | Reading]) -> list[Result | Reading]:
    return sorted(results, key=attrgetter("issued_s"))


def _prefixed(name: str, checkpoint: Checkpoint) -> Checkpoint:
    return {f"{name}.{key}": value for key, value in checkpoint.items()}


def _part(name: str, checkpoint: Checkpoint) -> Checkpoint:
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in checkpoint.items() if k.startswith(prefix)}
