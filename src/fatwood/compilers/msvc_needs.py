"""Adds the options that recent CUDA and torch need under MSVC, and that torch's builder doesn't give."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fatwood.cxx.includes import IncludeClosure
from fatwood.model.environment import Environment
from fatwood.model.flags.options import Words
from fatwood.model.steps import StagedSource
from fatwood.model.target import Target
from fatwood.toolchain.model import Compiler, Toolkit

_NOT_UTF_8 = re.compile("[\udc80-\udcff]")  # A source file's text holds these for the bytes that didn't decode.


def needed_flags(
    staged: StagedSource,
    host: Compiler,
    toolkit: Toolkit | None,
    target: Target,
    closures: Sequence[IncludeClosure],
    environment: Environment,
) -> Words:
    """Return the options that the source needs, apart from those on which the project has made its own choice."""
    given = " ".join([*staged.flags, environment.variables.get("CL", ""), environment.variables.get("_CL_", "")])
    files = [file for closure in closures for file in closure.files.values()]

    def unmentioned(macro: str) -> bool:
        return macro not in given and not any(macro in closure.words for closure in closures)

    # torch's templates pass the limit on an object's sections.
    options = ["/bigobj"]
    # Read in a Chinese or Japanese code page, a UTF-8 comment can swallow the next line.
    if not re.search(r"[-/](?:utf-8|\w+-charset)", given) and not any(_NOT_UTF_8.search(file.text) for file in files):
        options.append("/utf-8")
    # Thrust and CUB refuse the traditional preprocessor from CUDA 13.2.
    if toolkit and toolkit.version >= (13, 2) and host.version >= (19, 26) and "Zc:preprocessor" not in given:
        options.append("/Zc:preprocessor")
    macros: list[str] = []
    # CUDA 13's headers include <windows.h>, whose `small`, `min` and `max` break torch's.
    own_windows = any(name.lower() == "windows.h" for closure in closures for name in closure.outside)
    if toolkit and toolkit.version >= (13,) and not own_windows:
        macros += filter(unmentioned, ("WIN32_LEAN_AND_MEAN", "NOMINMAX"))
    if staged.language != "cuda":
        return (*options, *(f"-D{macro}" for macro in macros))
    # torch's compiled_autograd.h has a block that nvcc and MSVC can't compile together, and skips it only under this.
    if target.torch.release >= (2, 7) and unmentioned("USE_CUDA"):
        macros.append("USE_CUDA")
    return ("-Xcompiler", ",".join(options), *(f"-D{macro}" for macro in macros))
