"""What the user's Python needs on Windows: a setuptools that looks for no compiler, and DLLs that are found."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from typing import Any, Callable, Iterator, TypeVar

from ..client import Engine, say
from ..facts import target_facts
from ..locked_files import make_way

T = TypeVar("T")

_PROMPT_TARGET = "VSCMD_ARG_TGT_ARCH"
_DLL_FAILURES = ("DLL load failed", "Could not load this library", "or one of its dependencies", "[WinError 126]")


def forget_wrong_prompt() -> None:
    """setuptools takes the platform from the developer prompt, and would label a 64-bit build as win32."""
    if os.environ.get(_PROMPT_TARGET, "x64") != "x64" and "AMD64" in sys.version:
        del os.environ[_PROMPT_TARGET]


@contextlib.contextmanager
def setuptools_without_compiler(command: Any) -> Iterator[None]:
    """The engine finds its own compiler, and a cached build needs none. So setuptools only has to state its flags."""
    if os.name != "nt":
        yield
        return
    before = os.environ.get("DISTUTILS_USE_SDK")
    os.environ["DISTUTILS_USE_SDK"] = "1"  # else it runs vcvarsall, and torch refuses an open developer prompt
    command.compiler.object_filenames = _short_object_names
    command.copy_file = _past_loaded_file(command.copy_file)
    try:
        yield
    finally:
        if before is None:
            del os.environ["DISTUTILS_USE_SDK"]


def _short_object_names(sources: list[Any], strip_dir: Any = 0, output_dir: str = "") -> list[str]:
    """setuptools repeats each source's whole path below the build folder, and so passes Windows' 260 characters."""
    digests = (hashlib.sha256(os.fsencode(source)).hexdigest()[:12] for source in sources)
    return [os.path.join(output_dir or "", digest + ".obj") for digest in digests]


def _past_loaded_file(copy_file: Callable[..., T]) -> Callable[..., T]:
    def copy(source: str, destination: str, *arguments: Any, **keywords: Any) -> T:
        if os.path.isfile(destination):
            make_way(destination)
        return copy_file(source, destination, *arguments, **keywords)

    return copy


def with_its_dlls(load: Callable[[], T], path: str, link_flags: list[str], engine: Engine) -> T:
    """From 3.8 Python doesn't search PATH for DLLs. So a failed load is tried again with their folders added."""
    try:
        return load()
    except (ImportError, OSError) as error:
        if os.name != "nt" or not any(sign in str(error) for sign in _DLL_FAILURES):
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
