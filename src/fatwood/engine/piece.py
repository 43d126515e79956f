"""One text for a compiler, a whole source or a half of one, and what its object then depends on."""

from __future__ import annotations

import os
from dataclasses import dataclass

from fatwood.cache.inputs import Inputs, Record
from fatwood.engine.prepare import Prepared
from fatwood.plan.model import InDoubt, Read, Staged
from fatwood.plan.slim.shadow import Shadow
from fatwood.plan.stage import SHADOW
from fatwood.source.closure import Closure


@dataclass(frozen=True)
class Piece:
    full: Staged  # with torch's full headers
    staged: Staged
    closure: Closure
    is_copy: bool
    shadow: Shadow | None
    reason: str  # for having none
    first: str = ""  # the text of a header of ours that comes before all else
    is_trimmed: bool = False  # it has lost its includes of libraries that it doesn't use

    @property
    def way(self) -> str:
        return "slim" if self.shadow or self.is_trimmed else "plain"


def named_files(piece: Piece, prepared: Prepared, scratch: str) -> list[str]:
    return [path for path in prepared.order.named_files(piece.staged.flags) if not path.startswith(scratch)]


def check_foreseen(piece: Piece, read: Read, prepared: Prepared, scratch: str) -> None:
    """The shortcuts went by the piece's closure, so the compiler must have read no other file of the project."""
    known = (*prepared.foreign, scratch)
    for path in read.files:
        if not path.startswith(known) and os.path.isfile(path):
            real = os.path.realpath(path)
            if real not in piece.closure.files and not real.startswith(known) and not prepared.reader.is_foreign(real):
                raise InDoubt(f"it includes {path} in a way that fatwood didn't foresee")


def record_of(piece: Piece, read: Read, prepared: Prepared, inputs: Inputs, scratch: str) -> Record:
    order, toolchain = prepared.order, prepared.toolchain
    shadow, include_dir = os.path.join(piece.staged.folder, SHADOW), order.target.torch.include_dir
    for_nvcc = piece.staged.language == "cuda"
    tools = (toolchain.cuda, toolchain.cuda_host or toolchain.host) if for_nvcc else (toolchain.host,)
    # A skeleton stands for the header that it was made from.
    files = [
        include_dir + path[len(shadow) :]
        if path.startswith(shadow)
        else os.path.join(order.request.directories[0], path)
        for path in read.files
    ]
    if piece.is_copy and not piece.closure.has_computed_include:
        # The copies' text is in the key. nvcc lists the originals too, only because `#line` names them.
        files = [path for path in files if path not in piece.closure.spellings]
    files += [*named_files(piece, prepared, scratch), *(path for tool in tools if tool for path in tool.programs)]
    search = [path for path in read.search if not path.startswith(scratch)]
    neighbours = [
        (place, include.name)
        for spelling, real in piece.closure.spellings.items()
        for include in piece.closure.files[real].includes
        for place in [os.path.dirname(spelling)] * (include.quoted and not spelling.startswith(scratch)) + search
        if not (piece.is_copy and piece.closure.target_of(piece.closure.files[real], include))
    ]
    return inputs.record((path for path in files if not path.startswith(scratch)), search, neighbours, order.root)
