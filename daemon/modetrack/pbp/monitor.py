"""The pipeline's stage that predicts the responses and scores them."""

from dataclasses import replace

import numpy as np

from modetrack.conditioning.columns import Columns
from modetrack.pbp.baseline import Baseline
from modetrack.pbp.model import Model, mismatch
from modetrack.pbp.records import Record
from modetrack.pbp.scoring import score, window_length
from modetrack.results import ChannelError, Errors, Event, Prediction, Result
from modetrack.settings import StreamSettings
from modetrack.stage import Checkpoint, Layout, Segment
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError

NO_SKILL = 0.95  # a relative error above this on every channel: the baseline was sensor noise


def check_fit(model: Model | None, layout: Layout) -> None:
    if model and (difference := mismatch(model.layout, layout)):
        raise InputError(
            f"The model does not fit this stream: {difference} as in training. "
            "Use the same settings as in training, or train on records of this stream."
        )


class PredictionMonitor:
    """Works a window at a time, so neither results nor cost depend on the size of the blocks."""

    def __init__(self, layout: Layout, settings: StreamSettings, model: Model | None) -> None:
        check_fit(model, layout)
        self._layout, self._baseline_s, self._supplied = layout, settings.baseline_s, bool(model)
        self._window = model.window if model else window_length(layout.rate_hz)
        self._responses = np.empty((self._window, len(layout.responses)))
        self._forces = np.empty((self._window, len(layout.forces)))
        self._filled, self._next, self._origin_s, self._follows = 0, -1, 0.0, False
        self._scorer = _Scorer(model, layout) if model else None
        self._baseline = None if model else Baseline(layout, self._baseline_s)
        self._learned: Model | None = None  # even one that does not fit now, until another is

    def process(self, segment: Segment) -> list[Result]:
        results: list[Result] = []
        if segment.start != self._next:
            results += self._close(segment.origin_s + segment.start / self._layout.rate_hz)
            self._next, self._follows = segment.start, False
            if self._scorer:
                self._scorer.restart()
        self._origin_s = segment.origin_s
        taken = 0
        while count := min(len(segment.responses) - taken, self._window - self._filled):
            space = slice(self._filled, self._filled + count)
            self._responses[space] = segment.responses[taken : taken + count]
            self._forces[space] = segment.forces[taken : taken + count]
            taken, self._filled, self._next = taken + count, space.stop, self._next + count
            if self._filled == self._window:
                results += self._close()
        return results

    def finish(self) -> list[Result]:
        return self._close()

    def relearn(self) -> None:
        self._learned = None
        if not self._supplied:
            self._scorer, self._baseline = None, Baseline(self._layout, self._baseline_s)

    def checkpoint(self) -> Checkpoint:
        if self._learned is None:
            return {}
        trained = self._learned.layout
        return self._learned.to_arrays() | {
            "channels": np.array(trained.responses + trained.forces)
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        """A learned model goes on with those of its responses that the stream still has."""
        if not checkpoint:
            return
        model = Model.from_arrays(checkpoint)
        if "channels" in checkpoint:
            model = _renamed(model, checkpoint["channels"].tolist())
        self._learned, trained = model, model.layout
        if self._supplied or set(trained.responses).isdisjoint(self._layout.responses):
            return
        as_trained = replace(self._layout, responses=trained.responses)
        if not mismatch(trained, as_trained) and model.window == self._window:
            self._scorer, self._baseline = _Scorer(model, self._layout), None

    def _close(self, issued_s: float | None = None) -> list[Result]:
        count, self._filled = self._filled, 0
        if not count:
            return []
        window = Record(self._responses[:count].copy(), self._forces[:count].copy())
        start_s, end_s = (
            self._origin_s + (self._next - n) / self._layout.rate_hz for n in (count, 1)
        )
        issued_s = end_s if issued_s is None else issued_s
        results = self._scorer.score(window, start_s, end_s, issued_s) if self._scorer else []
        if self._baseline and (learned := self._baseline.add(window, follows=self._follows)):
            model, latest = learned
            self._scorer = _Scorer(model, self._layout)
            self._scorer.lead_in(latest.inputs)
            # A model of noise serves only until there is motion to learn from.
            if np.nanmin(model.validation.relative_error) < NO_SKILL:
                self._baseline, self._learned = None, model
                error = np.nanmean(model.validation.relative_error)
                detail = f"{model.purpose()}, with a relative error of {error:.2g} in validation"
                results.append(Event(end_s, issued_s, "predictor_learned", detail))
        self._follows = True
        return results


def _renamed(model: Model, channels: list[str]) -> Model:
    trained = model.layout
    names = dict(zip(trained.responses + trained.forces, channels, strict=True))
    split = len(trained.responses)
    units = tuple((names[name], unit) for name, unit in trained.units if name in names)
    layout = Layout(trained.rate_hz, (*channels[:split],), (*channels[split:],), units=units)
    return replace(model, layout=layout)


class _Scorer:
    """Turns windows into results. The stream may have other responses, or another order."""

    def __init__(self, model: Model, layout: Layout) -> None:
        self.model, self._layout = model, layout
        trained = model.layout
        inputs = layout.forces or layout.responses
        self._inputs = Columns(trained.forces or trained.responses, among=inputs)
        self._as_trained = Columns(trained.responses, among=layout.responses)
        self._as_streamed = Columns(layout.responses, among=trained.responses)
        self.restart()

    def restart(self) -> None:
        self._run = self.model.run()

    def lead_in(self, inputs: Floats) -> None:
        """Catch up with the samples that the model was learned from."""
        self._run.predict(inputs[-self.model.predictor.memory :])

    def score(self, window: Record, start_s: float, end_s: float, issued_s: float) -> list[Result]:
        model, layout = self.model, self._layout
        outlook = self._run.predict(self._inputs.of(window.inputs))
        predicted = self._as_streamed.of(outlook.predicted)
        results: list[Result] = [
            Prediction(
                start_s, issued_s, layout.rate_hz, layout.responses, predicted, window.responses
            )
        ]
        if not outlook.fair:
            return results
        measured, spread = self._as_trained.of(window.responses), outlook.spread
        rms = score(outlook.predicted, measured, model.window, spread=spread, lines=outlook.lines)
        figures = rms.error, rms.measured, *model.validation.expected_errors(rms)
        rows = self._as_streamed.of(np.array(figures)).tolist()
        channels = tuple(
            ChannelError(name, error, error / motion, usual, tolerated)
            for name, error, motion, usual, tolerated in zip(layout.responses, *rows, strict=True)
            if motion > 0 and usual >= 0
        )
        if channels:
            results.append(Errors(end_s, issued_s, channels, outlook.novelty))
        return results
