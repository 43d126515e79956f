"""Finds and runs the disassemblers."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from fatwood import toolchain
from fatwood.model.target import Target
from fatwood.toolchain.install.disassembler import provide_disassembler
from fatwood.util.errors import FatwoodError


class Programs(NamedTuple):
    """This record holds the paths of the disassemblers, with None for one that wasn't found."""

    objdump: str | None
    cuobjdump: str | None


def find_programs(target: Target, cuda: bool) -> Programs:
    """Find the disassemblers, and prefer those of the target's toolchain.

    If `cuda` is set, look for cuobjdump too, and install it if there is none.
    """
    found = toolchain.find(toolchain.Requirements(target, cuda=cuda))
    # conda's binutils have the prefix of its compiler, as in x86_64-conda-linux-gnu-objdump.
    beside_compiler = re.sub(r"[gc]\+\+[-\d.]*$", "objdump", found.host.cxx) if found else ""
    objdump = shutil.which(beside_compiler) if beside_compiler.endswith("objdump") else None
    toolkit = found.cuda if found else None
    cuobjdump = _find_cuobjdump(target, toolkit.nvcc if toolkit else None) if cuda else None
    if cuda and not cuobjdump and (release := toolkit.version if toolkit else target.torch.cuda):
        cuobjdump = shutil.which("cuobjdump", path=provide_disassembler(release, target.python))
    return Programs(objdump or shutil.which("objdump"), cuobjdump)


def _find_cuobjdump(target: Target, nvcc: str | None) -> str | None:
    """Look for cuobjdump beside nvcc, in the target's packages and on PATH.

    NVIDIA's nvcc wheel has none, but Triton, which comes with torch, does.
    """
    packages = os.path.dirname(target.torch.root)
    folders = [os.path.dirname(nvcc)] if nvcc else []
    folders += [os.path.join(packages, "nvidia", f"cu{(target.torch.cuda or [0])[0]}", "bin")]
    folders += [
        os.path.join(packages, "triton", *place, "bin") for place in (("backends", "nvidia"), ("third_party", "cuda"))
    ]
    return shutil.which("cuobjdump", path=os.pathsep.join([*folders, *os.get_exec_path()]))


def dump(program: str, path: str | Path, *options: str, folder: Path | None = None) -> str:
    """Run a disassembler on a file, in `folder` if one is given, and return its output."""
    search = os.pathsep.join([os.path.dirname(program), *os.get_exec_path()])  # cuobjdump runs nvdisasm.
    done = subprocess.run(
        [program, *options, os.path.abspath(path)],
        cwd=folder,
        env={**os.environ, "PATH": search, "LC_ALL": "C"},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise FatwoodError(f"{program} can't read {path}: {done.stderr.strip()}")
    return done.stdout
