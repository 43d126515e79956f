"""Probes a toolkit: the real nvcc behind a name, the toolkit's folders, and the limits that its headers state."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from fatwood.model.target import Version, parse_version
from fatwood.toolchain.candidate import Problem
from fatwood.toolchain.components import INCLUDE_FOLDERS
from fatwood.toolchain.discover.probe import ProbeFailure, cached_probe, run_probe
from fatwood.toolchain.model import Toolkit
from fatwood.toolchain.probe_cache import FileWatch

_TARGETS = ("x86_64-linux", "sbsa-linux", "aarch64-linux")
_MULTIARCH = ("x86_64-linux-gnu", "aarch64-linux-gnu")
# From the given release on, glibc declares these functions noexcept. A toolkit that omits noexcept then fails.
_GLIBC_CLASHES = {"sinpi": (2, 41), "rsqrt": (2, 42)}


def probe_toolkit(nvcc: str, tracker: FileWatch, named: bool = False) -> Toolkit | Problem:
    """Return the toolkit with its own folders only. `assemble/completion.py` adds what it lacks."""
    return cached_probe("toolkit", nvcc, lambda inner: _read_toolkit(nvcc, inner), tracker, named)


def _read_toolkit(program: str, tracker: FileWatch) -> Toolkit:
    fault = "cuda-toolkit-not-found"
    release = re.search(r"release \d+\.\d+, V([\d.]+)", run_probe([program, "--version"], fault))
    if not release:
        raise ProbeFailure(fault, "it does not answer `--version` as nvcc does")
    version = parse_version(release[1])
    nvcc = _real_nvcc(program, tracker)
    bin_dir = os.path.dirname(nvcc)
    home = os.path.dirname(bin_dir)
    suffix = ".exe" if nvcc.lower().endswith(".exe") else ""

    # Debian keeps nvcc in /usr/lib/nvidia-cuda-toolkit, and its headers and libraries with the system's.
    system_prefixes = (
        [os.path.dirname(os.path.dirname(home))] if os.path.basename(home) == "nvidia-cuda-toolkit" else []
    )
    roots = [*(os.path.join(home, "targets", target) for target in _TARGETS), home, *system_prefixes]
    root = next((root for root in roots if tracker.exists(os.path.join(root, "include", "crt", "host_config.h"))), None)
    if root is None:
        raise ProbeFailure(
            "cuda-headers-missing", f"CUDA {release[1]} there is incomplete: it has no crt/host_config.h"
        )
    include = os.path.realpath(os.path.join(root, "include"))
    libraries = [f"lib/{name}" for name in _MULTIARCH] if system_prefixes else []
    libraries += ["lib/x64", "lib"] if suffix else ["lib64", "lib"]
    library_dirs = _existing((os.path.join(root, name) for name in libraries), tracker)
    if suffix:  # conda-forge's CUDA 12 has its import libraries in lib, and only CMake's files in lib/x64.
        library_dirs = tuple(folder for folder in library_dirs if "cudart.lib" in tracker.names(folder)) or library_dirs
    includes = [os.path.join(root, *name, inner) for name in INCLUDE_FOLDERS for inner in ("", "cccl")]

    places = [bin_dir, os.path.join(home, "nvvm", "bin"), *(os.path.join(root, "bin") for root in system_prefixes)]
    programs = [nvcc]
    for name in ("cudafe++", "cicc", "ptxas", "fatbinary", "nvlink"):
        found = list(filter(tracker.exists, (os.path.join(place, name + suffix) for place in places)))
        if not found and name != "nvlink":  # Only relocatable device code needs nvlink.
            raise ProbeFailure(fault, f"CUDA {release[1]} there is incomplete: it has no {name}")
        programs += found[:1]

    toolkit = Toolkit(
        version=version,
        home=home,
        nvcc=nvcc,
        archs=_archs(nvcc, version),
        include_dirs=_existing(includes, tracker),
        library_dirs=library_dirs[:1],
        programs=(*programs, *_existing([os.path.join(bin_dir, "nvcc.profile")], tracker)),
        glibc_clash=glibc_clash(tracker.read(os.path.join(include, "crt", "math_functions.h"))),
    )
    return with_limits(toolkit, tracker.read(os.path.join(include, "crt", "host_config.h")))


def _real_nvcc(program: str, tracker: FileWatch) -> str:
    """Return the nvcc that a link or a wrapper script leads to.

    nvcc finds its parts through the nvcc.profile beside it, so the real nvcc is the file that has a profile.
    """
    resolved = os.path.realpath(program)
    if tracker.exists(os.path.join(os.path.dirname(resolved), "nvcc.profile")):
        return resolved
    # Given any file name, nvcc prints its settings and stops, but only if it finds a host compiler.
    output = run_probe([program, "-v", "no-such-file"], "cuda-toolkit-not-found", check=False)
    guesses = [os.path.join(here.strip(), os.path.basename(program)) for here in re.findall(r"_HERE_=(.+)", output)]
    guesses += [os.path.join(here.strip(), "nvcc") for here in re.findall(r"_HERE_=(.+)", output)]
    if not guesses and (script := tracker.read(resolved)).startswith(b"#!"):
        guesses = list(map(os.fsdecode, re.findall(rb"/[^\s\"']*/nvcc\b", script)))
    return next(iter(_existing(guesses, tracker)), resolved)


def _archs(nvcc: str, version: Version) -> tuple[int, ...]:
    listing = run_probe([nvcc, "--list-gpu-arch" if version >= (11, 1) else "--help"], "cuda-toolkit-not-found")
    return tuple(sorted(set(map(int, re.findall(r"compute_(\d+)", listing)))))


def _existing(paths: Iterable[str], tracker: FileWatch) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.realpath(path) for path in paths if tracker.exists(path)))


def with_limits(toolkit: Toolkit, host_config: bytes) -> Toolkit:
    """Return the toolkit with the limits on host compilers from the `#if` before each `#error` in host_config.h."""

    def condition_for(compiler_name: bytes) -> bytes:
        match = re.search(rb"^#\s*if ([^\n]*)\s*\n#\s*error -- unsupported " + compiler_name, host_config, re.MULTILINE)
        return match[1] if match else b""

    def first_refused(condition: bytes, macro: bytes) -> int | None:
        match = re.search(macro + rb"\s*>(=?)\s*(\d+)", condition)
        return int(match[2]) + (not match[1]) if match else None

    gcc = first_refused(condition_for(b"GNU"), b"__GNUC__")
    clang = first_refused(condition_for(b"clang"), b"__clang_major__")
    microsoft = condition_for(b"Microsoft")
    lowest, too_high = re.search(rb"_MSC_VER\s*<\s*(\d+)", microsoft), first_refused(microsoft, b"_MSC_VER")
    return replace(
        toolkit,
        newest_gcc=gcc - 1 if gcc else None,
        newest_clang=clang - 1 if clang else None,
        msvc_range=(int(lowest[1]), too_high) if lowest and too_high else (),
    )


def glibc_clash(math_functions: bytes) -> Version:
    """Return the first version of glibc that conflicts with the toolkit's math_functions.h.

    This reads the header and not a table, since people patch the header.
    """
    clashes = (
        glibc
        for name, glibc in _GLIBC_CLASHES.items()
        if re.search(rb"^extern [^\n]*\b%b\(double x\)\s*;" % name.encode(), math_functions, re.MULTILINE)
    )
    return min(clashes, default=())
