"""Tells whether this Python runs a project's build, and lets the hook act on a module as soon as it is imported.

This runs at every start of Python, so it imports next to nothing until it has found a build.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable

LEFT_ALONE = '{"off": true}'  # the value of FATWOOD_INSTALLER for a program that fatwood runs for itself


def begin(engine: str) -> None:
    """Runs once `site` has made the module path, and before the program."""
    under_installer = os.environ.get("FATWOOD_INSTALLER")
    if "FATWOOD_BUILD_TOOLS" in os.environ:
        from .installer_tools import inherit_tools

        inherit_tools()
    if under_installer == LEFT_ALONE:
        return
    call = None
    if _may_be_build():
        from .installer_detect import build_call

        call = build_call()
    if call:
        from .installer_build import begin_build

        begin_build(engine, call)
    elif under_installer:  # a build's child, such as the Python that CMake asks where torch is
        from .installer_lending import lend_torch

        lend_torch(engine)


def _may_be_build() -> bool:
    """A cheap test, which spares most programs the real one."""
    arguments = getattr(sys, "argv", None) or [""]  # an embedded Python may have none
    if arguments[0] == "-c":
        return any(map(os.path.exists, ("setup.py", "setup.cfg", "pyproject.toml")))
    return os.path.basename(arguments[0]) == "setup.py" or (len(arguments) == 3 and "build_" in arguments[1])


def after_import(name: str, act: Callable[[Any], object]) -> None:
    if name in sys.modules:
        act(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, act))


class _AfterImport:
    """The finder of one module, and its loader until it runs: the module itself sees only its real loader."""

    def __init__(self, name: str, act: Callable[[Any], object]) -> None:
        self._name = name
        self._act = act
        self._loader: Any = None
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            self._loader, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[union-attr]
        if hasattr(self._loader, "exec_module"):
            self._loader.exec_module(module)
        else:  # a zip file's, before Python 3.10
            self._loader.load_module(self._name)
        self._act(sys.modules[self._name])
