"""Reports a Python with a `._pth` file that a batch file starts under `fatwood run`. No variable gets the hook there."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from fatwood.commands.activate import PTH_NAME
from fatwood.hook.isolated.commands import LAUNCHER, find_program, is_python
from fatwood.hook.isolated.path_file import find_path_file
from fatwood.util import console

_POLL_SECONDS = 1  # Importing torch takes longer than this.


def report_unreached_pythons() -> None:
    """Watch this process's descendants from now on, and name the first such Python."""
    threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    python = None
    while python is None:
        time.sleep(_POLL_SECONDS)
        python = next(_unreached_pythons(), None)
    console.say(
        f"{python} runs without fatwood, since it has a ._pth file and a script started it. "
        f'Run `fatwood enable --python "{python}"` once, or put `fatwood run` right before that Python.'
    )


def _unreached_pythons() -> Iterator[str]:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError, IndexError):  # The process may have ended.
            words, parent_words = process.cmdline(), psutil.Process(process.ppid()).cmdline()
            # A Python under a Python was either given the launcher, or is one of fatwood's own.
            if not is_python(words[0]) or LAUNCHER in words or is_python(parent_words[0]):
                continue
            python = find_program(words[0], None, process.cwd())
            path_file = python and find_path_file(python)
            if python and path_file and not _is_enabled(os.path.dirname(path_file)):
                yield os.path.normpath(python)


def _is_enabled(home: str) -> bool:
    return os.path.exists(os.path.join(home, "Lib", "site-packages", PTH_NAME))
