"""Plain columns: they read the same in a terminal, in a pipe and pasted into a bug report."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fatwood.toolchain.select.report import Row


def print_columns(rows: Sequence[tuple[str, str]]) -> None:
    width, encoding = max((len(label) for label, _ in rows), default=0), sys.stdout.encoding or "utf-8"
    for label, text in rows:
        # Paths and variables are the user's, and may hold bytes that are no text, or none that this console has.
        line = "".join(char if char.isprintable() else "?" for char in f"{label:<{width}}  {text}".rstrip())
        print(line.encode(encoding, "replace").decode(encoding))


def candidate_lines(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """The chosen ones first. A reason has a line of its own, since paths are long."""
    lines = []
    for kind in ("toolkit", "compiler"):
        of_kind = sorted((row for row in rows if row.kind == kind), key=lambda row: not row.used)
        texts = []
        for row in of_kind:
            texts.append(f"{row.status:<6}  {row.title}")
            texts += [f"{'':<6}    {objection.reason}" for objection in row.objections]
        lines += [("" if index else kind, text) for index, text in enumerate(texts or ["none found"])]
    return lines
