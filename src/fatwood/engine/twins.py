"""A source that several extensions compile with other macros or include folders, which make no difference to it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fatwood.cache.inputs import ChangedMeanwhile, merged
from fatwood.cache.sealed import digest_of
from fatwood.engine.objects import GIB, Object, Objects
from fatwood.engine.piece import Piece
from fatwood.flags.options import INCLUDE_FOLDERS, without

_OF_PREPROCESSOR = (*INCLUDE_FOLDERS, "-D", "-U")


def compiled_once(objects: Objects, piece: Piece, compile_piece: Callable[[Piece], Object]) -> Object:
    """Equal preprocessed text and equal other options give the same object."""
    staged, workshop, host = piece.staged, objects.workshop, objects.prepared.toolchain.host
    keeps_macros = any(flag.startswith("-g") and flag.endswith("3") for flag in staged.flags)
    if staged.language == "cuda" or host.family == "msvc" or staged.embeds or keeps_macros:
        return compile_piece(piece)
    outcome = objects.run(objects.prepared.dialect.preprocess(staged), GIB)
    if outcome.status != 0:
        return compile_piece(piece)
    text = Path(outcome.step.output).read_text("utf-8", "surrogateescape")
    options = without(objects.step(staged).argv, lambda item: item.name in _OF_PREPROCESSOR)
    key = digest_of([part.replace(staged.folder, "") for part in (text, *options)])
    with workshop.object_locks[key]:
        if key not in workshop.twins:
            made = compile_piece(piece)
            if made.way == piece.way and not made.remedies:  # else it was made from another text after all
                workshop.twins[key] = made
            return made
    twin, inputs = workshop.twins[key], None
    with contextlib.suppress(ChangedMeanwhile):
        own = objects.record(piece, objects.prepared.dialect.compile_read(outcome.step, outcome.printed))
        inputs = twin.inputs and merged([twin.inputs, own])
    return replace(
        twin,
        inputs=inputs,
        seconds=outcome.seconds,
        precompiled=False,
        printed="",
        reason="compiled for another extension",
    )
