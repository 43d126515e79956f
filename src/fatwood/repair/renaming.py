"""Renames one of the project's names throughout a source, where that can't change what the source means."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from fatwood.cxx.edits import Edit
from fatwood.cxx.source_file import WORD
from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.model import RuleContext, is_within
from fatwood.util.errors import FatwoodError

OWN_PREFIX = "own_"  # This goes before a name of the project's that a library now has too.
_LIBRARY_SCOPE = re.compile(r"\b(?:std|at|torch|c10|glm|thrust|cub|cg|cooperative_groups|Eigen)\s*::\Z")
_PASTES = re.compile(r"##(?!\s*__VA_ARGS__)")
_STRINGIZES = re.compile(r"(?<!#)#(?!#)")
# In these macros, the string only goes into the message of a failure.
_CHECKS = re.compile(r"CHECK|ASSERT|ERROR|\b(?:assert|throw)\b")


def renamed(context: RuleContext, name: str, new: str, *, members: bool = True) -> list[Edit]:
    """Return an edit for every mention of the name. Raise FatwoodError if the preprocessor builds or quotes one."""
    occurrences = [found for found in context.written.find(name, rf"\b{name}\b") if _is_own(found, members)]
    for place, reason in (
        *_stringized_or_pasted(context, name),
        *_uneditable_mentions(context, name, occurrences, members),
    ):
        raise refusal(place, name, reason)
    return [occurrence.edit(new) for occurrence in occurrences]


def check_strings(context: RuleContext) -> None:
    """Raise FatwoodError if the preprocessor's output has a new name in a string that holds nothing but names.

    The text as it is written doesn't show what a library's macro, or one that is another's argument, does with a name.
    """
    files = context.closure.files
    replaced = {edit.text: files[edit.path].text[edit.start : edit.end] for edit in context.unit.edits}
    for new, old in replaced.items():
        if new == old or not old.isidentifier() or new.rstrip("_") not in (old, OWN_PREFIX + old):
            continue
        for place in context.program.find_with_literals(rf'"[\w ,:&]*\b{new}\b[\w ,:]*"'):
            written = " ".join(files[path].text[start:end] for path, start, end in context.error_spans.spans_at(place))
            if not _CHECKS.search(written) and new not in WORD.findall(written):
                raise refusal(str(place), old, "a macro makes a string of it")


def refusal(place: str, name: str, reason: str) -> FatwoodError:
    return FatwoodError(
        f"{place}: the name `{name}` now belongs to C++ or to a library. fatwood would rename it, but {reason}.\n"
        f"fix: give `{name}` another name throughout the project."
    )


def _is_own(occurrence: Occurrence, members: bool) -> bool:
    file, match = occurrence
    if any(item.start <= match.start() < item.end for item in file.includes):
        return False
    before = syntax.before(file, match.start())
    return not _LIBRARY_SCOPE.search(before) and (members or not before.endswith((".", "->")))


def _stringized_or_pasted(context: RuleContext, name: str) -> Iterator[tuple[str, str]]:
    """Yield the place and the reason for each macro call that makes a string or another name of this one.

    A macro that binds a function for Python is the usual case.
    """
    for file in (file for file in context.files if name in file.words):
        for call in file.calls(r"\w+"):
            spans = file.arguments(call.end() - 1) if call[1] in context.closure.macros else []
            if any(file.code[start:end].strip() == name for start, end in spans):
                body = _with_macros_behind(context, call[1])
                if _PASTES.search(body) or (_STRINGIZES.search(body) and not _CHECKS.search(body)):
                    yield f"{file.path}:{file.line_of(call.start())}", f"the macro {call[1]} uses its spelling"


def _with_macros_behind(context: RuleContext, macro: str) -> str:
    """Return the macro's body, joined with those of all the macros that it uses."""
    bodies, names = context.closure.macro_bodies, [macro]
    for name in names:
        names += sorted((bodies.keys() & WORD.findall(bodies[name])).difference(names))
    return "".join(bodies[name] for name in names)


def _uneditable_mentions(
    context: RuleContext, name: str, occurrences: Sequence[Occurrence], members: bool
) -> Iterator[tuple[str, str]]:
    """Yield the place and the reason for each mention that no edit reaches, and that would mean the library's name.

    A library's macro may expand to a mention of its own on any line, so not every unedited mention counts.
    """
    program, given = context.program, " ".join(context.unit.flags.values("-D"))
    may_be_made = name in WORD.findall(given) or any(
        map(_PASTES.search, (given, *context.closure.macro_bodies.values()))
    )
    for mention in program.find(name, rf"\b{name}\b"):
        if _is_own(mention, members):
            place = program.location(mention.file, mention.match.start())
            if place.path not in context.closure.files:
                yield str(place), "it can't edit a header that only a macro names"
            elif may_be_made and not any(
                is_within(occurrence, context.error_spans.spans_at(place)) for occurrence in occurrences
            ):
                yield str(place), "there it comes from a flag, or is pasted together"
