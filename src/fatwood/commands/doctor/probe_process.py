"""The doctor's end of the conversation with `patient.py`."""

from __future__ import annotations

import contextlib
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fatwood.commands.doctor import probe_script
from fatwood.model.target import python_from_json, target_from_json
from fatwood.toolchain.discover.python import PythonProbe
from fatwood.util.errors import UsageError
from fatwood.util.python_commands import script_command


class ProbeProcess:
    """Starts the Python at once, so that the caller can work while it imports torch."""

    def __init__(self, executable: str) -> None:
        self._executable = executable
        self._last_words = ""
        try:
            self._process = subprocess.Popen(
                script_command(executable, probe_script.__file__),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise UsageError(f"{executable} does not start: {error.strerror}.") from None

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def describe(self) -> PythonProbe:
        first = self._hear()
        if first is None:
            raise UsageError(f"{self._executable} is no Python 3.7 or later ({self._death()}).")
        python, facts = python_from_json(first["python"]), self._hear()
        if facts is None:
            return PythonProbe(python, None, f"Python crashes while importing it ({self._death()})")
        if "problem" in facts:
            return PythonProbe(python, None, facts["problem"])
        target = target_from_json(facts)
        return PythonProbe(target.python, target)

    def load(self, library: Path, functions: Sequence[str], dll_folders: Sequence[str]) -> str | None:
        """Loads it and calls the functions. Returns what went wrong, if anything did."""
        order = {"library": str(library), "functions": functions, "dll_folders": dll_folders}
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(order), file=self._process.stdin, flush=True)
        answer = self._hear()
        return answer["problem"] if answer else f"Python crashed ({self._death()})"

    def _hear(self) -> dict[str, Any] | None:
        self._last_words = ""
        for line in self._process.stdout or ():
            if line.startswith(probe_script.MARK):
                return dict(json.loads(line.removeprefix(probe_script.MARK)))
            self._last_words = line.strip() or self._last_words
        return None

    def _death(self) -> str:
        status = self._process.wait()
        return self._last_words or (f"signal {-status}" if status < 0 else f"exit status {status}")
