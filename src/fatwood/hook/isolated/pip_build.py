"""Gives a Python with a `._pth` file the requirements of pip's isolated build, which pip passes through PYTHONPATH."""

from __future__ import annotations

import importlib.machinery
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SITE_VARIABLE = "FATWOOD_PIP_SITE"  # It names the folder that pip put on PYTHONPATH for its latest build.


def enter_build_environment() -> None:
    """Run pip's sitecustomize, if this process is part of an isolated build."""
    folder = os.environ.get(SITE_VARIABLE)
    if not folder or folder not in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        return
    script = os.path.join(folder, "sitecustomize.py")
    if not os.path.isfile(script):
        return
    before = list(sys.path)
    with open(script, "rb") as file:
        exec(compile(file.read(), script, "exec"), {"__name__": "sitecustomize", "__file__": script})
    sys.meta_path.append(_EnvironmentFinder([entry for entry in before if entry not in sys.path]))


class _EnvironmentFinder:
    """Finds in the environment a module that the build lacks.

    Without fatwood, this Python's builds see the whole environment, so some get by with undeclared requirements.
    """

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.PathFinder.find_spec(name, self._folders) if path is None else None
