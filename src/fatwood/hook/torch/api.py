"""Checks, before anything is patched, that torch's builder has the private functions that fatwood calls or replaces."""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import Any, Mapping

_WRITER = "_write_ninja_file_to_build_library"

# This maps each function that fatwood replaces to the parameters that fatwood reads.
_REPLACED = {
    "_jit_compile": "name sources build_directory verbose with_cuda is_python_module is_standalone",
    "_write_ninja_file_and_compile_objects": "sources objects cflags post_cflags cuda_cflags cuda_post_cflags build_directory with_cuda",
    "_write_ninja_file": "cflags cuda_cflags ldflags library_target",
}
_CALLED = ("_prepare_ldflags", _WRITER)
_OTHERS = ("_is_cuda_file", "JIT_EXTENSION_VERSIONER", "TORCH_LIB_PATH")
# fatwood passes these values to the functions that it calls, besides the arguments of `_jit_compile`.
_OWN_VALUES = {"path", "with_sycl"}


def find_unsupported(names: Mapping[str, Any]) -> str | None:
    """Return the first name in the builder's globals that is missing or differs from what fatwood expects."""
    for name in (*_REPLACED, *_CALLED, *_OTHERS):
        if name not in names:
            return name
    for name, parameters in _REPLACED.items():
        if not set(parameters.split()) <= _parameters(names[name]):
            return name
    if not any(isinstance(value, type) and value.__name__ == "BuildExtension" for value in names.values()):
        return "BuildExtension"
    return find_uncallable(names)


def find_uncallable(names: Mapping[str, Any]) -> str | None:
    """Return the name of a function that fatwood can't call as torch would. A project may replace one at any time."""
    known = _parameters(names["_jit_compile"]) | _OWN_VALUES
    for name in _CALLED:
        if not _parameters(names[name]) <= known:
            return name
    # fatwood runs a copy of this function's code with another `_write_ninja_file`, which a decorator would not reach.
    writer = names[_WRITER]
    is_plain = (
        isinstance(writer, FunctionType) and not writer.__closure__ and "_write_ninja_file" in writer.__code__.co_names
    )
    return None if is_plain else _WRITER


def _parameters(function: Any) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {"?"}
