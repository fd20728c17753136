"""Run a pipeline, and hold its tracks against a known truth."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from modetrack import Block, Pipeline
from modetrack.results import Event, Modes, Spectrum
from modetrack_sources.simulated import ModalStructure
from support import seeds

BRIDGE_HZ, RATE_HZ = (3.1, 7.3, 12.6), 50
COLUMNS = [(name, float) for name in ("time_s", "issued_s", "hz", "std_hz", "damping")]
# A value is wild if it is this far out and beyond three stated deviations, or three times as far.
WILD = 0.1
MOST_WILD, MOST_FALSE, LEAST_COVERED = 0.001, 0.02, 0.95  # shares of the time


@dataclass
class Run:
    results: list

    def values(self, kind=None, since_s=-np.inf, until_s=np.inf):
        rows = [
            (r.time_s, r.issued_s, m.frequency_hz, m.frequency_std_hz, m.damping_ratio, m.mode)
            for r in self.of(Modes)
            if kind in (None, r.kind) and since_s <= r.time_s < until_s
            for m in r.modes
        ]
        return np.array(rows, [*COLUMNS, ("mode", int)]).view(np.recarray)

    def tracks(self, *selection, **span):
        values = self.values(*selection, **span)
        return {int(mode): values[values.mode == mode] for mode in np.unique(values.mode)}

    def medians_hz(self, *selection, **span):
        tracks = self.tracks(*selection, **span)
        return {mode: float(np.median(track.hz)) for mode, track in tracks.items()}

    def events(self, kind):
        return [event for event in self.of(Event) if event.kind == kind]

    def spectra(self):
        return self.of(Spectrum)

    def of(self, kind):
        return [result for result in self.results if isinstance(result, kind)]


def feed(blocks, pipeline=None, **settings):
    pipeline = pipeline or Pipeline(**settings)
    return Run([r for block in blocks for r in pipeline.process(block)] + pipeline.finish())


def track(record, samples=None, **settings):
    """Track a record, or other `samples` in its place."""
    samples = record.samples if samples is None else samples
    return feed([Block(samples, record.rate_hz, record.channels)], **settings)


def bridge(seed=0, **options):
    return ModalStructure(BRIDGE_HZ, rate_hz=RATE_HZ, seed=seed, **options)


@cache
def steady_bridge():
    record = bridge().record(80)
    return record, track(record)


def truth_at(record, time_s):
    return np.column_stack([np.interp(time_s, record.time_s, hz) for hz in record.frequency_hz.T])


def lasting_s(values):
    """For how long each value of a track stands: they come more often while they move."""
    order, seconds = np.argsort(values.time_s), np.empty(len(values))
    seconds[order] = np.diff(values.time_s[order], append=values.time_s.max())
    return np.minimum(seconds, 20 / values.hz)


def tracked(make, count=5, **settings):
    """A run and its record for each seed. `make` takes the seed and gives the record."""
    return [(track(record, **settings), record) for record in map(make, seeds(count))]


def assert_one_track_per_mode(cases, *, error, since_s, wild=WILD, young_cycles=100):
    """In the median run each mode is under one track. From `since_s` all have a mean `error`.

    Wild and false values in a stream's first `young_cycles` have a test of their own.
    """
    scores = [_score(run, record, since_s, wild, young_cycles) for run, record in cases]
    errors, covered, false, wilds = zip(*scores, strict=True)
    assert np.median(covered) > LEAST_COVERED, covered
    assert np.median(false) < MOST_FALSE, false
    assert np.median(wilds) < MOST_WILD, wilds
    assert np.abs(np.concatenate(errors)).mean() < error


def _score(run, record, since_s, wild, young_cycles):
    """The settled errors, the worst mode's coverage, and the shares of false and wild values."""
    owners, wild_s, false_s, total_s = {}, 0, 0, 1e-9
    for identity, values in sorted(run.tracks().items(), key=lambda item: -np.ptp(item[1].time_s)):
        off = np.abs(values.hz[:, None] / truth_at(record, values.time_s) - 1)
        mode = int(off.mean(axis=0).argmin())
        seconds = lasting_s(values) * (values.time_s * record.frequency_hz[0, mode] > young_cycles)
        total_s += seconds.sum()
        if owners.setdefault(mode, identity) != identity:
            false_s += seconds.sum()
        else:
            wild_s += seconds @ (
                off[:, mode] > np.clip(3 * values.std_hz / values.hz, wild, 3 * wild)
            )
    errors, covered, settled = [], [], run.tracks("settled", since_s)
    instants = np.linspace(since_s, record.time_s[-1], 50)
    for mode, truth in enumerate(record.frequency_hz.T):
        if (values := settled.get(owners.get(mode))) is None:
            covered.append(0)
            continue
        nearest = values[np.abs(values.time_s - instants[:, None]).argmin(axis=1)]
        errors += list(nearest.hz / truth_at(record, nearest.time_s)[:, mode] - 1)
        covered.append(np.mean(np.abs(nearest.time_s - instants) < 10 / truth.min()))
    return errors, min(covered), false_s / total_s, wild_s / total_s


def assert_sane(run):
    values = run.values()
    assert all(np.isfinite(values[name]).all() for name, _ in COLUMNS)
    assert (values.hz > 0).all() and (values.std_hz > 0).all()
    assert all(np.isfinite(mode.shape).all() for modes in run.of(Modes) for mode in modes.modes)
    for spectrum in run.spectra():
        assert np.isfinite(spectrum.psd).all() and (spectrum.psd >= 0).all()


def assert_same_tracks(run, other, tolerance):
    for kind in ("live", "settled"):
        ours, theirs = run.values(kind), other.values(kind)
        assert len(ours) == len(theirs) > 0
        for name in ours.dtype.names:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=tolerance, err_msg=name)
