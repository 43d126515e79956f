"""Supplies what a Python lacks for building: its headers, its import library on Windows, and crypt.h."""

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
class PythonFiles:
    """The folders to add to a build, or else the package that has to be installed first."""

    include_dirs: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    missing: Package | None = None


def _headers_package(python: Python) -> Package:
    is_free_threaded = f"{python.version[0]}{python.version[1]}t-" in python.abi
    return Package("python", python.version[:2], "t" if is_free_threaded else "")


def supply_python_files(
    python: Python, compilers: list[Compiler], uses_system_include: bool, tracker: FileWatch
) -> PythonFiles:
    """Return what the compilers need in order to build against this Python.

    `uses_system_include` says whether the toolkit keeps its headers in /usr/include.
    """

    def has(folders: tuple[str, ...], name: str) -> bool:
        return any(tracker.exists(os.path.join(folder, name)) for folder in folders)

    includes, libraries = [], []
    # A compiler with a sysroot of its own doesn't search the system's headers. Debian's pyconfig.h and CUDA are there,
    # and so is every header that the project would have found with the system's compiler.
    with_own_sysroot = [
        compiler for compiler in compilers if SYSTEM_INCLUDE not in compiler.include_dirs and not python.windows
    ]
    needs_system_headers = uses_system_include or python.include_dir.startswith("/usr/")
    if any(needs_system_headers or store.holds(compiler.cxx) for compiler in with_own_sysroot):
        includes.append(SYSTEM_INCLUDE)

    # Windows' embeddable Python has neither headers nor an import library, and its users often copy in only the first.
    package = _headers_package(python)
    folder = store.folder(package)
    if not all(has((python.include_dir, *compiler.include_dirs), "Python.h") for compiler in compilers):
        if not tracker.exists(str(folder / "include" / "Python.h")):
            return PythonFiles(missing=package)
        includes.insert(0, str(folder / "include"))
    import_library = f"python{python.version[0]}{python.version[1]}{package.variant}.lib"
    if python.windows and not has((os.path.join(python.base_prefix, "libs"),), import_library):
        if not tracker.exists(str(folder / "libs" / import_library)):
            return PythonFiles(missing=package)
        libraries.append(str(folder / "libs"))

    needs_crypt = not python.windows and python.version < (3, 9)
    lacks_crypt = needs_crypt and not all(has((*compiler.include_dirs, *includes), "crypt.h") for compiler in compilers)
    if lacks_crypt and (crypt_folder := view("crypt", {"crypt.h": _CRYPT_H}, tracker)):
        includes.append(crypt_folder)
    return PythonFiles(tuple(includes), tuple(libraries))
