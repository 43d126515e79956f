"""Lists Visual Studio's toolsets as candidates.

They are compared by their versions, and only the chosen toolset is probed.
"""

from __future__ import annotations

from dataclasses import replace

from fatwood.toolchain.candidate import Candidate, Problem
from fatwood.toolchain.model import Compiler
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.util.errors import ToolchainError

_LISTING_SECONDS = 600.0  # Only vswhere knows of a new toolset, and it is too slow to run on every warm load.


def list_compilers(named: dict[str, str], tracker: FileWatch) -> list[Candidate[Compiler]]:
    """Return a candidate for each toolset, first for those that the user named."""
    from fatwood.toolchain import windows

    def unprobed(toolset: windows.Toolset) -> Compiler:
        oldest_cuda = windows.oldest_cuda(toolset, tracker)
        return Compiler("msvc", toolset.version, toolset.cl, toolset.cl, (), (), (), oldest_cuda=oldest_cuda)

    tracker.expire_after(_LISTING_SECONDS)
    candidates: list[Candidate[Compiler]] = []
    for origin, value in named.items():
        if toolset := windows.toolset_at(value):
            candidates.append(Candidate(origin, value, unprobed(toolset), named=True))
        else:
            defect = Problem("cl-not-on-path", "it is no cl.exe for x64, and torch for Windows needs that")
            candidates.append(Candidate(origin, value, defect=defect, named=True))
    candidates += [Candidate(toolset.origin, toolset.cl, unprobed(toolset)) for toolset in windows.list_toolsets()]
    if not any(candidate.found for candidate in candidates):
        tracker.expire_after(0)
    return candidates


def probe(candidate: Candidate[Compiler], tracker: FileWatch) -> Candidate[Compiler] | None:
    """Return the candidate with its folders and environment, or with its defect.

    Return None if the candidate has been probed already.
    """
    from fatwood.toolchain import windows

    assert candidate.found
    if candidate.found.programs:
        return None
    cl = candidate.found.cxx
    toolset = next((listed for listed in windows.list_toolsets() if listed.cl == cl), None) or windows.toolset_at(cl)
    try:
        if toolset is None:
            raise ToolchainError("it is gone")
        compiler = windows.probe_toolset(toolset)
    except ToolchainError as error:
        tracker.expire_after(0)
        return replace(candidate, defect=Problem("sdk-headers-missing", str(error).rstrip(".")))
    tracker.track(*compiler.programs)
    compiler = replace(compiler, programs=compiler.programs or (cl,), oldest_cuda=candidate.found.oldest_cuda)
    return replace(candidate, found=compiler)
