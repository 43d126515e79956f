"""Tries the rest of a program in a child process, so that this process can go on in another way if the child fails."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import warnings
from typing import Any, Callable, Iterator, NoReturn

from ..command_line import command_line

_IN_TRIAL = "FATWOOD_IN_TRIAL"
_FAILED = 1


class Trial:
    """One attempt at the program. Create it before the program runs, so that it can record how to start it again."""

    def __init__(self) -> None:
        self._is_child = os.environ.pop(_IN_TRIAL, None) is not None
        self._process = os.getpid()
        self._folder = os.getcwd()
        self._environment = dict(os.environ)
        self.before_exit: list[Callable[[], None]] = []  # The parent runs these in place of `atexit`.

    def begin(self) -> bool:
        """Start the child, and return True in it. In the parent, exit if the child succeeds, and return False if not.

        A forked child continues from this very point. Windows has no fork, and a fork loses the other threads, so in
        those cases the child starts the program from its beginning.
        """
        if self._is_child:
            return True
        _flush()
        with _default_sigchld() as can_wait:
            if hasattr(os, "fork") and threading.active_count() == 1:
                with warnings.catch_warnings():  # Python warns about BLAS's idle threads, which are harmless.
                    warnings.simplefilter("ignore", DeprecationWarning)
                    child = os.fork()
                if child == 0:
                    return True
                succeeded = _wait_for(child)
            else:
                succeeded = can_wait and os.getpid() == self._process and self._run_again()
        if succeeded:
            for callback in self.before_exit:
                callback()
            os._exit(0)
        return False

    def abandon(self) -> NoReturn:
        """End the child at once, out of reach of the program's own `except`."""
        _flush()
        os._exit(_FAILED)

    def _run_again(self) -> bool:
        command = [sys.executable, *command_line()[1:]]
        return subprocess.call(command, cwd=self._folder, env={**self._environment, _IN_TRIAL: "1"}) == 0


@contextlib.contextmanager
def _default_sigchld() -> Iterator[bool]:
    """Restore SIGCHLD's default, without which exit statuses are lost. Yield whether this thread now gets them."""
    if sys.platform == "win32" or signal.getsignal(signal.SIGCHLD) in (signal.SIG_DFL, None):
        yield True
    elif threading.current_thread() is not threading.main_thread():  # Only the main thread may set a handler.
        yield False
    else:
        handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        try:
            yield True
        finally:
            signal.signal(signal.SIGCHLD, handler)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _wait_for(child: int) -> bool:
    """Return whether the child succeeded. A signal that ends the build ends both processes."""
    received: list[int] = []

    def forward(number: int, _: Any) -> None:
        received.append(number)
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)

    fatal_signals = [
        item for item in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(item) != signal.SIG_IGN
    ]
    handlers = {number: signal.signal(number, forward) for number in fatal_signals}
    status = os.waitpid(child, 0)[1]
    if received:
        signal.signal(received[0], signal.SIG_DFL)
        os.kill(os.getpid(), received[0])
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return status == 0
