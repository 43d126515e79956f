"""Repairs UTF-8 sources that MSVC misreads in the ANSI code page. A source that builds as written keeps its literals."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx import encoding
from fatwood.cxx.edits import edited
from fatwood.cxx.source_file import SourceFile
from fatwood.model.flags.msvc import chooses_charset, with_cl_option
from fatwood.repair.analysis.diagnostics import missing_header
from fatwood.repair.analysis.system_headers import read_header
from fatwood.repair.model import Repair, RuleContext, edit_repairs


def pad_comments(context: RuleContext) -> Iterator[Repair]:
    code_page = context.toolchain.host.code_page
    if not chooses_charset(context.unit.flags):
        misread = (file for file in context.files if encoding.is_misread(file, code_page))
        edits = (edit for file in misread for edit in encoding.padded_comments(file, code_page))
        yield from edit_repairs(f"a comment no longer swallows the code after it in code page {code_page}", edits)


def read_as_utf_8(context: RuleContext) -> Iterator[Repair]:
    if not context.errors or chooses_charset(context.unit.flags):
        return
    if all(encoding.is_utf_8(file.text) for file in context.files) and (reason := _reason_for_utf_8(context)):
        flags = with_cl_option(context.unit.flags, "/utf-8", for_nvcc=context.unit.language == "cuda")
        yield Repair(f"/utf-8 added, since {reason}", flags=flags)


def _reason_for_utf_8(context: RuleContext) -> str | None:
    code_page = context.toolchain.host.code_page
    if context.errors_matching(r"/utf-8\b"):
        return "a library demands it"
    if any(_misses_garbled_name(context, file) for file in context.files):
        return f"code page {code_page} garbles the name of a header"
    if any(encoding.is_misread(file, code_page) for file in _suspects(context)):
        return f"a comment or a literal loses its end in code page {code_page}"
    return None


def _misses_garbled_name(context: RuleContext, file: SourceFile) -> bool:
    """Return whether the compiler misses a header that is there, and whose name is not ASCII."""
    garbled = (item for item in file.includes if not item.name.isascii() and context.closure.target_of(file, item))
    lines = {file.line_of(include.start) for include in garbled}
    # The console's code page may have garbled the path of the including file too.
    places = (error.location for error in context.errors if re.search(r"[^ -~]|\?", missing_header(error)))
    return any(place and place.line in lines for place in places)


def _suspects(context: RuleContext) -> Iterator[SourceFile]:
    """Yield the project's files with their edits so far, and the other headers that have errors."""
    for file in context.files:
        edits = [edit for edit in context.unit.edits if edit.path == file.path]
        yield SourceFile(file.path, edited(file.text, edits)) if edits else file
    paths = {error.location.path for error in context.errors if error.location}
    yield from map(read_header, paths - context.closure.files.keys())
