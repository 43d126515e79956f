"""Installs cuobjdump and nvdisasm when a check needs them. They are as large as nvcc, and no build uses them."""

from __future__ import annotations

from fatwood.model.target import Python, Version
from fatwood.toolchain import probe_cache, store
from fatwood.toolchain.candidate import Package
from fatwood.toolchain.install import archives, contents, install


def provide_disassembler(release: Version, python: Python) -> str:
    """Return the folder of a cuobjdump that reads the code of a CUDA release, or raise ToolchainError."""
    package = Package("cuobjdump", max(release[:2], min(archives.UPDATES)))  # It also reads the code of earlier ones.
    folder = store.folder(package)
    stamp = probe_cache.stamp(str(folder))
    if stamp is None or contents.find_damage(folder, thorough=False):
        install(package, python, damaged=stamp)
    return str(folder / "bin")
