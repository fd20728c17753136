"""Machine code on disk, used only if it is whole and was made from the very source that runs.

numba's own cache checks only the file that defines a loop, though the code holds loops and
constants of other files too, and it trusts whatever it reads.
"""

import hashlib
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

ROOT = Path(__file__).parents[1]
OUR_IMPORTS = re.compile(rb"^ *(?:from|import) (modetrack[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)
TOOLS = f"{sys.version} {numba.__version__} {llvmlite.__version__} {np.__version__}"
SEAL_BYTES = hashlib.sha256().digest_size


class LoopCache(NullCache):
    """Stands in for a dispatcher's cache, in the folder that numba would choose."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._codec: Any = CompileResultCacheImpl(function)  # type: ignore[no-untyped-call]
        self._name = f"{function.__module__}.{function.__name__}"
        # Read now: by the time of the first call, an upgrade may have replaced the files.
        self._build = _build_of(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            content = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        seal, code = content[:SEAL_BYTES], content[SEAL_BYTES:]
        if seal != self._seal(code):
            return None
        return self._codec.rebuild(target_context, pickle.loads(code))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not self._codec.check_cachable(cres):
            return
        code: bytes = dumps(self._codec.reduce(cres))  # type: ignore[no-untyped-call]
        path = self._path(sig, cres.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
        with suppress(OSError):  # then the next start compiles again
            try:
                draft.write_bytes(self._seal(code) + code)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """The same for every build, so that a new one replaces the old."""
        variant = f"{signature} {codegen.magic_tuple()} {sys.implementation.cache_tag}"
        name = f"{self._name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.loop"
        return Path(self._codec.locator.get_cache_path(), name)

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._build + code).digest()


@cache
def _build_of(source: Path) -> bytes:
    """A digest of this file and of every file of ours that it imports, however indirectly."""
    reached = [source]
    for path in reached:
        reached += sorted(_read(path)[1] - set(reached))
    return hashlib.sha256(TOOLS.encode() + b"".join(_read(path)[0] for path in reached)).digest()


@cache
def _read(source: Path) -> tuple[bytes, set[Path]]:
    """A file's digest, and the files of ours that it imports."""
    text, imported = source.read_bytes(), set[Path]()
    for module, names in OUR_IMPORTS.findall(text):
        place = ROOT.joinpath(*module.decode().split("."))
        if place.is_dir():  # the names may be modules of this package
            imported.add(place / "__init__.py")
            imported |= {place / f"{name}.py" for name in re.findall(r"\w+", names.decode())}
        else:
            imported.add(place.with_suffix(".py"))
    return hashlib.sha256(text).digest(), set(filter(Path.is_file, imported))
