import os
import subprocess
import sys
import tempfile

# The matrices are small, and each worker and daemon would start a thread for every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# `send` remembers the dates that it gave to files. Keep those out of the user's home.
_STATE = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = _STATE.name

WARM_UPS = (
    "from modetrack import tracking; tracking.warm_up()",
    "from modetrack import pbp; pbp.warm_up()\n"
    "from modetrack_sources import simulated as s; s.ModalStructure(); s.ThreeMassChain()",
)


def pytest_sessionstart(session):
    """Fill numba's cache before parallel workers start, or each would compile the same loops."""
    if session.config.pluginmanager.has_plugin("dsession"):
        for process in [subprocess.Popen([sys.executable, "-c", code]) for code in WARM_UPS]:
            process.wait()
