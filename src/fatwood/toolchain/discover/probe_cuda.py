"""Reading a toolkit: the real nvcc behind a name, its folders, and the limits that its own headers state."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from fatwood.model.target import Version, parse_version
from fatwood.toolchain.candidate import Objection
from fatwood.toolchain.discover.probe import Broken, ask, probed
from fatwood.toolchain.model import Toolkit
from fatwood.toolchain.probe_cache import FileWatch

_TARGETS = ("x86_64-linux", "sbsa-linux", "aarch64-linux")
_MULTIARCH = ("x86_64-linux-gnu", "aarch64-linux-gnu")
# glibc declares these from the release given, as noexcept. A toolkit that declares them without it can't be parsed.
_GLIBC_CLASHES = {"sinpi": (2, 41), "rsqrt": (2, 42)}


def probe_toolkit(nvcc: str, watch: FileWatch, named: bool = False) -> Toolkit | Objection:
    """The toolkit with its own folders only. `completion` adds what it lacks."""
    return probed("toolkit", nvcc, lambda inner: _read_toolkit(nvcc, inner), watch, named)


def _read_toolkit(named: str, watch: FileWatch) -> Toolkit:
    fault = "cuda-toolkit-not-found"
    release = re.search(r"release \d+\.\d+, V([\d.]+)", ask([named, "--version"], fault))
    if not release:
        raise Broken(fault, "it does not answer `--version` as nvcc does")
    version = parse_version(release[1])
    nvcc = _real_nvcc(named, watch)
    bin_dir = os.path.dirname(nvcc)
    home = os.path.dirname(bin_dir)
    suffix = ".exe" if nvcc.lower().endswith(".exe") else ""

    # Debian keeps nvcc in /usr/lib/nvidia-cuda-toolkit, and its headers and libraries with the system's.
    split = [os.path.dirname(os.path.dirname(home))] if os.path.basename(home) == "nvidia-cuda-toolkit" else []
    roots = [*(os.path.join(home, "targets", target) for target in _TARGETS), home, *split]
    root = next((root for root in roots if watch.exists(os.path.join(root, "include", "crt", "host_config.h"))), None)
    if root is None:
        raise Broken("cuda-headers-missing", f"CUDA {release[1]} there is incomplete: it has no crt/host_config.h")
    include = os.path.realpath(os.path.join(root, "include"))
    libraries = [f"lib/{name}" for name in _MULTIARCH] if split else []
    libraries += ["lib/x64", "lib"] if suffix else ["lib64", "lib"]

    places = [bin_dir, os.path.join(home, "nvvm", "bin"), *(os.path.join(root, "bin") for root in split)]
    programs = [nvcc]
    for name in ("cudafe++", "cicc", "ptxas", "fatbinary", "nvlink"):
        found = list(filter(watch.exists, (os.path.join(place, name + suffix) for place in places)))
        if not found and name != "nvlink":  # only relocatable device code needs that one
            raise Broken(fault, f"CUDA {release[1]} there is incomplete: it has no {name}")
        programs += found[:1]

    toolkit = Toolkit(
        version=version,
        home=home,
        nvcc=nvcc,
        archs=_archs(nvcc, version),
        include_dirs=_present([include, os.path.join(include, "cccl")], watch),
        library_dirs=_present((os.path.join(root, name) for name in libraries), watch)[:1],
        programs=(*programs, *_present([os.path.join(bin_dir, "nvcc.profile")], watch)),
        glibc_clash=glibc_clash(watch.read(os.path.join(include, "crt", "math_functions.h"))),
    )
    return with_limits(toolkit, watch.read(os.path.join(include, "crt", "host_config.h")))


def _real_nvcc(named: str, watch: FileWatch) -> str:
    """nvcc finds its parts through the nvcc.profile beside it, so the file that has one is the real one."""
    resolved = os.path.realpath(named)
    if watch.exists(os.path.join(os.path.dirname(resolved), "nvcc.profile")):
        return resolved
    # Any file name makes it print its settings and stop, but only where it finds a host compiler.
    said = ask([named, "-v", "no-such-file"], "cuda-toolkit-not-found", check=False)
    guesses = [os.path.join(here.strip(), os.path.basename(named)) for here in re.findall(r"_HERE_=(.+)", said)]
    guesses += [os.path.join(here.strip(), "nvcc") for here in re.findall(r"_HERE_=(.+)", said)]
    if not guesses and (script := watch.read(resolved)).startswith(b"#!"):
        guesses = list(map(os.fsdecode, re.findall(rb"/[^\s\"']*/nvcc\b", script)))
    return next(iter(_present(guesses, watch)), resolved)


def _archs(nvcc: str, version: Version) -> tuple[int, ...]:
    listing = ask([nvcc, "--list-gpu-arch" if version >= (11, 1) else "--help"], "cuda-toolkit-not-found")
    return tuple(sorted(set(map(int, re.findall(r"compute_(\d+)", listing)))))


def _present(paths: Iterable[str], watch: FileWatch) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.realpath(path) for path in paths if watch.exists(path)))


def with_limits(toolkit: Toolkit, host_config: bytes) -> Toolkit:
    """Takes the host compiler limits from the conditions that guard host_config.h's refusals."""

    def guard(refusal: bytes) -> bytes:
        match = re.search(rb"^#\s*if ([^\n]*)\s*\n#\s*error -- unsupported " + refusal, host_config, re.MULTILINE)
        return match[1] if match else b""

    def first_refused(condition: bytes, macro: bytes) -> int | None:
        match = re.search(macro + rb"\s*>(=?)\s*(\d+)", condition)
        return int(match[2]) + (not match[1]) if match else None

    gcc = first_refused(guard(b"GNU"), b"__GNUC__")
    clang = first_refused(guard(b"clang"), b"__clang_major__")
    microsoft = guard(b"Microsoft")
    lowest, too_high = re.search(rb"_MSC_VER\s*<\s*(\d+)", microsoft), first_refused(microsoft, b"_MSC_VER")
    return replace(
        toolkit,
        newest_gcc=gcc - 1 if gcc else None,
        newest_clang=clang - 1 if clang else None,
        msvc_range=(int(lowest[1]), too_high) if lowest and too_high else (),
    )


def glibc_clash(math_functions: bytes) -> Version:
    """Read from the header and not from a table, since people patch it."""
    clashes = (
        glibc
        for name, glibc in _GLIBC_CLASHES.items()
        if re.search(rb"^extern [^\n]*\b%b\(double x\)\s*;" % name.encode(), math_functions, re.MULTILINE)
    )
    return min(clashes, default=())
