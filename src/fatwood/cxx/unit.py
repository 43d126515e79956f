"""A translation unit: the declarations in one pass of the preprocessor, each with the file that it came from."""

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

EVERYTHING = 1 << 50  # A position beyond the end of any unit.

_MOST_INCLUDES = 200  # A declaration that seems to span more has been misread, and each try would read it again.
_ROOM = 1 << 20  # The positions that one piece of text has for its declarations.
_DEVICE_CODE = re.compile(r"__attribute__\(\((?:global|device|constant|managed)\)\)")


class Origin(enum.IntEnum):
    OPAQUE = 0  # The text is taken as it is, and not cut into declarations.
    LIBRARY = 1
    TORCH = 2
    PROJECT = 3


class Piece(NamedTuple):
    """The text between two changes of file."""

    path: str
    text: str
    origin: Origin


class Placement(NamedTuple):
    position: int  # It orders the declarations of a unit.
    horizon: int  # The position at which its file ends. The project's code is taken to see everything.
    origin: Origin


class Catalogue(Protocol):
    """Tells the headers whose declarations need not be read until one of their names is looked up."""

    def key_of(self, path: str) -> str | None: ...

    def keys_for(self, name: str) -> Iterable[str]: ...


class Parser:
    """Remembers each piece of text that it has read, since most headers come out the same in every pass and file."""

    def __init__(self) -> None:
        self.known: dict[tuple[str, Blocks | None], tuple[list[Declaration], Blocks] | None] = {}

    def outline(self, text: str, blocks: Blocks) -> tuple[list[Declaration], Blocks] | None:
        """Return None if the last declaration is unfinished."""
        key = text, blocks
        if key not in self.known:
            found = None
            with contextlib.suppress(Unreadable):
                found = outline(Source(text), blocks)
            self.known.setdefault(key, found)
        return self.known[key]

    def opaque(self, text: str) -> Declaration | None:
        """Return the text as one declaration, or None if it leaves a brace or a declaration open."""
        key = text, None
        if key not in self.known:
            source = Source(text)
            code = source.code.rstrip()
            is_closed = code.count("{") == code.count("}") and code[-1:] in ";}"
            self.known.setdefault(
                key, ([Declaration(source, 0, len(text), (), Head(Kind.OPAQUE))], ()) if is_closed else None
            )
        found = self.known[key]
        return found[0][0] if found else None


class TranslationUnit:
    def __init__(self, pieces: Sequence[Piece], parser: Parser, catalogue: Catalogue | None = None) -> None:
        self.placements: dict[Declaration, Placement] = {}
        self.project: list[Declaration] = []
        self._pieces = pieces
        self._parser = parser
        self._catalogue = catalogue
        self._file_ends = {piece.path: (index + 1) * _ROOM - 1 for index, piece in enumerate(pieces)}
        self._sections: dict[int, list[Declaration]] = {}
        self._deferred: dict[str, list[int]] = defaultdict(list)
        self._read_all()

    def _read_all(self) -> None:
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
                elif len(unfinished) > _MOST_INCLUDES:
                    raise Unreadable(f"a declaration in {unfinished[0].path} is unfinished")
        if unfinished or blocks:
            raise Unreadable(
                f"a declaration or a namespace in {(unfinished or self._pieces[-1:])[0].path} is unfinished"
            )

    def _defer(self, index: int, piece: Piece) -> bool:
        key = self._catalogue.key_of(piece.path) if self._catalogue and piece.origin == Origin.TORCH else None
        if key is not None:
            self._deferred[key].append(index)
        return key is not None

    def _place(self, index: int, declarations: list[Declaration], origin: Origin) -> None:
        if not declarations:
            return
        self._sections[index] = declarations
        horizon = EVERYTHING if origin == Origin.PROJECT else self._file_ends[self._pieces[index].path]
        for position, declaration in enumerate(declarations, index * _ROOM):
            # A header without a guard may give the same declaration twice.
            self.placements.setdefault(declaration, Placement(position, horizon, origin))
        if origin == Origin.PROJECT:
            self.project += declarations

    def __iter__(self) -> Iterator[Declaration]:
        """Yield those that have been read so far."""
        return itertools.chain.from_iterable(self._sections[index] for index in sorted(self._sections))

    def is_project(self, declaration: Declaration) -> bool:
        return self.placements[declaration].origin == Origin.PROJECT

    def read_deferred(self, name: str) -> list[Declaration]:
        """Read the deferred headers that may declare a name, and return their declarations."""
        found = []
        for key in self._catalogue.keys_for(name) if self._catalogue and self._deferred else ():
            for index in self._deferred.pop(key, ()):
                outlined = self._parser.outline(self._pieces[index].text, ())
                if outlined is None or outlined[1]:
                    raise Unreadable(f"{self._pieces[index].path} leaves a declaration or a namespace open")
                self._place(index, outlined[0], Origin.TORCH)
                found += outlined[0]
        return found


def _origin_given(text: str, origin: Origin) -> Origin:
    """A library may be installed among the system's headers. Its kernels and device variables must be read."""
    return Origin.LIBRARY if origin == Origin.OPAQUE and _DEVICE_CODE.search(text) else origin


def pieces_of(files: Iterable[tuple[str, str]], origin: Callable[[str], Origin]) -> list[Piece]:
    """Leave out the pieces that are only a line marker, which most are."""
    return [
        Piece(path, text, _origin_given(text, origin(path)))
        for path, text in files
        if not text[text.find("\n", 1) :].isspace() and "\n" in text[1:]
    ]
