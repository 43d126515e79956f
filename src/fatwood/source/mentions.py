"""The names that a piece of C++ uses, and which declarations each of them could mean."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fatwood.source.declarations import SEES, Declaration
from fatwood.source.file import WORD

_CHAIN = re.compile(r"(?:(\.|->|>::)\s*(?:template\s+)?)?\b([A-Za-z_]\w*(?:\s*::\s*\w+)*)\s*(\(\)|[(<]?)")
_OPENED = re.compile(r"\bnamespace\s+(?:(\w+)\s*=)?([\w\s:]+)[;{]")

# Where argument-dependent lookup leads from a tensor, a scalar or a standard container, with no namespace in sight.
_ARGUMENTS = ("at", "c10", "std")


class Mention(NamedTuple):
    name: str
    qualifier: str  # what stood before `::`, if anything
    follows: str = ""  # `(`, `<` or `()`, if it is called


class Scope(NamedTuple):
    """What a text makes visible, anywhere in it."""

    opened: frozenset[str]  # namespaces that it uses, enters or gives an alias
    aliases: frozenset[str]
    words: frozenset[str]

    def may_mean(self, mention: Mention, declaration: Declaration) -> bool:
        """In doubt, yes."""
        inner = declaration.namespace[-1] if declaration.namespace else ""
        if mention.qualifier in self.aliases:
            return inner in self.opened
        if mention.qualifier and inner:
            if inner == mention.qualifier:  # there are many namespaces called `detail`
                return all(name in self.words or name in self.opened for name in declaration.namespace[1:-1])
            return len(declaration.namespace) == 1 and inner in SEES.get(mention.qualifier, ())
        if self.sees(declaration):  # `return ::f()` reads as qualified, so a global name always counts
            return True
        by_arguments = mention.follows in ("(", "<") and declaration.kind == "function"
        return by_arguments and (inner in _ARGUMENTS or self._names(declaration))

    def sees(self, declaration: Declaration) -> bool:
        """Whether its bare name finds it, with no help from arguments."""
        return self.opened.issuperset(declaration.namespace)

    def _names(self, declaration: Declaration) -> bool:
        # Hardly any type lives in `torch` itself, so lookup by argument doesn't lead there.
        return declaration.namespace != ("torch",) and self.words.issuperset(declaration.namespace)


def words_in(code: str) -> set[str]:
    """Without a `py` that is a variable, as in `px, py, pz`, and not pybind11's namespace."""
    words = set(WORD.findall(code))
    return words if "py" not in words or re.search(r"\bpy\s*::|\bnamespace\s+py\b", code) else words - {"py"}


def mentions(code: str) -> set[Mention]:
    """Members are left out: they come with their class."""
    return {mention for found in set(_CHAIN.findall(code)) if not found[0] for mention in _links(*found[1:])}


def _links(chain: str, follows: str) -> Iterator[Mention]:
    names = WORD.findall(chain)
    for qualifier, name in zip(["", *names], names, strict=False):
        if names != ["py"]:
            yield Mention(name, qualifier, follows * (name == names[-1]))


def scope_of(codes: Iterable[str], words: frozenset[str]) -> Scope:
    opened: set[str] = set()
    aliases: set[str] = set()
    for code in codes:
        for alias, path in _OPENED.findall(code):
            opened.update(WORD.findall(path))
            aliases.add(alias)
    opened.update(seen for name in list(opened) for seen in SEES.get(name, ()))
    return Scope(frozenset(opened), frozenset(aliases - {""}), words)
