"""Computes the environment variables that make other build systems use a toolchain."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping

from fatwood.toolchain import probe_cache
from fatwood.toolchain.assemble.home import home_of
from fatwood.toolchain.assemble.views import view
from fatwood.toolchain.model import Compiler, Toolchain
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.util.errors import ToolchainError

# The script takes its own folder off PATH. Otherwise ccache's `g++`, which searches PATH, would call it again.
_SCRIPT = """\
#!/bin/sh
here=${0%/*}:
case $PATH in *"$here"*) PATH=${PATH%%"$here"*}${PATH#*"$here"} ;; esac
"""


def variables_for(toolchain: Toolchain, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to set on top of the `inherited` environment."""
    host, toolkit = toolchain.host, toolchain.cuda
    nvcc_host = toolchain.cuda_host or host
    is_msvc = host.family == "msvc"
    variables = dict(host.environment)
    own_path = variables.pop("PATH", "")

    def prepend(name: str, folders: list[str]) -> None:
        rest = variables.get(name, inherited.get(name, "")).split(os.pathsep)
        if any(folders):
            variables[name] = os.pathsep.join(dict.fromkeys(filter(None, [*folders, *rest])))

    if is_msvc:
        # torch gives CC to nvcc, and setuptools must be told to keep this environment.
        variables.update(CC="cl", CXX="cl", DISTUTILS_USE_SDK="1")
        path, nvcc_cxx = own_path.split(os.pathsep), nvcc_host.cxx
    else:
        # torch gives CC to nvcc as one word, and runs CXX as one program to ask its version.
        variables["CC"], nvcc_cxx = _wrapper_scripts(nvcc_host, toolchain.include_dirs)
        _, variables["CXX"] = _wrapper_scripts(host, toolchain.include_dirs)
        path = [os.path.dirname(nvcc_cxx)]

    includes = list(toolchain.include_dirs) if is_msvc else []
    libraries = list(toolchain.library_dirs)
    if toolkit:
        home = home_of(toolkit, FileWatch())
        nvcc = os.path.join(home, "bin", os.path.basename(toolkit.nvcc))
        variables.update(CUDA_HOME=home, CUDA_PATH=home, CUDAToolkit_ROOT=home, CUDACXX=nvcc)
        variables["CUDAHOSTCXX"] = nvcc_cxx
        if "PYTORCH_NVCC" in inherited:
            variables["PYTORCH_NVCC"] = shlex.join([*toolkit.launcher, nvcc])
        if toolchain.nvcc_flags:
            appended = inherited.get("NVCC_APPEND_FLAGS", "")
            variables["NVCC_APPEND_FLAGS"] = " ".join([appended, *toolchain.nvcc_flags]).strip()
        path.insert(0, os.path.dirname(nvcc))
        includes = [*toolkit.include_dirs, *includes]
        libraries = [*toolkit.library_dirs, *libraries]
    prepend("PATH", path)
    prepend("INCLUDE" if is_msvc else "CPATH", includes)
    prepend("LIB" if is_msvc else "LIBRARY_PATH", libraries)
    return variables


def _wrapper_scripts(compiler: Compiler, last_includes: tuple[str, ...]) -> tuple[str, str]:
    """Return the paths of scripts that run the compiler's C and C++ drivers.

    The scripts have a folder of their own, and the names that Makefiles and nvcc call by default.
    """

    def script(driver: str) -> bytes:
        last = [f"-idirafter{folder}" for folder in last_includes]
        return os.fsencode(_SCRIPT + f'exec {shlex.join([*compiler.launcher, driver, *compiler.flags, *last])} "$@"\n')

    cc, cxx = ("gcc", "g++") if compiler.family == "gcc" else ("clang", "clang++")
    entries = dict.fromkeys([cc, "cc"], script(compiler.cc)) | dict.fromkeys([cxx, "c++"], script(compiler.cxx))
    folder = view("compiler", entries, FileWatch())
    if folder is None:
        raise ToolchainError(f"{probe_cache.root()} can't be written to. Set FATWOOD_CACHE_DIR to a folder that can.")
    return os.path.join(folder, cc), os.path.join(folder, cxx)
