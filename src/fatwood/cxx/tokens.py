"""Finds tokens and matching brackets.

To mask a text is to blank its comments and the insides of its literals, so that no pattern can match there. Throughout
the front end, `text` is the original and `code` is its masked form, which has the same offsets.
"""

from __future__ import annotations

import re

# Each branch opens with a plain character, which lets `re` skip the text between. A digit separator opens no literal.
_LITERAL = r"""
      /(?:/(?:[^\\\n]+|\\\r?\n|\\)*|\*.*?(?:\*/|\Z))
    | "(?:(?:(?<=\bR")|(?<=\b[LuU]R")|(?<=\bu8R"))
          (?P<delimiter>[^\s()\\]{0,16})\((?:.*?\)(?P=delimiter)"|.*\Z)
        | [^"\\\n]*(?:\\(?:\r\n|.)[^"\\\n]*)*")
    | '(?:(?<![0-9A-Fa-f]')|(?<=\bu8')|(?<=case'))(?:\\.|[^'\\\n])+'
"""
_LITERALS_AND_DIRECTIVES = re.compile(_LITERAL + r"| \#[^\n]*", re.VERBOSE | re.DOTALL)
_MAX_DEPTH = 96


def _nested_pattern(opening: str, closing: str) -> str:
    """Return a pattern for a pair of brackets with all that they hold. Nesting beyond `_MAX_DEPTH` doesn't match."""
    other = rf"[^\{opening}\{closing}]*"
    pattern = rf"\{opening}{other}\{closing}"
    for _ in range(_MAX_DEPTH):
        pattern = rf"\{opening}{other}(?:{pattern}{other})*\{closing}"
    return pattern


PARENTHESES = _nested_pattern("(", ")")
_GROUPS = {
    "(": re.compile(PARENTHESES),
    "{": re.compile(_nested_pattern("{", "}")),
    "[": re.compile(_nested_pattern("[", "]")),
}
_BRACKET = re.compile(r"[(){}\[\]]")

_ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))

WORD = re.compile(r"[A-Za-z_]\w*")
# A group in parentheses is one token. `>>` is two, since it may close two lists of template arguments.
TOKEN = re.compile(rf"\w+|::|{PARENTHESES}|\[\[.*?\]\]|->|\.\.\.|<<|<=>?|(?<=\s)>=|[=!]=|&&|\|\||\S", re.DOTALL)


class Unreadable(Exception):
    """The text is not C++ that the front end can cut into declarations."""


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] in "/#":
        return " " * len(text)
    if match.end() == len(match.string) and text[-1] != text[0]:
        return "(" * len(text)  # An unfinished raw string must leave its statement unfinished too.
    return text[0] + " " * (len(text) - 2) + text[0]


def mask_preprocessed(text: str) -> str:
    """Blank the comments, the line markers, the pragmas and the insides of literals, line ends included.

    Every offset keeps its meaning.
    """
    return _LITERALS_AND_DIRECTIVES.sub(_blank, text)


def group_end(code: str, opening: int) -> int | None:
    """Return the offset after the bracket that closes the one at `opening`."""
    group = _GROUPS[code[opening]].match(code, opening)
    return group.end() if group else None


def group_start(code: str, end: int) -> int | None:
    """Return the offset of the opening bracket that matches the closing bracket just before `end`."""
    depth = 0
    for bracket in _BRACKET.finditer(code[:end][::-1]):
        depth += 1 if bracket[0] in ")]}" else -1
        if depth == 0:
            return end - bracket.end()
    return None


def is_word(token: str) -> bool:
    return token.isidentifier()


def words_in(code: str) -> frozenset[str]:
    """Return the names, keywords and numbers in the code. This takes a fifth of the time of a regular expression."""
    return frozenset(code.encode("ascii", "replace").translate(_ONLY_WORDS).decode().split())
