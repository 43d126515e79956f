"""Hands this process over to another program."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence


def exec_command(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Replace this process with the command, so that signals, the terminal and the exit status are its own.

    Windows has no exec, so there the command runs as a child, and its status is returned.
    """
    sys.stdout.flush()
    if os.name != "nt":
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(command[0], list(command), environment)
    signal.signal(signal.SIGINT, lambda *_: None)  # The console sends Ctrl-C to the command as well.
    program = shutil.which(command[0], path=environment.get("PATH")) or command[0]
    return subprocess.call([program, *command[1:]], env=environment)
