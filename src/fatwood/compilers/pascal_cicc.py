"""Stands in for cicc, nvcc's compiler to PTX: runs the real one, and then lowers the target of the PTX that it wrote."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from fatwood.compilers.pascal_ptx import Unsupported, for_pascal

CICC_VARIABLE = "FATWOOD_REAL_CICC"


def refusal(reason: str) -> str:
    """Return the line that the catalogue of faults knows."""
    return f"nvcc error   : The file has shuffles or votes without _sync, and also {reason}."


def exit_status(returncode: int) -> int:
    """Return the status that a shell would give, so that a killed compiler is still seen to be killed."""
    return 128 - returncode if returncode < 0 else returncode


def main() -> None:
    arguments = sys.argv[1:]
    if status := subprocess.call([os.environ[CICC_VARIABLE], *arguments]):
        sys.exit(exit_status(status))
    output = Path(arguments[arguments.index("-o") + 1]) if "-o" in arguments else None
    if output is None or not output.is_file():
        return
    written = output.read_bytes().decode("latin-1")
    try:
        ptx = for_pascal(
            written, relocatable="--device-c" in arguments, private_stubs="--static-host-stub" in arguments
        )
    except Unsupported as reason:
        sys.exit(refusal(str(reason)))
    if ptx != written:
        output.write_bytes(ptx.encode("latin-1"))
