"""What a build asks of a toolchain, and what it gets."""

from __future__ import annotations

from typing import Literal

from fatwood.model.target import Target, Version, show_version
from fatwood.util.frozen import frozen


@frozen
class Requirements:
    target: Target
    cuda: bool = False  # CUDA's headers and libraries are used, and nvcc with them
    standard: int = 0  # a C++ standard that the project asks for, where that is above torch's
    cuda_home: str | None = None  # what the project assigned to the builder's CUDA_HOME
    ccbin: str | None = None  # the host compiler that the project's nvcc flags name: a name, file or folder
    cuda_headers: tuple[str, ...] = ()  # headers of CUDA's libraries that the sources include: "cublas_v2.h"
    libraries: tuple[str, ...] = ()  # every library that the link names: "cudart", "cuda", "m"
    unchecked_host: bool = False  # the project's nvcc flags hold -allow-unsupported-compiler


@frozen
class Compiler:
    family: Literal["gcc", "clang", "msvc"]
    version: Version
    cxx: str  # the C++ driver, as an absolute path
    cc: str  # the C driver beside it
    include_dirs: tuple[str, ...]  # what it searches without being told
    library_dirs: tuple[str, ...]  # likewise, when linking
    programs: tuple[str, ...]  # the files whose change can change its output: driver, cc1plus, as, ld
    flags: tuple[str, ...] = ()  # options that came with its name, as in CXX="g++ -m64"
    launcher: tuple[str, ...] = ()  # what stood before its name, as in CXX="ccache g++"
    environment: tuple[tuple[str, str], ...] = ()  # what its programs need; PATH's folders go ahead of the caller's
    machine: str = ""  # what it makes code for ("x86_64", "aarch64", "x86"), where known
    glibc: Version = ()  # of the headers that it reads
    glibcxx: int | None = None  # N of the newest GLIBCXX_3.4.N that its output may ask for
    libcxx: bool = False  # it uses LLVM's C++ library in place of GNU's

    def __str__(self) -> str:
        name = {"gcc": "g++", "clang": "clang++", "msvc": "MSVC"}[self.family]
        return f"{name} {show_version(self.version[:2])}"


@frozen
class Toolkit:
    version: Version
    home: str
    nvcc: str
    archs: tuple[int, ...]  # what nvcc can build, ascending: 75, 80, ...
    include_dirs: tuple[str, ...]  # its own, then any that complete it, such as torch's NVIDIA wheels
    library_dirs: tuple[str, ...]  # where `-lcudart` and its kin resolve, for linking only
    programs: tuple[str, ...]  # nvcc, cudafe++, cicc, ptxas, ...
    launcher: tuple[str, ...] = ()  # what stood before its name, as in PYTORCH_NVCC="ccache nvcc"
    runtime_dirs: tuple[str, ...] = ()  # where its libraries lie outside fatwood's store: fit for an rpath
    newest_gcc: int | None = None  # the limits that its crt/host_config.h states
    newest_clang: int | None = None
    msvc_range: tuple[int, ...] = ()  # the lowest _MSC_VER, and the first that is too high
    glibc_clash: Version = ()  # the first glibc whose math.h contradicts its own

    def __str__(self) -> str:
        return f"CUDA {show_version(self.version[:2])}"


@frozen
class Toolchain:
    host: Compiler  # compiles C++ files and links
    cuda: Toolkit | None = None
    cuda_host: Compiler | None = None  # nvcc's host compiler: `host`, unless the user named another that fits
    include_dirs: tuple[str, ...] = ()  # supplied in place of missing ones, such as Python's; searched last
    nvcc_flags: tuple[str, ...] = ()  # what this pairing needs
    passed_over: tuple[str, ...] = ()  # a sentence for each choice of the user's that was not taken, with the reason
    warnings: tuple[str, ...] = ()  # a sentence for each known risk that no other choice avoided
    library_dirs: tuple[str, ...] = ()  # supplied in place of missing ones: python3XX.lib's on Windows
