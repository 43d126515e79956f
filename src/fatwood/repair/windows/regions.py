"""Finds the parts of a file that are under a test of the platform."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatwood.cxx.source_file import SourceFile, blank

_PLATFORM = re.compile(r"\b(?:_?WIN(?:32|64)|_MSC_VER|_WINDOWS|__linux(?:__)?|__unix__|__GNUC__|__LP64__)\b")


def common_code(file: SourceFile) -> str:
    """Return the file's code with those parts blank. Their author has thought of Windows, so repairs leave them."""
    code, position = [], 0
    for start, end in _platform_regions(file):
        code += [file.code[position:start], blank(file.code[start:end])]
        position = end
    return "".join([*code, file.code[position:]])


def _platform_regions(file: SourceFile) -> Iterator[tuple[int, int]]:
    """Yield the span from each outermost condition on the platform to its `#endif`."""
    depth = 0
    opened: tuple[int, int] | None = None  # This has the offset and the depth of the open condition.
    for directive in file.directives:
        depth += directive.name in ("if", "ifdef", "ifndef")
        if directive.name == "endif":
            if opened and opened[1] == depth:
                yield opened[0], directive.end
                opened = None
            depth -= 1
        elif not opened and directive.name in ("if", "ifdef", "ifndef", "elif"):
            opened = (directive.start, depth) if _PLATFORM.search(file.code, directive.start, directive.end) else None
