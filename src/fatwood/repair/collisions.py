"""A project's own functions, where CUDA, torch or the standard library has since come to have the same."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.repair import syntax
from fatwood.repair.diagnostics import AMBIGUOUS, REDEFINED, Diagnostic
from fatwood.repair.model import Repair, Rule, Site, editing, is_within
from fatwood.repair.program import Function
from fatwood.repair.scan import Hit
from fatwood.source.file import WORD

# Any sound definition of these does the same, so the library's can serve.
_INTRINSIC = re.compile(r"atomic[A-Z]\w+|gpuAtomic\w+|__ldg|__shfl\w*|__h(?:max|min|abs|neg|fma)2?")
_HELPER = re.compile(r"WARP_[A-Z_]+|ACTIVE_MASK|doLdg")
_IN_STD = ("clamp", "gcd", "lcm", "midpoint")
_IN_AT = {"ceil_div": "ATen/ceil_div.h", "round_up": "ATen/ceil_div.h"}
_UNRESOLVED = r"unresolved overloaded|<unknown-type>|overloaded function|<overloaded function type>|\bC(?:2672|2783)\b"
_BOUND = re.compile(r'\.\s*(?:def|op|impl)\s*\(\s*"[^"]*"\s*,\s*&?\Z')


def _renamed(site: Site, name: str) -> list[Edit]:
    """Rename every mention, members' included, so that each still meets its declaration."""
    hits = site.scan.find(name, rf"\b{name}\b")
    foreign = re.compile(r"\b(?:std|at|torch|c10|glm)\s*::\Z|#\s*include.*\Z")
    new = site.scan.unused(f"own_{name}")
    return [hit.edit(new) for hit in hits if not foreign.search(syntax.before(hit.file, hit.match.start()))]


def _own_functions(site: Site, name: str) -> list[Function]:
    return [function for function in site.program.functions(name) if function.is_global]


def _clashes(site: Site, name: str) -> Iterator[tuple[Hit, Diagnostic]]:
    """Yield each of the project's declarations that an error sets against one of a library's."""
    for error in site.saying(rf"\b{name}\b", f"{REDEFINED}|{AMBIGUOUS}") if name in site.scan.words else ():
        places = [place for place in (error.location, *error.related) if place]
        spans = [span for place in places for span in site.blame.spans_at(place)]
        # An older nvcc doesn't say where the other declaration is.
        is_librarys = any(place.path not in site.closure.files for place in places)
        if is_librarys or (len(places) == 1 and site.program.library_mentions(name)):
            for hit in site.scan.find(name, rf"\b{name}(?=\s*\()"):
                if is_within(hit, spans) and syntax.is_declared_at(hit.file, *hit.match.span()):
                    yield hit, error


def _redefinitions(site: Site) -> Iterator[Repair]:
    names = sorted(word for word in site.scan.words if _INTRINSIC.fullmatch(word) or _HELPER.fullmatch(word))
    torch = os.path.realpath(site.target.torch.include_dir)
    for name in names if site.unit.language == "cuda" else ():
        for (file, match), error in _clashes(site, name):
            owner = "torch" if any(place.path.startswith(torch) for place in error.locations) else "CUDA"
            start = syntax.statement_start(file, match.start())
            if _HELPER.fullmatch(name) or re.search(r"\btemplate\b", file.code[start : match.start()]):
                yield from editing(f"its {name} is renamed, since {owner} has one", _renamed(site, name))
            else:
                # A template clashes with no function, and loses to one that fits as well. It serves where that is absent.
                edit = Edit(file.path, start, start, "template <int... Fallback> ")
                yield from editing(f"its {name} gives way to {owner}'s", [edit])


def _against_standard(site: Site) -> Iterator[Repair]:
    # <math.h> puts std::lerp into the global namespace. The others need a using-directive to get there.
    if any(_clashes(site, "lerp")):
        yield from editing("its lerp is renamed, since C++20 has one", _renamed(site, "lerp"))
    own_byte = r"\btypedef\s+[\w\s:]+\sbyte\s*;|\busing\s+byte\s*=(?!\s*std)"
    if site.saying(r"\bbyte\b", AMBIGUOUS) and any(site.program.find("byte", own_byte)):
        yield from editing("its byte is renamed, since C++17 has one", _renamed(site, "byte"))


def _has_operator(site: Site, name: str) -> bool:
    return site.uses_torch and site.library.mentions(f"{_IN_AT.get(name, '')} ATen/ops/{name}.h ATen/Functions.h", name)


def _ambiguous_calls(site: Site) -> Iterator[Repair]:
    """Lookup by argument finds `at::f` from any call with a tensor, and a using-directive from any mention."""
    errors = site.saying(AMBIGUOUS)
    named = {word for error in errors for word in WORD.findall(error.details)} & site.scan.words
    for name in sorted(named):
        scope = "std" if name in _IN_STD else "at"
        asking = [error for error in errors if error.says(rf"\b{name}\b\s*[(<'\"’]") and error.says(rf"\b{scope}::")]
        own = _own_functions(site, name) if asking else []
        if own and (name in _IN_STD or _has_operator(site, name)):
            # Where the compiler lists the candidates, one of them must be a global function of the project's.
            places = {function.location for function in own}
            asking = [error for error in asking if not error.related or not places.isdisjoint(error.related)]
            calls = [hit for hit in site.blamed(asking, name, rf"\b{name}\s*\(") if _may_call(hit, own)]
            yield from editing(f"its {name} is told from {scope}::{name}", (_qualified(hit) for hit in calls))


def _may_call(hit: Hit, functions: list[Function]) -> bool:
    file, match = hit
    is_call = syntax.is_bare(file, match.start()) and not syntax.is_declared_at(file, match.start(), match.end() - 1)
    return is_call and any(function.takes(len(file.arguments(match.end() - 1))) for function in functions)


def _qualified(hit: Hit) -> Edit:
    return hit.edit(f"::{hit.match[0]}")


def _ambiguous_bindings(site: Site) -> Iterator[Repair]:
    for hit in site.blamed(site.saying(_UNRESOLVED), "def op impl", r"(?<![\w:.>])[A-Za-z_]\w*(?=\s*[,)])"):
        name = hit.match[0]
        is_bound = _BOUND.search(syntax.before(hit.file, hit.match.start()))
        if is_bound and site.program.opens("at|torch") and _own_functions(site, name) and _has_operator(site, name):
            yield from editing(f"its {name} is told from at::{name}", [_qualified(hit)])


def _separate(site: Site) -> Iterator[Repair]:
    if site.unit.language != "c":
        yield from _redefinitions(site)
        yield from _against_standard(site)
        yield from _ambiguous_calls(site)
        yield from _ambiguous_bindings(site)


RULE = Rule(
    "Functions that a library now defines too",
    "A project's `atomicAdd` for `double` or half precision, or another intrinsic that CUDA or torch now defines for"
    " the same types, gives way to the library's wherever that exists. Its `WARP_SHFL` and the like, its `lerp` and its"
    " `byte` are renamed. Where its function has the name of one of torch's operators, or is a `clamp`, `gcd`, `lcm` or"
    " `midpoint`, the mentions that have become ambiguous are made to mean the project's.",
    _separate,
)
