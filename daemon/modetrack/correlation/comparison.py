"""What changed between two modal tables of one structure."""

import math
from dataclasses import dataclass

from modetrack.correlation.pairing import pair, unlike_shapes
from modetrack.correlation.shapes import ModalTable, mac_matrix
from modetrack.results import TableMode
from modetrack_sources.errors import InputError


@dataclass(frozen=True)
class Pair:
    """A mode with no partner has only one side."""

    before: TableMode | None
    after: TableMode | None
    mac: float = math.nan
    change_ratio: float = math.nan
    change_std: float = math.nan

    @property
    def either(self) -> TableMode:
        mode = self.before or self.after
        assert mode
        return mode


class Comparison:
    def __init__(self, before: ModalTable, after: ModalTable) -> None:
        self.before, self.after = before, after
        if not (before.modes or after.modes):
            raise InputError(
                f"Neither {before.name} nor {after.name} has a mode. Their reports say why."
            )
        ours, theirs = set(before.channels), set(after.channels)
        self.channels = [channel for channel in before.channels if channel in theirs]
        self.unshared = sorted(ours ^ theirs) if ours and theirs else []
        if ours and theirs and not self.channels:
            raise InputError(
                f"{before.name} and {after.name} share no channel: one has "
                f"{before.channels[0]!r}, the other {after.channels[0]!r}. "
                "Compare results of the same sensors, under the same names."
            )
        self.channels = self.channels or [*before.channels, *after.channels]
        shapes = before.shapes(self.channels), after.shapes(self.channels)
        self.mac = mac_matrix(*shapes)
        partners = pair(before.modes, after.modes, *shapes)
        self.unlike = unlike_shapes(before.modes, after.modes, self.mac, partners)
        pairs = [
            _changed(before.modes[a], after.modes[b], float(self.mac[a, b]))
            for a, b in partners.items()
        ]
        pairs += [Pair(m, None) for a, m in enumerate(before.modes) if a not in partners]
        pairs += [Pair(None, m) for b, m in enumerate(after.modes) if b not in partners.values()]
        self.pairs = sorted(pairs, key=lambda each: each.either.frequency_hz)


def _changed(before: TableMode, after: TableMode, mac: float) -> Pair:
    ratio = after.frequency_hz / before.frequency_hz
    relative = (mode.frequency_std_hz / mode.frequency_hz for mode in (before, after))
    return Pair(before, after, mac, ratio - 1, ratio * math.hypot(*relative))
