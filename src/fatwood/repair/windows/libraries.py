"""Answers the errors that the headers of recent CUDA and torch give under MSVC.

Each cure could change a source that builds without it, so none is applied until an error asks for it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.edits import line_marker
from fatwood.model.flags.msvc import with_cl_option
from fatwood.model.flags.options import Flags
from fatwood.repair.analysis.diagnostics import Diagnostic, undeclared_word
from fatwood.repair.analysis.system_headers import read_header
from fatwood.repair.model import Repair, RuleContext

_AUTOGRAD = "torch/csrc/dynamo/compiled_autograd.h"
_SKIPPED_WITH_CUDA = re.compile(r"(#if defined\(_WIN32\) && \(?)defined\(USE_CUDA\)")
# Each row has a macro that configures <windows.h>, the names that it keeps free, and a pattern for their use.
_WINDOWS_SWITCHES = (
    ("WIN32_LEAN_AND_MEAN", "small", r"\b(?:small|hyper|interface)\b"),
    ("NOMINMAX", "min and max", r"\b(?:min|max)\s*\("),
)


def use_conforming_preprocessor(context: RuleContext) -> Iterator[Repair]:
    is_chosen = any("Zc:preprocessor" in flag for flag in context.unit.flags)
    if not is_chosen and context.errors_matching(r"/Zc:preprocessor|\btraditional preprocessor\b"):
        flags = with_cl_option(context.unit.flags, "/Zc:preprocessor", for_nvcc=context.unit.language == "cuda")
        yield Repair("/Zc:preprocessor added, since a header demands it", flags=flags)


def skip_autograd_block(context: RuleContext) -> Iterator[Repair]:
    """Supply the header with the block turned off. Defining USE_CUDA would also switch other code, and the project's."""
    places = (place for error in context.errors for place in error.locations)
    if context.unit.language == "cuda" and any(place.path.replace("\\", "/").endswith(_AUTOGRAD) for place in places):
        header = context.torch_header(_AUTOGRAD)
        text, count = _SKIPPED_WITH_CUDA.subn(r"\g<1>1", header.text)
        if count:
            note = "a block of compiled_autograd.h is skipped, as in torch's own CUDA build"
            yield Repair(note, headers={_AUTOGRAD: line_marker(header.path) + text})


def configure_windows_header(context: RuleContext) -> Iterator[Repair]:
    toolkit = context.toolchain.cuda
    if not toolkit or toolkit.version < (13,) or any(name.lower() == "windows.h" for name in context.closure.outside):
        return
    errors = (error for error in context.errors if not undeclared_word(error))  # A macro is never undeclared.
    lines = "\n".join(line for error in errors for line in _code_at(context, error))
    wanted = {
        macro: names
        for macro, names, use in _WINDOWS_SWITCHES
        if re.search(use, lines) and macro not in context.closure.words and not context.project_defines(macro)
    }
    if wanted:
        flags = context.unit.flags + Flags(f"-D{macro}" for macro in wanted)
        yield Repair(f"<windows.h>, which CUDA includes, no longer defines {', '.join(wanted.values())}", flags=flags)


def _code_at(context: RuleContext, error: Diagnostic) -> Iterator[str]:
    for path, line in filter(None, (error.location, *error.expansions)):
        file = context.closure.files.get(path) or read_header(path)
        start = sum(len(text) + 1 for text in file.text.split("\n")[: line - 1])
        yield file.code[start : start + len(file.text[start:].partition("\n")[0])]
