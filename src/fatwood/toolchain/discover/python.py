"""Finding the Python that the user means, and asking it about itself."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fatwood.model.target import Python, Target, python_from_json, target_from_json
from fatwood.util.errors import FatwoodError, UsageError
from fatwood.util.python_commands import script_command

_FACTS_SCRIPT = Path(__file__).parents[2] / "hook" / "facts.py"


@dataclass(frozen=True)
class PythonProbe:
    python: Python
    target: Target | None  # None where torch doesn't import
    torch_problem: str | None = None  # why an installed torch doesn't import

    def require_torch(self) -> Target:
        if self.target:
            return self.target
        executable = self.python.executable
        if self.torch_problem:
            raise FatwoodError(f"torch is installed for {executable} but does not import: {self.torch_problem}")
        raise FatwoodError(f"{executable} has no torch: install torch there, or name another Python with --python.")


def find_python(named: str | None) -> str:
    """`--python`, else the active venv or conda environment, else the one on PATH."""
    if named:
        found = _python_in(named) if os.path.isdir(named) else shutil.which(named)
        if not found:
            raise UsageError(f"--python names {named}, which is neither a Python nor an environment that has one.")
        return os.path.abspath(found)
    active = (_python_in(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name))
    found = next(filter(None, active), None) or shutil.which("python") or shutil.which("python3")
    if not found:
        raise UsageError("No environment is active and no python is on PATH: name one with --python.")
    return os.path.abspath(found)


def _python_in(environment: str) -> str | None:
    places = (
        os.path.join(environment, *place) for place in (["bin", "python"], ["Scripts", "python.exe"], ["python.exe"])
    )
    return next(filter(os.path.isfile, places), None)


def probe_python(executable: str) -> PythonProbe:
    """Costs one start of that Python and one `import torch`."""
    try:
        done = subprocess.run(
            script_command(executable, _FACTS_SCRIPT), capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise UsageError(f"{executable} does not start: {error.strerror}.") from None
    try:
        facts = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        last_words = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise FatwoodError(
            f"{executable} is no Python 3.7 or later, or it crashed while importing torch ({last_words})."
        ) from None
    if facts["torch"] is None:
        return PythonProbe(python_from_json(facts["python"]), None, facts["torch_problem"])
    target = target_from_json(facts)
    return PythonProbe(target.python, target)
