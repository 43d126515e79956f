"""A project's own functions, where CUDA, torch or the standard library has since come to have the same."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.cxx.source_file import WORD
from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.diagnostics import AMBIGUOUS, REDEFINED, Diagnostic
from fatwood.repair.analysis.program import Function
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.language.standard import asked_standard
from fatwood.repair.model import Repair, Rule, RuleContext, edit_repairs, is_within
from fatwood.repair.renaming import renamed
from fatwood.repair.shims import code_list

# Any sound definition of these does the same, so the library's can serve.
_INTRINSIC = re.compile(r"atomic[A-Z]\w+|gpuAtomic\w+|__ldg|__shfl\w*|__h(?:max|min|abs|neg|fma)2?")
_HELPER = re.compile(r"WARP_[A-Z_]+|ACTIVE_MASK|doLdg")
_IN_STD = ("clamp", "gcd", "lcm", "midpoint")
# Functions of numbers that a standard has added to `std`, each with its year.
_ADDED = {"clamp": 17, "gcd": 17, "lcm": 17, "lerp": 20, "midpoint": 20, "popcount": 20, "rotl": 20, "rotr": 20}
_NO_NUMBER = re.compile(r"\bTensor\b|\b[A-Za-z]+[234][fd]?\s*&?\s*\w+\s*,")
_OPENS_CLASS = re.compile(r"\b(?:class|struct|union)\b[^;{}()]*\Z")
_IN_AT = {"ceil_div": "ATen/ceil_div.h", "round_up": "ATen/ceil_div.h"}
_UNRESOLVED = r"unresolved overloaded|<unknown-type>|overloaded function|<overloaded function type>|\bC(?:2672|2783)\b"
_BOUND = re.compile(r'\.\s*(?:def|op|impl)\s*\(\s*"[^"]*"\s*,\s*&?\Z')


def _renamed(context: RuleContext, name: str) -> list[Edit]:
    """Members are renamed too where the project may declare one. Otherwise `x.lerp(y, t)` is a library's."""
    return renamed(context, name, context.written.fresh_name(f"own_{name}"), members=_has_other_meaning(context, name))


def _has_other_meaning(context: RuleContext, name: str) -> bool:
    """Return whether the project may have anything else of that name than global functions."""
    program, places = context.program, {function.location for function in _own_functions(context, name)}
    for file, match in program.find(name, rf"\b{name}\b"):
        following = syntax.after(file, match.end())
        if not syntax.is_bare(file, match.start()) or following.startswith("<"):
            continue
        block = syntax.enclosing_brace(file, match.start())
        if block is not None and _OPENS_CLASS.search(syntax.before(file, block)):
            return True
        if not following.startswith("("):
            if not re.search(r"[(,=]\s*&?\Z", syntax.before(file, match.start())):
                return True
        elif syntax.is_declared_at(file, *match.span()) and program.location(file, match.start()) not in places:
            return True
    return not all(function.is_global for function in program.functions(name))


def _own_functions(context: RuleContext, name: str) -> list[Function]:
    return [function for function in context.program.functions(name) if function.is_global]


def _clashes(context: RuleContext, name: str) -> Iterator[tuple[Occurrence, Diagnostic]]:
    """Yield each of the project's declarations that an error sets against one of a library's."""
    for error in (
        context.errors_matching(rf"\b{name}\b", f"{REDEFINED}|{AMBIGUOUS}") if name in context.written.words else ()
    ):
        places = [place for place in (error.location, *error.related) if place]
        spans = [span for place in places for span in context.error_spans.spans_at(place)]
        # An older nvcc doesn't say where the other declaration is.
        is_in_system_header = any(place.path not in context.closure.files for place in places)
        if is_in_system_header or (len(places) == 1 and context.program.system_headers_mention(name)):
            for occurrence in context.written.find(name, rf"\b{name}(?=\s*\()"):
                if is_within(occurrence, spans) and syntax.is_declared_at(occurrence.file, *occurrence.match.span()):
                    yield occurrence, error


def _redefinitions(context: RuleContext) -> Iterator[Repair]:
    names = sorted(word for word in context.written.words if _INTRINSIC.fullmatch(word) or _HELPER.fullmatch(word))
    torch = os.path.realpath(context.target.torch.include_dir)
    for name in names if context.unit.language == "cuda" else ():
        for (file, match), error in _clashes(context, name):
            owner = "torch" if any(place.path.startswith(torch) for place in error.locations) else "CUDA"
            start = syntax.statement_start(file, match.start())
            if _HELPER.fullmatch(name) or re.search(r"\btemplate\b", file.code[start : match.start()]):
                yield from edit_repairs(f"its {name} is renamed, since {owner} has one", _renamed(context, name))
            else:
                # A template clashes with no function, and loses to one that fits as well. It serves where that is absent.
                edit = Edit(file.path, start, start, "template <int... Fallback> ")
                yield from edit_repairs(f"its {name} gives way to {owner}'s", [edit])


def _against_standard(context: RuleContext) -> Iterator[Repair]:
    # <math.h> puts std::lerp into the global namespace. The others need a using-directive to get there.
    if any(_clashes(context, "lerp")):
        yield from edit_repairs("its lerp is renamed, since C++20 has one", _renamed(context, "lerp"))
    own_byte = r"\btypedef\s+[\w\s:]+\sbyte\s*;|\busing\s+byte\s*=(?!\s*std)"
    if context.errors_matching(r"\bbyte\b", AMBIGUOUS) and any(context.program.find("byte", own_byte)):
        yield from edit_repairs("its byte is renamed, since C++17 has one", _renamed(context, "byte"))


