"""Live natural frequencies and response checks for vibrating structures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from modetrack.garbage import seldom_collected

if TYPE_CHECKING:
    from modetrack.analysis import analyse
    from modetrack.pipeline import Pipeline
    from modetrack_sources import Block, InputError, Publisher

__all__ = ["Block", "InputError", "Pipeline", "Publisher", "analyse"]
_HOMES = {"Pipeline": "modetrack.pipeline", "analyse": "modetrack.analysis"}


def __getattr__(name: str) -> Any:
    # Loaded on use, so that `modetrack --help` and senders do not wait for the numerical stack.
    if name not in __all__:
        raise AttributeError(name)
    with seldom_collected():
        return getattr(import_module(_HOMES.get(name, "modetrack_sources")), name)
