"""What could be installed, described as if it were, so that the same rules judge it before any download."""

from __future__ import annotations

from fatwood.model.target import Target, Version
from fatwood.toolchain.candidate import Candidate, Package
from fatwood.toolchain.discover.probe import glibcxx_of_release
from fatwood.toolchain.model import Compiler, Toolkit
from fatwood.toolchain.select.demands import machine_of

_CUDA_12 = (50, 60, 70, 75, 80, 86, 89, 90)
_CUDA_13 = (75, 80, 86, 89, 90, 100, 103, 110, 120, 121)
# From the release given: the newest gcc, the newest clang, the range of _MSC_VER, the architectures, and the first
# glibc that it can't read. Once a toolkit is installed, its own headers are asked instead.
_LIMITS: dict[Version, tuple[int, int, tuple[int, int], tuple[int, ...], Version]] = {
    (12, 0): (12, 14, (1910, 1940), _CUDA_12, (2, 41)),
    (12, 1): (12, 15, (1910, 1940), _CUDA_12, (2, 41)),
    (12, 4): (13, 17, (1910, 1950), _CUDA_12, (2, 41)),
    (12, 6): (13, 18, (1910, 1950), _CUDA_12, (2, 41)),
    (12, 8): (14, 19, (1910, 1950), (*_CUDA_12, 100, 120), (2, 41)),
    (12, 9): (14, 19, (1910, 1950), (*_CUDA_12, 100, 103, 120, 121), (2, 41)),
    (13, 0): (15, 20, (1920, 1950), _CUDA_13, (2, 42)),
    (13, 2): (15, 21, (1920, 1960), _CUDA_13, ()),
}
# Best first. From 13 on, gcc's headers include less of each other, which breaks sources written before it.
_GCC_RELEASES = ((12, 4), (11, 4), (13, 4), (10, 4), (9, 5), (14, 3), (8, 5), (7, 5), (15, 2))
SYSROOT = (2, 28)  # the glibc that installed compilers build against, as torch is. On an older system it is 2.17
_PLATFORMS = {"linux-x86_64": "linux-64", "linux-aarch64": "linux-aarch64", "win-amd64": "win-64"}


def conda_platform(platform: str) -> str | None:
    """None where neither source has packages."""
    return _PLATFORMS.get(platform)


def toolkit_offers(target: Target) -> list[Candidate[Toolkit]]:
    """torch's own release, then later ones of that major version, for a GPU or a compiler that needs them."""
    wanted = (target.torch.cuda or ())[:2]
    if wanted < min(_LIMITS) or not conda_platform(target.python.platform):
        return []
    releases = [wanted, *(release for release in _LIMITS if release[0] == wanted[0] and release > wanted)]
    return [_toolkit_offer(release) for release in releases]


def _toolkit_offer(release: Version) -> Candidate[Toolkit]:
    gcc, clang, msvc, archs, glibc = _LIMITS[max(known for known in _LIMITS if known <= release)]
    toolkit = Toolkit(
        release, "", "", archs, (), (), (), newest_gcc=gcc, newest_clang=clang, msvc_range=msvc, glibc_clash=glibc
    )
    return Candidate("download", "", toolkit, download=Package("cuda", release))


def compiler_offers(target: Target) -> list[Candidate[Compiler]]:
    python = target.python
    if python.windows or not conda_platform(python.platform):
        return []
    return [_compiler_offer(release, machine_of(python.platform)) for release in _GCC_RELEASES]


def _compiler_offer(release: Version, machine: str) -> Candidate[Compiler]:
    glibcxx = glibcxx_of_release(release[0])
    compiler = Compiler("gcc", release, "", "", (), (), (), machine=machine, glibc=SYSROOT, glibcxx=glibcxx)
    return Candidate("download", "", compiler, download=Package("gcc", release[:1]))
