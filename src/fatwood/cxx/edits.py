"""Changes to a file's text that leave every line at its number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from fatwood.cxx.markers import escaped


class Edit(NamedTuple):
    path: str
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Of edits that overlap, the first is made. Line ends that an edit removes follow its text."""
    pieces, position = [], 0
    for edit in sorted(set(edits)):
        if edit.start >= position:
            lost = text.count("\n", edit.start, edit.end) - edit.text.count("\n")
            continued = "\\\n" in text[edit.start : edit.end].replace("\r", "")
            pieces += [text[position : edit.start], edit.text, ("\\\n" if continued else "\n") * lost]
            position = edit.end
    return "".join([*pieces, text[position:]])


def line_marker(path: str) -> str:
    """Makes the compiler take the next line for the first of `path`."""
    return f'#line 1 "{escaped(path)}"\n'
