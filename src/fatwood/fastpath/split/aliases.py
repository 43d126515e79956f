"""Qualifies the second name in a member like `using Load = Load<T>;`, as nvcc does, since gcc would refuse it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.heads import Kind
from fatwood.cxx.lookup import SymbolTable
from fatwood.cxx.outline import Declaration
from fatwood.fastpath.slim.render import Change


def qualified_aliases(top: Declaration, table: SymbolTable) -> Iterator[Change]:
    """Yield the changes that qualify the template's name in each such alias within a class.

    A name is qualified only where it can mean nothing else: no base or outer class could have it as a member.
    """
    if top.head.qualifier:
        return
    for alias in _aliases(top, frozenset()):
        name = alias.head.name
        if alias.code.count(name) < 2:
            continue
        uses = list(re.finditer(rf"(?:::\s*(?:template\s+)?{name}|\b({name}))\s*<", alias.code))
        found = table.find(name, table.scope(top).visible) if uses else []
        namespaces = {item.namespace for item in found}
        if len(namespaces) == 1 and not any(block.is_unnamed for item in found for block in item.blocks):
            qualifier = "".join(f"::{part}" for part in namespaces.pop())
            starts = (alias.start + use.start() for use in uses if use[1])
            yield from (Change(start, start, f" {qualifier}::") for start in starts)


def _aliases(declaration: Declaration, outer_names: frozenset[str]) -> Iterator[Declaration]:
    """Yield the aliases in a class and its nested classes whose names no base or outer class could have as a member."""
    if ":" in declaration.head.after:
        return
    for member in declaration.members:
        if member.head.kind == Kind.ALIAS and member.head.name not in outer_names | {declaration.head.name}:
            yield member
        elif member.members:
            names = {item.head.name for item in (declaration, *declaration.members)}
            yield from _aliases(member, outer_names | names)
