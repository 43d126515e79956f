"""Computes the parts of a cache key that stand for the machine and the toolchain."""

from __future__ import annotations

import contextlib
import re

from fatwood.cache.checksums import digest_of
from fatwood.model.flags.options import Words
from fatwood.model.target import Target
from fatwood.toolchain.model import Toolchain


def machine_facts(flags: Words, target: Target) -> list[object]:
    """Return what `-march=native` and `-arch=native` stand for here, if they are among the flags."""
    native = [flag for flag in flags if flag == "native" or "=native" in flag]
    facts: list[object] = []
    if any(not re.search(r"-m(?:arch|tune|cpu)=", flag) for flag in native):
        facts.append(target.gpus)
    if any("-m" in flag for flag in native):
        with contextlib.suppress(OSError), open("/proc/cpuinfo") as listing:
            facts += sorted(set(re.findall(r"(?m)^(?:model name|flags|Features|CPU part)\b.*", listing.read(8192))))
    return facts


def toolchain_digest(toolchain: Toolchain) -> str:
    """Digest which programs run, and with what options. Their content is in each result's manifest instead."""
    hosts = [
        (host.cxx, host.version, host.flags, host.include_dirs, host.library_dirs, host.programs, host.code_page)
        for host in (toolchain.host, toolchain.cuda_host)
        if host
    ]
    cuda = toolchain.cuda
    toolkit = cuda and (cuda.nvcc, cuda.version, cuda.include_dirs, cuda.library_dirs, cuda.runtime_dirs, cuda.programs)
    return digest_of([hosts, toolkit, toolchain.include_dirs, toolchain.library_dirs, toolchain.nvcc_flags])
