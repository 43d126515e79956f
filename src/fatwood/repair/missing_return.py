"""A function that promises a number and returns none. From gcc 8, its optimized code runs on into whatever follows."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair import syntax
from fatwood.repair.model import Repair, Rule, Site, editing
from fatwood.source.file import WORD, SourceFile

_HEAD = re.compile(r"(?:template\s*<[^<>]*>\s*)?(?:(?:static|inline)\s+)*(?:int|long|bool|int64_t)\s+")
# It may leave by way of a macro, too.
_WAY_OUT = re.compile(r"return|throw|exit|abort|goto|asm|\w*(?:RETURN|THROW|ERROR|UNREACHABLE|unreachable)\w*|THError")


def _ends(site: Site, file: SourceFile) -> Iterator[Edit]:
    for function in syntax.functions(file) if "{" in file.code else ():
        _, start, body, end, *_ = function.statement
        if body is None or function.name == "main" or not _HEAD.fullmatch(file.code, start, function.offset):
            continue
        words = set(WORD.findall(file.code, body, end))
        expansions = (
            other.macros[word] for word in words & site.closure.macros for other in site.files if word in other.macros
        )
        if not any(map(_WAY_OUT.fullmatch, words.union(*map(WORD.findall, expansions)))):
            yield Edit(file.path, end - 1, end - 1, "return 0; ")


def _return_zero(site: Site) -> Iterator[Repair]:
    if site.unit.language != "c":
        # Not every header: a library that it carries along has many files, and none of this.
        files = [file for file in site.scan.files if "Tensor" in file.words or file is site.scan.files[0]]
        edits = (edit for file in files for edit in _ends(site, file))
        yield from editing("a function with no `return`, which would crash, returns 0", edits)


RULE = Rule(
    "A function that never returns its number",
    "A host function of type `int`, `long` or `bool` with no `return` at all ends with `return 0`. Old compilers"
    " returned an arbitrary value there. gcc 8 and later assume that the end is never reached.",
    _return_zero,
)
