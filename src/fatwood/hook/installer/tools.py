"""Makes build tools, which the engine installs into temporary folders, available to this build and its children."""

from __future__ import annotations

import importlib
import json
import os
import site
import sys
from typing import NamedTuple

_VARIABLE = "FATWOOD_BUILD_TOOLS"  # It holds `_ToolFolder` records as JSON.


class _ToolFolder(NamedTuple):
    path: str
    ahead: bool  # The folder goes ahead of the environment's packages.


def _tools() -> list[_ToolFolder]:
    return [_ToolFolder(*fields) for fields in json.loads(os.environ.get(_VARIABLE) or "[]")]


def inherit_tools() -> None:
    """Add to the module path the tools that a parent process was given."""
    for folder, ahead in _tools():
        _add_to_module_path(folder, ahead)


def add_tools(folders: list[str], ahead: bool) -> None:
    """Add the folders to the module path and to PATH, for this process and its children.

    A declared requirement goes `ahead` of the environment's packages, since it may be another version of one. A module
    that the project only imports goes behind them.
    """
    for folder in folders:
        os.environ[_VARIABLE] = json.dumps([*_tools(), _ToolFolder(folder, ahead)])
        scripts = [path for path in (os.path.join(folder, name) for name in ("bin", "Scripts")) if os.path.isdir(path)]
        search = os.environ.get("PATH", os.defpath)
        os.environ["PATH"] = os.pathsep.join([*scripts, search] if ahead else [search, *scripts])
        _add_to_module_path(folder, ahead)


def drop_tools() -> None:
    """Hide the tools from a pip that a build starts, which would take them for installed packages."""
    folders = [folder for folder, _ in _tools()]
    sys.path[:] = [entry for entry in sys.path if entry not in folders]
    os.environ.pop(_VARIABLE, None)


def _add_to_module_path(folder: str, ahead: bool) -> None:
    if folder in sys.path:
        return
    if ahead:
        if os.path.isdir(os.path.join(folder, "_distutils_hack")) and "setuptools" not in sys.modules:
            # The environment's setuptools has put its own in place at start-up, and it knows only that version.
            sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__module__ != "_distutils_hack"]
            sys.modules.pop("_distutils_hack", None)
        packages = (index for index, entry in enumerate(sys.path) if _holds_packages(entry))
        sys.path.insert(next(packages, len(sys.path)), folder)
    site.addsitedir(folder)
    importlib.invalidate_caches()
    if hasattr(sys.modules.get("pkg_resources"), "working_set"):  # Older setuptools looks for plugins there.
        sys.modules["pkg_resources"].working_set.add_entry(folder)


def _holds_packages(entry: str) -> bool:
    return entry.endswith("-packages") or any(entry == folder for folder, _ in _tools())
