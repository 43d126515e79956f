"""Rewrites each kernel launch as the calls that nvcc makes of it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.outline import Declaration
from fatwood.cxx.tokens import PARENTHESES, group_end, group_start
from fatwood.fastpath.errors import Unsupported
from fatwood.fastpath.slim.render import Change

_OPENING = re.compile(r"<\s*<\s*<")
_CONFIGURATION = re.compile(rf"((?:[^();]|{PARENTHESES})*?)>\s*>\s*>\s*(?=\()")
# These two patterns run on reversed text, where `template` reads "etalpmet" and `->` reads ">-".
_NAME_BACKWARDS = re.compile(r"\s*(\w+)")
_LINK_BACKWARDS = re.compile(r"\s*(?:etalpmet\s*)?(::|\.|>-)")
_BEFORE_STATEMENT = frozenset({"if", "else", "for", "while", "switch", "do", "return", "constexpr"})


def launches(declaration: Declaration) -> Iterator[Change]:
    """Yield the changes that turn each `k<<<c>>>(a)` into `(__cudaPushCallConfiguration(c) ? (void)0 : k(a))`.

    If the start of `k` is misjudged, the result is no valid expression, so the compiler reports it.
    """
    source = declaration.source
    for opening in _OPENING.finditer(source.code, declaration.start, declaration.end):
        before = source.code[declaration.start : opening.start()]
        if before.rstrip().endswith("operator"):
            continue
        configuration = _CONFIGURATION.match(source.code, opening.end(), declaration.end)
        end = configuration and group_end(source.code, configuration.end())
        if not configuration or not end:
            path, line = source.location(opening.start())
            raise Unsupported(f"fatwood can't read the launch at {path}:{line}")
        start = declaration.start + _callee_start(before)
        push = f"(__cudaPushCallConfiguration({source.excerpt(*configuration.span(1))}) ? (void)0 : "
        yield Change(start, start, push)
        yield Change(opening.start(), configuration.end())
        yield Change(end, end, ")")


def _callee_start(code: str) -> int:
    """Return the offset of the postfix expression at the end of the code, such as `n::k<T>` or `table[i].k`."""
    position = len(code.rstrip())
    while True:
        groups_end = position
        while code[position - 1] in ")]>" and (opening := _opening_bracket(code, position)) is not None:
            earlier = _NAME_BACKWARDS.match(code[max(0, opening - 80) : opening][::-1])
            if earlier and earlier[1][::-1] in _BEFORE_STATEMENT and position < groups_end:
                return position  # These parentheses are those of `if (c) (*k)<<<`.
            position = len(code[:opening].rstrip())
        backwards = code[max(0, position - 400) : position][::-1]
        name = _NAME_BACKWARDS.match(backwards)
        if not name or name[1][::-1] in _BEFORE_STATEMENT:
            return position
        link = _LINK_BACKWARDS.match(backwards, name.end())
        if not link:
            return position - name.end()
        position = len(code[: position - link.end()].rstrip())
        if link[1] == "::" and code[position - 1] == ")":
            return position


def _opening_bracket(code: str, end: int) -> int | None:
    """Return the offset of the bracket that matches the one just before `end`, which may be an angle bracket."""
    if code[end - 1] != ">":
        return group_start(code, end)
    depth, position = 0, end
    while position > 0 and code[position - 1] not in ";{}":
        character = code[position - 1]
        if character == ")":
            position = group_start(code, position) or 0
            continue
        position -= 1
        if character in "<>" and code[position - 1 : position + 1] != "->":
            depth += 1 if character == ">" else -1
            if not depth:
                return position
    return None
