"""Headers in two parts: copies in which their ordinary functions are only declared, and copies that emit them all.

A precompiled header saves reading those functions, but gcc still instantiates all that they use, and generates their
code, for every file. For bindings, or the registration of operators, that is more than half of its time.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from fatwood.cxx.edits import Edit, edited, line_marker
from fatwood.plan.model import InDoubt
from fatwood.plan.split.cuts import cut
from fatwood.source.closure import Reader
from fatwood.source.file import SourceFile
from fatwood.source.statements import Unbalanced, statements, without_directives

PYBIND = "pybind11/pybind11.h"

# Anything less may be worth inlining. pybind11's run at each call from Python, and torch's mostly at the import.
_SHORTEST_OF_PYBIND, _SHORTEST_OF_TORCH = 120, 40
_BEFORE_SPECIFIERS = re.compile(r'(?:\s|(?:public|private|protected)\s*:|extern\s*"[^"]*"|\[\[[^]]*\]\])*')
# What starts with a comma is the rest of a constructor, after a member that is initialised with braces.
_FUNCTION = re.compile(
    r"(?!,)[^(){}=]*?(?P<name>(?:\w+::\s*)*(?:operator\s*(?:<<|[=!]=)|~?\b(?![A-Z0-9_]+\b)\w+))\s*\("
)
_AFTER_PARAMETERS = re.compile(r"(\)(?:\s|&|const|noexcept|override|final)*)(?::(?!:)[^{}]*\)\s*)?")
_CLASS = re.compile(r"[\w\s:]*?\b(?:class|struct)\s+\w[^(){}]*")
_NEEDS_BODY = re.compile(
    r"\b(?:template|constexpr|auto|friend|operator(?!\s*(?:<<|[=!]=)\s*\())\b|INLINE(?<!NOINLINE)|CONSTEXPR|WARNING"
)
_VIRTUAL = re.compile(r"\b(?:virtual|override|final)\b|~")


class Parts(NamedTuple):
    """The text of each header, by the name that it is included by."""

    declaring: dict[str, str]
    defining: dict[str, str]


class _Function(NamedTuple):
    declared: list[Edit]
    emitted: Edit


def parts(include_dir: str, names: Collection[str]) -> Parts:
    """pybind11's main header stands for all of its own, which find each other by relative paths."""
    found = Parts({}, {})

    def add(path: Path, shortest: int | None) -> None:
        file = SourceFile.read(str(path))
        functions = _functions(file, shortest) if shortest else []
        head = "#pragma GCC system_header\n" + line_marker(str(path))
        name = path.relative_to(include_dir).as_posix()
        found.declaring[name] = head + edited(file.text, (edit for item in functions for edit in item.declared))
        found.defining[name] = head + edited(file.text, (item.emitted for item in functions))

    for name in names:
        if name != PYBIND:
            add(Path(include_dir, name), _SHORTEST_OF_TORCH)
    if PYBIND in names:
        core = Reader([]).closure(os.path.join(include_dir, PYBIND), [include_dir]).files
        for path in Path(include_dir, "pybind11").rglob("*.h"):
            add(path, _SHORTEST_OF_PYBIND if os.path.realpath(path) in core else None)
    return found


def _functions(file: SourceFile, shortest: int) -> list[_Function]:
    try:
        return list(_functions_within(file, 0, len(file.text), shortest))
    except (Unbalanced, InDoubt):
        return []


def _functions_within(file: SourceFile, start: int, end: int, shortest: int) -> Iterator[_Function]:
    code = without_directives(file)
    for statement in statements(code[start:end]):
        if statement.body is None or statement.unnamed:
            continue
        first, body, last = start + statement.start, start + statement.body, start + statement.end
        head = code[first:body]
        if _NEEDS_BODY.search(head) or "#" in file.code[first:body]:
            continue
        if _CLASS.fullmatch(head):
            yield from _functions_within(file, body + 1, last - 1, shortest)
        elif len("".join(code[body:last].split())) >= shortest:
            yield from _function(file, first, body, last, is_member=start > 0)


def _function(file: SourceFile, first: int, body: int, last: int, is_member: bool) -> Iterator[_Function]:
    code = without_directives(file)
    lead = _BEFORE_SPECIFIERS.match(code, first)
    at = lead.end() if lead else first
    function = _FUNCTION.match(code, at, body)
    closing = function and file.closing(function.end() - 1)
    rest = _AFTER_PARAMETERS.fullmatch(code, closing, body) if closing else None
    if not function or not rest:
        return
    name, head = function["name"], code[at : rest.end(1)]
    if not is_member and re.search(rf"\bstatic\b[^;(){{}}]*\b{re.escape(name)}\s*\(", code):
        return
    declared = [cut(file, first, last) if "::" in name else cut(file, rest.end(1), last, ";")]
    # A virtual function that isn't inline would be left to emit its class's table.
    if is_member and _VIRTUAL.search(head) and "inline" not in head.lower():
        declared.append(Edit(file.path, at, at, "inline "))
    yield _Function(declared, Edit(file.path, at, at, "__attribute__((used)) "))
