"""Reads line markers, by which the preprocessor's output says where each token came from."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

from fatwood.cxx.lazy import lazy
from fatwood.cxx.tokens import mask_preprocessed

# gcc and clang write `# 12 "file" flags`, and MSVC writes `#line 12 "file"`.
MARKER = re.compile(r'\n[ \t]*(#(?:line)?) (\d+) "((?:[^"\\\n]|\\.)*)"([ \d]*)')
_CHANGE_OF_FILE = re.compile(r'\n(?:# \d+ "([^\n]*)" [12]|[ \t]*#line \d+ "([^\n]*)")')
_NESTING_FLAG = re.compile(r'(\n# \d+ "[^\n]*") [12]')
_ESCAPE = re.compile(r'\\([\\"n])')


class Location(NamedTuple):
    """A location is a line of a file."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


def unescaped(path: str) -> str:
    """Return the path that a line marker spells with backslash escapes."""
    return _ESCAPE.sub(lambda match: match[1].replace("n", "\n"), path) if "\\" in path else path


def escaped(path: str) -> str:
    """Return a path as a line marker spells it."""
    return path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def by_file(text: str) -> Iterator[tuple[str, str]]:
    """Cut the text wherever it enters a file or returns to one, and yield each piece as (path, text)."""
    text = "\n" + text
    first = MARKER.match(text)
    path, start = first[3] if first else "", 0
    for change in _CHANGE_OF_FILE.finditer(text):
        if change[2] == path:  # MSVC also writes a marker after a gap within a file.
            continue
        yield unescaped(path), text[start : change.start()]
        path, start = change[1] or change[2] or "", change.start()
    yield unescaped(path), text[start:]


class Source:
    """A source holds a piece of the preprocessor's output, or any C++ text, and maps its offsets to files and lines.

    `code` is the masked form of `text`, with the same offsets.
    """

    def __init__(self, text: str) -> None:
        self.text = text

    @lazy
    def code(self) -> str:
        return mask_preprocessed(self.text)

    @lazy
    def _markers(self) -> list[re.Match[str]]:
        return list(MARKER.finditer(self.text))

    def _marker_and_line(self, offset: int) -> tuple[re.Match[str] | None, int]:
        """Return the last line marker before an offset, and the offset's line in the file that the marker names."""
        count = bisect.bisect_left(self._markers, offset, key=re.Match.end)
        if not count:
            return None, self.text.count("\n", 0, offset) + 1
        marker = self._markers[count - 1]
        return marker, int(marker[2]) + self.text.count("\n", marker.end() + 1, offset)

    def location(self, offset: int) -> Location:
        marker, line = self._marker_and_line(offset)
        return Location(unescaped(marker[3]) if marker else "", line)

    def marker(self, offset: int) -> str:
        """Return a line marker after which the text from `offset` on has its own file and line again."""
        marker, line = self._marker_and_line(offset)
        if not marker:
            return "\n"
        flags = marker[4].removeprefix(" 1").removeprefix(" 2")
        return f'\n{marker[1]} {line} "{marker[3]}"{flags}\n'

    def excerpt(self, start: int, end: int) -> str:
        """Return a span of the text without the markers' flags for entering and leaving a file.

        The compiler requires those flags to pair up, which they need not do within a span.
        """
        text = self.text[start:end]
        return _NESTING_FLAG.sub(r"\1", text) if "\n#" in text else text
