"""Adapts the user's Python on Windows, so that setuptools looks for no compiler and a library's DLLs are found."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from typing import Any, Callable, Iterator, TypeVar

from ..client import Engine, say
from ..facts import target_facts
from ..locked_files import move_aside

T = TypeVar("T")

_PROMPT_TARGET = "VSCMD_ARG_TGT_ARCH"
_DLL_ERRORS = ("DLL load failed", "Could not load this library", "or one of its dependencies", "[WinError 126]")


def ignore_32_bit_prompt() -> None:
    """Hide the target of a developer prompt that is not for x64, or setuptools would label a 64-bit build win32."""
    if os.environ.get(_PROMPT_TARGET, "x64") != "x64" and "AMD64" in sys.version:
        del os.environ[_PROMPT_TARGET]


@contextlib.contextmanager
def setuptools_without_compiler(command: Any) -> Iterator[None]:
    """Keep setuptools from looking for MSVC. The engine finds its own compiler, and a cached build needs none."""
    if os.name != "nt":
        yield
        return
    before = os.environ.get("DISTUTILS_USE_SDK")
    os.environ["DISTUTILS_USE_SDK"] = "1"  # Otherwise setuptools runs vcvarsall, and torch refuses a developer prompt.
    command.compiler.object_filenames = _short_object_names
    command.copy_file = _replacing_loaded_file(command.copy_file)
    module: Any = sys.modules.get("setuptools.command.build_ext")
    if hasattr(module, "copy_file"):  # Older setuptools copies with this function instead of the method.
        module.copy_file = _replacing_loaded_file(module.copy_file)
    try:
        yield
    finally:
        if before is None:
            del os.environ["DISTUTILS_USE_SDK"]
        else:
            os.environ["DISTUTILS_USE_SDK"] = before


def needs_setuptools_compiler(command: Any, sources: list[str]) -> str | None:
    """Return why setuptools' own compiler class must build the package, if it must."""
    if os.name != "nt":
        return None
    if command.compiler.compiler_type != "msvc":
        return f"setuptools is set to use {command.compiler.compiler_type} instead of MSVC"
    # torch's ninja file has no rule for these, so only a build without ninja can have them.
    if not command.use_ninja and any(source.endswith((".rc", ".mc")) for source in sources):
        return "it has a resource script"
    return None


def _short_object_names(sources: list[Any], strip_dir: Any = 0, output_dir: str = "") -> list[str]:
    """Name each object by a digest. setuptools repeats the source's whole path, which can exceed 260 characters."""
    digests = (hashlib.sha256(os.fsencode(source)).hexdigest()[:12] for source in sources)
    return [os.path.join(output_dir or "", digest + ".obj") for digest in digests]


def _replacing_loaded_file(copy_file: Callable[..., T]) -> Callable[..., T]:
    """Wrap setuptools' `copy_file` so that it can replace a library that a process has loaded."""

    def copy(source: str, destination: str, *arguments: Any, **keywords: Any) -> T:
        if os.path.isfile(destination):
            move_aside(destination)
        return copy_file(source, destination, *arguments, **keywords)

    return copy


def with_cudnn_folder_named(link_flags: list[str], cudnn_home: str | None) -> list[str]:
    """Put /LIBPATH before cuDNN's folder. torch 1.x leaves it out, and the linker takes the folder for an object."""
    if os.name != "nt" or cudnn_home is None:
        return link_flags
    folder = os.path.normpath(os.path.join(cudnn_home, "lib", "x64"))
    return [f"/LIBPATH:{folder}" if os.path.normpath(flag) == folder else flag for flag in link_flags]


def put_torch_dlls_on_path(folder: str) -> None:
    """Let a standalone program find torch's DLLs, as torch's builder does. Windows has no rpath."""
    if os.name == "nt" and folder not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([folder, *os.get_exec_path()])


def load_with_dlls(load: Callable[[], T], path: str, link_flags: list[str], engine: Engine) -> T:
    """Call `load`. If a DLL is missing, add its folder and try again, since Python 3.8 and later don't search PATH."""
    try:
        return load()
    except (ImportError, OSError) as error:
        if os.name != "nt" or not any(sign in str(error) for sign in _DLL_ERRORS):
            raise
        folders = engine.ask("dll_folders", target=target_facts(with_gpus=False), path=path, link_flags=link_flags)
        if not folders:
            raise
    for folder in folders:
        say(f"DLLs are also loaded from {folder}")
        if hasattr(os, "add_dll_directory"):
            os.add_dll_directory(folder)
        else:
            os.environ["PATH"] += os.pathsep + folder
    return load()
