"""Reads the parameters of a function or a template, and the arguments of a template."""

from __future__ import annotations

import functools
from typing import NamedTuple

from fatwood.cxx.heads import BUILTIN_TYPES, CLASS_KEYS, QUALIFIERS, fold_tokens
from fatwood.cxx.tokens import TOKEN, WORD, is_word

_NOT_A_TYPE = QUALIFIERS | CLASS_KEYS | {"enum", "typename", "::"}


class Parameter(NamedTuple):
    """This record describes one parameter of a function or a template. An unnamed parameter has an empty name."""

    type: tuple[str, ...]  # These are its tokens without the name. A list in angle brackets is one token.
    name: str
    has_default: bool

    @property
    def is_pack(self) -> bool:
        return "..." in self.type


@functools.lru_cache(maxsize=1 << 14)
def split_list(bracketed: str) -> list[list[str]] | None:
    """Return the tokens of each item in `(a, b)` or `<a, b>`, or None if the commas can't be told apart."""
    found = fold_tokens(bracketed[1:-1], ())
    if found is None:
        return None
    groups: list[list[str]] = [[]]
    depth = 0
    for token in found[0]:
        if token in ("{", "["):
            depth += 1
        elif token in ("}", "]"):
            depth -= 1
        if token == "," and not depth:
            groups.append([])
        else:
            groups[-1].append(token)
    # In `int a = b < c, int d = e > f`, a whole parameter has been taken for template arguments.
    if any("=" in group and any(" = " in token for token in group if token[0] == "<") for group in groups):
        return None
    return [group for group in groups if group]


@functools.lru_cache(maxsize=1 << 14)
def function_parameters(parenthesized: str) -> list[Parameter] | None:
    """Return the parameters in `(int a, T b = 1)`, or None if they can't be told apart."""
    groups = split_list(parenthesized)
    return None if groups is None else [_read_parameter(group) for group in groups if group != ["void"]]


def name_offsets(parenthesized: str) -> list[int]:
    """Return where each parameter's type and name end: at its default argument, or else at its comma or the bracket."""
    tokens = TOKEN.finditer(parenthesized, 1, len(parenthesized) - 1)
    commas = [*(token.start() for token in tokens if token[0] == ","), len(parenthesized) - 1]
    offsets, start, index = [], 1, 0
    for group in split_list(parenthesized) or ():
        index += TOKEN.findall(" ".join(group)).count(",")
        own = TOKEN.finditer(parenthesized, start, commas[index])
        offsets.append(next((token.start() for token in own if token[0] == "="), commas[index]))
        start, index = commas[index] + 1, index + 1
    return offsets


def _read_parameter(tokens: list[str]) -> Parameter:
    """Split a parameter's tokens into its type and its name."""
    has_default = "=" in tokens
    tokens = tokens[: tokens.index("=")] if has_default else tokens
    group = next((token for token in tokens if token[0] == "("), "")
    if group.lstrip("( ")[:1] in ("*", "&"):  # A pointer to a function or an array has its name in the parentheses.
        inner = [word for word in WORD.findall(group.partition("[")[0]) if word not in QUALIFIERS]
        return Parameter(tuple(tokens), inner[0] if inner else "", has_default)
    last = next((index for index, token in enumerate(tokens) if token[0] in "[("), len(tokens)) - 1
    is_named = (
        last > 0
        and is_word(tokens[last])
        and tokens[last] not in QUALIFIERS | BUILTIN_TYPES
        and tokens[last - 1] != "::"
        and not _NOT_A_TYPE.issuperset(tokens[:last])
    )
    if not is_named:
        return Parameter(tuple(tokens), "", has_default)
    return Parameter((*tokens[:last], *tokens[last + 1 :]), tokens[last], has_default)


def template_parameters(bracketed: str) -> list[Parameter] | None:
    """Return the parameters in `<class T, int N>`, or None if they can't be told apart."""
    groups = split_list(bracketed)
    if groups is None:
        return None
    # With `int` in place of `class`, a type parameter reads like any other.
    return [
        _read_parameter(["int" if token in ("class", "typename") else token for token in group]) for group in groups
    ]


@functools.lru_cache(maxsize=1 << 12)
def parameter_names(templates: tuple[str, ...]) -> frozenset[str]:
    """Return the names of all the parameters in `Head.templates`."""
    return frozenset(item.name for text in templates for item in template_parameters(text) or () if item.name)
