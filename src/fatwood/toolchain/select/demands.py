"""What one torch, in one Python, demands of a toolchain. Read here, so that the choice is a function of data."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from fatwood.toolchain.discover.probe import glibcxx_of_library
from fatwood.toolchain.model import Requirements
from fatwood.toolchain.probe_cache import FileWatch

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "win32": "x86", "i686": "x86"}


@dataclass(frozen=True)
class Demands:
    needs: Requirements
    standard: int = 17  # the lowest that torch's headers accept
    oldest_gcc: int = 0  # where torch's headers name one
    glibcxx: int | None = None  # N of the newest GLIBCXX_3.4.N in the libstdc++ that Python loads
    old_pybind11: bool = False  # its cast.h has the expression that nvcc up to 12.1 mangles
    unchecked_host: bool = False  # nvcc has been told not to check its host compiler's version

    @property
    def torch(self) -> str:
        return f"torch {self.needs.target.torch.version}"

    @property
    def machine(self) -> str:
        return machine_of(self.needs.target.python.platform)


def machine_of(platform: str) -> str:
    name = platform.rpartition("-")[2]
    return _MACHINES.get(name, name)


def read_demands(needs: Requirements, watch: FileWatch) -> Demands:
    python, torch = needs.target.python, needs.target.torch

    def header(name: str) -> bytes:
        return watch.read(os.path.join(torch.include_dir, name))

    oldest_gcc = re.search(rb"__GNUC__ < (\d+)\s+#error", header("c10/util/C++17.h"))
    nvcc_flags = os.environ.get("NVCC_PREPEND_FLAGS", "") + os.environ.get("NVCC_APPEND_FLAGS", "")
    return Demands(
        needs=needs,
        standard=torch.standard,
        oldest_gcc=int(oldest_gcc[1]) if oldest_gcc else 0,
        glibcxx=glibcxx_of_library(watch.read(python.libstdcxx)) if python.libstdcxx else None,
        old_pybind11=b"operator typename make_caster<T>::template cast_op_type<T>()" in header("pybind11/cast.h"),
        unchecked_host=needs.unchecked_host or "-allow-unsupported-compiler" in nvcc_flags,
    )
