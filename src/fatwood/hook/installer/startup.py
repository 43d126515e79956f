"""Tells whether this Python runs a project's build, and lets the hook act on a module as soon as it is imported.

This runs at every start of Python, so it imports next to nothing until it has found a build.
"""

from __future__ import annotations

import os
import sys

LEFT_ALONE = '{"off": true}'  # the value of FATWOOD_INSTALLER for a program that fatwood runs for itself


def begin(engine: str) -> None:
    """Runs once `site` has made the module path, and before the program."""
    under_installer = os.environ.get("FATWOOD_INSTALLER")
    if "FATWOOD_BUILD_TOOLS" in os.environ:
        from .tools import inherit_tools

        inherit_tools()
    if under_installer == LEFT_ALONE:
        return
    call = None
    if _may_be_build():
        from .detect import build_call

        call = build_call()
    if call:
        from .build import begin_build

        begin_build(engine, call)
    elif under_installer:  # a build's child, such as the Python that CMake asks where torch is
        from .lending import lend_torch

        lend_torch(engine)


def _may_be_build() -> bool:
    """A cheap test, which spares most programs the real one."""
    arguments = getattr(sys, "argv", None) or [""]  # an embedded Python may have none
    if arguments[0] == "-c":
        return any(map(os.path.exists, ("setup.py", "setup.cfg", "pyproject.toml")))
    return os.path.basename(arguments[0]) == "setup.py" or (len(arguments) == 3 and "build_" in arguments[1])
