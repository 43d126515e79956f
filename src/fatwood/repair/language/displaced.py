"""Keeps the project's own functions in use where a raised standard adds one of the same name to `std`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.repair.analysis.program import Function
from fatwood.repair.language.own_functions import (
    has_later_overload,
    has_other_meaning,
    may_call,
    qualified,
    renamed_function,
)
from fatwood.repair.language.standard import asked_standard
from fatwood.repair.model import Repair, Rule, RuleContext, edit_repairs
from fatwood.repair.shims import code_list

# Each of these tables gives the year of the standard that added a function.
_FOR_NUMBERS = {
    **dict.fromkeys(("clamp", "gcd", "lcm", "beta", "expint", "riemann_zeta"), 17),
    **dict.fromkeys(("hermite", "laguerre", "legendre", "assoc_laguerre", "assoc_legendre"), 17),
    **dict.fromkeys(("sph_bessel", "sph_legendre", "sph_neumann", "cyl_neumann"), 17),
    **dict.fromkeys(("cyl_bessel_i", "cyl_bessel_j", "cyl_bessel_k"), 17),
    **dict.fromkeys(("lerp", "midpoint", "popcount", "rotl", "rotr", "bit_ceil", "bit_floor", "bit_width"), 20),
    **dict.fromkeys(("countl_zero", "countl_one", "countr_zero", "countr_one"), 20),
}
_FOR_ITERATORS = {
    **dict.fromkeys(("reduce", "transform_reduce", "inclusive_scan", "exclusive_scan", "for_each_n"), 17),
    **dict.fromkeys(("shift_left", "shift_right"), 20),
}
_ADDED = _FOR_NUMBERS | _FOR_ITERATORS
_TENSOR_OR_VECTOR = re.compile(r"\bTensor\b|\b[A-Za-z]+[234][fd]?\s*&?\s*\w+\s*,")


def _keep_own(context: RuleContext) -> Iterator[Repair]:
    year = asked_standard(context.unit.flags)
    for name, since in _ADDED.items():
        if not (0 < context.written_standard < since <= year and name in context.written.words):
            continue
        own = [function for function in context.program.functions(name) if _may_lose_to_std(context, function)]
        if own and _needs_new_name(context, name):
            yield from edit_repairs(f"its {name} is renamed, since C++{since} has one", renamed_function(context, name))
        elif own:
            calls = (call for call in context.written.find(name, rf"\b{name}\s*\(") if may_call(call, own))
            yield from edit_repairs(f"its {name} is told from std::{name}", map(qualified, calls))


def _needs_new_name(context: RuleContext, name: str) -> bool:
    """Return whether `::` before its plain calls is not enough to keep them all meaning the project's function."""
    program = context.program
    # `::lerp` also finds the standard's, and so does `::f` under `using namespace std` if `f` is in an unnamed namespace.
    if name == "lerp" or any(function.is_in_unnamed_namespace for function in program.functions(name)):
        return True
    has_template_arguments = any(program.find(name, rf"(?<![:.>])\b{name}\s*<"))
    return has_template_arguments or has_other_meaning(context, name) or has_later_overload(context, name)


def _may_lose_to_std(context: RuleContext, function: Function) -> bool:
    """Return whether a call that means this function may also find the standard's, which may fit it better."""
    program, name, head = context.program, function.name, function.declaration.head
    if "global" in head.attributes or _TENSOR_OR_VECTOR.search(head.parameters):
        return False
    # Argument-dependent lookup finds `std` from a container's iterators, without any using-directive.
    if name in _FOR_ITERATORS and any(program.find(name, rf"(?<![:.>])\b{name}\s*\([^;]*\bc?r?begin\s*\(")):
        return True
    namespace = function.declaration.namespace
    has_using = any(program.find(name, rf"\busing\s+[\w:]*::{name}\s*;"))
    is_opened = bool(namespace) and program.uses_namespace(rf"(?:\w+::)*{namespace[-1]}")
    is_visible = function.is_global or has_using or is_opened
    return is_visible and (name == "lerp" or program.uses_namespace("std"))  # <math.h> makes std::lerp global.


RULE = Rule(
    "Functions that a raised standard would displace",
    f"A newer standard has its own {code_list(_ADDED)}. One of them may fit a call better than the project's function of"
    " that name, and then takes its place with no error. So where fatwood has raised the standard, the project's"
    " function is renamed, or its calls are qualified. Under the standard that the project asked for, no call could"
    " have meant the library's.",
    _keep_own,
)