def _has_operator(context: RuleContext, name: str) -> bool:
    return context.uses_torch and context.system_headers.mentions(
        f"{_IN_AT.get(name, '')} ATen/ops/{name}.h ATen/Functions.h", name
    )


def _ambiguous_calls(context: RuleContext) -> Iterator[Repair]:
    """Lookup by argument finds `at::f` from any call with a tensor, and a using-directive from any mention."""
    errors = context.errors_matching(AMBIGUOUS)
    named = {word for error in errors for word in WORD.findall(error.details)} & context.written.words
    for name in sorted(named):
        scope = "std" if name in _IN_STD else "at"
        asking = [
            error for error in errors if error.matches(rf"\b{name}\b\s*[(<'\"’]") and error.matches(rf"\b{scope}::")
        ]
        own = _own_functions(context, name) if asking else []
        if own and (name in _IN_STD or _has_operator(context, name)):
            # Where the compiler lists the candidates, one of them must be a global function of the project's.
            places = {function.location for function in own}
            asking = [error for error in asking if not error.related or not places.isdisjoint(error.related)]
            calls = [
                occurrence for occurrence in _ambiguous_mentions(context, name, asking) if _may_call(occurrence, own)
            ]
            yield from edit_repairs(
                f"its {name} is told from {scope}::{name}", (_qualified(occurrence) for occurrence in calls)
            )


def _ambiguous_mentions(context: RuleContext, name: str, errors: list[Diagnostic]) -> list[Occurrence]:
    """A call in a macro or a template may mean a namesake in its other uses."""
    call = rf"\b{name}\s*\("
    if not _has_other_meaning(context, name):
        return context.find_at(errors, name, call)
    occurrences = context.find_unambiguous_at([error for error in errors if not error.instantiations], name, call)
    return [
        occurrence for occurrence in occurrences if not syntax.in_directive(occurrence.file, occurrence.match.start())
    ]


def _may_call(occurrence: Occurrence, functions: list[Function]) -> bool:
    file, match = occurrence
    is_call = syntax.is_bare(file, match.start()) and not syntax.is_declared_at(file, match.start(), match.end() - 1)
    return is_call and any(function.takes(len(file.arguments(match.end() - 1))) for function in functions)


def _qualified(occurrence: Occurrence) -> Edit:
    return occurrence.edit(f"::{occurrence.match[0]}")


def _ambiguous_bindings(context: RuleContext) -> Iterator[Repair]:
    for occurrence in context.find_at(
        context.errors_matching(_UNRESOLVED), "def op impl", r"(?<![\w:.>])[A-Za-z_]\w*(?=\s*[,)])"
    ):
        name = occurrence.match[0]
        is_bound = _BOUND.search(syntax.before(occurrence.file, occurrence.match.start()))
        if (
            is_bound
            and context.program.uses_namespace("at|torch")
            and _own_functions(context, name)
            and _has_operator(context, name)
        ):
            yield from edit_repairs(f"its {name} is told from at::{name}", [_qualified(occurrence)])


def _separate(context: RuleContext) -> Iterator[Repair]:
    if context.unit.language != "c":
        yield from _redefinitions(context)
        yield from _against_standard(context)
        yield from _ambiguous_calls(context)
        yield from _ambiguous_bindings(context)


def _keep_own(context: RuleContext) -> Iterator[Repair]:
    year = asked_standard(context.unit.flags)
    for name, since in _ADDED.items():
        if not (0 < context.written_standard < since <= year and name in context.written.words):
            continue
        own = [function for function in context.program.functions(name) if _may_lose_to_std(context, function)]
        if own and (name == "lerp" or _has_other_meaning(context, name)):
            yield from edit_repairs(f"its {name} is renamed, since C++{since} has one", _renamed(context, name))
        elif own:
            calls = (
                occurrence for occurrence in context.written.find(name, rf"\b{name}\s*\(") if _may_call(occurrence, own)
            )
            yield from edit_repairs(f"its {name} is told from std::{name}", map(_qualified, calls))


def _may_lose_to_std(context: RuleContext, function: Function) -> bool:
    namespace = function.declaration.namespace
    is_in_sight = function.is_global or bool(
        namespace and context.program.uses_namespace(rf"(?:\w+::)*{namespace[-1]}")
    )
    takes_numbers = not _NO_NUMBER.search(function.declaration.head.parameters)
    return is_in_sight and takes_numbers and (function.name == "lerp" or context.program.uses_namespace("std"))


DISPLACED = Rule(
    "Functions that a raised standard would displace",
    f"A newer standard has its own {code_list(_ADDED)}. One of them may fit a call better than the project's function of"
    " that name, and then takes its place with no error. So where fatwood has raised the standard, the project's"
    " function is renamed, or its calls are qualified. Under the standard that the project asked for, no call could"
    " have meant the library's.",
    _keep_own,
)
RULE = Rule(
    "Functions that a library now defines too",
    "A project's `atomicAdd` for `double` or half precision, or another intrinsic that CUDA or torch now defines for"
    " the same types, gives way to the library's wherever that exists. Its `WARP_SHFL` and the like, its `lerp` and its"
    " `byte` are renamed. Where its function has the name of one of torch's operators, or is a `clamp`, `gcd`, `lcm` or"
    " `midpoint`, the mentions that have become ambiguous are made to mean the project's. A name that a macro"
    " turns into a string or pastes is not renamed, and the build stops.",
    _separate,
)
