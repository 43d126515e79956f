"""Listing every compiler and toolkit of the machine: those that the user named first, then all the usual places."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fatwood.model.target import Python
from fatwood.toolchain import store
from fatwood.toolchain.candidate import Candidate, Objection, T
from fatwood.toolchain.discover.probe import probe_compiler, search_path
from fatwood.toolchain.discover.probe_cuda import probe_toolkit
from fatwood.toolchain.discover.values import Command, commands_in, paths_in
from fatwood.toolchain.model import Compiler, Toolkit
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.select.choose import CCBIN, NVCC_HOST_ORIGINS
from fatwood.util import settings

PROJECT_HOME = "the project's CUDA_HOME"

_CUDA_FOLDERS = (
    *("/usr/local/cuda*", "/opt/cuda*", "/opt/nvidia/cuda*", "/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit"),
    *("/opt/nvidia/hpc_sdk/*/*/cuda/*.*", "~/cuda*", "~/.local/cuda*", "~/opt/cuda*"),
)
_WINDOWS_CUDA_FOLDERS = ("%ProgramFiles%/NVIDIA GPU Computing Toolkit/CUDA/v*",)
_COMPILER_FOLDERS = (
    *("/usr/bin", "/usr/local/bin", "/opt/rh/*toolset-*/root/usr/bin", "/usr/lib/llvm-*/bin"),
    *("/opt/gcc*/bin", "/usr/local/gcc*/bin"),
)
_CXX_NAME = re.compile(r"(?:\w+-(?:\w+-)?linux-gnu-)?(?:g|c|clang)\+\+(?:-?\d+(?:\.\d+)*)?")
_DRIVERS = (("clang++", "clang"), ("g++", "gcc"), ("c++", "cc"))


def list_toolkits(
    python: Python, packages: str | None, assigned: str | None, watch: FileWatch
) -> list[Candidate[Toolkit]]:
    """`packages` is the folder that holds torch, and `assigned` the project's own value for CUDA_HOME."""
    nvcc = "nvcc.exe" if python.windows else "nvcc"
    candidates = list(_named_toolkits(nvcc, assigned, watch))
    homes = [(store.ORIGIN, str(store.folder(package))) for package in store.installed(watch) if package.name == "cuda"]
    folders = _WINDOWS_CUDA_FOLDERS if python.windows else _CUDA_FOLDERS
    wheels = _expand(packages, ["nvidia", "cu*"], watch) if packages else []
    places = [
        *(("PATH", folder) for folder in search_path()),
        *(("this environment", prefix) for prefix in _own_prefixes(python)),
        *(("NVIDIA's wheels", home) for home in wheels),
        *(("a usual folder", home) for home in _usual(folders, watch)),
        *(("a conda environment", prefix) for prefix in _conda_prefixes(watch)),
        *homes,
    ]
    for origin, place in places:
        program = _nvcc_in(place, nvcc, watch, below=origin != "PATH")
        if program and not store.is_stand_in(program):
            candidates.append(_candidate(origin, program, probe_toolkit(program, watch)))
    return _distinct(candidates)


def _named_toolkits(nvcc: str, assigned: str | None, watch: FileWatch) -> Iterator[Candidate[Toolkit]]:
    values = {"PYTORCH_NVCC": os.environ.get("PYTORCH_NVCC"), PROJECT_HOME: assigned}
    for name in ("CUDA_HOME", "CUDA_PATH", "CUDACXX", "CUDAToolkit_ROOT", "CUDA_ROOT"):
        values[name] = os.environ.get(name)
    named = False
    for origin, value in values.items():
        if not value or not value.strip() or store.is_stand_in(value):
            continue
        is_program = origin in ("PYTORCH_NVCC", "CUDACXX")
        commands = commands_in(value) if is_program else list(map(Command, paths_in(value)))
        programs = [(_named_nvcc(command.program, nvcc, is_program, watch), command) for command in commands]
        # As for torch, the first variable that is set is the choice. The rest are places to look.
        chosen, named = not named, named or origin != "PYTORCH_NVCC" or any(program for program, _ in programs)
        for program, command in programs:
            if program:
                found = probe_toolkit(program, watch, named=True)
                found = replace(found, launcher=command.launcher) if isinstance(found, Toolkit) else found
                yield replace(_candidate(origin, value if chosen else program, found), named=chosen)
        if chosen and not any(program for program, _ in programs):
            exists = any(os.path.exists(command.program) for command in commands)
            defect = Objection("cuda-home-wrong", f"it has no {nvcc}" if exists else "it does not exist")
            yield Candidate(origin, value, defect=defect, named=True)


