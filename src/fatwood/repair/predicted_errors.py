"""Predicts errors from the preprocessor's output, so that no compile has to fail to show them.

A compile with torch's headers takes many seconds, and most stale files only use a few of torch's removed names.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.repair.analysis import syntax
from fatwood.repair.analysis.diagnostics import Diagnostic
from fatwood.repair.analysis.search import Occurrence
from fatwood.repair.model import RuleContext
from fatwood.repair.torch import dispatch_type, old_macros, thc

# A name that stands between a match of these two is being used, not declared.
_BEFORE_USE = re.compile(r"(?:\A|[;{}(),=<+/?-]|(?<!:):|\b(?:return|else|extern|static))\Z")
_AFTER_USE = ("(", "<", "*")
# After one of these, a call may depend on a type that is not known yet, and then needs no declaration.
_GENERIC = re.compile(r"\]\s*<|[(,]\s*(?:[\w:<>]+\s+)*auto\b[^=:;]*[,)]|\b(?:template|requires)\b")


def predict(context: RuleContext, has_failed: bool) -> Iterator[Diagnostic]:
    """Yield the errors that a compile would give. `has_failed` says that the file doesn't compile as it is written."""
    if context.unit.language == "c":
        return
    supplied = " ".join(context.unit.prelude)
    for name in sorted(context.written.words & (old_macros.NAMES | thc.NAMES)):
        if name in context.closure.macros or re.search(rf"\b(?:compat_)?{name}\b", supplied):
            continue
        uses = list(context.program.find(name, rf"\b{name}\b"))
        is_undeclared = bool(uses) and _is_declared_nowhere(context, name, uses)
        if is_undeclared and (has_failed or any(_must_resolve(context, use) for use in uses)):
            message = f"'{name}' was not declared"
            for file, match in uses:
                yield Diagnostic(context.program.location(file, match.start()), message, message)
    yield from dispatch_type.predict_errors(context)


def _is_declared_nowhere(context: RuleContext, name: str, uses: list[Occurrence]) -> bool:
    only_used = all(
        _BEFORE_USE.search(syntax.before(file, match.start()))
        and syntax.after(file, match.end()).startswith(_AFTER_USE)
        for file, match in uses
    )
    return only_used and not context.program.declares(name) and not context.program.system_headers_mention(name)


def _must_resolve(context: RuleContext, occurrence: Occurrence) -> bool:
    """Return whether the use is in a function outside all templates, where an undeclared name is an error."""
    function = context.program.function_around(occurrence)
    if function is None or function.is_template:
        return False
    return not _GENERIC.search(occurrence.file.code, function.declaration.start, occurrence.match.start())
