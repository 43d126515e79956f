"""Takes the functions that a file uses out of the object that a precompiled header comes with.

The others would only make the library larger, and may call for symbols that this torch doesn't export.
"""

from __future__ import annotations

from pathlib import Path

from fatwood.plan.model import Step
from fatwood.plan.split.symbols import ObjectFile
from fatwood.toolchain.model import Compiler

IN_SECTIONS = ("-ffunction-sections", "-fdata-sections")


def used_part(definitions: str, user: str | None, compiler: Compiler, output: str) -> Step | None:
    """None if the object `user` needs nothing of it. Without a user, it keeps all."""
    offered = ObjectFile(Path(definitions).read_bytes())
    wanted = ObjectFile(Path(user).read_bytes()).undefined if user else offered.index
    if not (roots := [name for name in wanted if offered.defined(name)]):
        return None
    script = output + ".roots"  # as options, they would pass the limit on the environment in which gcc runs the linker
    argv = (compiler.cxx, *compiler.flags, "-r", "-nostdlib", "-Wl,--gc-sections", script, definitions, "-o", output)
    return Step(argv, output, {script: "".join(f'EXTERN("{name}")\n' for name in roots)})
