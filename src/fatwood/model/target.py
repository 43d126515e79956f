"""Defines the target of a build: one Python, its torch and the visible GPUs. `hook/facts.py` gathers these facts."""

from __future__ import annotations

import os
import re
from typing import Any

from fatwood.util.frozen import frozen

Version = tuple[int, ...]


def parse_version(text: str) -> Version:
    """Return the leading numbers of a version. For example, ``2.14.1+cu130`` gives ``(2, 14, 1)``."""
    match = re.match(r"\d+(?:\.\d+)*", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def show_version(version: Version) -> str:
    return ".".join(map(str, version))


@frozen
class Python:
    executable: str
    version: Version
    prefix: str
    base_prefix: str
    include_dir: str
    abi: str  # The suffix of an extension module, such as ".cpython-311-x86_64-linux-gnu.so".
    platform: str  # The platform as sysconfig names it, such as "linux-x86_64" or "win-amd64".
    libstdcxx: str | None  # The copy of libstdc++ that this Python has loaded once torch is imported.

    @property
    def windows(self) -> bool:
        return self.platform.startswith("win")


@frozen
class Torch:
    version: str
    git_version: str
    root: str  # The folder of the torch package.
    cuda: Version | None  # It is None in a CPU-only or ROCm build.
    rocm: bool
    cxx11_abi: bool
    archs: tuple[str, ...]  # The architectures that torch itself was compiled for, such as "sm_75" or "compute_120".

    @property
    def release(self) -> Version:
        return parse_version(self.version)

    @property
    def include_dir(self) -> str:
        return os.path.join(self.root, "include")

    @property
    def standard(self) -> int:
        """The lowest C++ standard that torch's headers accept (14, 17 or 20), which an `#error` in them names."""
        try:
            with open(os.path.join(self.include_dir, "ATen", "ATen.h"), "rb") as header:
                match = re.search(rb"#error[^\n]*C\+\+(\d\d)", header.read())
        except OSError:
            match = None
        return int(match[1]) if match else 14


@frozen
class Target:
    python: Python
    torch: Torch
    gpus: tuple[Version, ...] = ()  # The distinct compute capabilities, in ascending order.
    driver: Version | None = None  # The newest CUDA version that the driver runs, if that is known.


def python_from_json(data: dict[str, Any]) -> Python:
    return Python(**{**data, "version": tuple(data["version"])})


def target_from_json(data: dict[str, Any]) -> Target:
    torch = data["torch"]
    cuda = parse_version(torch["cuda"]) if torch["cuda"] else None
    return Target(
        python=python_from_json(data["python"]),
        torch=Torch(**{**torch, "cuda": cuda, "archs": tuple(torch["archs"])}),
        gpus=tuple(map(tuple, data["gpus"])),
        driver=tuple(data["driver"]) if data["driver"] else None,
    )
