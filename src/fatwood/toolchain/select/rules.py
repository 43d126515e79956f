"""Every reason against a compiler, a toolkit or a pair of them. Pure functions of data, for any platform."""

from __future__ import annotations

from collections.abc import Iterator

from fatwood.model.target import Version, show_version
from fatwood.toolchain.candidate import Objection
from fatwood.toolchain.model import Compiler, Toolkit
from fatwood.toolchain.select.demands import Demands

# The first release that takes each standard in full name and number: gcc 10 takes -std=c++20, but torch's headers
# refuse the __cplusplus that it gives.
_OLDEST_FOR_STANDARD: dict[str, dict[int, Version]] = {
    "gcc": {14: (5,), 17: (7,), 20: (11,), 23: (11,), 26: (14,)},
    "clang": {14: (4,), 17: (5,), 20: (10,), 23: (17,), 26: (17,)},
    "msvc": {14: (19, 10), 17: (19, 20), 20: (19, 29)},
    "nvcc": {14: (9,), 17: (11,), 20: (12,)},
}
_UNSUPPORTED = "-allow-unsupported-compiler"
_STL_MISMATCH = "-D_ALLOW_COMPILER_AND_STL_VERSION_MISMATCH"


def _oldest(family: str, standard: int) -> Version:
    return max((oldest for known, oldest in _OLDEST_FOR_STANDARD[family].items() if known <= standard), default=())


def against_compiler(compiler: Compiler, demands: Demands) -> Iterator[Objection]:
    family, torch = compiler.family, demands.torch
    name = "MSVC" if family == "msvc" else family
    too_old = "msvc-too-old" if family == "msvc" else "gcc-too-old"
    if compiler.machine and compiler.machine != demands.machine:
        fault = "x86-toolchain" if family == "msvc" else "host-compiler-missing"
        yield Objection(fault, f"it makes code for {compiler.machine}, and this Python is {demands.machine}")
    if compiler.libcxx:
        yield Objection("undefined-symbol-torch-abi", "it uses libc++, and torch uses libstdc++")
    oldest = max(_oldest(family, demands.standard), (demands.oldest_gcc if family == "gcc" else 0,))
    asked = demands.needs.standard
    if compiler.version < oldest:
        yield Objection(too_old, f"{torch} needs {name} {show_version(oldest)} or later")
    elif compiler.version < _oldest(family, asked):
        reason = f"the project's C++{asked} needs {name} {show_version(_oldest(family, asked))} or later"
        yield Objection(too_old, reason, "risk")
    if compiler.glibcxx and demands.glibcxx and compiler.glibcxx > demands.glibcxx:
        library = demands.needs.target.python.libstdcxx
        reason = f"its output may need GLIBCXX_3.4.{compiler.glibcxx}, and {library} stops at 3.4.{demands.glibcxx}"
        yield Objection("libstdcxx-too-old", reason, "risk")


def against_toolkit(toolkit: Toolkit, demands: Demands) -> Iterator[Objection]:
    target, release = demands.needs.target, toolkit.version[:2]
    wanted = target.torch.cuda or ()
    if release[:1] != wanted[:1]:
        yield Objection("cuda-version-mismatch", f"{demands.torch} was built with CUDA {show_version(wanted)}")
    if release < _oldest("nvcc", demands.standard):
        yield Objection("nvcc-too-old-for-flags", f"it has no C++{demands.standard}, which {demands.torch} needs")
    elif release < (10, 2):
        yield Objection("nvcc-too-old-for-flags", "it can't list a file's headers while it compiles it")
    for gpu in target.gpus:
        if not builds_for(toolkit, gpu):
            yield from _against_gpu(toolkit, gpu, target.driver)
    if target.python.windows and (11, 4) <= release <= (11, 6):
        yield Objection("nvcc-pybind-tuple", "on Windows it can't compile pybind11 in a .cu file", "risk")


def builds_for(toolkit: Toolkit, gpu: Version) -> bool:
    """Machine code runs on the later GPUs of its own major version too."""
    return any(arch // 10 == gpu[0] and arch % 10 <= gpu[1] for arch in toolkit.archs)


def _against_gpu(toolkit: Toolkit, gpu: Version, driver: Version | None) -> Iterator[Objection]:
    name = f"sm_{gpu[0]}{gpu[1]}"
    if toolkit.archs and gpu[0] * 10 + gpu[1] < toolkit.archs[0]:
        yield Objection("arch-dropped-by-nvcc", f"it no longer builds for this GPU ({name})", "risk")
        return
    yield Objection("arch-too-new-for-nvcc", f"it predates this GPU ({name})", "risk")
    if driver and toolkit.version[:2] > driver:
        reason = f"the driver (CUDA {show_version(driver)}) can't compile its PTX"
        yield Objection("ptx-newer-than-driver", reason, "risk")


def against_pair(toolkit: Toolkit, compiler: Compiler, demands: Demands) -> Iterator[Objection]:
    if compiler.family == "msvc":
        yield from _against_msvc(toolkit, compiler, demands)
        return
    gcc, major = compiler.family == "gcc", compiler.version[0]
    newest = toolkit.newest_gcc if gcc else toolkit.newest_clang
    if newest and major > newest and not demands.unchecked_host:
        yield Objection("gcc-too-new", f"{toolkit} takes {compiler.family} up to {newest}")
    if toolkit.glibc_clash and compiler.glibc >= toolkit.glibc_clash:
        reason = f"its math.h (glibc {show_version(compiler.glibc)}) contradicts that of {toolkit}"
        yield Objection("glibc-too-new-for-nvcc", reason)
    # Mended in 11.6.2, whose nvcc is 11.6.124. Only a risk, since people patch gcc's header.
    if gcc and compiler.version >= (11, 2) and toolkit.version < (11, 6, 124):
        reason = f"{toolkit} can't parse the std::function of gcc 11"
        yield Objection("nvcc-gcc11-parameter-packs", reason, "risk")
    # 12.1.105 fails and 12.2.140 compiles.
    if gcc and major >= 12 and toolkit.version < (12, 2, 140) and demands.old_pybind11:
        reason = f"with {toolkit} it can't compile the pybind11 of {demands.torch} in a .cu file"
        yield Objection("nvcc-pybind11-cast", reason, "risk")


def _against_msvc(toolkit: Toolkit, compiler: Compiler, demands: Demands) -> Iterator[Objection]:
    msc, release = compiler.version[0] * 100 + compiler.version[1], toolkit.version[:2]
    if toolkit.msvc_range:
        lowest, too_high = toolkit.msvc_range
        if msc < lowest:
            yield Objection("msvc-too-old", f"{toolkit} takes MSVC from {lowest / 100:.2f}")
        elif msc >= too_high:
            reason = f"{toolkit} takes MSVC up to {(too_high - 1) / 100:.2f}"
            yield Objection("cuda-rejects-msvc", reason, "override", (_UNSUPPORTED,))
    if msc >= 1941 and release < (12, 4):
        reason = "its standard library takes CUDA from 12.4"
        yield Objection("stl-rejects-cuda", reason, "override", (_UNSUPPORTED, _STL_MISMATCH))
    if msc >= 1929 and (11, 0) <= release <= (11, 2) and max(demands.standard, demands.needs.standard) < 17:
        reason = f"{toolkit} can't parse its standard library as C++14"
        yield Objection("stl-16-10-old-nvcc", reason, "override", ("-std=c++17",))
    if compiler.version >= (19, 28, 29910) and release <= (11, 1):
        reason = f"with {toolkit} its floor, ceil and round don't compile in kernels"
        yield Objection("msvc-math-intrinsics", reason, "risk")
