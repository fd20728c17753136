"""Prometheus metrics, read from the present state at each scrape so that none is stale."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from modetrack.service.storage import Storage
from modetrack.service.stream import Stream
from modetrack.service.webhook import OUTCOMES, Webhook
from modetrack.web import Board
from modetrack.web.latest import Latest
from modetrack_sources import wire

LATENCY_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2, 10)
TOO_MANY_STREAMS = "max_streams"

_STREAM, _MODE, _CHANNEL = ("stream",), ("stream", "mode"), ("stream", "channel")
FAMILIES: dict[str, tuple[tuple[str, ...], str]] = {
    "frequency_hertz": (_MODE, "Live natural frequency."),
    "frequency_std_hertz": (_MODE, "Standard deviation of the live frequency."),
    "compensated_frequency_hertz": (_MODE, "Live frequency at the baseline's mean context."),
    "damping_ratio": (_MODE, "Live damping as a share of critical."),
    "mode_amplitude": (_MODE, "A mode's RMS at the response that moves most, in its unit."),
    "mode_held": (_MODE, "1 while a mode is not heard, and its last values are carried over."),
    "mode_tracked": (_MODE, "1 while a mode is tracked, 0 once it is lost."),
    "mode_alarm": (_MODE, "1 while a mode's frequency is in alarm."),
    "mode_info": ((*_MODE, "name"), "A tracked mode's name from the settings."),
    "prediction_error_ratio": (_CHANNEL, "RMS prediction error over the RMS response."),
    "expected_error_ratio": (_CHANNEL, "That ratio in validation, at this level of excitation."),
    "prediction_alarm": (_CHANNEL, "1 while a prediction error is in alarm."),
    "sensor_fault": (_CHANNEL, "1 while a channel is dead, stuck, clipped or missing."),
    "input_novelty_ratio": (_STREAM, "How far the input lies from training; above 1 is outside."),
    "samples_total": (_STREAM, "Samples received, without repeats. One spans all channels."),
    "lost_samples_total": (_STREAM, "Samples missing from the analysis, for any reason."),
    "dropped_samples_total": (_STREAM, "Samples that the daemon received and had to drop."),
    "duplicate_samples_total": (_STREAM, "Samples that came twice."),
    "late_samples_total": (_STREAM, "Samples that came after they had been counted as lost."),
    "refused_samples_total": (_STREAM, "Samples of a second sender, or with a wrong index."),
    "events_total": ((*_STREAM, "kind"), "Events."),
    "stream_errors_total": (_STREAM, "Times that the stream's pipeline stopped on an error."),
    "stream_failed": (
        _STREAM,
        "1 while the stream's samples cannot be processed, or none is used.",
    ),
    "stream_silent": (_STREAM, "1 while no samples arrive."),
    "last_sample_timestamp_seconds": (_STREAM, "Unix time at which the newest message arrived."),
    "lag_seconds": (_STREAM, "How long the samples now being processed have waited."),
    "slowdown_ratio": (_STREAM, "How many times less often results come, under overload."),
    "declared_rate_hertz": (_STREAM, "The sample rate that the sender states."),
    "stamped_rate_hertz": (_STREAM, "The rate that the timestamps show, while it differs."),
    "streams": ((), "Streams that are not silent."),
    "storage_healthy": (("part",), "0 while writing to the state folder fails."),
    "history_bytes": ((), "Size of the history."),
    "history_dropped_rows_total": ((), "Rows that a failing disk kept out of the history."),
    "state_free_bytes": ((), "Free space on the state folder's disk."),
    "webhook_posts_total": (("outcome",), "Posts to the webhook."),
}

Sample = tuple[str, tuple[str, ...], float | None]


class Metrics(Collector):
    """The loop updates the attributes; the HTTP thread collects, copying what the loop changes."""

    def __init__(
        self, streams: Mapping[str, Stream], board: Board, storage: Storage, webhook: Webhook
    ) -> None:
        self._webhook = webhook
        self._streams, self._board, self._storage = streams, board, storage
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.rejected = Counter(
            "modetrack_rejected_messages", "Messages dropped unread.", ["reason"], registry=registry
        )
        for reason in (*wire.REASONS, TOO_MANY_STREAMS):
            self.rejected.labels(reason)
        self.busy = Counter(
            "modetrack_busy_seconds", "Time the loop spent working.", registry=registry
        )
        self.latency = Histogram(
            "modetrack_latency_seconds",
            "From a block's arrival to the publishing of its results.",
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )
        self.subscriptions = Gauge(
            "modetrack_subscriptions",
            "Topics that readers of results asked for.",
            registry=registry,
        )
        self.reload_ok = Gauge(
            "modetrack_config_reload_ok", "0 if the last reload was refused.", registry=registry
        )
        self.reload_ok.set(1)

    def collect(self) -> Iterator[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"modetrack_{name}", text, labels=labels
            )
            for name, (labels, text) in FAMILIES.items()
        }
        for name, labels, value in self._samples():
            if value is not None:
                families[name].add_metric(labels, float(value))
        yield from families.values()

    def _samples(self) -> Iterator[Sample]:
        streams, postings = list(self._streams.values()), self._board.streams()
        yield "streams", (), sum(not stream.silent for stream in streams)
        for part, problem in self._storage.problems().items():
            yield "storage_healthy", (part,), problem is None
        yield "history_bytes", (), self._storage.history.size_bytes
        yield "history_dropped_rows_total", (), self._storage.history.dropped_rows
        yield "state_free_bytes", (), self._storage.free_bytes()
        for outcome in OUTCOMES:
            yield "webhook_posts_total", (outcome,), self._webhook.outcomes[outcome]
        for stream in streams:
            yield from _flow(stream)
            yield from _structure(stream, postings.get(stream.name) or Latest())


def _flow(stream: Stream) -> Iterator[Sample]:
    own, counted, layout = (stream.name,), stream.events.samples, stream.pipeline.layout
    yield "samples_total", own, stream.samples
    yield "lost_samples_total", own, counted["gap"]
    yield "dropped_samples_total", own, stream.dropped_samples
    yield "duplicate_samples_total", own, counted["duplicate"]
    yield "late_samples_total", own, counted["late"]
    yield "refused_samples_total", own, counted["second_sender"] + counted["stray"]
    for kind, count in list(stream.events.counts.items()):
        yield "events_total", (stream.name, kind), count
    yield "stream_errors_total", own, stream.events.counts["stream_error"]
    yield "stream_failed", own, stream.problem is not None
    yield "stream_silent", own, stream.silent
    yield "last_sample_timestamp_seconds", own, stream.arrived_s
    yield "lag_seconds", own, stream.overload.lag_s
    yield "slowdown_ratio", own, stream.overload.slowdown
    yield "declared_rate_hertz", own, layout.rate_hz if layout else None
    yield "stamped_rate_hertz", own, stream.pipeline.continuity.stamped_rate_hz


def _structure(stream: Stream, latest: Latest) -> Iterator[Sample]:
    current = not stream.silent and stream.problem is None
    live, errors = (latest.live, latest.errors) if current else (None, None)
    tracked = {mode.mode: mode for mode in live.modes} if live else {}
    alarms = [(alarm.mode, alarm.channel) for alarm in stream.alarms]
    alarmed = {mode for mode, _ in alarms if mode is not None}
    for identity in {*list(stream.modes), *tracked, *alarmed}:
        labels = stream.name, str(identity)
        yield "mode_tracked", labels, identity in tracked
        yield "mode_alarm", labels, identity in alarmed
        if mode := tracked.get(identity):
            yield "frequency_hertz", labels, mode.frequency_hz
            yield "frequency_std_hertz", labels, mode.frequency_std_hz
            yield "compensated_frequency_hertz", labels, mode.compensated_hz
            yield "damping_ratio", labels, mode.damping_ratio
            yield "mode_amplitude", labels, mode.amplitude
            yield "mode_held", labels, mode.held
            yield "mode_info", (*labels, mode.name or ""), 1
    if layout := latest.layout:
        for channel in (*layout.responses, *layout.forces, *layout.context):
            yield "sensor_fault", (stream.name, channel), channel in latest.faults
    scored = {error.channel: error for error in errors.channels} if errors else {}
    failing = {channel for _, channel in alarms if channel is not None}
    for channel in {*scored, *failing}:
        yield "prediction_alarm", (stream.name, channel), channel in failing
        if error := scored.get(channel):
            yield "prediction_error_ratio", (stream.name, channel), error.relative_error
            yield "expected_error_ratio", (stream.name, channel), error.expected_error
    yield "input_novelty_ratio", (stream.name,), errors.novelty if errors else None
