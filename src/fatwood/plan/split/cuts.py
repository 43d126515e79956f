"""Removing code from a file, while its lines keep their numbers and its preprocessor lines stay."""

from __future__ import annotations

import bisect

from fatwood.cxx.edits import Edit
from fatwood.plan.model import InDoubt
from fatwood.source.file import SourceFile


def cut(file: SourceFile, start: int, end: int, instead: str = "") -> Edit:
    """Nothing but line ends is left of it, so that an edit within the span leaves the result as it was."""
    pieces, position = [instead], start
    first = bisect.bisect_left(file.directives, start, key=lambda directive: directive.start)
    for directive in file.directives[first:]:
        if directive.start >= end:
            break
        if directive.name == "include":
            raise InDoubt("it includes a file in the middle of a definition")
        if directive.name != "pragma":
            pieces += [
                "\n" * file.text.count("\n", position, directive.start),
                file.text[directive.start : directive.end],
            ]
            position = directive.end
    return Edit(file.path, start, end, "".join([*pieces, "\n" * file.text.count("\n", position, end)]))
