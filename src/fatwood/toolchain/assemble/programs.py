"""Lays out a toolkit's programs in a view, where nvcc finds them all beside itself."""

from __future__ import annotations

import os

from fatwood.toolchain.assemble.views import view
from fatwood.toolchain.model import Toolkit
from fatwood.toolchain.probe_cache import FileWatch

# nvcc reads its profile from the folder through which it was called, so a link to nvcc works in the new layout.
_PROFILE = b"""\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
_TOOLS = ("bin2c", "crt", "cuobjdump", "nvdisasm", "nvprune", "cu++filt", "__nvcc_device_query")


def program_links(toolkit: Toolkit, tracker: FileWatch) -> dict[str, str | bytes]:
    """Return a view's entries for the folders `bin` and `nvvm`."""
    programs = {os.path.basename(program): program for program in toolkit.programs}
    cicc = programs.pop("cicc")
    for folder in (os.path.dirname(programs["ptxas"]), os.path.join(toolkit.home, "bin")):
        programs.update({name: path for name in _TOOLS if tracker.exists(path := os.path.join(folder, name))})
    links: dict[str, str | bytes] = {f"bin/{name}": path for name, path in programs.items()}
    # The rest of cicc's folder is left out, since Debian keeps a `gcc` there that would hide the chosen one.
    nvvm = os.path.dirname(os.path.dirname(cicc))
    parts = {name: os.path.join(nvvm, name) for name in ("libdevice", "include", "lib64")}
    links.update({f"nvvm/{name}": path for name, path in parts.items() if tracker.exists(path)})
    return {**links, "nvvm/bin/cicc": cicc, "bin/nvcc.profile": _PROFILE}


def self_contained_nvcc(toolkit: Toolkit, tracker: FileWatch) -> str:
    """Return an nvcc that has ptxas and its other programs beside it.

    Debian's nvcc takes them from PATH, where those of another toolkit may come first.
    """
    ptxas = next((program for program in toolkit.programs if os.path.basename(program) == "ptxas"), None)
    if ptxas is None or tracker.exists(os.path.join(os.path.dirname(toolkit.nvcc), "ptxas")):
        return toolkit.nvcc
    folder = view("programs", program_links(toolkit, tracker), tracker)
    return os.path.join(folder, "bin", "nvcc") if folder else toolkit.nvcc
