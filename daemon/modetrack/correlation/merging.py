"""One table from set-ups that share reference sensors, by rescaling each shape (PoSER)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modetrack.correlation.pairing import pair, unlike_shapes
from modetrack.correlation.shapes import (
    MISSING,
    Complexes,
    ModalTable,
    largest_one,
    mac_matrix,
    scale_to,
)
from modetrack.results import TableMode
from modetrack_sources.block import Floats
from modetrack_sources.errors import InputError

FAINTEST_REFERENCE = 0.05  # of the set-up's largest motion; nearer a node, noise sets the scale
_UNNAMED = re.compile(r"ch\d+")

Sightings = dict[int, int]  # of one mode: its place in each set-up that has it


class Merger:
    """Each of `references` is one sensor: its channel in every set-up, or in each in turn."""

    def __init__(
        self, setups: Sequence[ModalTable], references: Sequence[Sequence[str]] = ()
    ) -> None:
        self.setups = setups
        own = _references(setups, references)  # (set-up, reference)
        self._at_references = [s.shapes(names) for s, names in zip(setups, own, strict=True)]
        self._names = _merged_names(setups, own, may_clash=bool(references))
        self.references = [self._names[0][setups[0].channels.index(name)] for name in own[0]]
        channels = list(dict.fromkeys(name for names in self._names for name in names))
        self._columns = {channel: column for column, channel in enumerate(channels)}
        merged = [(self._merged(each), each) for each in self._gathered()]
        merged.sort(key=lambda both: both[0].frequency_hz)
        self.sightings = [each for _, each in merged]
        modes = [replace(mode, mode=number) for number, (mode, _) in enumerate(merged, 1)]
        self.table = ModalTable(" + ".join(s.name for s in setups), channels, modes)

    def _gathered(self) -> list[Sightings]:
        gathered: list[Sightings] = []
        for number, setup in enumerate(self.setups):
            firsts = [next(iter(each.items())) for each in gathered]
            known = [self.setups[s].modes[place] for s, place in firsts]
            ours = self._at_references[number]
            shapes = np.reshape([self._at_references[s][p] for s, p in firsts], (-1, ours.shape[1]))
            theirs = shapes.astype(complex)
            partners = pair(setup.modes, known, ours, theirs, may_move=False)
            if unlike := unlike_shapes(setup.modes, known, mac_matrix(ours, theirs), partners):
                raise InputError(
                    f"The references of {setup.name} are not those of the set-ups before it: "
                    f"{unlike}. Check which sensors kept their place, direction and gain, and "
                    "give those as --reference."
                )
            for place in range(len(setup.modes)):
                if place in partners:
                    gathered[partners[place]][number] = place
                else:
                    gathered.append({number: place})
        joined = {number for each in gathered if len(each) > 1 for number in each}
        for number, setup in reversed([*enumerate(self.setups)]):
            if number not in joined:
                raise InputError(
                    f"{setup.name} has no mode in common with another set-up. Check that it is of "
                    "the same structure, and its rate and references."
                )
        return gathered

    def _merged(self, sightings: Sightings) -> TableMode:
        modes = [self.setups[number].modes[place] for number, place in sightings.items()]
        return TableMode(
            0,
            *_mean(np.array([(mode.frequency_hz, mode.frequency_std_hz) for mode in modes])),
            *_mean(np.array([(mode.damping_ratio, mode.damping_std) for mode in modes])),
            min(mode.lowest_hz for mode in modes),
            max(mode.highest_hz for mode in modes),
            sum(mode.seen for mode in modes) / len(self.setups),
            max(mode.amplitude for mode in modes),
            tuple(self._whole_shape(sightings).tolist()),
            next((mode.name for mode in modes if mode.name), None),
        )

    def _whole_shape(self, sightings: Sightings) -> Complexes:
        anchors = {s: self._at_references[s][place] for s, place in sightings.items()}
        sizes = {s: np.nan_to_num(np.abs(anchor)).max() for s, anchor in anchors.items()}
        clearest = max(sizes, key=lambda s: sizes[s])
        parts = np.full((len(sightings), len(self._columns)), MISSING)
        for part, (number, place) in zip(parts, sightings.items(), strict=True):
            if number == clearest or sizes[number] >= FAINTEST_REFERENCE:
                scale = 1 if number == clearest else scale_to(anchors[clearest], anchors[number])
                columns = [self._columns[name] for name in self._names[number]]
                part[columns] = scale * np.array(self.setups[number].modes[place].shape)
        counts = np.isfinite(parts).sum(axis=0)
        whole = np.where(counts, np.nansum(parts, axis=0) / counts.clip(min=1), MISSING)
        shape: Complexes = largest_one(whole[None])[0]
        return shape


def _mean(values_and_stds: Floats) -> tuple[float, float]:
    """Its deviation is the set-ups' scatter, unless their own deviations give more."""
    values, stds = values_and_stds.T
    scatter = values.var(ddof=1) if len(values) > 1 else 0.0
    return float(values.mean()), float(np.sqrt(max(scatter, np.mean(stds**2)) / len(values)))


def _references(setups: Sequence[ModalTable], stated: Sequence[Sequence[str]]) -> list[list[str]]:
    for setup in setups:
        if not setup.modes:
            raise InputError(f"{setup.name} has no mode. Leave that set-up out.")
    if not stated:
        shared = [c for c in setups[0].channels if all(c in s.channels for s in setups)]
        if not shared:
            raise InputError(
                "The set-ups share no channel. If a sensor that stayed has several names, give "
                "them in the set-ups' order: --reference NAME,NAME."
            )
        if len(shared) == min(len(s.channels) for s in setups) or _UNNAMED.fullmatch(shared[0]):
            raise InputError(
                "The channels' names do not tell which sensors stayed in place. Give each such "
                "sensor as --reference NAME, or as NAME,NAME in the set-ups' order."
            )
        return [shared for _ in setups]
    for names in stated:
        if len(names) not in (1, len(setups)):
            raise InputError(
                f"--reference {','.join(names)} has {len(names)} names. "
                f"Give one, or one for each of the {len(setups)} set-ups."
            )
    own = [[names[n % len(names)] for names in stated] for n in range(len(setups))]
    for setup, names in zip(setups, own, strict=True):
        for name in names:
            if name not in setup.channels or names.count(name) > 1:
                raise InputError(
                    f"{setup.name} needs the reference {name!r} once among its channels, which "
                    f"are {', '.join(map(repr, setup.channels))}."
                )
    return own


def _merged_names(
    setups: Sequence[ModalTable], references: list[list[str]], *, may_clash: bool
) -> list[list[str]]:
    """If names are used again for other places, each gets its set-up's in front."""
    roving = (
        c for s, own in zip(setups, references, strict=True) for c in s.channels if c not in own
    )
    counts = Counter([*references[0], *roving])
    clash = may_clash and max(counts.values()) > 1

    def full(setup: ModalTable, channel: str) -> str:
        return f"{setup.name}/{channel}" if clash else channel

    return [
        [
            full(setups[0], references[0][own.index(c)]) if c in own else full(setup, c)
            for c in setup.channels
        ]
        for setup, own in zip(setups, references, strict=True)
    ]
