"""Makes the dispatch macros accept `tensor.type()` again. They now take only `tensor.scalar_type()`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.repair.analysis.diagnostics import Diagnostic
from fatwood.repair.analysis.program import Program
from fatwood.repair.model import Repair, Rule, RuleContext, places_of

_PROPERTIES = "DeprecatedTypeProperties"
_DISPATCH = r"\bAT_DISPATCH_(?!CASE)\w+\s*\(|\bdetail\s*::\s*scalar_type\s*\("
# The macros hand their argument to this function, which has lost its overload. Putting that back serves a type that
# arrives through a variable or the project's own macro as well as one that is written in place. It takes no other type.
_OVERLOAD = """namespace at { class DeprecatedTypeProperties; }
namespace detail {
char is_type_properties(const at::DeprecatedTypeProperties*);
template <class T> auto scalar_type(const T& type) -> decltype((void)is_type_properties(&type), type.scalarType()) {
  return type.scalarType();
}
}"""


def predict_errors(context: RuleContext) -> Iterator[Diagnostic]:
    """Yield an error for each `x.type()` that the preprocessor's output shows in one of torch's dispatch macros."""
    if context.errors_matching(_PROPERTIES) or not _lacks_overload(context) or not _is_written_in_place(context):
        return
    program = context.program
    if _may_notice_overload(program):
        return
    for file, match in program.find("the_type", r"\bthe_type =[^;]*(?:\.|->)\s*type\s*\(\s*\)\s*;"):
        if not re.search(r"(?i)device", match[0]):
            yield Diagnostic(program.location(file, match.start()), "", f"{_PROPERTIES} is no ScalarType")


def _may_notice_overload(program: Program) -> bool:
    """Return whether the project has its own `type()` or `scalar_type`, or calls torch's outside the macros.

    No other program that builds can tell that the overload is there.
    """
    calls = program.find("scalar_type", r"\bdetail\s*::\s*scalar_type\b(?!\s*\(the_type\))")
    own_type = program.find("type", r"(?:\w\s+|[&*]\s*|(?<!-)>\s*)\btype\s*\(")
    return any(calls) or any(own_type) or program.declares("scalar_type")


def _is_written_in_place(context: RuleContext) -> bool:
    dispatches = any(word.startswith("AT_DISPATCH_") for word in context.written.words)
    return dispatches and any(
        context.written.find("type", r"\b\w*DISPATCH\w*\s*\([^;{\"]*(?:\.|->)\s*type\s*\(\s*\)\s*,")
    )


def _lacks_overload(context: RuleContext) -> bool:
    return _OVERLOAD not in context.unit.prelude and _PROPERTIES not in context.torch_header("ATen/Dispatch.h").words


def _restore(context: RuleContext) -> Iterator[Repair]:
    words = " ".join(word for word in context.written.words if word.startswith("AT_DISPATCH_") or word == "scalar_type")
    occurrences = context.find_at(context.errors_matching(_PROPERTIES), words, _DISPATCH)
    if occurrences and _lacks_overload(context):
        yield Repair("AT_DISPATCH given tensor.type()", places_of(occurrences), prelude=_OVERLOAD)


RULE = Rule(
    "AT_DISPATCH given `type()`",
    "The dispatch macros accept `tensor.type()` again, whether it is written in place or arrives through a variable"
    " or another macro.",
    _restore,
)
