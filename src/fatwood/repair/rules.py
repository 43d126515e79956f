"""All the rules, and how their repairs are applied and shown."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from fatwood.repair import (
    byte_masks,
    cccl,
    collisions,
    cuda_runtime,
    dispatch_type,
    language,
    missing_includes,
    missing_return,
    moved_headers,
    old_macros,
    standard,
    string_abi,
    submodules,
    template_stubs,
    textures,
    thc,
    torch_calls,
    torch_names,
)
from fatwood.repair.model import Place, Repair, Site, Unit
from fatwood.repair.windows import rules as windows

# Later rules see the flags and the includes that earlier ones have added.
RULES = (
    standard.RULE,
    string_abi.RULE,
    moved_headers.RULE,
    submodules.RULE,
    old_macros.RULE,
    dispatch_type.RULE,
    thc.RULE,
    torch_names.RULE,
    torch_calls.RULE,
    byte_masks.RULE,
    cccl.RULE,
    cuda_runtime.RULE,
    textures.RULE,
    template_stubs.RULE,
    missing_includes.RULE,
    collisions.RULE,
    language.RULE,
    missing_return.RULE,
    *windows.RULES,
)


def repaired(site: Site) -> tuple[Unit, list[Repair]]:
    repairs: list[Repair] = []
    for rule in RULES:
        for repair in rule.find(site):
            site = replace(site, unit=applied(site.unit, repair))
            repairs.append(repair)
    return site.unit, repairs


def applied(unit: Unit, repair: Repair) -> Unit:
    return replace(
        unit,
        flags=unit.flags if repair.flags is None else repair.flags,
        prelude=tuple(dict.fromkeys(filter(None, (*unit.prelude, repair.prelude)))),
        headers={**unit.headers, **repair.headers},
        edits=unit.edits + repair.edits,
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
