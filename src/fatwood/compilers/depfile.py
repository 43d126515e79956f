"""Reads the make rule in which gcc, clang and nvcc list the files that they read."""

from __future__ import annotations

import re

_WORD = re.compile(r"(?:[^ \t\r\n\\]+|\\[ #\t]|\\(?!\r?\n))+")
_ESCAPED = re.compile(r"\\([ #\t])")


def prerequisites(text: str) -> list[str]:
    """Return the first rule's prerequisites. A backslash before anything but a space or `#` is part of a path."""
    rule = re.split(r"\n(?<!\\\n)(?<!\\\r\n)", text, maxsplit=1)[0]
    after_target = re.split(r":(?:\s|$)", rule, maxsplit=1)[-1]
    words = "\0".join(_WORD.findall(after_target))
    return list(dict.fromkeys(filter(None, _ESCAPED.sub(r"\1", words).replace("$$", "$").split("\0"))))
