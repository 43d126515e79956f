"""Brings a request into the one form that the rest of the engine reads: literal words and absolute paths."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from fatwood.model.flags.options import PATHS, Option, option, parse, unparse, values, without
from fatwood.model.flags.shell import shell_words
from fatwood.model.request import Flags, Request
from fatwood.util.errors import FatwoodError

if TYPE_CHECKING:
    from fatwood.model.flags.msvc import Tool

_TOOLKIT_FOLDERS = ("include", "lib64", "lib", os.path.join("lib", "x64"))


def normalize(request: Request, windows: bool = False) -> Request:
    """Raises NeedsShell where the flags can't be read faithfully."""
    _check_sources(request)
    toolkit = {os.path.join(home, folder) for home in request.offered_cuda_homes for folder in _TOOLKIT_FOLDERS}
    with_cuda = request.with_cuda

    def tidied(flags: Flags, tool: Tool) -> Flags:
        nonlocal with_cuda
        if windows:
            from fatwood.model.flags.msvc import common_spelling, windows_words  # its patterns would cost each hit 2 ms

            options = parse(common_spelling(windows_words(flags) if request.jit else filter(None, flags), tool))
        else:
            options = parse(shell_words(flags, os.environ) if request.jit else filter(None, flags))
        options = (item for item in options if item.name != "-c")  # setuptools' own; the plan says what to do
        located = [path for item in options for path in _located(item, request.directories, tool == "nvcc")]
        # The plan adds the folders of the toolkit that is really used.
        kept = [item for item in located if item.name not in PATHS or item.value not in toolkit]
        with_cuda = with_cuda or len(kept) < len(located)
        return unparse(kept)

    cxx, link = tidied(request.cxx_flags, "cl"), tidied(request.link_flags, "link")
    cuda, dlink = tidied(request.cuda_flags, "nvcc"), tidied(request.dlink_flags, "nvcc")
    return replace(
        request,
        sources=tuple(dict.fromkeys(request.sources)),
        cxx_flags=cxx,
        cuda_flags=without(cuda, lambda item: item.name == "-ccbin"),
        dlink_flags=without(dlink, lambda item: item.name == "-ccbin"),
        link_flags=link,
        with_cuda=with_cuda,
        ccbin=next(reversed(values(cuda, "-ccbin")), None),
        offered_cuda_homes=(),
    )


def _check_sources(request: Request) -> None:
    if not request.sources:
        raise FatwoodError("it has no source files.")
    for source in request.sources:
        if not os.path.isfile(source.path):
            problem = "is a folder" if os.path.isdir(source.path) else "does not exist"
            raise FatwoodError(f"the source file {source.path} {problem}.")
        if not os.access(source.path, os.R_OK):
            raise FatwoodError(f"the source file {source.path} can't be read by this user.")


def _located(item: Option, directories: tuple[str, ...], for_nvcc: bool) -> list[Option]:
    if item.name not in PATHS or not item.value:
        return [item]
    is_list = for_nvcc and "," in item.value and not os.path.exists(item.value)
    located = []
    for path in item.value.split(",") if is_list else [item.value]:
        candidates = [os.path.join(directory, path) for directory in directories]
        # A forced include that isn't there is looked for on the include path.
        found = next(
            filter(os.path.exists, candidates), path if item.name in ("-include", "-imacros") else candidates[0]
        )
        if os.path.isabs(found):
            found = os.path.realpath(found) if ".." in found else os.path.normpath(found)
        located.append(option(item.name, found))
    return located
