"""The two plainest repairs of a removed name: declaring it again, and writing its successor in its place."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fatwood.repair import syntax
from fatwood.repair.diagnostics import undeclared_word
from fatwood.repair.model import Place, Repair, RuleContext, editing, places_of
from fatwood.repair.scan import Hit

# torch's own using-directives make a name of the first namespace visible in the others.
_SEEN_FROM = {"at": "(?:at|torch)", "c10": "(?:c10|at|torch)"}


class Shim(NamedTuple):
    name: str  # as a source writes it: "THCudaCheck", "cub::Sum"
    homes: str  # the headers, joined by spaces, that declare it in the releases that have it
    pieces: tuple[str, ...]  # its declaration, after any that it shares with others
    word: str = ""  # what its home calls it, where a macro makes the name

    def exists(self, site: RuleContext) -> bool:
        return site.library.mentions(self.homes, self.word or self.name.rpartition("::")[2])


class Rename(NamedTuple):
    name: str
    successor: str
    homes: str
    header: str = ""  # the successor's


def _mentions(name: str) -> str:
    """Return a pattern for the name, qualified or not. The group `word` is its last part."""
    *scopes, word = name.split("::")
    path = "".join(
        rf"{part}\s*::\s*" for part in [*(_SEEN_FROM.get(first, first) for first in scopes[:1]), *scopes[1:]]
    )
    return rf"(?P<scope>\b{path})?\b(?P<word>{word})\b" if scopes else rf"(?P<scope>)\b(?P<word>{word})\b"


def _may_mean(site: RuleContext, name: str, hit: Hit) -> bool:
    file, match = hit
    directive = next((item for item in file.directives if item.start <= match.start() < item.end), None)
    if directive and (directive.name != "define" or not file.code[directive.body_start : match.start()].strip()):
        return False
    qualifier = re.search(r"(?:\.|->|(?<!return)(?<=[\w>])::)\Z", syntax.before(file, match.start()))
    if qualifier or match["scope"] or "::" not in name:
        return not qualifier
    inner = name.split("::")[-2]
    return match["word"][0].isupper() and site.program.opens(rf"(?:\w+::)*{_SEEN_FROM.get(inner, inner)}")


def undeclared_uses(site: RuleContext, name: str) -> list[Hit]:
    """Return the uses of a name that the errors show to have no declaration. The caller knows that no library has it.

    Compilers report an identifier once for each function, so where the project has no declaration of its own, all its
    uses are meant. Some errors don't name it, such as that for a missing base class; those count only then.
    """
    *scopes, word = name.split("::")
    if word not in site.scan.words:
        return []
    named = [error for part in (*scopes[-1:], word) for error in site.undeclared.get(part, ())]
    nameless = [error for error in site.errors if not undeclared_word(error)]
    pattern = _mentions(name)
    hits = [hit for hit in site.blamed([*named, *nameless], word, pattern) if _may_mean(site, name, hit)]
    if not hits and (scopes or not named):
        return []
    if not site.program.declares(word):
        is_read = named or (word in site.program.words and (scopes or not site.program.library_mentions(word)))
        return [hit for hit in site.scan.find(word, pattern) if is_read and _may_mean(site, name, hit)]
    qualified = [hit for hit in site.blamed(named, word, pattern) if hit.match["scope"]]
    return [hit for hit in qualified or site.singled_out(named, word, pattern) if _may_mean(site, name, hit)]


def is_taken(site: RuleContext, word: str) -> bool:
    """Return whether the word is tested or has a meaning somewhere, which a declaration of ours could change."""
    return site.scan.tests(word) or site.program.declares(word) or site.program.library_mentions(word)


def supply(site: RuleContext, shims: Iterable[Shim], note: str) -> Iterator[Repair]:
    """Supply only those that are missed, so that the source gains no header and no name that it doesn't need."""
    for shim in (shim for shim in shims if shim.pieces[-1].strip() not in site.unit.prelude):
        hits = undeclared_uses(site, shim.name)
        is_pasted = shim.name in site.undeclared and shim.name not in site.scan.words
        if (hits or is_pasted) and not shim.exists(site):
            yield from supplied(site, shim, hits, note)


def supplied(site: RuleContext, shim: Shim, hits: list[Hit], note: str) -> Iterator[Repair]:
    """A global name that is taken gets another name, which only these hits are given."""
    repair = Repair(note, places_of(hits) or (Place(site.closure.source.path, 0),))
    pieces = [piece.strip() for piece in shim.pieces]
    if "::" not in shim.name and is_taken(site, shim.name):
        private = site.scan.unused(f"compat_{shim.name}")
        pieces = [re.sub(rf"\b{shim.name}\b", private, piece) for piece in pieces]
        repair = replace(repair, edits=tuple(hit.edit(private, "word") for hit in hits))
    return (replace(repair, prelude=piece) for piece in pieces)


def rename(site: RuleContext, renames: Iterable[Rename]) -> Iterator[Repair]:
    for name, successor, homes, header in renames:
        hits = undeclared_uses(site, name)
        if hits and not site.library.mentions(homes, name.rpartition("::")[2]):
            edits = (hit.edit(successor) for hit in hits)
            yield from editing(f"{name} is now {successor}", edits, f"#include <{header}>" if header else "")


def listed(rows: Iterable[Shim | Rename | str]) -> str:
    """For a rule's description."""
    return ", ".join(f"`{row if isinstance(row, str) else row.name}`" for row in rows)