def _named_nvcc(value: str, nvcc: str, is_program: bool, watch: FileWatch) -> str | None:
    """People give the folder where the program is meant, and the reverse. Any other file is not run."""
    path = _locate(value, watch)
    if watch.exists(path) and os.path.isfile(path) and (is_program or os.path.basename(path).startswith("nvcc")):
        return path
    return _nvcc_in(path, nvcc, watch)


def _nvcc_in(place: str, nvcc: str, watch: FileWatch, below: bool = True) -> str | None:
    folders = ["bin", "", os.path.join("Library", "bin")] if below else [""]
    return next(filter(watch.exists, (os.path.join(place, folder, nvcc) for folder in folders)), None)


def named_compilers(ccbin: str | None, cuda: bool) -> dict[str, str]:
    values = {CCBIN: ccbin, **{name: os.environ.get(name) for name in ("CXX", *NVCC_HOST_ORIGINS[1:])}}
    return {
        name: value for name, value in values.items() if value and value.strip() and (cuda or name in ("CXX", "CC"))
    }


def list_compilers(python: Python, named: dict[str, str], watch: FileWatch) -> list[Candidate[Compiler]]:
    """gcc and clang. The first that isn't named is the one that torch would take: `c++` on PATH."""
    candidates = [_named_compiler(origin, value, watch) for origin, value in named.items()]
    packages = (package for package in store.installed(watch) if package.name == "gcc")
    places = [
        *(("PATH", folder) for folder in search_path()),
        *(("this environment", os.path.join(prefix, "bin")) for prefix in _own_prefixes(python)),
        *(("a usual folder", folder) for folder in _usual(_COMPILER_FOLDERS, watch)),
        *(("a conda environment", os.path.join(prefix, "bin")) for prefix in _conda_prefixes(watch)),
        *((store.ORIGIN, str(store.folder(package) / "bin")) for package in packages),
    ]
    programs = [
        (origin, os.path.abspath(os.path.join(folder, name)))
        for origin, folder in places
        for name in sorted(filter(_CXX_NAME.fullmatch, watch.names(folder)), key=_plain_then_newest)
    ]
    default = _locate("c++", watch)
    seen = set()
    for origin, cxx in sorted(programs, key=lambda program: program[1] != default):
        real = os.path.realpath(cxx)
        identity = cxx if "cache" in os.path.basename(real) else real  # ccache's links all lead to ccache
        if identity not in seen and watch.exists(cxx):
            seen.add(identity)
            candidates.append(_candidate(origin, cxx, probe_compiler(cxx, _c_driver(cxx), (), watch)))
    return _distinct(candidates)


def _plain_then_newest(name: str) -> tuple[bool, int]:
    version = re.search(r"\+\+-?(\d+)", name)
    return name != "g++", -int(version[1]) if version else 0


def _named_compiler(origin: str, value: str, watch: FileWatch) -> Candidate[Compiler]:
    found: Compiler | Objection = Objection("host-compiler-missing", "there is no such program")
    for command in commands_in(value):
        program = _locate(command.program, watch)
        if os.path.isdir(program):  # as nvcc's -ccbin allows
            program = os.path.join(program, "g++")
        if not watch.exists(program):
            continue
        cxx = _cxx_driver(program, watch)
        if cxx is None:
            found = Objection("host-compiler-missing", "it has no C++ compiler of the same version beside it")
            continue
        found = probe_compiler(cxx, program if cxx != program else _c_driver(cxx), command.flags, watch, named=True)
        if isinstance(found, Compiler):
            found = replace(found, launcher=command.launcher)
            break
    return replace(_candidate(origin, value, found), named=True)


