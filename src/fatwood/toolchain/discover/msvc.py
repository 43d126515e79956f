"""Visual Studio's toolsets as candidates. They are judged by their versions, and only the chosen one is probed."""

from __future__ import annotations

from dataclasses import replace

from fatwood.toolchain.candidate import Candidate, Objection
from fatwood.toolchain.model import Compiler
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.util.errors import ToolchainError

_NEW_TOOLSETS_SHOW_AFTER = 600.0  # only vswhere knows of them, and it is too slow for a warm load


def list_compilers(named: dict[str, str], watch: FileWatch) -> list[Candidate[Compiler]]:
    from fatwood.toolchain import windows

    def unprobed(toolset: windows.Toolset) -> Compiler:
        return Compiler("msvc", toolset.version, toolset.cl, toolset.cl, (), (), ())

    watch.expire(_NEW_TOOLSETS_SHOW_AFTER)
    candidates: list[Candidate[Compiler]] = []
    for origin, value in named.items():
        if toolset := windows.toolset_at(value):
            candidates.append(Candidate(origin, value, unprobed(toolset), named=True))
        else:
            defect = Objection("cl-not-on-path", "it is no cl.exe for x64, and torch for Windows needs that")
            candidates.append(Candidate(origin, value, defect=defect, named=True))
    candidates += [Candidate(toolset.origin, toolset.cl, unprobed(toolset)) for toolset in windows.list_toolsets()]
    if not any(candidate.found for candidate in candidates):
        watch.expire(0)
    return candidates


def probe(candidate: Candidate[Compiler], watch: FileWatch) -> Candidate[Compiler] | None:
    """The candidate with its folders and environment, or with its defect. None if it has been probed already."""
    from fatwood.toolchain import windows

    assert candidate.found
    if candidate.found.programs:
        return None
    cl = candidate.found.cxx
    toolset = next((one for one in windows.list_toolsets() if one.cl == cl), None) or windows.toolset_at(cl)
    try:
        if toolset is None:
            raise ToolchainError("it is gone")
        compiler = windows.probe_toolset(toolset)
    except ToolchainError as error:
        watch.expire(0)
        return replace(candidate, defect=Objection("sdk-headers-missing", str(error).rstrip(".")))
    watch.note(*compiler.programs)
    return replace(candidate, found=replace(compiler, programs=compiler.programs or (cl,)))
