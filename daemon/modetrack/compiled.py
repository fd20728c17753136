"""The one way in which per-sample loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from modetrack.loop_cache import LoopCache

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. Sums may be reordered, but NaN keeps its meaning."""
    jit = numba.njit(fastmath={"reassoc", "contract", "nsz", "arcp"}, error_model="numpy")
    loop: Any = jit(function)
    with suppress(RuntimeError):  # numba has found no folder that it may write to
        loop._cache = LoopCache(function)
    return cast(Function, loop)
