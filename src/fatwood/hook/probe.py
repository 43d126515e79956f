"""The script that fatwood runs in the target Python to ask it for facts. `ProbeProcess` is the other end.

The first argument names a question, and the others go with it. Each reply is a line of JSON that starts with `MARK`.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from types import ModuleType
from typing import Callable

MARK = "fatwood-probe "  # This sets the replies apart from whatever torch or a sitecustomize prints.
_PACKAGE = "_fatwood_probe"  # The target Python may have no fatwood or another one, so this folder is loaded by path.


def _reply(**fields: object) -> None:
    print("\n" + MARK + json.dumps(fields), flush=True)


def _describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _import_from_hook(name: str) -> ModuleType:
    package = sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    return importlib.import_module(f"{_PACKAGE}.{name}")


def _target() -> None:
    """Describe Python, then torch and the GPUs, and then load each library that a line of the input names.

    One process does all of this, since `import torch` takes most of the doctor's time.
    """
    facts = _import_from_hook("facts")
    _reply(python=facts.python_facts())  # This comes first, since a broken torch may crash the process.
    try:
        _reply(**facts.target_facts())
    except Exception as error:  # A broken torch may raise anything.
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        _reply(problem=None if is_missing else _describe_error(error))
        return
    for line in sys.stdin:
        _reply(problem=_load_and_call(**json.loads(line)))


def _load_and_call(library: str, functions: list[str], dll_folders: list[str]) -> str | None:
    """Return the loader's error, or the first message that one of the library's functions returns."""
    import ctypes

    try:
        if hasattr(os, "add_dll_directory"):
            for folder in dll_folders:
                os.add_dll_directory(folder)
        loaded = ctypes.CDLL(library)
    except OSError as error:
        return f"ImportError: {error}"
    for name in functions:
        function = getattr(loaded, name)
        function.restype = ctypes.c_char_p
        message: bytes | None = function()
        if message:
            return message.decode()
    return None


def _environment() -> None:
    """Describe the environment for an installer, without importing torch."""
    _reply(**_import_from_hook("installer.facts").environment_facts())


def _module(name: str) -> None:
    """Say where a top-level module is. This asks every finder, those of editable installs too, and imports nothing."""
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, "")  # The user's own `python -c "import name"` looks in the current folder.
    spec = importlib.util.find_spec(name)
    _reply(
        origin=spec.origin if spec else None,
        package_folders=list(spec.submodule_search_locations or ()) if spec else [],
        search_path=sys.path,
        suffixes=importlib.machinery.EXTENSION_SUFFIXES,
    )


_QUESTIONS: dict[str, Callable[..., None]] = {"target": _target, "environment": _environment, "module": _module}

if __name__ == "__main__":
    try:
        _QUESTIONS[sys.argv[1]](*sys.argv[2:])
    except Exception as error:
        _reply(error=_describe_error(error))
    os._exit(0)  # A normal exit takes a third of a second once torch is imported.
