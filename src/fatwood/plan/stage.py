"""Gives a repaired unit its generated files: a prelude, supplied headers and edited copies."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from fatwood.cxx.edits import Edit, edited, line_marker
from fatwood.flags.options import INCLUDE_FOLDERS, include_folders, option, parse, unparse, values
from fatwood.plan.gnu import folders_in
from fatwood.plan.model import Staged
from fatwood.repair.model import Unit
from fatwood.request import Flags
from fatwood.source.closure import Closure, Reader
from fatwood.source.file import SourceFile

_EMBEDDING = re.compile(r'incbin|INCBIN|\.include\s*\\"')
PRELUDE = "prelude.h"
SUPPLIED = "supplied"


def closure_of(reader: Reader, source: str, flags: Flags, replaced: dict[str, SourceFile] | None = None) -> Closure:
    folders = [*include_folders(flags), *folders_in("CPATH", "CPLUS_INCLUDE_PATH")]
    return reader.closure(source, folders, values(flags, "-include", "-imacros"), replaced or {})


def stage(unit: Unit, original: Closure, reader: Reader, torch_include: str, folder: str) -> tuple[Staged, Closure]:
    """Also returns the text that the compiler is to see. If the unit has edits, only `copied` makes it see that."""
    supplied = os.path.join(folder, SUPPLIED)
    files = {os.path.join(supplied, *name.split("/")): text for name, text in unit.headers.items()}
    flags = ahead_of(torch_include, [supplied], unit.flags) if files else unit.flags
    if unit.prelude:
        prelude = os.path.join(folder, PRELUDE)
        files[prelude] = "\n".join(unit.prelude) + "\n"
        flags = ("-include", prelude, *flags)
    replaced = {path: SourceFile(path, text) for path, text in files.items()}
    for path in {edit.path for edit in unit.edits}:
        edits = (edit for edit in unit.edits if edit.path == path)
        replaced[path] = SourceFile(path, edited(original.files[path].text, edits))
    closure = closure_of(reader, unit.source, flags, replaced) if replaced else original
    embeds = any(_EMBEDDING.search(file.text) for file in closure.files.values())
    staged = Staged(unit.source, unit.language, flags, folder, files, embeds)
    return staged, closure


def copied(staged: Staged, closure: Closure) -> Staged:
    """The same, compiled from a copy of each of the project's files, with the text that the closure has for it.

    No include path can redirect `#include "x.h"`, which looks beside its own file first, and a file that is reached
    both as a copy and as itself defeats `#pragma once`. So all are copied, and their includes name the copies.
    """
    folder = os.path.join(staged.folder, "copies")
    own = list(closure.files)
    names = {
        path: f"{number}-{re.sub(r'[^A-Za-z0-9_.]', '_', os.path.basename(path))}" for number, path in enumerate(own)
    }
    files = dict(staged.files)
    for path, name in names.items():
        file = closure.files[path]
        targets = ((include, closure.target_of(file, include)) for include in file.includes)
        redirects = [
            Edit(path, include.start, include.end, f'"{names[target]}"')
            for include, target in targets
            if target in names
        ]
        spelling = next(spelled for spelled, real in closure.spellings.items() if real == path)
        files[os.path.join(folder, name)] = line_marker(spelling) + edited(file.text, redirects)
    options = [
        option(item.name, os.path.join(folder, names[closure.spellings[item.value]]))
        if item.name in ("-include", "-imacros") and closure.spellings.get(item.value) in names
        else item
        for item in parse(staged.flags)
    ]
    if closure.has_computed_include:  # it may name a neighbour of the original
        options += [option("-I", path) for path in dict.fromkeys(map(os.path.dirname, own))]
    return replace(staged, source=os.path.join(folder, names[closure.source.path]), flags=unparse(options), files=files)


def ahead_of(torch_include: str, folders: list[str], flags: Flags) -> Flags:
    """Searched just before torch's folders, and so after any of the project's that is meant to override them."""
    options = list(parse(flags))
    torch_options = [
        (index, item)
        for index, item in enumerate(options)
        if item.name in INCLUDE_FOLDERS and item.value.startswith(torch_include)
    ]
    index, first = min(torch_options, key=lambda pair: pair[1].name != "-I", default=(len(options), option("-I", "")))
    options[index:index] = [option(first.name, folder) for folder in folders]
    return unparse(options)
