"""Decide which channels are responses, forces and context."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from modetrack_sources.errors import InputError


def _word(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({'|'.join(words)})(?![a-z])", re.IGNORECASE)


FORCE_NAME = _word("force")
CONTEXT_NAME = _word("temp", "temperature", "temperatur", "humidity")
CONTEXT_UNIT = _word(r"(deg(rees?)?\.?[ _]?|[°º] ?)[cf]", "celsius", "fahrenheit", "℃", r"% ?rh")
SPEED_NAME = _word("rpm", "r/min", "rev/min")  # in a name or a unit
DRIVE_NAME = _word("voltage")  # beside a force, this is the shaker's generator
_UNIT_IN_NAME = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


class Roles(NamedTuple):
    responses: tuple[str, ...] = ()
    forces: tuple[str, ...] = ()
    context: tuple[str, ...] = ()


def choose_roles(
    channels: Sequence[str],
    units: Sequence[str] | None,
    asked: Roles,
    remembered: Roles | None = None,
    rpm: str | None = None,
) -> Roles:
    """What was `asked` comes first, then what a model `remembered`, then names and units.

    Shaft speeds are context: the channel `rpm`, and any other that is named like one.
    """
    if len(set(channels)) < len(channels):
        raise InputError(f"The channels {list(channels)} repeat a name. Give each its own.")
    responses, forces, context = (_found(names, channels, "the settings") for names in asked)
    if remembered:
        responses = responses or _found(remembered.responses, channels, "the model")
        forces = forces or _found(remembered.forces, channels, "the model")
    named = Counter(chain(responses, forces, context))
    if twice := next((name for name, count in named.items() if count > 1), None):
        raise InputError(f"The channel {twice!r} is named twice. Give it one role.")

    free = [name for name in channels if name not in named]
    speeds = speeds_among(channels, units, rpm)
    if rpm and speeds[0] in (*responses, *forces):
        raise InputError(f"The channel {rpm!r} is named twice. Give it one role.")
    speeds = tuple(name for name in speeds if name in free)
    free = [name for name in free if name not in speeds]
    if not context:
        unit_of = dict(zip(channels, units or (), strict=False))
        by_name = set(filter(CONTEXT_NAME.search, free))
        by_unit = {name for name in free if CONTEXT_UNIT.search(f"{name} {unit_of.get(name, '')}")}
        only_those = not responses and len(by_name | by_unit) == len(free)
        chosen = by_name if only_those else by_name | by_unit
        context = tuple(name for name in free if name in chosen)
        free = [name for name in free if name not in chosen]
    if not forces and not remembered:
        forces = tuple(filter(FORCE_NAME.search, free))
        if not responses and len(forces) == len(free):
            forces = ()  # load cells alone: they are the response
    if not responses:
        free = [name for name in free if name not in forces]
        measured = [name for name in free if not (forces and DRIVE_NAME.search(name))]
        responses = tuple(measured or free)
    if not responses:
        raise InputError("No channel is left as a response. Name one with --channels.")
    return Roles(responses, forces, context + speeds)


def speeds_among(
    channels: Sequence[str], units: Sequence[str] | None, asked: str | None
) -> tuple[str, ...]:
    """The channels that hold a shaft's speed, beginning with the one that was `asked` for."""
    unit_of = dict(zip(channels, units or (), strict=False))
    named = (name for name in channels if SPEED_NAME.search(f"{name} {unit_of.get(name, '')}"))
    return tuple(dict.fromkeys(chain(_found([asked] if asked else [], channels, "--rpm"), named)))


def without_unit(channel: str) -> str:
    return _UNIT_IN_NAME.sub("", channel)


def _found(names: Sequence[str], channels: Sequence[str], asker: str) -> tuple[str, ...]:
    """`ACC01_z` finds `ACC01_z [g]`, unless it could mean another channel too."""
    meanings = defaultdict(list)
    for channel in channels if names else ():
        meanings[without_unit(channel)].append(channel)
    meanings.update((channel, [channel]) for channel in channels)
    for name in names:
        if len(meanings[name]) != 1:
            raise InputError(
                f"There is no channel {name!r}, which {asker} asked for. "
                f"The channels are {', '.join(map(repr, channels))}."
                + (" On the command line, repeat the flag for each." if "," in name else "")
            )
    return tuple(meanings[name][0] for name in names)
