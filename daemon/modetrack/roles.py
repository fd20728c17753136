"""Lay out a stream by the roles of its channels."""

from collections.abc import Sequence

from modetrack.settings import StreamSettings
from modetrack.stage import Layout
from modetrack_sources.roles import Roles, choose_roles, speeds_among


def assign_roles(
    rate_hz: float,
    channels: Sequence[str],
    units: Sequence[str] | None,
    settings: StreamSettings,
    remembered: Layout | None = None,
) -> Layout:
    """Settings come first, then the roles that a model `remembered`, then the channels' names."""
    asked = Roles(settings.channels, settings.force, settings.context)
    of_model = Roles(remembered.responses, remembered.forces) if remembered else None
    stated = tuple((name, unit) for name, unit in zip(channels, units or (), strict=False) if unit)
    roles = choose_roles(channels, units, asked, of_model, settings.rpm)
    speeds = (name for name in speeds_among(channels, units, settings.rpm) if name in roles.context)
    return Layout(rate_hz, *roles, stated, next(speeds, None))
