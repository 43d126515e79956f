"""Writes a slice in two forms: one that only declares its long functions, and one that emits them.

A precompiled header saves reading those functions, but gcc still instantiates all that they use, and generates their
code, for every file. For bindings, or the registration of operators, that is more than half of its time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from fatwood.cxx.heads import Kind
from fatwood.cxx.lookup import declared_names
from fatwood.cxx.outline import Declaration
from fatwood.fastpath.slim.needs import USED
from fatwood.fastpath.slim.reach import Reach
from fatwood.fastpath.slim.render import Change
from fatwood.fastpath.slim.text import Slim

# Code from these headers runs at an import, or once for each call from Python. A project's loops never call it.
_COLD = re.compile(
    r"/pybind11/|/torch/(?:library|custom_class)|/torch/csrc/(?:autograd/(?!generated)|jit/)"
    r"|/ATen/core/(?:dispatch|op_registration|boxing)/"
)
_MIN_BODY_LENGTH = 80  # A body with fewer characters, not counting spaces, may be worth inlining.
_MUST_STAY = frozenset({"always_inline", "__always_inline__", "gnu_inline", "device"})


def _can_move(function: Declaration, reach: Reach) -> bool:
    """Return whether another object may define a function. A function with internal linkage can't be called there."""
    head = function.head
    if not function.body or not function.has_separable_body or not _MUST_STAY.isdisjoint(head.attributes):
        return False
    if head.is_virtual or head.name.startswith("~") or "friend" in head.before:
        return False
    if function in reach.table.placements:
        same_name = reach.table.homes(declared_names(function)[0]).get(function.namespace, ())
        if "inline" not in head.before or any("static" in item.head.before for item in same_name):
            return False
    return len("".join(function.source.code[slice(*function.body)].split())) >= _MIN_BODY_LENGTH


def _movable(declarations: list[Declaration], reach: Reach) -> Iterator[Declaration]:
    """Yield the USED functions and methods that can move to another object. Templates and their members can't."""
    for item in declarations:
        if not item.head.templates and not item.head.is_specialization and reach.level(item) == USED:
            if item.head.kind == Kind.CLASS and item.head.name:
                yield from _movable(item.members, reach)
            elif _can_move(item, reach):
                yield item


def _declare_only(function: Declaration) -> Change:
    """Return the change that leaves only a function's declaration."""
    if function.head.qualifier or function.definition is None:
        return Change(function.start, function.end)
    return Change(function.definition, function.end, ";")


def _force_emission(function: Declaration) -> Change:
    """Return the change that makes the compiler emit an inline function although nothing calls it."""
    if function.code.startswith("extern"):  # No attribute may stand before `extern "C"`.
        start = function.source.code.index("inline", function.start)
        return Change(start, start, "__attribute__((used)) ")
    return Change(function.start, function.start, "[[gnu::used]] ")


def divided(slim: Slim) -> tuple[str, str | None]:
    """Return the text that only declares the long functions, and the text that emits them or None if there are none."""
    reach = slim.reach
    named = (
        item for item in reach.table.unit if item in reach.kept and not any(block.is_unnamed for block in item.blocks)
    )
    cold = set(_movable([item for item in named if item.body and _COLD.search(item.location.path)], reach))

    def text(change: Callable[[Declaration], Change]) -> str:
        def rewrite(declaration: Declaration) -> Iterator[Change]:
            yield from slim.rewrite(declaration)
            if declaration in cold:
                yield change(declaration)

        return slim._replace(rewrite=rewrite).text()

    return text(_declare_only), text(_force_emission) if cold else None
