"""Finds pip and uv for an environment."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from fatwood.hook.isolated.path_file import find_path_file

if TYPE_CHECKING:
    from fatwood.commands.install.environment import Environment

SHIM_FOLDER = "uv-shim"

# These variables reach a uv that is started by its path, and not by the shim. Its cache can't tell torches apart.
UV_VARIABLES = {"UV_NO_CACHE": "1"}


def pip_command(environment: Environment) -> list[str] | None:
    """Return a command that runs pip: the environment's own, else the one that `ensurepip` carries, else fatwood's."""
    if environment.has_pip:
        return [environment.python, "-m", "pip"]
    if environment.bundled_pip:
        return [environment.python, os.path.join(environment.bundled_pip, "pip")]
    own = importlib.util.find_spec("pip")
    if own is None or own.origin is None:
        return None
    if find_path_file(environment.python):  # `pip --python` would start this same script, but out of the hook's reach.
        return [environment.python, os.path.join(os.path.dirname(own.origin), "__pip-runner__.py")]
    return [sys.executable, "-m", "pip", "--python", environment.python]


def on_path(name: str) -> str | None:
    """Return the real program on PATH, skipping fatwood's shim for it."""
    folders = [folder for folder in os.get_exec_path() if Path(folder).parent.name != SHIM_FOLDER]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return found and os.path.abspath(found)


def find_uv(environment: Environment) -> str | None:
    beside = (shutil.which("uv", path=os.path.dirname(python)) for python in (environment.python, sys.executable))
    return on_path("uv") or next(filter(None, beside), None)
