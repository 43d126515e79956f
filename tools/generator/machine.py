"""Finds what the workers need to know of the machine: its toolkit, its GPU, and the environment of their children."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import fatwood
from fatwood import toolchain
from fatwood.fastpath.verify.programs import Programs, find_programs
from fatwood.toolchain.discover.python import probe_python

_DEFAULT_ARCHITECTURE = "9.0"


@dataclass(frozen=True)
class Machine:
    """This record holds the tools and the environments with which the workers build and run programs."""

    has_gpu: bool
    programs: Programs
    cuda_home: str
    # torch's builder needs these flags where the toolkit is made of wheels.
    include_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    build_environment: dict[str, str]
    probe_environment: dict[str, str]


def probe_machine() -> Machine:
    """Describe the machine for the running Python, and install a CUDA toolkit if it needs one."""
    target = probe_python(sys.executable).require_torch()
    toolkit = toolchain.provide(toolchain.Requirements(target, cuda=True, libraries=("cudart",))).cuda
    assert toolkit is not None
    gpus = [".".join(map(str, gpu)) for gpu in target.gpus]
    build = {"TORCH_CUDA_ARCH_LIST": gpus[0] if gpus else _DEFAULT_ARCHITECTURE, **os.environ}
    # The fatwood that PYTHONPATH names is under test. If it names none, the running fatwood is.
    build["PYTHONPATH"] = _joined(os.environ.get("PYTHONPATH"), str(Path(fatwood.__file__).parent.parent))
    build["PATH"] = _joined(os.environ.get("PATH"), os.path.dirname(sys.executable))  # torch's builder needs ninja.
    build["FATWOOD_VERBOSE"] = "1"
    folders = (os.path.join(target.torch.root, "lib"), *toolkit.runtime_dirs, *toolkit.library_dirs)
    folders = tuple(folder for folder in folders if os.path.basename(folder) != "stubs")
    return Machine(
        bool(gpus),
        find_programs(target, cuda=True),
        toolkit.home,
        tuple(f"-isystem {folder}" for folder in toolkit.include_dirs if folder != "/usr/include"),
        tuple(f"-L{folder}" for folder in toolkit.library_dirs),
        build,
        {**os.environ, "LD_LIBRARY_PATH": _joined(os.environ.get("LD_LIBRARY_PATH"), *folders)},
    )


def _joined(*folders: str | None) -> str:
    return os.pathsep.join(filter(None, folders))
