"""Starts the target Python on `hook/probe.py` and reads its replies. This is how fatwood asks a Python for facts."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Mapping
from typing import Any, Literal

from fatwood.hook import probe
from fatwood.util.errors import UsageError
from fatwood.util.python_commands import script_command

Question = Literal["target", "environment", "module"]
Reply = dict[str, Any]


class ProbeCrashed(Exception):
    """The probe gave no reply. The message is its error, its last line of output, or its exit status."""


class ProbeProcess:
    """A Python that is answering one question. It starts at once, so that the caller can do other work meanwhile."""

    def __init__(
        self, executable: str, question: Question, *arguments: str, variables: Mapping[str, str] = os.environ
    ) -> None:
        self._executable = executable
        try:
            self._process = subprocess.Popen(
                [*script_command(executable, probe.__file__), question, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=variables,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise UsageError(f"{executable} does not start: {error.strerror}.") from None

    def __enter__(self) -> ProbeProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def first_reply(self) -> Reply:
        """Return the first reply, or raise UsageError if the program is not a Python that can give one."""
        try:
            reply = self._read()
        except ProbeCrashed as crash:
            raise UsageError(f"{self._executable} is not Python 3.7 or later ({crash}).") from None
        if "error" in reply:
            raise UsageError(f"{self._executable} could not answer fatwood's probe ({reply['error']}).")
        return reply

    def next_reply(self) -> Reply:
        """Return a later reply, or raise ProbeCrashed."""
        reply = self._read()
        if "error" in reply:
            raise ProbeCrashed(reply["error"])
        return reply

    def send(self, **fields: object) -> None:
        with contextlib.suppress(OSError):  # If the process has ended, the next read says why.
            print(json.dumps(fields), file=self._process.stdin, flush=True)

    def _read(self) -> Reply:
        last_line = ""
        for line in self._process.stdout or ():
            if line.startswith(probe.MARK):
                return dict(json.loads(line.removeprefix(probe.MARK)))
            last_line = line.strip() or last_line
        status = self._process.wait()
        raise ProbeCrashed(last_line or (f"signal {-status}" if status < 0 else f"exit status {status}"))


def ask(executable: str, question: Question, *arguments: str, variables: Mapping[str, str] = os.environ) -> Reply:
    """Start a Python, and return its reply to a question that has only one."""
    with ProbeProcess(executable, question, *arguments, variables=variables) as process:
        return process.first_reply()
