"""Writes the declarations that stay as text for a compiler, each at its own file and line."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fatwood.cxx.heads import Kind
from fatwood.cxx.outline import Blocks, Declaration


class Change(NamedTuple):
    """A change replaces a span of a declaration's source. A change within the span of another is not made."""

    start: int
    end: int
    text: str = ""


Rewrite = Callable[[Declaration], Iterable[Change]]  # A rewrite is called for each declaration and member that stays.
Stays = Callable[[Declaration], bool]


def render(declarations: Iterable[Declaration], stays: Stays, rewrite: Rewrite) -> str:
    """Return the text of the declarations that stay, within their namespaces and with the changes of `rewrite`."""
    pieces: list[str] = []
    blocks: Blocks = ()
    previous: Declaration | None = None
    for declaration in filter(stays, declarations):
        source = declaration.source
        if declaration.blocks != blocks:
            pieces += [source.marker(declaration.start), *_switch_blocks(blocks, declaration.blocks)]
            blocks, previous = declaration.blocks, None
        if declaration.head.kind == Kind.NAMESPACE:
            continue
        gap = source.text[previous.end : declaration.start] if previous and previous.source is source else ""
        pieces.append(gap if gap.isspace() else source.marker(declaration.start))
        pieces += _apply_changes(declaration, _collect_changes(declaration, stays, rewrite))
        previous = declaration
    return "".join([*pieces, "\n", "}" * len(blocks), "\n"])


def _switch_blocks(old: Blocks, new: Blocks) -> Iterator[str]:
    """Yield the text that closes the blocks of `old` and opens those of `new`, apart from those that they share."""
    shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    yield "}" * (len(old) - shared)
    yield from (f" {block.opening}" for block in new[shared:])


def _apply_changes(declaration: Declaration, changes: Iterable[Change]) -> Iterator[str]:
    """Yield a declaration's text with the changes made, and a line marker wherever a change would shift the lines."""
    source, position = declaration.source, declaration.start
    for change in sorted(changes, key=lambda change: change[:2]):
        if change.start >= position:
            yield source.excerpt(position, change.start) + change.text
            if "\n" in change.text or source.text.find("\n", change.start, change.end) >= 0:
                yield source.marker(change.end)
            position = change.end
    yield source.excerpt(position, declaration.end)


def _collect_changes(declaration: Declaration, stays: Stays, rewrite: Rewrite) -> Iterator[Change]:
    """Yield the rewrite's changes to a declaration and its members, and the removal of each member that doesn't stay.

    Neighbouring members are removed in one change, unless an access label may stand between them.
    """
    yield from rewrite(declaration)
    code = declaration.source.code
    for is_kept, group in itertools.groupby(declaration.members, stays):
        members = list(group)
        if is_kept:
            yield from (change for member in members for change in _collect_changes(member, stays, rewrite))
        elif "private" in (span := code[members[0].start : members[-1].end]) or "public" in span or "protected" in span:
            yield from (Change(member.start, member.end) for member in members)
        else:
            yield Change(members[0].start, members[-1].end)
