"""Changes a file's text in such a way that every line keeps its number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from fatwood.cxx.markers import escaped


class Edit(NamedTuple):
    """An edit replaces the span from `start` to `end` of the file at `path` with `text`."""

    path: str
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Return the text with the edits applied.

    Of edits that overlap, only the first is made. The line ends that an edit removes are put back after its text.
    """
    pieces, position = [], 0
    for edit in sorted(set(edits)):
        if edit.start >= position:
            lost = text.count("\n", edit.start, edit.end) - edit.text.count("\n")
            continued = "\\\n" in text[edit.start : edit.end].replace("\r", "")
            pieces += [text[position : edit.start], edit.text, ("\\\n" if continued else "\n") * lost]
            position = edit.end
    return "".join([*pieces, text[position:]])


def line_marker(path: str) -> str:
    """Return a directive that makes the compiler take the next line for the first line of `path`."""
    return f'#line 1 "{escaped(path)}"\n'
