"""Simulates how the system's loader would resolve a module's libraries and symbols once torch is imported."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fatwood.binary.library import read_library
from fatwood.binary.model import Library, Symbol
from fatwood.binary.symbols import library_of
from fatwood.commands.inspect.environment import Environment
from fatwood.util.errors import UsageError

TORCH_LIBRARY = re.compile(r"(?i)(lib)?(c10|torch|shm|caffe2)(_(cpu|cuda|hip|python|xpu)\w*)?\.(so|dll)")
_CUDA_DLL = re.compile(r"(?i)(cu(dart|blas|blasLt|sparse|solver|fft|rand|dnn\w*)|nvrtc|nvToolsExt|nvJitLink)(64)?_.*")
_SYSTEM_DLL = re.compile(
    r"(?i)(api|ext)-ms-.*|(kernel32|user32|advapi32|gdi32|shell32|ole32|oleaut32|ws2_32|ntdll|dbghelp|psapi|bcrypt"
    r"|crypt32|shlwapi|opengl32|winmm|version|ucrtbase|msvcrt|(vcruntime|msvcp|vcomp|concrt)\w+|python3\w*|nvcuda)\.dll"
)
_NEVER_BOUND = "_ZSt21ios_base_library_initv"  # gcc 13 refers to it only to require a version of libstdc++.
_DRIVER = ("libcuda.so.1", "libnvidia-ml.so.1")  # A machine that only builds doesn't have these.


@dataclass
class Unresolved:
    """The libraries, symbol versions and symbols that a module needs and that the loader would not find."""

    libraries: list[str] = field(default_factory=list)
    versions: list[tuple[str, Library]] = field(default_factory=list)  # Each comes with the library that lacks it.
    symbols: list[Symbol] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # These libraries can't be looked for from this machine.


def find_unresolved(module: Library, environment: Environment) -> Unresolved:
    """Work out what the loader would fail to find for a module, without loading anything."""
    loader = _ElfLoader if module.format == "ELF" else _PeLoader
    return loader(module, environment).resolve()


class _Loader:
    """The part of the simulation that both formats share. It reads each library once."""

    def __init__(self, module: Library, environment: Environment) -> None:
        self.module = module
        self.environment = environment
        self._libraries: dict[Path, Library | None] = {}

    def first_loadable(self, paths: Iterable[Path]) -> Library | None:
        """Return the first of the files that is a library of the module's format and processor, as the loader does."""
        for path in paths:
            if path not in self._libraries:
                try:
                    self._libraries[path] = read_library(path) if os.path.isfile(path) else None
                except UsageError:
                    self._libraries[path] = None
            library = self._libraries[path]
            if library and (library.format, library.machine) == (self.module.format, self.module.machine):
                return library
        return None

    def resolve(self) -> Unresolved:
        raise NotImplementedError


