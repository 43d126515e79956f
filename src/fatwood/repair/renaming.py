"""Gives one of the project's names another spelling throughout a source, where that can't change what it means."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from fatwood.cxx.edits import Edit
from fatwood.cxx.source_file import WORD
from fatwood.repair import syntax
from fatwood.repair.model import RuleContext, is_within
from fatwood.repair.scan import Hit
from fatwood.util.errors import FatwoodError

_NOT_THE_PROJECTS = re.compile(r"\b(?:std|at|torch|c10|glm)\s*::\Z")
_PASTES = re.compile(r"##(?!\s*__VA_ARGS__)")
_STRINGIZES = re.compile(r"(?<!#)#(?!#)")
# In these macros, the string only goes into the message of a failure.
_CHECKS = re.compile(r"CHECK|ASSERT|ERROR|\b(?:assert|throw)\b")


def renamed(site: RuleContext, name: str, new: str, *, members: bool = True) -> list[Edit]:
    """Return an edit for every mention. Raise FatwoodError if the preprocessor makes or spells out one of them."""
    hits = [hit for hit in site.scan.find(name, rf"\b{name}\b") if _is_own(hit, members)]
    for place, reason in (*_spelled_out(site, name), *_out_of_reach(site, name, hits, members)):
        raise FatwoodError(
            f"{place}: the name `{name}` now belongs to C++ or to a library. fatwood would rename it, but {reason}.\n"
            f"fix: give `{name}` another name throughout the project."
        )
    return [hit.edit(new) for hit in hits]


def _is_own(hit: Hit, members: bool) -> bool:
    file, match = hit
    if any(item.start <= match.start() < item.end for item in file.includes):
        return False
    before = syntax.before(file, match.start())
    return not _NOT_THE_PROJECTS.search(before) and (members or not before.endswith((".", "->")))


def _spelled_out(site: RuleContext, name: str) -> Iterator[tuple[str, str]]:
    """A macro may make a string or another name of its argument, as one does that binds a function for Python."""
    for file in (file for file in site.files if name in file.words):
        for call in file.calls(r"\w+"):
            spans = file.arguments(call.end() - 1) if call[1] in site.closure.macros else []
            if any(file.code[start:end].strip() == name for start, end in spans):
                body = _with_macros_behind(site, call[1])
                if _PASTES.search(body) or (_STRINGIZES.search(body) and not _CHECKS.search(body)):
                    yield f"{file.path}:{file.line_of(call.start())}", f"the macro {call[1]} uses its spelling"


def _with_macros_behind(site: RuleContext, macro: str) -> str:
    bodies, names = site.closure.macro_bodies, [macro]
    for name in names:
        names += sorted((bodies.keys() & WORD.findall(bodies[name])).difference(names))
    return "".join(bodies[name] for name in names)


def _out_of_reach(site: RuleContext, name: str, hits: Sequence[Hit], members: bool) -> Iterator[tuple[str, str]]:
    """A mention that keeps the old name would mean the library's. A library's macro may have its own, on any line."""
    program, given = site.program, " ".join(site.unit.flags.values("-D"))
    may_be_made = name in WORD.findall(given) or any(map(_PASTES.search, (given, *site.closure.macro_bodies.values())))
    for mention in program.find(name, rf"\b{name}\b"):
        if _is_own(mention, members):
            place = program.location(mention.file, mention.match.start())
            if place.path not in site.closure.files:
                yield str(place), "it can't edit a header that only a macro names"
            elif may_be_made and not any(is_within(hit, site.blame.spans_at(place)) for hit in hits):
                yield str(place), "there it comes from a flag, or is pasted together"
