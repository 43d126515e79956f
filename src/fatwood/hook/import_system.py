"""Helps the hook's finders: runs a callback after an import, and tells the hook's own stack frames from the program's."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any, Callable

_HOOK_PACKAGE = __name__.rsplit(".", 1)[0]  # This is `fatwood.hook` or `_fatwood_hook`.


def is_hook_frame(frame: FrameType) -> bool:
    """Return whether the frame runs code from any folder of the hook."""
    return str(frame.f_globals.get("__name__")).startswith(_HOOK_PACKAGE + ".")


def after_import(name: str, callback: Callable[[Any], object]) -> None:
    """Call `callback` with the module as soon as it is imported, or now if it already is."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, callback))


class _AfterImport:
    """Finds one module and wraps its loader. The real loader is put back before the module runs."""

    def __init__(self, name: str, callback: Callable[[Any], object]) -> None:
        self._name = name
        self._callback = callback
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
        else:  # The loader of a zip file has no exec_module before Python 3.10.
            self._loader.load_module(self._name)
        self._callback(sys.modules[self._name])
