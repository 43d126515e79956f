"""Reads from Microsoft's standard library which releases of CUDA it accepts."""

from __future__ import annotations

import os
import re
from pathlib import Path

from fatwood.model.target import Version
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.windows.environment import folders_on
from fatwood.toolchain.windows.toolsets import Toolset

_HEADER = "yvals_core.h"


def oldest_cuda(toolset: Toolset, tracker: FileWatch) -> Version:
    """Return the oldest release of CUDA that the toolset's standard library accepts, or () if it names none."""
    # The headers lie beside the folder bin/Hostx64/x64. A cl.exe elsewhere relies on the caller's INCLUDE.
    own = [str(folder / "include") for folder in Path(toolset.cl).parents[3:4]]
    headers = (os.path.join(folder, _HEADER) for folder in (*own, *folders_on(os.environ.get("INCLUDE", ""))))
    header = next(filter(tracker.exists, headers), None)
    return parse_oldest_cuda(tracker.read(header)) if header else ()


def parse_oldest_cuda(header: bytes) -> Version:
    """Return the release in the `#if` before error STL1002. The message isn't read, since people patch the `#if`."""
    joined = re.sub(rb"\\\r?\n", b" ", header)
    check = re.search(rb"^#\s*if ([^\n]*)\n\s*(?:#\s*error |_EMIT_STL_ERROR\()STL1002", joined, re.MULTILINE)
    major = check and re.search(rb"__CUDACC_VER_MAJOR__\s*<\s*(\d+)", check[1])
    if not (check and major):
        return ()
    minor = re.search(rb"__CUDACC_VER_MINOR__\s*<\s*(\d+)", check[1])
    return int(major[1]), int(minor[1]) if minor else 0
