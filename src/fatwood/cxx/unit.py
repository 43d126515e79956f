"""Holds a translation unit: the declarations in one pass of the preprocessor, each with its place in that pass.

A declaration's position is a number that orders it among the others. Its horizon is the position at which its file
ends. A header must compile by itself, so its code can't rely on a declaration beyond that horizon.
"""

from __future__ import annotations

import contextlib
import enum
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from fatwood.cxx.heads import Head, Kind
from fatwood.cxx.markers import Source
from fatwood.cxx.outline import Blocks, Declaration, outline
from fatwood.cxx.tokens import Unreadable

END_OF_UNIT = 1 << 50  # This position lies beyond every declaration. As a horizon, it marks the project's code.

# A declaration that seems to span more pieces has been misread, and each further try would read it again.
_MAX_PIECES_PER_DECLARATION = 200
_POSITIONS_PER_PIECE = 1 << 20  # Each piece of text has this many positions for its declarations.
_DEVICE_CODE = re.compile(r"__attribute__\(\((?:global|device|constant|managed)\)\)")


class Origin(enum.IntEnum):
    """The origin says whose file a piece of text came from.

    Opaque text, such as the compiler's own headers, is not cut into declarations. It always stays whole, and only the
    words in it are known.
    """

    OPAQUE = 0  # The compiler's own headers, and those that nvcc includes by itself.
    LIBRARY = 1
    TORCH = 2
    PROJECT = 3


class Piece(NamedTuple):
    """A piece is the preprocessor's output between two changes of file."""

    path: str
    text: str
    origin: Origin


class Placement(NamedTuple):
    """A placement says where a declaration stands in its unit, and whose it is."""

    position: int  # The position orders the declarations of a unit.
    horizon: int  # The declaration's file ends at this position. The project's code is taken to see everything.
    origin: Origin


class DeferredHeaders(Protocol):
    """This protocol identifies the headers that need not be read until one of their names is looked up."""

    def key_of(self, path: str) -> str | None:
        """Return the key of the group of deferred headers that a file is in, or None if it must be read at once."""

    def keys_for(self, name: str) -> Iterable[str]:
        """Return the keys of the groups whose headers may declare a name."""


class Parser:
    """The parser outlines pieces of text and caches each result, since most headers come out the same in every pass."""

    def __init__(self) -> None:
        self._cache: dict[tuple[str, Blocks | None], tuple[list[Declaration], Blocks] | None] = {}

    def outline(self, text: str, blocks: Blocks) -> tuple[list[Declaration], Blocks] | None:
        """Return the text's declarations and the blocks that stay open, or None if the last declaration is unfinished."""
        key = text, blocks
        if key not in self._cache:
            found = None
            with contextlib.suppress(Unreadable):
                found = outline(Source(text), blocks)
            self._cache.setdefault(key, found)
        return self._cache[key]

    def opaque(self, text: str) -> Declaration | None:
        """Return the text as one declaration, or None if it leaves a brace or a declaration open."""
        key = text, None
        if key not in self._cache:
            source = Source(text)
            code = source.code.rstrip()
            is_closed = code.count("{") == code.count("}") and code[-1:] in ";}"
            self._cache.setdefault(
                key, ([Declaration(source, 0, len(text), (), Head(Kind.OPAQUE))], ()) if is_closed else None
            )
        found = self._cache[key]
        return found[0][0] if found else None


