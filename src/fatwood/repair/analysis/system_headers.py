"""The headers of torch, CUDA and the system. Rules ask them what exists, rather than go by version."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable

from fatwood.cxx.source_file import SourceFile


@functools.cache
def read_header(path: str) -> SourceFile:
    return SourceFile.read(path) if os.path.isfile(path) else SourceFile(path, "")


@functools.cache
def _find(folders: tuple[str, ...], name: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.normpath(os.path.join(folder, name)) for folder in folders)), None)


class SystemHeaders:
    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = tuple(dict.fromkeys(folders))

    def has(self, name: str) -> bool:
        return _find(self._folders, name) is not None

    def __getitem__(self, name: str) -> SourceFile:
        """An empty file where there is no such header."""
        return read_header(_find(self._folders, name) or "")

    def mentions(self, declared_in: str, word: str) -> bool:
        """`declared_in` are the headers, joined by spaces, in which one release or another has declared it."""
        return any(word in self[header].words for header in declared_in.split())

    def number(self, header: str, macro: str) -> int | None:
        value = self[header].macros.get(macro, "").strip()
        return int(value) if value.isdecimal() else None
