"""Compiles preprocessed text. Nothing else goes into the result, so the cache knows it by that text."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fatwood.binary.object_file import ObjectFile, UnknownObject
from fatwood.cache.inputs import ChangedMeanwhile
from fatwood.compilers.nvcc_passes import Pass, Passes
from fatwood.engine.objects import Objects
from fatwood.execute.runner import Outcome
from fatwood.fastpath.slim.text import MISSING_BODY
from fatwood.flags.options import INCLUDE_FOLDERS, without
from fatwood.flags.warps import PASCAL_FLAG
from fatwood.plan.model import Staged, Step
from fatwood.request import Flags

_OF_PREPROCESSOR = (*INCLUDE_FOLDERS, "-D", "-U", "-include", "-imacros")
_FORCED_INCLUDE = re.compile(r"[-/]FI.+")
# gcc defines these two although they are ordinary names.
_UNDEFINED = ("-Ulinux", "-Uunix")
# The text has all that nvcc includes by itself, so its header's guard is set.
_WITHOUT_RUNTIME = "-D__CUDA_RUNTIME_H__"


class MissingBody(Exception):
    """The code needs a function whose body was left out."""


class Compiled(NamedTuple):
    path: str
    facts: Mapping[str, Any]  # What was noted of it when it was made.
    printed: str
    is_new: bool


def _flags_for_text(flags: Flags) -> Flags:
    kept = without(flags, lambda item: item.name in _OF_PREPROCESSOR or bool(_FORCED_INCLUDE.fullmatch(item.name)))
    return (*kept, *_UNDEFINED, *(flag for flag in flags if flag == PASCAL_FLAG))


def staged_text(staged: Staged, flags: Flags, text: str) -> Staged:
    """Return the compile of a C++ text, in the folder of the source that it was made from."""
    source = os.path.join(staged.folder, "text", os.path.splitext(_plain_name(staged.source))[0] + ".cpp")
    return Staged(source, "c++", _flags_for_text(flags), staged.folder, {source: text})


def staged_passes(staged: Staged, passes: Passes, texts: Mapping[Pass, str]) -> Staged:
    """Return nvcc's compile of a source that gives each of its passes its own text."""
    source = os.path.join(staged.folder, "text", os.path.splitext(_plain_name(staged.source))[0] + ".cu")
    files = {f"{source}.{number}.h": text for number, text in enumerate(texts.values())}
    branches = "".join(
        f'#elif {passes.condition(which)}\n#include "{os.path.basename(path)}"\n'
        for which, path in zip(texts, files, strict=True)
    )
    files[source] = f"#if 0\n{branches}#else\n#error This pass was not foreseen.\n#endif\n"
    return Staged(source, "cuda", (*_flags_for_text(staged.flags), _WITHOUT_RUNTIME), staged.folder, files)


def _plain_name(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", os.path.basename(path))


def compile_text(
    objects: Objects,
    step: Step,
    memory: int,
    key: str | None = None,
    finish: Callable[[Outcome], Mapping[str, Any]] | None = None,
) -> Compiled:
    """Raise StepFailed or MissingBody. `finish` may change the output before it is stored, and returns its facts."""
    key = key or objects.key(step)
    with objects.workshop.object_locks[key]:
        if entry := objects.stored(key, step.output)[0]:
            return Compiled(step.output, entry["facts"], "", is_new=False)
        outcome = objects.compile(step, memory)
        facts = finish(outcome) if finish else {}
        if MISSING_BODY.encode() in _names_in(step.output):
            raise MissingBody
        with contextlib.suppress(ChangedMeanwhile):
            objects.store(key, step.output, objects.tools_record(step), facts=facts)
        for path in step.files:
            Path(path).unlink(missing_ok=True)
        return Compiled(step.output, facts, outcome.printed, is_new=True)


def _names_in(path: str) -> bytes:
    """Debug information names a tagged function even where nothing calls it, so ELF's symbols are taken alone."""
    content = Path(path).read_bytes()
    try:
        return "\0".join(ObjectFile(content).undefined).encode()
    except UnknownObject:
        return content
