"""Compiles the text that the host compiler gets, after a precompiled slice of its preamble if it has one."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fatwood.binary.object_file import ObjectFile, UnknownObject
from fatwood.cache.fingerprint import whole_digest
from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import GIB, Objects
from fatwood.engine.slices import Slice
from fatwood.engine.texts import Compiled, MissingBody, compile_text, staged_text
from fatwood.execute.runner import Outcome
from fatwood.files import publish
from fatwood.flags.options import without
from fatwood.plan.gnu import FEW_COLLECTIONS
from fatwood.plan.model import Staged, Step
from fatwood.request import Flags

_HEADER = "precompiled.h"
# gcc would warn that an inline function is used but never defined, unless it stands in a system header.
_OF_LIBRARY = re.compile(r'(\n# \d+ "[^\n]*")(?=\n)')
_IN_SECTIONS = ("-ffunction-sections", "-fdata-sections")


class Precompiled(NamedTuple):
    header: str  # gcc finds the compiled form beside it.
    definitions: str | None  # The object with the functions that it only declares.


def can_precompile(objects: Objects, flags: Flags) -> bool:
    host = objects.prepared.toolchain.host
    return host.family == "gcc" and not host.launcher and not any(flag.startswith("-flto") for flag in flags)


def _tuned(objects: Objects, flags: Flags) -> Flags:
    return (*FEW_COLLECTIONS, *flags) if objects.prepared.toolchain.host.family == "gcc" else flags


def compile_host_text(objects: Objects, staged: Staged, flags: Flags, text: str) -> Compiled:
    return compile_text(objects, objects.step(staged_text(staged, _tuned(objects, flags), text)), GIB)


def compile_after_slice(objects: Objects, staged: Staged, flags: Flags, text: str, first: Slice) -> Compiled | None:
    """Return None if the slice can't be precompiled, or lacks a body. Raise StepFailed."""
    own = staged_text(staged, _tuned(objects, flags), text)
    precompiled = _precompiled(objects, own, first)
    if precompiled is None:
        return None

    def add_definitions(outcome: Outcome) -> Mapping[str, Any]:
        if precompiled.definitions:
            _add_definitions(objects, precompiled.definitions, outcome.step.output)
        return {"precompiled": True}

    step = objects.step(replace(own, flags=("-include", precompiled.header, *own.flags)))
    try:
        return compile_text(objects, step, GIB, objects.key(objects.step(own), first.digest), add_definitions)
    except (MissingBody, UnknownObject):
        return None


def _precompiled(objects: Objects, user: Staged, first: Slice) -> Precompiled | None:
    workshop = objects.workshop
    flags = (*without(user.flags, lambda item: item.name.startswith(("-W", "-w")) and "," not in item.name), "-w")
    folder = workshop.new_folder()
    header = os.path.join(folder, _HEADER)
    # The project's folder is no part of the header, so the key must not have it.
    step = objects.prepared.dialect.compile(Staged(header, "c++", (*flags, "-x", "c++-header"), folder), None)
    key = objects.shared_key(step, first.digest)
    with workshop.object_locks[key]:
        if key not in workshop.precompiled:
            found = _stored(objects, key, header) or _make(objects, key, replace(user, flags=flags), step, first)
            workshop.precompiled[key] = found
            # If gcc sets the compiled form aside, it must not go on without it.
            publish(Path(header), b"#error The precompiled header doesn't fit.\n")
        return workshop.precompiled[key]


def _stored(objects: Objects, key: str, header: str) -> Precompiled | None:
    store, definitions = objects.workshop.store, header + ".o"
    for variant, entry in store.entries(key):
        files = {header + ".gch": entry["digest"], definitions: entry["definitions"]}
        is_current = objects.workshop.inputs.difference(entry["inputs"], objects.prepared.order.root) is None
        if is_current and all(store.link_out(digest, Path(path)) for path, digest in files.items() if digest):
            store.mark_used(key, variant)
            return Precompiled(header, entry["definitions"] and definitions)
    return None


def _make(objects: Objects, key: str, user: Staged, step: Step, first: Slice) -> Precompiled | None:
    declaring, defining = first.texts()
    folder = os.path.dirname(step.output)
    header, digest = os.path.join(folder, _HEADER), None
    step = replace(step, files={header: _OF_LIBRARY.sub(r"\1 3", declaring)})
    steps = {header + ".gch": step}
    if defining:
        own = replace(user, source="definitions.cpp", folder=os.path.join(folder, "definitions"))
        steps[header + ".o"] = objects.prepared.dialect.compile(
            staged_text(own, (*user.flags, *_IN_SECTIONS), defining), None
        )
    try:
        with ThreadPoolExecutor(len(steps)) as pool:
            for path, outcome in zip(
                steps, pool.map(lambda item: objects.compile(item, 2 * GIB), steps.values()), strict=True
            ):
                os.replace(outcome.step.output, path)
    except StepFailed:
        return None
    if defining:
        digest = whole_digest(header + ".o")
        objects.workshop.store.put(
            objects.shared_key(step, first.digest, "definitions"), "object", {"digest": digest}, header + ".o"
        )
    objects.store(key, header + ".gch", objects.tools_record(step), definitions=digest)
    return Precompiled(header, digest and header + ".o")


def _add_definitions(objects: Objects, definitions: str, output: str) -> None:
    """Join the functions that the object uses, ahead of it. The others may call for symbols that torch doesn't export."""
    offered = ObjectFile(Path(definitions).read_bytes())
    if roots := [name for name in ObjectFile(Path(output).read_bytes()).undefined if offered.defined(name)]:
        # As options, the names would pass the limit on the environment in which gcc runs the linker.
        script, part = output + ".roots", output + ".definitions"
        files = {script: "".join(f'EXTERN("{name}")\n' for name in roots)}
        objects.join([script, definitions], part, "-Wl,--gc-sections", files=files)
        objects.join([part, output], output)
