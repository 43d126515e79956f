"""Runs a child process that answers requests, one line of JSON each."""

from __future__ import annotations

import contextlib
import json
import select
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Server:
    """A server starts its child process at the first request, and again after the child has died."""

    def __init__(self, script: str, environment: Mapping[str, str], timeout: float) -> None:
        """`script` is the name of a file in the folder `children`."""
        self._command = [sys.executable, str(Path(__file__).with_name("children") / script)]
        self._environment = environment
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, **request: Any) -> dict[str, Any]:
        """Send a request and return the answer. If the process ends or hangs, the answer has only the key `error`."""
        pipe = subprocess.PIPE
        process = self._process or subprocess.Popen(self._command, stdin=pipe, stdout=pipe, env=self._environment)
        self._process = process
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        if not select.select([process.stdout], [], [], self._timeout)[0]:
            self.stop()
            return {"error": f"there was no answer in {self._timeout:.0f} s"}
        if line := process.stdout.readline():
            answer: dict[str, Any] = json.loads(line)
            return answer
        status = process.wait()
        self.stop()
        return {"error": f"the process ended with status {status}"}

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with contextlib.suppress(BrokenPipeError):
                process.communicate()
