"""The requirements of a build, and the toolchain that meets them."""

from __future__ import annotations

from typing import Literal

from fatwood.model.target import Target, Version, show_version
from fatwood.util.frozen import frozen

# A build against torch whose sources fatwood doesn't see is taken to include these, which need cuBLAS and others.
TORCH_CUDA_HEADERS = ("ATen/cuda/CUDAContext.h",)


@frozen
class Requirements:
    """What one build requires of its toolchain."""

    target: Target
    cuda: bool = False  # Whether the build uses nvcc and CUDA's headers and libraries.
    standard: int = 0  # The C++ standard that the project asks for, if that is later than torch's.
    cuda_home: str | None = None  # The value that the project assigned to the builder's CUDA_HOME.
    ccbin: str | None = None  # The host compiler in the project's nvcc flags, as a name, a file or a folder.
    cuda_headers: tuple[str, ...] = ()  # The library headers that the sources include, such as "cublas_v2.h".
    libraries: tuple[str, ...] = ()  # Every library that the link names, such as "cudart" or "m".
    unchecked_host: bool = False  # Whether the project's nvcc flags hold -allow-unsupported-compiler.


@frozen
class Compiler:
    """A host C++ compiler, as its probe describes it."""

    family: Literal["gcc", "clang", "msvc"]
    version: Version
    cxx: str  # The absolute path of the C++ driver.
    cc: str  # The absolute path of the matching C driver.
    include_dirs: tuple[str, ...]  # The folders that it searches for headers by default.
    library_dirs: tuple[str, ...]  # The folders that it searches for libraries by default.
    programs: tuple[str, ...]  # The files that determine its output: the driver, cc1plus, as and ld.
    flags: tuple[str, ...] = ()  # The options that follow its name, as in CXX="g++ -m64".
    launcher: tuple[str, ...] = ()  # The programs that precede its name, as in CXX="ccache g++".
    environment: tuple[tuple[str, str], ...] = ()  # The variables that it needs. Its PATH precedes the caller's.
    machine: str = ""  # The processor that it compiles for ("x86_64", "aarch64" or "x86"), if that is known.
    glibc: Version = ()  # The version of glibc whose headers it reads.
    glibcxx: int | None = None  # The N of the newest symbol version GLIBCXX_3.4.N that its output may need.
    libcxx: bool = False  # Whether it uses LLVM's C++ library in place of GNU's.
    oldest_cuda: Version = ()  # The oldest release of CUDA that MSVC's standard library accepts.
    code_page: int = 0  # The ANSI code page, in which MSVC reads sources and encodes literals by default.

    def __str__(self) -> str:
        name = {"gcc": "g++", "clang": "clang++", "msvc": "MSVC"}[self.family]
        return f"{name} {show_version(self.version[:2])}"


@frozen
class Toolkit:
    """A CUDA toolkit, as its probe describes it."""

    version: Version
    home: str
    nvcc: str
    archs: tuple[int, ...]  # The architectures that nvcc can build, in ascending order: 75, 80 and so on.
    include_dirs: tuple[str, ...]  # Its own header folders, then those that complete it, such as NVIDIA's wheels.
    library_dirs: tuple[str, ...]  # The folders that hold its libraries. They are for linking only.
    programs: tuple[str, ...]  # The paths of nvcc, cudafe++, cicc, ptxas and its other programs.
    launcher: tuple[str, ...] = ()  # The programs that precede nvcc, as in PYTORCH_NVCC="ccache nvcc".
    runtime_dirs: tuple[str, ...] = ()  # Its library folders outside fatwood's store, which an rpath may name.
    newest_gcc: int | None = None  # This limit and the next two come from its crt/host_config.h.
    newest_clang: int | None = None
    msvc_range: tuple[int, ...] = ()  # The lowest _MSC_VER that it accepts, and the first that is too high.
    glibc_clash: Version = ()  # The first version of glibc whose math.h conflicts with the toolkit's headers.

    def __str__(self) -> str:
        return f"CUDA {show_version(self.version[:2])}"


@frozen
class Toolchain:
    """The compilers and the toolkit that were chosen for a build."""

    host: Compiler  # This compiler compiles the C++ files and links.
    cuda: Toolkit | None = None
    cuda_host: Compiler | None = None  # nvcc's host compiler. It is `host` unless the user named another that fits.
    include_dirs: tuple[str, ...] = ()  # These supply missing headers, such as Python's, and are searched last.
    nvcc_flags: tuple[str, ...] = ()  # The flags that nvcc needs to accept this host compiler.
    passed_over: tuple[str, ...] = ()  # A sentence for each program that the user named and that isn't used.
    warnings: tuple[str, ...] = ()  # A sentence for each known risk that no other choice avoided.
    library_dirs: tuple[str, ...] = ()  # These supply missing libraries, such as python3XX.lib on Windows.
