"""All the rules, when each is asked, and how their repairs are applied and shown."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import replace

from fatwood.diagnose.finding import Remedy
from fatwood.model.flags.options import Flags
from fatwood.repair import predicted_errors
from fatwood.repair.cuda import cccl, runtime, textures, warp
from fatwood.repair.headers import missing_includes, moved_headers, submodules
from fatwood.repair.language import bool_increment, collisions, missing_return, old_syntax, standard
from fatwood.repair.model import CompileUnit, Place, Repair, Rule, RuleContext, SharedRule
from fatwood.repair.torch import byte_masks, dispatch_type, old_calls, old_macros, old_names, string_abi, thc
from fatwood.repair.windows import rules as windows

# The preprocessor's errors. Until they are cured, the other errors mean little.
_FIRST = (standard.RULE, moved_headers.RULE)
# These supply a name, and so may also answer an error that the preprocessor's output makes evident.
_SUPPLYING = (old_macros.RULE, dispatch_type.RULE, thc.RULE)
_OTHERS = (
    old_names.RULE,
    old_calls.RULE,
    cccl.RULE,
    runtime.RULE,
    textures.RULE,
    *windows.RULES,
    missing_includes.RULE,
    collisions.RULE,
    old_syntax.RULE,
    bool_increment.RULE,
)
# No error shows these faults. Each has its own argument in its description.
_RUN_TIME = (byte_masks.RULE, missing_return.RULE)
_SHARED = (string_abi.RULE, windows.WIDE_LONG)

AFTER_ERRORS = (*_FIRST, submodules.RULE, *_SUPPLYING, *_OTHERS)
WITHOUT_ERRORS: tuple[Rule | SharedRule, ...] = (*_RUN_TIME, collisions.DISPLACED, *_SHARED)


def may_fail_early(context: RuleContext) -> bool:
    """Return whether the preprocessor is likely to fail, which it shows in less time than a compile."""
    return standard.may_be_too_low(context) or moved_headers.may_be_missing(context)


def before_compiling(context: RuleContext, has_failed: bool) -> list[Repair]:
    """Return the repairs that the preprocessor's output calls for. It is read only if a file's words suggest one."""
    bool_increment.check_expansions(context)
    errors = list(predicted_errors.predict(context, has_failed))
    supplied = _found(replace(context, errors=errors), _SUPPLYING) if errors else []
    optional = [replace(repair, is_optional=True) for repair in _found(context, _RUN_TIME)]
    return [
        *supplied,
        *_found(context, [collisions.DISPLACED]),
        *optional,
        *shared(context, requested_shared_rules(context)),
    ]


def after_failure(context: RuleContext) -> list[Repair]:
    """Return the repairs that the context's errors call for; none if they would leave the unit as it is."""
    repairs = _found(context, _FIRST) or [
        *_found(context, (*_SUPPLYING, *_OTHERS)),
        *shared(context, requested_shared_rules(context)),
    ]
    return repairs or _found(context, [submodules.RULE])


def requested_shared_rules(context: RuleContext) -> set[str]:
    """Return the titles of the shared rules that this source, or the link whose log the context has, calls for."""
    return {rule.title for rule in _SHARED if rule.is_asked_for(context)}


def shared(context: RuleContext, titles: Collection[str]) -> list[Repair]:
    found = ((rule, repair) for rule in _SHARED if rule.title in titles for repair in rule.find(context))
    return [
        replace(repair, shared=rule.title, reads_siblings=True) for rule, repair in found if _changes(context, repair)
    ]


def _found(context: RuleContext, rules: Iterable[Rule]) -> list[Repair]:
    return [repair for rule in rules for repair in rule.find(context) if _changes(context, repair)]


def _changes(context: RuleContext, repair: Repair) -> bool:
    return applied(context.unit, repair) != context.unit


def of_remedy(unit: CompileUnit, remedy: Remedy) -> list[Repair]:
    """Return what the fault catalogue offers, as repairs that change the unit."""
    added = [flag for flag in remedy.nvcc_flags if unit.language == "cuda" and flag not in unit.flags]
    headers = warp.supplied(remedy.includes)
    repairs = [Repair(remedy.note, prelude=f"#include <{name}>", headers=headers) for name in remedy.includes]
    repairs += [Repair(remedy.note, flags=unit.flags + Flags(added))] if added else []
    return [repair for repair in repairs if applied(unit, repair) != unit]


def applied(unit: CompileUnit, repair: Repair) -> CompileUnit:
    return replace(
        unit,
        flags=unit.flags if repair.flags is None else repair.flags,
        prelude=tuple(dict.fromkeys(filter(None, (*unit.prelude, repair.prelude)))),
        headers={**unit.headers, **repair.headers},
        edits=tuple(dict.fromkeys(unit.edits + repair.edits)),
    )


def summary(repairs: Iterable[Repair]) -> list[str]:
    """A line for each kind of repair. A place in a header counts once, however many sources include it."""
    places: dict[str, set[Place]] = {}
    for repair in repairs:
        places.setdefault(repair.note, set()).update(repair.places)
    return [_line(note, found) if found else note for note, found in places.items() if note]


def _line(note: str, places: set[Place]) -> str:
    paths = sorted({place.path for place in places})
    where = ", ".join(map(os.path.basename, paths)) if len(paths) < 3 else f"{len(paths)} files"
    return f"{where}: {note}" + (f", {len(places)} places" if len(places) > 1 else "")
