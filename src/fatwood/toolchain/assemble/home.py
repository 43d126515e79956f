"""Presents a toolkit as a CUDA_HOME, with bin/nvcc, include and lib64 where NVIDIA's installer puts them."""

from __future__ import annotations

import os

from fatwood.toolchain.assemble.completion import CUDA_HEADER, SYSTEM_INCLUDE, is_cuda_library
from fatwood.toolchain.assemble.programs import program_links
from fatwood.toolchain.assemble.views import view
from fatwood.toolchain.model import Toolkit
from fatwood.toolchain.probe_cache import FileWatch


def home_of(toolkit: Toolkit, tracker: FileWatch) -> str:
    """Return the toolkit's own folder if it is complete and has the usual layout, and otherwise a view that does."""
    usual = ("include/cuda_runtime.h", "include/cusparse.h", "lib64/libcudart.so", "lib64/libcublas.so")
    if toolkit.nvcc.lower().endswith(".exe") or all(tracker.exists(os.path.join(toolkit.home, name)) for name in usual):
        return toolkit.home
    entries = program_links(toolkit, tracker)
    for folder in toolkit.include_dirs:
        for name in tracker.names(folder):
            entries.setdefault(f"include/{name}", os.path.join(folder, name))
    if "include/crt" not in entries:  # Debian keeps CUDA's headers among the system's.
        for name in filter(CUDA_HEADER.fullmatch, tracker.names(SYSTEM_INCLUDE)):
            entries.setdefault(f"include/{name}", os.path.join(SYSTEM_INCLUDE, name))
    for folder in (*toolkit.library_dirs, *toolkit.runtime_dirs):
        for name in tracker.names(folder):
            path = os.path.join(folder, name)
            if is_cuda_library(name) and os.path.isfile(path):
                # People put lib64 on LD_LIBRARY_PATH, where a stub would hide the driver.
                is_stub = name == "libcuda.so" or os.path.basename(os.path.dirname(os.path.realpath(path))) == "stubs"
                entries.setdefault(f"lib64/stubs/{name}" if is_stub else f"lib64/{name}", path)
    return view("cuda", entries, tracker) or toolkit.home
