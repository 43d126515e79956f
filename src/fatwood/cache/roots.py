"""Writes paths relative to the project, so that a moved checkout, or pip's next temporary folder, finds its builds."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from fatwood.model.flags.options import INCLUDE_FOLDERS, PATHS, Flags
from fatwood.model.request import Request

_MARK = "\0"  # no path has one
_LEVELS_UP = 2
_INSTALLERS_FOLDER = (
    r"/(?:pip-(?:req-build|install|wheel|download)|build-via-sdist)-\w{8}(?:/|$)|/(?:sdists|builds)-v\d+/"
)


class ProjectRoot:
    def __init__(self, path: str | None) -> None:
        self.path = path
        self._prefix = os.path.join(path, "") if path else _MARK

    def relative(self, path: str) -> str:
        """As it is spelled: `root/../include/x.h` moves with the project too."""
        return _MARK + path[len(self._prefix) - 1 :] if os.path.join(path, "").startswith(self._prefix) else path

    def absolute(self, path: str) -> str:
        return (self.path or "") + path[1:] if path.startswith(_MARK) else path

    def relative_flags(self, flags: Flags) -> list[list[str]]:
        """Only paths that are searched or read: one in a macro, an rpath or a library's name enters the result."""
        return [
            [item.name, self.relative(item.value)]
            if item.name in PATHS
            else [word if ".so" in os.path.basename(word) or item.value else self.relative(word) for word in item.words]
            for item in flags.options
        ]

    def is_spelled_in(self, flags: Flags, texts: Iterable[str] = ()) -> bool:
        """Whether something names the root that would go on naming it in a copy of the project elsewhere."""
        words = (word for item in self.relative_flags(flags) for word in item)
        return self.path is not None and any(self.path in text for text in (*words, *texts))


def is_temporary(request: Request) -> bool:
    """Return whether pip, uv or pypa/build has unpacked the project into a folder that its users will never see."""
    return not request.jit and bool(re.search(_INSTALLERS_FOLDER, request.directories[0]))


def root_of(request: Request) -> ProjectRoot:
    """Any folder would be correct. One that holds the sources and their include folders gives the most hits."""
    if not request.jit:
        return ProjectRoot(
            request.directories[0] if os.path.dirname(request.directories[0]) != request.directories[0] else None
        )
    try:
        root = sources = os.path.commonpath([os.path.dirname(source.path) for source in request.sources])
    except ValueError:  # on different drives
        return ProjectRoot(None)
    for folder in (request.cxx_flags + request.cuda_flags).values(*INCLUDE_FOLDERS):
        if "-packages" + os.sep not in folder[len(root) :] and folder[:1] == root[:1]:
            shared = os.path.commonpath([root, folder])
            if (
                shared.count(os.sep) >= max(2, sources.count(os.sep) - _LEVELS_UP)
                and folder.count(os.sep) - shared.count(os.sep) <= 4
            ):
                root = shared
    return ProjectRoot(root if os.path.dirname(root) != root else None)
