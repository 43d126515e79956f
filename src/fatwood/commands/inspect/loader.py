"""Works out, without loading anything, what the system's loader would find for a module once torch is imported."""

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
from fatwood.commands.inspect.host import Host
from fatwood.util.errors import UsageError

TORCH_LIBRARY = re.compile(r"(?i)(lib)?(c10|torch|shm|caffe2)(_(cpu|cuda|hip|python|xpu)\w*)?\.(so|dll)")
_CUDA_DLL = re.compile(r"(?i)(cu(dart|blas|blasLt|sparse|solver|fft|rand|dnn\w*)|nvrtc|nvToolsExt|nvJitLink)(64)?_.*")
_WINDOWS_OWN = re.compile(
    r"(?i)(api|ext)-ms-.*|(kernel32|user32|advapi32|gdi32|shell32|ole32|oleaut32|ws2_32|ntdll|dbghelp|psapi|bcrypt"
    r"|crypt32|shlwapi|opengl32|winmm|version|ucrtbase|msvcrt|(vcruntime|msvcp|vcomp|concrt)\w+|python3\w*|nvcuda)\.dll"
)
_NEVER_BOUND = "_ZSt21ios_base_library_initv"  # gcc 13 names it only to ask for a version of libstdc++
_DRIVER = ("libcuda.so.1", "libnvidia-ml.so.1")  # absent from a machine that only builds


@dataclass
class Gaps:
    libraries: list[str] = field(default_factory=list)
    versions: list[tuple[str, Library]] = field(default_factory=list)  # a version, and the library that lacks it
    symbols: list[Symbol] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # libraries that can't be looked for from here


def find_gaps(module: Library, host: Host) -> Gaps:
    return (_ElfLoader if module.format == "ELF" else _PeLoader)(module, host).gaps()


class _Loader:
    def __init__(self, module: Library, host: Host) -> None:
        self.module = module
        self.host = host
        self._read: dict[Path, Library | None] = {}

    def first_of(self, paths: Iterable[Path]) -> Library | None:
        """As the loader does, it passes over what is no library for this machine."""
        for path in paths:
            if path not in self._read:
                try:
                    self._read[path] = read_library(path) if os.path.isfile(path) else None
                except UsageError:
                    self._read[path] = None
            library = self._read[path]
            if library and (library.format, library.machine) == (self.module.format, self.module.machine):
                return library
        return None

    def gaps(self) -> Gaps:
        raise NotImplementedError


class _PeLoader(_Loader):
    """Each import names its DLL, so nothing else needs to be read."""

    def gaps(self) -> Gaps:
        gaps = Gaps()
        for name in self.module.needed:
            if _WINDOWS_OWN.fullmatch(name):
                continue
            if library := self.first_of(self._places(name)):
                offered = {symbol.name for symbol in library.exports}
                gaps.symbols += [one for one in self.module.imports if one.library == name and one.name not in offered]
            elif self.host.torch and (self.host.python or TORCH_LIBRARY.fullmatch(name) or _CUDA_DLL.fullmatch(name)):
                gaps.libraries.append(name)
            else:
                gaps.unchecked.append(name)
        return gaps

    def _places(self, name: str) -> Iterator[Path]:
        folders = [self.host.torch.lib] if self.host.torch else []
        folders += [self.module.path.parent, *self.module.path.absolute().parent.parent.glob("*.libs")]
        if python := self.host.python:
            folders += [Path(python.base_prefix), Path(python.base_prefix, "Library", "bin")]
            folders += [Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")]
        for folder in filter(os.path.isdir, folders):  # Windows ignores case, and this system may not
            yield from (folder / entry for entry in os.listdir(folder) if entry.lower() == name.lower())


class _ElfLoader(_Loader):
    """A symbol may come from any library that the module, Python or torch's global dependencies bring in."""

    def gaps(self) -> Gaps:
        gaps = Gaps()
        found = {name: self._find(name, self.module) for name in self.module.needed}
        for name, library in found.items():
            if library:
                wanted = self.module.versions_needed.get(name, ()) if library.versions_defined else ()
                gaps.versions += [(one, library) for one in wanted if one not in library.versions_defined]
            else:
                (gaps.libraries if self._can_look_for(name) else gaps.unchecked).append(name)
        wanting = {symbol.name: symbol for symbol in self.module.imports if symbol.binding != "weak"}
        wanting.pop(_NEVER_BOUND, None)
        for library in self._closure([*filter(None, found.values()), *self._global_roots()]):
            for symbol in library.exports:
                wanting.pop(symbol.name, None)
            if not wanting:
                break
        absent = gaps.libraries + gaps.unchecked
        gaps.symbols = [symbol for symbol in wanting.values() if self._can_judge(symbol.name, absent)]
        return gaps

    def _can_look_for(self, name: str) -> bool:
        if TORCH_LIBRARY.fullmatch(name) or name.startswith(("libcu", "libnv", "libnccl")):
            return name not in _DRIVER and self.host.torch is not None
        return sys.platform == "linux" and self.host.python is not None

    def _can_judge(self, symbol: str, absent: list[str]) -> bool:
        """A symbol isn't missing if a library that wasn't found might have it."""
        owner = library_of(symbol)
        if owner == "torch":
            return self.host.torch is not None and not any(map(TORCH_LIBRARY.fullmatch, absent))
        if owner == "python":
            return any(one.name == "Py_Initialize" for lib in self._closure(self._python()) for one in lib.exports)
        return not absent and self.host.python is not None and self.host.torch is not None

    def _python(self) -> list[Library]:
        program = self.first_of([Path(self.host.python.executable).resolve()]) if self.host.python else None
        return [program] if program else []

    def _global_roots(self) -> list[Library]:
        shared = self.first_of([self.host.torch.lib / "libtorch_global_deps.so"]) if self.host.torch else None
        return [*self._python(), *([shared] if shared else [])]

    def _closure(self, roots: list[Library]) -> Iterator[Library]:
        queue, seen = list(roots), {root.path.name for root in roots}
        for library in queue:
            yield library
            for name in [name for name in library.needed if name not in seen]:
                seen.add(name)
                queue += filter(None, [self._find(name, library)])

    def _find(self, name: str, user: Library) -> Library | None:
        python = self.host.python
        if name.startswith("libstdc++.so") and python and python.libstdcxx:
            return self.first_of([Path(python.libstdcxx)])
        origin = str(user.path.absolute().parent)
        own = [re.sub(r"\$(ORIGIN|\{ORIGIN\})", lambda _: origin, folder) for folder in user.search_path]
        return self.first_of(Path(folder, name) for folder in (*self._torch_folders, *own, *self._system_folders))

    @cached_property
    def _torch_folders(self) -> list[str]:
        """What torch has loaded is used first, wherever the module's own path points."""
        if not self.host.torch:
            return []
        return [str(self.host.torch.lib), *map(str, sorted(self.host.torch.root.parent.glob("nvidia/*/lib")))]

    @cached_property
    def _system_folders(self) -> list[str]:
        if sys.platform != "linux":
            return []
        folders = list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
        if self.host.python:
            folders.append(os.path.join(self.host.python.base_prefix, "lib"))
        for file in filter(os.path.isfile, sorted(glob.glob("/etc/ld.so.conf.d/*.conf"))):
            folders += re.findall(r"(?m)^/\S+", Path(file).read_text(errors="replace"))
        return [*folders, "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
