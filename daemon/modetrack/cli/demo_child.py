"""The `modetrack` command, in a child that ends with the demo even if that is killed."""

import os
import signal
import sys
import threading

from modetrack.cli.main import main


def _stop_when_orphaned() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    main()