class TranslationUnit:
    """A translation unit holds the declarations at namespace scope of one pass, in their order.

    `placements` has each of them, but no members of classes, and `project` lists those of the project's own files. The
    constructor raises Unreadable if the text can't be cut into declarations.
    """

    def __init__(self, pieces: Sequence[Piece], parser: Parser, deferrable: DeferredHeaders | None = None) -> None:
        self.placements: dict[Declaration, Placement] = {}
        self.project: list[Declaration] = []
        self._pieces = pieces
        self._parser = parser
        self._deferrable = deferrable
        self._file_ends = {piece.path: (index + 1) * _POSITIONS_PER_PIECE - 1 for index, piece in enumerate(pieces)}
        self._sections: dict[int, list[Declaration]] = {}
        self._deferred: dict[str, list[int]] = defaultdict(list)
        self._read_all()

    def _read_all(self) -> None:
        """Outline each piece. A piece that ends within a declaration is joined with those that follow it."""
        blocks: Blocks = ()
        unfinished: list[Piece] = []
        for is_opaque, group in itertools.groupby(
            enumerate(self._pieces), lambda item: item[1].origin == Origin.OPAQUE
        ):
            run = list(group)
            stands_alone = is_opaque and not blocks and not unfinished
            if stands_alone and (whole := self._parser.opaque("".join(piece.text for _, piece in run))):
                self._place(run[-1][0], [whole], Origin.OPAQUE)
                continue
            for index, piece in run:
                if not blocks and not unfinished and self._defer(index, piece):
                    continue
                unfinished.append(piece)
                text = piece.text if len(unfinished) == 1 else "".join(item.text for item in unfinished)
                if found := self._parser.outline(text, blocks):
                    blocks = found[1]
                    self._place(index, found[0], max(Origin.LIBRARY, *(item.origin for item in unfinished)))
                    unfinished = []
                elif len(unfinished) > _MAX_PIECES_PER_DECLARATION:
                    raise Unreadable(f"a declaration in {unfinished[0].path} is unfinished")
        if unfinished or blocks:
            raise Unreadable(
                f"a declaration or a namespace in {(unfinished or self._pieces[-1:])[0].path} is unfinished"
            )

    def _defer(self, index: int, piece: Piece) -> bool:
        """Set a piece aside if it belongs to a deferred header, and return whether it does."""
        key = self._deferrable.key_of(piece.path) if self._deferrable and piece.origin == Origin.TORCH else None
        if key is not None:
            self._deferred[key].append(index)
        return key is not None

    def _place(self, index: int, declarations: list[Declaration], origin: Origin) -> None:
        """Record the declarations of the piece at `index`, and give each its placement."""
        if not declarations:
            return
        self._sections[index] = declarations
        horizon = END_OF_UNIT if origin == Origin.PROJECT else self._file_ends[self._pieces[index].path]
        for position, declaration in enumerate(declarations, index * _POSITIONS_PER_PIECE):
            # A header without a guard may give the same declaration twice.
            self.placements.setdefault(declaration, Placement(position, horizon, origin))
        if origin == Origin.PROJECT:
            self.project += declarations

    def __iter__(self) -> Iterator[Declaration]:
        """Yield the declarations that have been read so far, in their order."""
        return itertools.chain.from_iterable(self._sections[index] for index in sorted(self._sections))

    def is_project(self, declaration: Declaration) -> bool:
        return self.placements[declaration].origin == Origin.PROJECT

    def read_deferred(self, name: str) -> list[Declaration]:
        """Read the deferred headers that may declare a name, and return their declarations."""
        found = []
        for key in self._deferrable.keys_for(name) if self._deferrable and self._deferred else ():
            for index in self._deferred.pop(key, ()):
                outlined = self._parser.outline(self._pieces[index].text, ())
                if outlined is None or outlined[1]:
                    raise Unreadable(f"{self._pieces[index].path} leaves a declaration or a namespace open")
                self._place(index, outlined[0], Origin.TORCH)
                found += outlined[0]
        return found


def _corrected_origin(text: str, origin: Origin) -> Origin:
    """Return LIBRARY in place of OPAQUE for text that has device code.

    A library may be installed among the system's headers, and its kernels and device variables must be read.
    """
    return Origin.LIBRARY if origin == Origin.OPAQUE and _DEVICE_CODE.search(text) else origin


def pieces_of(files: Iterable[tuple[str, str]], origin: Callable[[str], Origin]) -> list[Piece]:
    """Return a piece for each (path, text), but leave out the texts that are only a line marker, which most are."""
    return [
        Piece(path, text, _corrected_origin(text, origin(path)))
        for path, text in files
        if not text[text.find("\n", 1) :].isspace() and "\n" in text[1:]
    ]
