"""Prints plain columns, which read the same in a terminal, in a pipe and in a bug report."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fatwood.toolchain.select.report import Row


def print_columns(rows: Sequence[tuple[str, str]]) -> None:
    width, encoding = max((len(label) for label, _ in rows), default=0), sys.stdout.encoding or "utf-8"
    for label, text in rows:
        # The user's paths and variables may hold bytes that aren't text, or letters that this console lacks.
        line = "".join(char if char.isprintable() else "?" for char in f"{label:<{width}}  {text}".rstrip())
        print(line.encode(encoding, "replace").decode(encoding))


def candidate_lines(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Return the label and text of each line, with the chosen candidates first.

    Each reason has a line of its own, since paths are long.
    """
    lines = []
    for kind in ("toolkit", "compiler"):
        of_kind = sorted((row for row in rows if row.kind == kind), key=lambda row: not row.used)
        texts = []
        for row in of_kind:
            texts.append(f"{row.status:<6}  {row.title}")
            texts += [f"{'':<6}    {problem.reason}" for problem in row.problems]
        lines += [("" if index else kind, text) for index, text in enumerate(texts or ["none found"])]
    return lines
