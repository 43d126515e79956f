"""Supplying what a Python lacks for building: its headers, its import library on Windows, and crypt.h."""

from __future__ import annotations

import os
from dataclasses import dataclass

from fatwood.model.target import Python
from fatwood.toolchain import store
from fatwood.toolchain.assemble.completion import SYSTEM_INCLUDE
from fatwood.toolchain.assemble.views import view
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.model import Compiler
from fatwood.toolchain.probe_cache import FileWatch

_CRYPT_H = b"/* Python.h includes this up to Python 3.8, and uses nothing from it. */\n"


@dataclass(frozen=True)
class Supplies:
    include_dirs: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    missing: Package | None = None


def headers_package(python: Python) -> Package:
    free_threaded = f"{python.version[0]}{python.version[1]}t-" in python.abi
    return Package("python", python.version[:2], "t" if free_threaded else "")


def supply(python: Python, compilers: list[Compiler], uses_system_include: bool, watch: FileWatch) -> Supplies:
    def has(folders: tuple[str, ...], name: str) -> bool:
        return any(watch.exists(os.path.join(folder, name)) for folder in folders)

    includes, libraries = [], []
    # A compiler with a sysroot of its own is blind to the system's headers. Debian's pyconfig.h and CUDA are there,
    # and so is all that the project would have found with a compiler of the system's.
    blind = [compiler for compiler in compilers if SYSTEM_INCLUDE not in compiler.include_dirs and not python.windows]
    if any(uses_system_include or python.include_dir.startswith("/usr/") or store.holds(one.cxx) for one in blind):
        includes.append(SYSTEM_INCLUDE)

    if not all(has((python.include_dir, *compiler.include_dirs), "Python.h") for compiler in compilers):
        package = headers_package(python)
        folder = store.folder(package)
        if not watch.exists(str(folder / "include" / "Python.h")):
            return Supplies(missing=package)
        includes.insert(0, str(folder / "include"))
        libraries += [str(folder / "libs")] if python.windows else []

    needs_crypt = not python.windows and python.version < (3, 9)
    if needs_crypt and not all(has((*compiler.include_dirs, *includes), "crypt.h") for compiler in compilers):
        includes += filter(None, [view("crypt", {"crypt.h": _CRYPT_H}, watch)])
    return Supplies(tuple(includes), tuple(libraries))
