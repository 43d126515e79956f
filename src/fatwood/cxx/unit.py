"""A translation unit: the declarations in one pass of the preprocessor, each with the file that it came from."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from fatwood.cxx.markers import Source, by_file
from fatwood.cxx.outline import Blocks, Declaration, outline
from fatwood.cxx.tokens import Unreadable

_MOST_INCLUDES = 200  # A declaration that seems to span more has been misread, and each try would read it again.


class Section(NamedTuple):
    """The declarations between two changes of file. It has several paths if a declaration spans an include."""

    paths: tuple[str, ...]
    declarations: list[Declaration]


class Parser:
    """Remembers each piece of text that it has read, since most headers come out the same in every pass and file."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, Blocks], tuple[list[Declaration], Blocks] | None] = {}

    def sections(self, text: str) -> Iterator[Section]:
        blocks: Blocks = ()
        paths: tuple[str, ...] = ()
        unfinished = ""
        for path, piece in by_file(text):
            paths, unfinished = (*paths, path), unfinished + piece
            if found := self._outline(unfinished, blocks):
                declarations, blocks = found
                if declarations:
                    yield Section(paths, declarations)
                paths, unfinished = (), ""
            elif len(paths) > _MOST_INCLUDES:
                break
        if unfinished or blocks:
            outline(Source(unfinished), blocks)  # This raises the more exact error, if there is one.
            raise Unreadable("a namespace is never closed")

    def _outline(self, text: str, blocks: Blocks) -> tuple[list[Declaration], Blocks] | None:
        key = text, blocks
        if key not in self._known:
            found = None
            with contextlib.suppress(Unreadable):
                found = outline(Source(text), blocks)
            self._known[key] = found
        return self._known[key]
