"""Repairs clashes between a project's functions and those that CUDA, torch or the standard library has added."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from fatwood.cxx.edits import Edit
from fatwood.cxx.source_file import WORD
from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.diagnostics import AMBIGUOUS, REDEFINED, Diagnostic
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.language import vector_atomics
from fatwood.repair.language.own_functions import (
    global_functions,
    has_later_overload,
    has_other_meaning,
    is_split_by_unnamed_namespace,
    may_call,
    qualified,
    renamed_function,
)
from fatwood.repair.model import Repair, Rule, RuleContext, edit_repairs, is_within

# Any correct definition of one of these does the same, so the library's can take the place of the project's.
_INTRINSIC = re.compile(r"atomic[A-Z]\w+|gpuAtomic\w+|__ldg|__shfl\w*|__h(?:max|min|abs|neg|fma)2?")
_HELPER = re.compile(r"WARP_[A-Z_]+|ACTIVE_MASK|doLdg")
_IN_STD = ("clamp", "gcd", "lcm", "midpoint")
_IN_AT = {"ceil_div": "ATen/ceil_div.h", "round_up": "ATen/ceil_div.h"}
_UNRESOLVED = r"unresolved overloaded|<unknown-type>|overloaded function|<overloaded function type>|\bC(?:2672|2783)\b"
_BOUND = re.compile(r'\.\s*(?:def|op|impl)\s*\(\s*"[^"]*"\s*,\s*&?\Z')


def _clashes(context: RuleContext, name: str) -> Iterator[tuple[Occurrence, Diagnostic]]:
    """Yield each of the project's declarations that an error reports as clashing with a library's."""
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
        clashes = list(_clashes(context, name))
        vectors = vector_atomics.declarations(context) if clashes and name == "atomicAdd" else []
        for (file, match), error in clashes:
            owner = "torch" if any(place.path.startswith(torch) for place in error.locations) else "CUDA"
            start = syntax.statement_start(file, match.start())
            if _HELPER.fullmatch(name) or re.search(r"\btemplate\b", file.code[start : match.start()]):
                yield from edit_repairs(
                    f"its {name} is renamed, since {owner} has one", renamed_function(context, name)
                )
            elif any(other.file is file and other.match.start() == match.start() for other in vectors):
                yield from vector_atomics.keep_own(context, vectors)
            else:
                # A template clashes with no function, and loses to one that fits as well. It is used where there is none.
                edit = Edit(file.path, start, start, "template <int... Fallback> ")
                yield from edit_repairs(f"its {name} gives way to {owner}'s", [edit])


def _against_standard(context: RuleContext) -> Iterator[Repair]:
    # <math.h> puts std::lerp into the global namespace. The others need a using-directive to get there.
    if any(_clashes(context, "lerp")):
        yield from edit_repairs("its lerp is renamed, since C++20 has one", renamed_function(context, "lerp"))
    own_byte = r"\btypedef\s+[\w\s:]+\sbyte\s*;|\busing\s+byte\s*=(?!\s*std)"
    if context.errors_matching(r"\bbyte\b", AMBIGUOUS) and any(context.program.find("byte", own_byte)):
        yield from edit_repairs("its byte is renamed, since C++17 has one", renamed_function(context, "byte"))


def _has_operator(context: RuleContext, name: str) -> bool:
    return context.uses_torch and context.system_headers.mentions(
        f"{_IN_AT.get(name, '')} ATen/ops/{name}.h ATen/Functions.h", name
    )


def _ambiguous_calls(context: RuleContext) -> Iterator[Repair]:
    """Qualify the calls of a project's function that have become ambiguous.

    Argument-dependent lookup finds `at::f` from any call with a tensor, and a using-directive finds it from any
    mention.
    """
    errors = context.errors_matching(AMBIGUOUS)
    named = {word for error in errors for word in WORD.findall(error.details)} & context.written.words
    for name in sorted(named):
        scope = "std" if name in _IN_STD else "at"
        asking = [
            error for error in errors if error.matches(rf"\b{name}\b\s*[(<'\"’]") and error.matches(rf"\b{scope}::")
        ]
        own = global_functions(context, name) if asking else []
        if own and not is_split_by_unnamed_namespace(own) and (name in _IN_STD or _has_operator(context, name)):
            # Where the compiler lists the candidates, one of them must be a global function of the project's.
            places = {function.location for function in own}
            asking = [error for error in asking if not error.related or not places.isdisjoint(error.related)]
            calls = [
                occurrence for occurrence in _ambiguous_mentions(context, name, asking) if may_call(occurrence, own)
            ]
            yield from edit_repairs(
                f"its {name} is told from {scope}::{name}", (qualified(occurrence) for occurrence in calls)
            )


def _ambiguous_mentions(context: RuleContext, name: str, errors: list[Diagnostic]) -> list[Occurrence]:
    """Return the calls to qualify. One in a macro or a template is left if it may mean something else in other uses."""
    call = rf"\b{name}\s*\("
    if not has_other_meaning(context, name) and not has_later_overload(context, name):
        return context.find_at(errors, name, call)
    occurrences = context.find_unambiguous_at([error for error in errors if not error.instantiations], name, call)
    return [
        occurrence for occurrence in occurrences if not syntax.in_directive(occurrence.file, occurrence.match.start())
    ]


def _ambiguous_bindings(context: RuleContext) -> Iterator[Repair]:
    for occurrence in context.find_at(
        context.errors_matching(_UNRESOLVED), "def op impl", r"(?<![\w:.>])[A-Za-z_]\w*(?=\s*[,)])"
    ):
        name = occurrence.match[0]
        is_bound = _BOUND.search(syntax.before(occurrence.file, occurrence.match.start()))
        if (
            is_bound
            and context.program.uses_namespace("at|torch")
            and global_functions(context, name)
            and _has_operator(context, name)
        ):
            yield from edit_repairs(f"its {name} is told from at::{name}", [qualified(occurrence)])


def _separate(context: RuleContext) -> Iterator[Repair]:
    if context.unit.language != "c":
        yield from _redefinitions(context)
        yield from _against_standard(context)
        yield from _ambiguous_calls(context)
        yield from _ambiguous_bindings(context)


RULE = Rule(
    "Functions that a library now defines too",
    "A project's `atomicAdd` for `double` or half precision, or another intrinsic that CUDA or torch now defines for"
    " the same types, gives way to the library's wherever that exists. Its `WARP_SHFL` and the like, its `lerp` and its"
    " `byte` are renamed. Where its function has the name of one of torch's operators, or is a `clamp`, `gcd`, `lcm` or"
    " `midpoint`, the mentions that have become ambiguous are made to mean the project's. A name that a macro"
    " turns into a string or pastes is not renamed, and the build stops. Its `atomicAdd` for `float2` or"
    " `float4` stays in use under another name, since CUDA's doesn't work on shared memory.",
    _separate,
)
