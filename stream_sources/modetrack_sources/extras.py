"""Libraries that only some users need."""

import sys
from importlib import import_module
from typing import Any

from modetrack_sources.errors import InputError

# Where a library is installed under another name than it is imported by.
_PACKAGES = {
    "distributed": "dask[distributed]",
    "paho": "paho-mqtt",
    "python_calamine": "python-calamine",
    "serial": "pyserial",
}


def import_extra(module: str, *, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        if not module.startswith(error.name or "?"):
            raise InputError(f"This needs {module}, which fails to load: {error}") from None
        raise InputError(f"This {missing(module, extra)}") from None


def missing(module: str, extra: str | None = None) -> str:
    """Names the library itself, which installs alike however modetrack was installed."""
    top = module.partition(".")[0]
    package = _PACKAGES.get(top, top)
    part = f", a part of the extra `{extra}`" if extra else ""
    return f'needs {package}{part}. Run: {sys.executable} -m pip install "{package}"'