def _cxx_driver(program: str, watch: FileWatch) -> str | None:
    """The driver that links C++ for a program that may be the C one."""
    if "++" in os.path.basename(program):
        return program
    # The link's target goes first, since `gcc` may have been pointed at another version than `g++`.
    twins = [_renamed(path, c, cxx) for path in (os.path.realpath(program), program) for cxx, c in _DRIVERS]
    return next(filter(watch.exists, filter(None, twins)), None if any(twins) else program)


def _c_driver(cxx: str) -> str:
    twins = (_renamed(path, ours, c) for path in (cxx, os.path.realpath(cxx)) for ours, c in _DRIVERS)
    return next(filter(os.path.exists, filter(None, twins)), cxx)


def _renamed(path: str, old: str, new: str) -> str | None:
    folder, name = os.path.split(path)
    renamed, count = re.subn(rf"(?<![a-z]){re.escape(old)}(?![a-z+])", new, name, count=1)
    return os.path.join(folder, renamed) if count else None


def _locate(program: str, watch: FileWatch) -> str:
    if not os.path.dirname(program):
        watch.note(*search_path())
        found = shutil.which(program)
        if not (found or os.path.lexists(program)):  # as in `-ccbin=gcc-7`, which must not cost each warm load a search
            return os.path.abspath(program)
        program = found or program
    if not os.path.isabs(program):
        watch.expire(0)  # it depends on the working folder
    return os.path.abspath(program)


def _candidate(origin: str, path: str, found: T | Objection) -> Candidate[T]:
    return Candidate(origin, path, defect=found) if isinstance(found, Objection) else Candidate(origin, path, found)


def _distinct(candidates: list[Candidate[T]]) -> list[Candidate[T]]:
    """One program has many names. All that the user gave stay, since each has a role."""
    kept, seen = [], set()
    for candidate in candidates:
        found = candidate.found
        identity = (found.version, found.programs[1:3], found.include_dirs) if found else candidate.path
        if candidate.named or identity not in seen:
            kept.append(candidate)
        if not candidate.named or isinstance(found, Toolkit):
            seen.add(identity)
    return kept


def _own_prefixes(python: Python) -> list[str]:
    return list(dict.fromkeys(filter(None, (python.prefix, os.environ.get("CONDA_PREFIX")))))


def _conda_prefixes(watch: FileWatch) -> list[str]:
    if not settings.TOOLCHAIN_SEARCH.get():
        return []
    registry = watch.read(os.path.expanduser(os.path.join("~", ".conda", "environments.txt")))
    prefixes = [os.fsdecode(line.strip()) for line in registry.splitlines() if line.strip()]
    if conda := os.environ.get("CONDA_EXE"):
        base = os.path.dirname(os.path.dirname(conda))
        prefixes += [base, *_expand(base, ["envs", "*"], watch)]
    return list(dict.fromkeys(prefixes))


def _usual(patterns: tuple[str, ...], watch: FileWatch) -> list[str]:
    if not settings.TOOLCHAIN_SEARCH.get():
        return []
    split = (Path(os.path.expandvars(os.path.expanduser(pattern))).parts for pattern in patterns)
    return [path for anchor, *parts in split for path in _expand(anchor, parts, watch)]


def _expand(folder: str, parts: list[str], watch: FileWatch) -> list[str]:
    """As glob does, but watching the folders that a new match would appear in."""
    paths = [folder]
    for part in parts:
        paths = [
            os.path.join(path, name)
            for path in paths
            for name in (watch.matching(path, part) if "*" in part else [part])
        ]
    return paths
