"""Which precompiled header a piece asks for, and whether it means the same after that header."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from fatwood.cache.fingerprint import own_digest
from fatwood.cache.sealed import digest_of
from fatwood.engine.order import identity
from fatwood.engine.piece import Piece
from fatwood.engine.prepare import Prepared
from fatwood.flags.options import include_folders
from fatwood.plan.gnu import Gnu
from fatwood.plan.precompiled import Precompiled, precompiled_for
from fatwood.plan.slim.index import Index
from fatwood.source.opening import Opening


class Wish(NamedTuple):
    headers: dict[str, Precompiled]  # by key: the one that it wants, and then the lesser ones that would help
    maker: Prepared  # with no more of the toolchain than the header needs
    opening: Opening
    further_folders: list[str]  # that the piece is compiled with, and the header isn't


def is_for_gcc(piece: Piece, prepared: Prepared) -> bool:
    host = prepared.toolchain.host
    return piece.staged.language == "c++" and host.family == "gcc" and not host.launcher


def wish_of(piece: Piece, prepared: Prepared, index: Index) -> Wish | None:
    toolchain = prepared.toolchain
    host = toolchain.host
    if piece.shadow is None or not is_for_gcc(piece, prepared):
        return None

    def is_foreign(folder: str) -> bool:
        return prepared.reader.is_foreign(os.path.join(os.path.realpath(folder), ""))

    opening = Opening(piece.closure)
    headers = precompiled_for(piece.full, piece.closure, opening, piece.shadow, index, is_foreign, piece.first)
    if not headers:
        return None
    further = [folder for folder in include_folders(piece.full.flags) if not is_foreign(folder)]
    if toolchain.cuda and not piece.first:  # then extensions with and without CUDA share it
        further += [folder for folder in toolchain.cuda.include_dirs if folder not in host.include_dirs]
        toolchain = replace(toolchain, cuda=None, cuda_host=None, nvcc_flags=())
        prepared = replace(prepared, toolchain=toolchain, dialect=Gnu(toolchain))
    setting = [identity(toolchain), prepared.order.variables, own_digest()]
    return Wish({digest_of([header, setting]): header for header in headers}, prepared, opening, further)