class _PeLoader(_Loader):
    """Simulates Windows' loader. Each import names its DLL, so only the module's direct dependencies are read."""

    def resolve(self) -> Unresolved:
        unresolved = Unresolved()
        for name in self.module.needed:
            if _SYSTEM_DLL.fullmatch(name):
                continue
            if library := self.first_loadable(self._candidates(name)):
                exported = {symbol.name for symbol in library.exports}
                imports = (symbol for symbol in self.module.imports if symbol.library == name)
                unresolved.symbols += [symbol for symbol in imports if symbol.name not in exported]
            elif self._can_look_for(name):
                unresolved.libraries.append(name)
            else:
                unresolved.unchecked.append(name)
        return unresolved

    def _can_look_for(self, name: str) -> bool:
        comes_with_torch = TORCH_LIBRARY.fullmatch(name) or _CUDA_DLL.fullmatch(name)
        return bool(self.environment.torch and (self.environment.python or comes_with_torch))

    def _candidates(self, name: str) -> Iterator[Path]:
        folders = [self.environment.torch.lib] if self.environment.torch else []
        folders += [self.module.path.parent, *self.module.path.absolute().parent.parent.glob("*.libs")]
        if python := self.environment.python:
            folders += [Path(python.base_prefix), Path(python.base_prefix, "Library", "bin")]
            folders += [Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")]
        for folder in filter(os.path.isdir, folders):  # Windows ignores case, and this system may not.
            yield from (folder / entry for entry in os.listdir(folder) if entry.lower() == name.lower())


class _ElfLoader(_Loader):
    """Simulates Linux's loader. A symbol may come from any library that the module, Python or torch has loaded."""

    def resolve(self) -> Unresolved:
        unresolved = Unresolved()
        found = {name: self._find(name, self.module) for name in self.module.needed}
        for name, library in found.items():
            if library:
                wanted = self.module.versions_needed.get(name, ()) if library.versions_defined else ()
                unresolved.versions += [
                    (version, library) for version in wanted if version not in library.versions_defined
                ]
            elif self._can_look_for(name):
                unresolved.libraries.append(name)
            else:
                unresolved.unchecked.append(name)
        undefined = {symbol.name: symbol for symbol in self.module.imports if symbol.binding != "weak"}
        undefined.pop(_NEVER_BOUND, None)
        for library in self._closure([*filter(None, found.values()), *self._global_roots()]):
            for symbol in library.exports:
                undefined.pop(symbol.name, None)
            if not undefined:
                break
        absent = unresolved.libraries + unresolved.unchecked
        unresolved.symbols = [symbol for symbol in undefined.values() if self._is_surely_missing(symbol.name, absent)]
        return unresolved

    def _can_look_for(self, name: str) -> bool:
        if TORCH_LIBRARY.fullmatch(name) or name.startswith(("libcu", "libnv", "libnccl")):
            return name not in _DRIVER and self.environment.torch is not None
        return sys.platform == "linux" and self.environment.python is not None

    def _is_surely_missing(self, symbol: str, absent: list[str]) -> bool:
        """Return whether a symbol that wasn't found is surely missing, since no absent library might define it."""
        owner = library_of(symbol)
        if owner == "torch":
            return self.environment.torch is not None and not any(map(TORCH_LIBRARY.fullmatch, absent))
        if owner == "python":
            exports = (export for library in self._closure(self._python()) for export in library.exports)
            return any(export.name == "Py_Initialize" for export in exports)
        return not absent and self.environment.python is not None and self.environment.torch is not None

    def _python(self) -> list[Library]:
        """Return Python's executable in a list, which is empty if that Python is unknown or can't be read."""
        python = self.environment.python
        program = self.first_loadable([Path(python.executable).resolve()]) if python else None
        return [program] if program else []

    def _global_roots(self) -> list[Library]:
        """Return the libraries whose symbols are visible to every module: Python and torch's global dependencies."""
        roots, torch = self._python(), self.environment.torch
        if torch and (global_dependencies := self.first_loadable([torch.lib / "libtorch_global_deps.so"])):
            roots.append(global_dependencies)
        return roots

    def _closure(self, roots: list[Library]) -> Iterator[Library]:
        """Yield the libraries and all that they depend on, breadth first."""
        queue, seen = list(roots), {root.path.name for root in roots}
        for library in queue:
            yield library
            for name in [name for name in library.needed if name not in seen]:
                seen.add(name)
                queue += filter(None, [self._find(name, library)])

    def _find(self, name: str, dependent: Library) -> Library | None:
        """Return the library that the loader would pick when `dependent` asks for this name."""
        python = self.environment.python
        if name.startswith("libstdc++.so") and python and python.libstdcxx:
            return self.first_loadable([Path(python.libstdcxx)])
        origin = str(dependent.path.absolute().parent)
        search_path = [re.sub(r"\$(ORIGIN|\{ORIGIN\})", lambda _: origin, folder) for folder in dependent.search_path]
        return self.first_loadable(
            Path(folder, name) for folder in (*self._torch_folders, *search_path, *self._system_folders)
        )

    @cached_property
    def _torch_folders(self) -> list[str]:
        """The folders of the libraries that torch has loaded, which win over the module's own search path."""
        torch = self.environment.torch
        if not torch:
            return []
        return [str(torch.lib), *map(str, sorted(torch.root.parent.glob("nvidia/*/lib")))]

    @cached_property
    def _system_folders(self) -> list[str]:
        if sys.platform != "linux":
            return []
        folders = list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
        if self.environment.python:
            folders.append(os.path.join(self.environment.python.base_prefix, "lib"))
        for file in filter(os.path.isfile, sorted(glob.glob("/etc/ld.so.conf.d/*.conf"))):
            folders += re.findall(r"(?m)^/\S+", Path(file).read_text(errors="replace"))
        return [*folders, "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
