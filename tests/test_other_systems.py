"""The commands, in a Python that lacks what Windows lacks. It is no run on Windows itself."""

import os

from daemon_process import Daemon
from recordings import ringing, write_csv
from support import modetrack

WITHOUT_UNIX = """
import os, select, signal, sys
import filelock  # it has its own way on each system

for module in ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"):
    sys.modules[module] = None
del signal.SIGHUP, signal.SIGUSR1, signal.SIGALRM, os.O_DIRECTORY, select.PIPE_BUF
open(os.environ["HIDDEN_LOG"], "a").write(".")
"""


def test_no_command_needs_a_module_or_signal_that_only_unix_has(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_UNIX)
    hiding = {
        "PYTHONPATH": os.pathsep.join(
            [str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]
        ),
        "HIDDEN_LOG": str(tmp_path / "hidden"),
    }
    record = write_csv(tmp_path / "deck.csv", ringing(5))
    with Daemon(tmp_path, env=hiding) as daemon:
        commands = [
            ("send", record, "--to", daemon.listen, "--speed", 0),
            ("relearn", "deck", "--state", daemon.state),
            ("export", "--state", daemon.state, "--out", tmp_path / "exported"),
            ("replay", record, "--out", tmp_path / "replayed"),
            ("keys", tmp_path / "keys"),
            ("check", daemon.config),
            ("demo", "--duration", 0.2, "--http", "127.0.0.1:0"),
        ]
        for command in commands:
            done = modetrack(*command, env=os.environ | hiding)
            assert done.returncode == 0, done.stderr
        assert daemon.stop() == 0
    assert len((tmp_path / "hidden").read_text()) > len(commands)
