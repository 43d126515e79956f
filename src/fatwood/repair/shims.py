"""Makes the two simplest repairs of a removed name: it declares the name again, or writes its successor."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.diagnostics import undeclared_word
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.model import Place, Repair, RuleContext, edit_repairs, places_of

# torch's own using-directives make a name of the first namespace visible in the others.
_SEEN_FROM = {"at": "(?:at|torch)", "c10": "(?:c10|at|torch)"}


class Shim(NamedTuple):
    """A shim declares a removed name again."""

    name: str  # A source writes it so: "THCudaCheck", "cub::Sum".
    declared_in: str  # These headers, separated by spaces, declare it in the releases that have it.
    pieces: tuple[str, ...]  # The last piece is its declaration. Other shims may share the pieces before it.
    word: str = ""  # Its header has this word instead, if a macro builds the name.

    def exists(self, context: RuleContext) -> bool:
        return context.system_headers.mentions(self.declared_in, self.word or self.name.rpartition("::")[2])


class Rename(NamedTuple):
    """A rename replaces a removed name with its successor."""

    name: str
    successor: str
    declared_in: str
    header: str = ""  # This header declares the successor.


def _mentions(name: str) -> str:
    """Return a pattern for the name, qualified or not. The group `word` is its last part."""
    *scopes, word = name.split("::")
    path = "".join(
        rf"{part}\s*::\s*" for part in [*(_SEEN_FROM.get(first, first) for first in scopes[:1]), *scopes[1:]]
    )
    return rf"(?P<scope>\b{path})?\b(?P<word>{word})\b" if scopes else rf"(?P<scope>)\b(?P<word>{word})\b"


def _may_mean(context: RuleContext, name: str, occurrence: Occurrence) -> bool:
    file, match = occurrence
    directive = next((item for item in file.directives if item.start <= match.start() < item.end), None)
    if directive and (directive.name != "define" or not file.code[directive.body_start : match.start()].strip()):
        return False
    qualifier = re.search(r"(?:\.|->|(?<!return)(?<=[\w>])::)\Z", syntax.before(file, match.start()))
    if qualifier or match["scope"] or "::" not in name:
        return not qualifier
    inner = name.split("::")[-2]
    return match["word"][0].isupper() and context.program.uses_namespace(rf"(?:\w+::)*{_SEEN_FROM.get(inner, inner)}")


def undeclared_uses(context: RuleContext, name: str) -> list[Occurrence]:
    """Return the uses of a name that the errors show to have no declaration. The caller knows that no library has it.

    Compilers report an identifier once for each function, so where the project has no declaration of its own, all its
    uses are meant. Some errors don't name it, such as that for a missing base class; those count only then.
    """
    *scopes, word = name.split("::")
    if word not in context.written.words:
        return []
    named = [error for part in (*scopes[-1:], word) for error in context.undeclared.get(part, ())]
    nameless = [error for error in context.errors if not undeclared_word(error)]
    pattern = _mentions(name)
    occurrences = [
        occurrence
        for occurrence in context.find_at([*named, *nameless], word, pattern)
        if _may_mean(context, name, occurrence)
    ]
    if not occurrences and (scopes or not named):
        return []
    if not context.program.declares(word):
        is_read = named or (
            word in context.program.words and (scopes or not context.program.system_headers_mention(word))
        )
        return [
            occurrence
            for occurrence in context.written.find(word, pattern)
            if is_read and _may_mean(context, name, occurrence)
        ]
    qualified = [occurrence for occurrence in context.find_at(named, word, pattern) if occurrence.match["scope"]]
    return [
        occurrence
        for occurrence in qualified or context.find_unambiguous_at(named, word, pattern)
        if _may_mean(context, name, occurrence)
    ]


def is_taken(context: RuleContext, word: str) -> bool:
    """Return whether the word is tested or declared anywhere, so that a shim of that name could change a meaning."""
    return (
        context.written.tests_macro(word)
        or context.program.declares(word)
        or context.program.system_headers_mention(word)
    )


def supply(context: RuleContext, shims: Iterable[Shim], note: str) -> Iterator[Repair]:
    """Yield the shims that the errors ask for. The source gains no header and no name that it doesn't need."""
    for shim in (shim for shim in shims if shim.pieces[-1].strip() not in context.unit.prelude):
        occurrences = undeclared_uses(context, shim.name)
        is_pasted = shim.name in context.undeclared and shim.name not in context.written.words
        if (occurrences or is_pasted) and not shim.exists(context):
            yield from supplied(context, shim, occurrences, note)


def supplied(context: RuleContext, shim: Shim, occurrences: list[Occurrence], note: str) -> Iterator[Repair]:
    """Yield the repairs that add the shim. If its global name is taken, it and these occurrences get another."""
    repair = Repair(note, places_of(occurrences) or (Place(context.closure.source.path, 0),))
    pieces = [piece.strip() for piece in shim.pieces]
    if "::" not in shim.name and is_taken(context, shim.name):
        private = context.written.fresh_name(f"compat_{shim.name}")
        pieces = [re.sub(rf"\b{shim.name}\b", private, piece) for piece in pieces]
        repair = replace(repair, edits=tuple(occurrence.edit(private, "word") for occurrence in occurrences))
    return (replace(repair, prelude=piece) for piece in pieces)


def rename(context: RuleContext, renames: Iterable[Rename]) -> Iterator[Repair]:
    """Yield a repair for each of the names that the errors report as undeclared and that the library lacks."""
    for name, successor, declared_in, header in renames:
        occurrences = undeclared_uses(context, name)
        if occurrences and not context.system_headers.mentions(declared_in, name.rpartition("::")[2]):
            edits = (occurrence.edit(successor) for occurrence in occurrences)
            yield from edit_repairs(f"{name} is now {successor}", edits, f"#include <{header}>" if header else "")


def code_list(rows: Iterable[Shim | Rename | str]) -> str:
    """Return the names as a Markdown list in one line, for a rule's description."""
    return ", ".join(f"`{row if isinstance(row, str) else row.name}`" for row in rows)
