"""Carries the paths in line markers to and from cl, without changing how it decodes any literal.

fatwood writes UTF-8, and cl reads the ANSI code page. An option such as `/utf-8` would change the project's literals.
"""

from __future__ import annotations

import codecs
import functools
import os
import re

from fatwood.cxx.encoding import BOM, is_utf_8
from fatwood.cxx.markers import escaped, unescaped
from fatwood.toolchain.windows import ascii_path

_MARKED_PATH = re.compile(r'(#line \d+ ")([^"\n]*)')
_GARBLED_MARKER = re.compile(r'\n[ \t]*#line \d+ "(?!\\\\\\\\\?)[^"\n?]*\?')  # A long path starts with `\\?\`.


def for_cl(text: str, code_page: int) -> str:
    """Return a generated file's text in a form in which cl, with no option for the encoding, reads its markers right."""
    if text.isascii() or text.startswith(BOM):
        return text
    if is_utf_8(text) and _MARKED_PATH.sub("", text).isascii():
        return BOM + text
    return _MARKED_PATH.sub(lambda marker: marker[1] + _encoded(marker[2], code_page), text)


def from_cl(text: str, code_page: int) -> str | None:
    """Return the preprocessor's output with the paths in its markers decoded, or None if they have lost letters."""
    if _GARBLED_MARKER.search(text):
        return None
    decoded = functools.cache(functools.partial(_decoded, code_page=code_page))
    return text if text.isascii() else _MARKED_PATH.sub(lambda marker: marker[1] + decoded(marker[2]), text)


def _codec(code_page: int) -> str:
    try:
        return codecs.lookup(f"cp{code_page}").name
    except LookupError:
        return "ascii"


def _encoded(spelled: str, code_page: int) -> str:
    try:
        return spelled.encode(_codec(code_page)).decode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return escaped(ascii_path(unescaped(spelled)))


def _decoded(spelled: str, code_page: int) -> str:
    """Microsoft doesn't document the encoding of the preprocessor's output, so the path that exists is taken."""
    other = spelled.encode("utf-8", "surrogateescape").decode(_codec(code_page), "replace")
    return other if other != spelled and os.path.exists(unescaped(other)) else spelled
