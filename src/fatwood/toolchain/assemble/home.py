"""A folder to serve as CUDA_HOME: bin/nvcc, include and lib64, laid out as NVIDIA's installer does."""

from __future__ import annotations

import os

from fatwood.model.target import Target
from fatwood.toolchain import store
from fatwood.toolchain.assemble import standin
from fatwood.toolchain.assemble.completion import CUDA_HEADER, SYSTEM_INCLUDE, complete, is_cuda_library
from fatwood.toolchain.assemble.relinking import program_links
from fatwood.toolchain.assemble.views import view
from fatwood.toolchain.model import Requirements, Toolkit
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.select.decision import decide


def offer_home(target: Target, watch: FileWatch) -> str | None:
    needs = Requirements(target, cuda=True)
    chosen = decide(needs, watch).toolkit
    if chosen is None or chosen.found is None:
        return None
    toolkit = chosen.found
    if chosen.download:
        return standin.make(target, toolkit.version, None, watch)
    if target.python.windows:  # links need a privilege there
        return toolkit.home
    home = home_of(complete(toolkit, needs, watch).toolkit, watch)
    # The stand-in stays once its toolkit is here, so that the flags which projects derive from it stay the same.
    if store.holds(toolkit.home) and not chosen.named:
        return standin.make(target, toolkit.version, home, watch) or home
    return home


def home_of(toolkit: Toolkit, watch: FileWatch) -> str:
    """The toolkit's own folder if it is whole and laid out as usual, else a folder of links that is."""
    usual = ("include/cuda_runtime.h", "include/cusparse.h", "lib64/libcudart.so", "lib64/libcublas.so")
    if toolkit.nvcc.lower().endswith(".exe") or all(watch.exists(os.path.join(toolkit.home, name)) for name in usual):
        return toolkit.home
    entries = program_links(toolkit, watch)
    for folder in toolkit.include_dirs:
        for name in watch.names(folder):
            entries.setdefault(f"include/{name}", os.path.join(folder, name))
    if "include/crt" not in entries:  # Debian has them among the system's
        for name in filter(CUDA_HEADER.fullmatch, watch.names(SYSTEM_INCLUDE)):
            entries.setdefault(f"include/{name}", os.path.join(SYSTEM_INCLUDE, name))
    for folder in (*toolkit.library_dirs, *toolkit.runtime_dirs):
        for name in watch.names(folder):
            path = os.path.join(folder, name)
            if is_cuda_library(name) and os.path.isfile(path):
                # People put lib64 on LD_LIBRARY_PATH, where a stub would hide the driver.
                stub = name == "libcuda.so" or os.path.basename(os.path.dirname(os.path.realpath(path))) == "stubs"
                entries.setdefault(f"lib64/stubs/{name}" if stub else f"lib64/{name}", path)
    return view("cuda", entries, watch) or toolkit.home
