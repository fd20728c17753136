"""How a command ends."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from modetrack_sources.errors import InputError

INTERRUPTED = 130


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Bad input exits with 2, and a fault of the system with 1, each with a plain message."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # spares the exit a collection over every library
