"""Compiles a source whose options make files beside the object, so that they lie where torch's builder has them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fatwood.cache.fingerprint import stamp
from fatwood.execute.runner import StepResult
from fatwood.model.flags.options import Words
from fatwood.model.flags.side_files import lists_dependencies
from fatwood.model.request import Request
from fatwood.model.steps import Step


def object_path(request: Request, source: str, is_cuda: bool) -> Path:
    """Return the path that torch's builder gives the source's object."""
    if request.kind == "object":
        return Path(request.output)
    if request.jit:
        return Path(request.directories[-1], Path(source).stem + (".cuda.o" if is_cuda else ".o"))
    path = Path(source)
    start = request.directories[0] if path.is_relative_to(request.directories[0]) else path.anchor
    return Path(request.directories[-1], path.relative_to(start)).with_suffix(".o")


def compile_in_place(
    step: Step, place: Path, words: Words, is_cuda: bool, run: Callable[[Step], StepResult]
) -> tuple[StepResult, list[str]]:
    """Compile to `place`, and return the result of `step` with the files that appeared beside the object.

    `words` are the project's options, spelled out.
    """
    depfile, argv = step.output + ".d", step.argv
    # gcc and clang write one list of headers. The project gets the compile's, and ours takes a pass of its own.
    lists_apart = not is_cuda and lists_dependencies(words)
    if lists_apart:
        at = argv.index(depfile)
        argv = (*argv[: at - 2], "-MMD", *argv[at + 1 :])
    place.parent.mkdir(parents=True, exist_ok=True)
    before = _beside(place)
    result = run(replace(step, argv=tuple(str(place) if word == step.output else word for word in argv), launcher=()))
    made = [path for path, file_stamp in _beside(place).items() if before.get(path) != file_stamp]
    if lists_apart:
        preprocess = tuple("-E" if word == "-c" else word for word in step.argv)
        run(replace(step, argv=(*preprocess, f"-Wp,-MD,{depfile}"), launcher=()))
    shutil.copyfile(place, step.output)
    return result._replace(step=step), made


def _beside(place: Path) -> dict[str, str | None]:
    """Return the stamps of the files named after the object, apart from the `.gcda` that the program writes."""
    names = (
        name for name in os.listdir(place.parent) if name.startswith(place.stem + ".") and not name.endswith(".gcda")
    )
    return {path: stamp(path) for path in (str(place.with_name(name)) for name in names)}
