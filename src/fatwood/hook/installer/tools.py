"""Puts build tools, which the engine keeps in folders of its own, within reach of this build and its children."""

from __future__ import annotations

import importlib
import json
import os
import site
import sys
from typing import Any

_VARIABLE = "FATWOOD_BUILD_TOOLS"  # JSON: [folder, whether it goes ahead of the environment's packages], ...


def _tools() -> list[Any]:
    tools: list[Any] = json.loads(os.environ.get(_VARIABLE) or "[]")
    return tools


def inherit_tools() -> None:
    for folder, ahead in _tools():
        _reach(folder, ahead)


def add_tools(folders: list[str], ahead: bool) -> None:
    """What a project declares goes ahead, since it may need another version. What it only imports goes behind."""
    for folder in folders:
        os.environ[_VARIABLE] = json.dumps([*_tools(), [folder, ahead]])
        scripts = [path for path in (os.path.join(folder, name) for name in ("bin", "Scripts")) if os.path.isdir(path)]
        search = os.environ.get("PATH", os.defpath)
        os.environ["PATH"] = os.pathsep.join([*scripts, search] if ahead else [search, *scripts])
        _reach(folder, ahead)


def drop_tools() -> None:
    """For a pip that a build starts: it would take the tools for installed packages."""
    folders = [folder for folder, _ in _tools()]
    sys.path[:] = [entry for entry in sys.path if entry not in folders]
    os.environ.pop(_VARIABLE, None)


def _reach(folder: str, ahead: bool) -> None:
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
    if hasattr(sys.modules.get("pkg_resources"), "working_set"):  # where older setuptools looks for its plugins
        sys.modules["pkg_resources"].working_set.add_entry(folder)


def _holds_packages(entry: str) -> bool:
    return entry.endswith("-packages") or any(entry == folder for folder, _ in _tools())
