"""Loads a built library into this process, also where an earlier build of the same name is loaded already."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

from ..client import BuildError, Engine
from ..import_errors import explanation
from .statics import own_statics
from .windows import with_its_dlls

_RESTART = "which can be done only once in a process: restart Python to use the new build."


class Loader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loaded: dict[tuple[str, str, bool], Any] = {}  # by name, digest and kind
        self._files: dict[str, list[str]] = {}  # by name: the path by which each build was loaded
        self._registered: dict[str, dict[str, str]] = {}  # by name: the digest that holds each operator namespace

    def load(self, name: str, result: dict[str, Any], as_module: bool, link_flags: list[str]) -> Any:
        """The module, or for an operator library its path."""
        key = (name, result["digest"], as_module)
        if key not in self._loaded:
            self._refuse_second_registration(name, result)
            try:
                files = self._files.setdefault(name, [])
                with own_statics(os.path.realpath(result["load"]), files) as path:
                    chosen = {**result, "load": path}
                    loaded: Any = with_its_dlls(
                        lambda: self._import(name, chosen) if as_module else _load_operators(chosen),
                        path,
                        link_flags,
                        self._engine,
                    )
                shown = _lasting_path(result, path, is_first=not files)
                files.append(path)
            except (ImportError, OSError) as error:
                raise self._explained(name, error, result["load"]) from None
            if as_module:
                loaded.__file__ = shown
            self._loaded[key] = loaded if as_module else shown
            self._registered.setdefault(name, {}).update(dict.fromkeys(result["registers"], result["digest"]))
        if as_module and _may_stand_for(name, result["output"]):
            sys.modules[name] = self._loaded[key]
        return self._loaded[key]

    def _refuse_second_registration(self, name: str, result: dict[str, Any]) -> None:
        """torch would throw from the library's initializer, which aborts the process."""
        holders = self._registered.get(name, {})
        for registered in result["registers"]:
            if holders.get(registered, result["digest"]) != result["digest"]:
                raise BuildError(
                    f"'{name}' has been rebuilt, but it registers the operators of {registered}, {_RESTART}"
                )

    def _import(self, name: str, result: dict[str, Any]) -> Any:
        # pybind11 and Python both remember a module by its full name, and would return the earlier one.
        taken = name in sys.modules or any(key[0] == name for key in self._loaded)
        full_name = f"_{result['digest'][:12]}.{name}" if taken else name
        loader = importlib.machinery.ExtensionFileLoader(full_name, result["load"])
        module = importlib.util.module_from_spec(
            importlib.machinery.ModuleSpec(full_name, loader, origin=result["load"])
        )
        loader.exec_module(module)
        module.__fatwood__ = True  # type: ignore[attr-defined]
        if taken:
            sys.modules[full_name] = module  # pickle looks for its classes there
        return module

    def _explained(self, name: str, error: Exception, path: str) -> Exception:
        if "already registered" in str(error) and name in self._registered:
            return BuildError(f"'{name}' has been rebuilt, but it binds a C++ class ({error}), {_RESTART}")
        text = f"{error}\n{explanation(self._engine, error, path)}".rstrip()
        explained = ImportError(text, name=name, path=path) if isinstance(error, ImportError) else OSError(text)
        vars(explained)["fatwood_explained"] = True
        return explained


def _load_operators(result: dict[str, Any]) -> None:
    sys.modules["torch"].ops.load_library(result["load"])


def _lasting_path(result: dict[str, Any], loaded: str, is_first: bool) -> str:
    """Return a path by which ctypes gets this very build, whatever is built under its name later.

    The loader remembers each name by which it has found a library. So the plain name serves for one build in a process.
    """
    if sys.platform == "win32":
        return str(result["output" if is_first else "load"])
    with contextlib.suppress(OSError):
        if len({ctypes.CDLL(path, os.RTLD_NOLOAD)._handle for path in (loaded, result["output"])}) == 1:
            return str(result["output"])
    return str(result["load"])


def _may_stand_for(name: str, output: str) -> bool:
    """`from NAME import f` works after `load`, as it did in older torch, but never at the cost of another module."""
    if name in sys.modules:
        return hasattr(sys.modules[name], "__fatwood__")
    spec = None if "." in name else importlib.util.find_spec(name)
    if spec is None:
        return True
    if spec.has_location or not spec.submodule_search_locations:
        return os.path.realpath(spec.origin or "") == os.path.realpath(output)
    # Any folder passes for a namespace package, also one that holds only the extension's sources or its build.
    files = (file for folder in spec.submodule_search_locations for _, _, files in os.walk(folder) for file in files)
    return not any(file.endswith((".py", *importlib.machinery.EXTENSION_SUFFIXES[:1])) for file in files)
