"""The folder of skeletons that goes ahead of torch's own on the include path."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from fatwood.cxx.edits import line_marker
from fatwood.plan.model import InDoubt
from fatwood.plan.slim.abridge import abridged
from fatwood.plan.slim.catalogue import Catalogue
from fatwood.plan.slim.index import Header, Index
from fatwood.plan.slim.select import Selection
from fatwood.plan.slim.tables import BEHIND_OPERATORS, LEFT_BY, OPERATORS, TYPES
from fatwood.source.closure import Closure
from fatwood.source.mentions import Scope, words_in
from fatwood.source.statements import Unbalanced


@dataclass(frozen=True)
class Shadow:
    files: dict[str, str]  # by the name of the header that each stands for
    needed: frozenset[str]  # the headers that are compiled whole
    scope: Scope
    abridged: frozenset[str]  # those of them that `files` has a shorter text for


@functools.lru_cache(maxsize=8)
def _catalogue(index: Index, roots: frozenset[str]) -> Catalogue:
    return Catalogue(index, sorted(roots))


def shadow_for(
    index: Index, closure: Closure, command_line: str, unused_by_device: Callable[[str], bool] | None = None
) -> Shadow:
    """`unused_by_device` is for text that is all device code: it tells the other libraries' headers to leave out."""
    roots = frozenset(filter(None, map(index.resolve, closure.outside)))
    if not roots:
        raise InDoubt("it includes none of torch's headers")
    if closure.has_computed_include:
        raise InDoubt("it includes a file that only the preprocessor can name")
    with index.lock:
        try:
            catalogue = _catalogue(index, roots)
        except Unbalanced:
            raise InDoubt("this torch's list of functions can't be read") from None
        selection = Selection(catalogue, closure, command_line, device_only=unused_by_device is not None)

    @functools.cache
    def keeps(include: str) -> bool:
        if include.startswith(OPERATORS):
            return include in selection.needed
        return selection.keeps_foreign(include) and not (unused_by_device and unused_by_device(include))

    files = {
        name: _skeleton(name, header, selection, keeps)
        for name, header in catalogue.headers.items()
        if name not in selection.needed and not name.startswith(OPERATORS)
    }
    for name, function_list in catalogue.lists.items():
        if name in selection.needed:
            files[name] = line_marker(index.path(name)) + function_list.text(selection.functions, keeps)
            if BEHIND_OPERATORS.get(name) in catalogue.headers[name].includes:
                files[name] += f"\n#include <{BEHIND_OPERATORS[name]}>\n"
    if TYPES in files:
        files[TYPES] += "namespace at {} namespace torch { using namespace at; }\n"
    with index.lock:
        words = closure.words | words_in(command_line)
        shorter = abridged(index, selection.needed, words, selection.members, selection.device_only, keeps)
    return Shadow(files | shorter, frozenset(selection.needed), selection.scope, frozenset(shorter))


def _skeleton(name: str, header: Header, selection: Selection, keeps: Callable[[str], bool]) -> str:
    # gcc takes two files of the same content for one, under `#pragma once`.
    lines = [f"// {name}"]
    for line in header.lines:
        if line.startswith("#error") and selection.device_only:
            continue  # it may miss a header that was left out, and the host half has passed it
        if line[0] == "#":
            lines.append(line)
        elif keeps(line[1:]):
            lines.append(f"#include <{line[1:]}>")
        elif line[1:] in LEFT_BY:
            lines.append(f"#include <{LEFT_BY[line[1:]]}>")
    # `using namespace torch::indexing;` must find the namespace, even if nothing in it is used.
    for namespace in sorted({item.namespace for item in header.declarations}):
        if namespace and selection.scope.words.issuperset(namespace[1:]) and namespace[0] in ("at", "c10", "torch"):
            lines.append("".join(f"namespace {part} {{ " for part in namespace) + "}" * len(namespace))
    return "\n".join(lines) + "\n"
