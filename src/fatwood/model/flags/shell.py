"""Turns the flags of a JIT build into the words that the compiler would have got from ninja and its shell."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping


class NeedsShell(Exception):
    """The text holds something that only a real shell can work out."""


# `$(` is an error to ninja. Those who wrote it meant the shell's, so it is left for the shell.
_NINJA_ESCAPE = re.compile(r"\$(?:([$ :])|\{[\w.-]+\}|[\w-]+)", re.ASCII)
_FIND = r"\s*(?:which|command\s+-v|type\s+-[pP])\s+([\w.+/-]+)\s*"
_EXPANSION = rf"""\$\({_FIND}\)|`{_FIND}`|\$([A-Za-z_]\w*)|\$\{{([A-Za-z_]\w*)\}}"""
_IN_DOUBLE_QUOTES = re.compile(rf"""\\([$`"\\])|{_EXPANSION}|(\$[({{\d@*#?$!-]|`)""", re.ASCII)
_PIECE = re.compile(
    rf"""(?P<space>[ \t\n]+) | '(?P<single>[^']*)' | "(?P<double>(?:[^"\\]|\\.)*)" | \\(?P<escaped>.)
    | (?P<expansion>{_EXPANSION}) | (?P<plain>[^ \t\n'"\\$`;&|<>()*?]+|\$(?![({{\d@*#?$!-]))""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def shell_words(flags: Iterable[str], environment: Mapping[str, str]) -> list[str]:
    """Return the words of the flags, or raise NeedsShell.

    `$(which NAME)` gives the bare NAME, so that the program is known even on a machine that lacks it.
    """
    text = _NINJA_ESCAPE.sub(lambda escape: escape[1] or "", " ".join(flags))
    words: list[str] = []
    word: str | None = None
    position = 0
    while position < len(text):
        piece = _PIECE.match(text, position)
        if piece is None or (word is None and piece[0].startswith("#")):
            raise NeedsShell(text[position:][:60])
        position = piece.end()
        if piece["space"]:
            words += [] if word is None else [word]
            word = None
        elif piece["expansion"]:
            for part in re.findall(r"[ \t\n]+|[^ \t\n]+", _in_double_quotes(piece["expansion"], environment)):
                if part.strip(" \t\n"):
                    word = (word or "") + part
                elif word is not None:
                    words.append(word)
                    word = None
        elif piece["double"] is not None:
            word = (word or "") + _in_double_quotes(piece["double"], environment)
        elif piece["plain"] and word is None:
            word = os.path.expanduser(piece["plain"])
        else:
            word = (word or "") + (piece["single"] or piece["escaped"] or piece["plain"] or "")
    return words if word is None else [*words, word]


def _in_double_quotes(text: str, environment: Mapping[str, str]) -> str:
    def expand(match: re.Match[str]) -> str:
        escaped, found, found_in_backticks, variable, variable_in_braces, unknown = match.groups()
        if unknown:
            raise NeedsShell(text[match.start() :][:60])
        return escaped or found or found_in_backticks or environment.get(variable or variable_in_braces, "")

    return _IN_DOUBLE_QUOTES.sub(expand, text)
