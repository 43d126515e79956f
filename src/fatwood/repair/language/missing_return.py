"""Adds `return 0` to a function that should return a number and has no `return`.

From gcc 8, the optimized code of such a function runs on into whatever follows it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.cxx.markers import Location
from fatwood.cxx.source_file import WORD, SourceFile
from fatwood.repair.analysis.program import Function, Program
from fatwood.repair.model import Repair, Rule, RuleContext, edit_repairs

_TYPE = r"(?:int|long|bool|int64_t)"
_NO_RETURN = {"noreturn", "__noreturn__"}
_SPECIFIERS = {"static", "inline", "extern"}
_START = re.compile(rf"\b{_TYPE}\s+(\w+)\s*\([^;{{}}]*\)\s*\{{")
_LAMBDA = re.compile(r"\]\s*(?:\([^{};]*\)[^{};]*)?\{")
_LEAVES_FUNCTION = re.compile(
    r"(?:co_)?return|throw|_?[eE]xit|abort|terminate|goto|_*asm_*|\w*(?:unreachable|longjmp|trap)"
)
# A library's macro that always throws looks, once it is expanded, like one that only checks.
_THROWING_MACRO = re.compile(r"\w*(?:THROW|ERROR|UNREACHABLE)\w*|THError")
_NEVER_ENDS = re.compile(
    r"\bwhile\s*\(\s*(?:true|1)\s*\)|\bfor\s*\([^;]*;\s*;|(?:CHECK|ASSERTM?|assert)\s*\(\s*(?:false|0)\b"
)


def _candidates(file: SourceFile) -> Iterator[tuple[str, int]]:
    """Yield the name and the closing brace of each function that seems, as it is written, to lack a `return`."""
    for match in _START.finditer(file.code):
        end = file.closing(match.end() - 1)
        body = file.code[match.end() : end] if end and match[1] != "main" else "return"
        words = WORD.findall(body) if not re.search(r"\breturn\b", body) else ["return"]
        may_leave = any(_LEAVES_FUNCTION.fullmatch(word) or _THROWING_MACRO.fullmatch(word) for word in words)
        if end and not may_leave and not _NEVER_ENDS.search(body):
            yield match[1], end


def _lacks_return(program: Program, function: Function) -> bool:
    """Return whether the preprocessed function has no way to leave but its closing brace.

    A `return` in a lambda, such as that of a dispatch macro, doesn't count.
    """
    file, head = function.file, function.declaration.head
    position, end = function.declaration.body or (0, 0)
    result = " ".join(word for word in head.before if word not in _SPECIFIERS)
    if not re.fullmatch(_TYPE, result) or {"device", "global", *_NO_RETURN} & head.attributes:
        return False
    words: list[str] = []
    while found := _LAMBDA.search(file.code, position, end):
        words += WORD.findall(file.code, position, found.start())
        position = file.closing(found.end() - 1) or end
    words += WORD.findall(file.code, position, end)
    called = (other.declaration.head for word in set(words) for other in program.functions(word))
    return not any(map(_LEAVES_FUNCTION.fullmatch, words)) and not any(item.attributes & _NO_RETURN for item in called)


def _ends(context: RuleContext, file: SourceFile) -> Iterator[Edit]:
    for name, end in _candidates(file):
        program, where = context.program, Location(file.path, file.line_of(end))
        defined = [item for item in program.functions(name) if item.declaration.body]
        same = [item for item in defined if program.location(item.file, item.declaration.end - 1) == where]
        if same and all(_lacks_return(program, item) for item in same):
            yield Edit(file.path, end, end, "return 0; ")


def _return_zero(context: RuleContext) -> Iterator[Repair]:
    if context.unit.language != "c":
        # Headers without tensors are skipped, since a vendored library has many files and lacks this fault.
        files = [file for file in context.files if "Tensor" in file.words or file is context.closure.source]
        edits = (edit for file in files for edit in _ends(context, file))
        yield from edit_repairs("a function with no `return`, which would crash, returns 0", edits)


RULE = Rule(
    "A function that never returns its number",
    "A host function of type `int`, `long` or `bool` that has no `return` in the preprocessor's output ends with"
    " `return 0`. Old compilers returned an arbitrary value there, and gcc 8 and later assume that the end is never"
    " reached. The new statement runs only where the program would have left the function by its closing brace, which"
    " is undefined behaviour, so no defined result changes.",
    _return_zero,
)
