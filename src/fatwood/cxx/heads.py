"""Reads the head of a declaration: the tokens before its body, its initializer or its semicolon."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from fatwood.cxx.tokens import PARENTHESES, TOKEN, WORD, is_word


class Kind(enum.IntEnum):
    """The kind says what a declaration declares. `UNKNOWN` is for any form that leaves a doubt."""

    UNKNOWN = 0
    FUNCTION = 1  # This includes a deduction guide, and `Type name(argument);`, which may define a variable.
    VARIABLE = 2
    CLASS = 3
    ENUM = 4
    ALIAS = 5  # This is a `typedef`, a `using name =` or a `concept`.
    USING = 6  # This is a using-declaration: `using scope::name;`.
    USING_NAMESPACE = 7
    NAMESPACE_ALIAS = 8
    NAMESPACE = 9  # This marks the opening of a namespace, and has no text of its own.
    ASSERTION = 10
    PRAGMA = 11
    OPAQUE = 12  # This stands for whole headers that are not cut into declarations. See `unit.Origin`.


OPERATOR = "operator"
CLASS_KEYS = frozenset({"class", "struct", "union"})
QUALIFIERS = frozenset({"const", "volatile", "__restrict__", "__restrict", "restrict", "__const", "register"})
BUILTIN_TYPES = frozenset(
    (
        *("void", "bool", "char", "wchar_t", "char8_t", "char16_t", "char32_t", "short", "int", "long", "signed"),
        *("unsigned", "float", "double", "auto", "__int128", "__int64", "__float128", "_Complex", "__complex__"),
    )
)
INLINE = frozenset({"inline", "__inline", "__inline__", "__forceinline", "constexpr", "consteval"})
SPECIFIERS = INLINE | {
    *("static", "extern", "constinit", "virtual", "explicit", "friend", "typedef", "typename", "mutable"),
    *("thread_local", "__thread", "__noinline__"),
}
_NOT_A_TYPE = QUALIFIERS | SPECIFIERS | CLASS_KEYS | {"enum", "explicit("}
_NOT_A_NAME = QUALIFIERS | BUILTIN_TYPES | SPECIFIERS | CLASS_KEYS | {"enum", "template", "requires", "asm", "decltype"}
_ATTRIBUTES = frozenset({"__attribute__", "__attribute", "__declspec", "alignas", "_Alignas", "__asm__", "__asm"})
_COMPUTED_TYPES = frozenset({"decltype", "__decltype", "typeof", "__typeof", "__typeof__", "__underlying_type"})
_IGNORED = frozenset({"__extension__", "__cdecl", "__stdcall", "__fastcall", "__vectorcall", '"'})
_SPECIAL = _ATTRIBUTES | _COMPUTED_TYPES | _IGNORED | {"explicit", OPERATOR, "<", "=", ":"}
_AFTER_PARAMETERS = QUALIFIERS | {
    "&",
    "&&",
    "noexcept",
    "throw",
    "override",
    "final",
    "requires",
    "try",
    "->",
    "=",
    ":",
}
_POINTER_NAME = re.compile(r"\(\s*(?:__cdecl\s*)?(?:[*&]\s*(?:const\b\s*)?)*([A-Za-z_]\w*)\s*(?:\[[^]]*\]\s*)*\)")
# This matches the declarator of a function that returns a pointer or a reference to an array or a function.
_INNER_FUNCTION = re.compile(rf"\(\s*([*&])\s*([A-Za-z_]\w*)\s*({PARENTHESES})\s*(?:const\s*)?(?:noexcept\s*)?\)")
# If the angle brackets don't pair up, each of these patterns in turn guesses which of them are comparisons.
_LIKELY_COMPARISONS = tuple(map(re.compile, (r"(?<=\w)<(?=0,)", r"(?<=\w) [<>] (?=\w)", r"(?<=\w)<(?=\d+,)")))


class Head(NamedTuple):
    """A head holds the parts of a declaration that come before its body, its initializer or its semicolon.

    In `template <class T> static int n::f(T a) const`, the name is `f`, the qualifier is `n`, `before` holds `static`
    and `int`, and `after` holds `const`. Lists in angle brackets have a space between their tokens.
    """

    kind: Kind
    name: str = ""  # An operator is named like "operator +", and a destructor's name starts with "~".
    qualifier: tuple[str, ...] = ()  # The names before `::name`, without their template arguments.
    arguments: str = ""  # The template arguments after the name, with their angle brackets.
    templates: tuple[str, ...] = ()  # The parameters of each `template`, with their angle brackets.
    before: tuple[str, ...] = ()  # The specifiers and the type.
    parameters: str = ""  # A function's parameters, with their parentheses.
    after: tuple[str, ...] = ()  # The tokens after the name or the parameters, up to and with a `=` or `:`.
    attributes: frozenset[str] = frozenset()  # Every word in the attributes. CUDA's `__device__` is "device".

    @property
    def is_operator(self) -> bool:
        return self.name.startswith(OPERATOR + " ")

    @property
    def is_template(self) -> bool:
        """Return whether the head has template parameters. The empty `template <>` of a specialization has none."""
        return len(self.templates) > self.templates.count("< >")

    @property
    def has_type(self) -> bool:
        """Return whether a type stands before the name.

        A constructor has none. Nor has `const Type (name);`, which reads like a function called `Type`.
        """
        return not _NOT_A_TYPE.issuperset(self.before)

    @property
    def is_virtual(self) -> bool:
        return "virtual" in self.before or "override" in self.after or "final" in self.after

    @property
    def is_instantiation(self) -> bool:
        """Return whether the declaration is an explicit instantiation, which may be `extern`."""
        return "template" in self.before[:2]

    @property
    def is_specialization(self) -> bool:
        """Return whether the declaration is a partial or full specialization, or an explicit instantiation."""
        return bool(self.arguments) or "< >" in self.templates or self.is_instantiation

    @property
    def is_attached(self) -> bool:
        """Return whether the declaration is attached, which means that it introduces no name of its own.

        An attached declaration specializes or defines something that was declared before, as `template <> struct
        S<int>` and `void S::f() {}` do. Lookup never finds it. It is reached through that earlier declaration, its
        owner.
        """
        return self.kind != Kind.USING and bool(self.qualifier or self.is_specialization)


_UNKNOWN = Head(Kind.UNKNOWN)


def fold_tokens(code: str, stop_at: Sequence[str] = ("=", ":")) -> tuple[list[str], frozenset[str]] | None:
    """Return the tokens up to and with the first of `stop_at`, and the words of the attributes that were among them.

    A list in angle brackets is folded into one token, and so is an operator's name. A computed type becomes the token
    `decltype`. Return None if the angle brackets don't pair up.
    """
    raw = TOKEN.findall(code)
    tokens: list[str] = []
    attributes: list[str] = []
    index, count = 0, len(raw)
    while index < count:
        token = raw[index]
        index += 1
        if token not in _SPECIAL:
            if token.startswith("[["):
                attributes += WORD.findall(token)
            else:
                tokens.append(token)
        elif token == "<" and index > 1 and is_word(raw[index - 2]):
            end = _angle_end(raw, index)
            if end is None:
                return None
            tokens.append(" ".join(raw[index - 1 : end]))
            index = end
        elif token == OPERATOR:
            end = next((at for at in range(index + 1, count) if raw[at][0] == "("), count)
            tokens.append(" ".join(part for part in raw[index - 1 : end] if not part.startswith("[[")))
            index = end
        elif index < count and raw[index][0] == "(" and is_word(token) and token not in _IGNORED:
            if token in _ATTRIBUTES:
                attributes += (token, *WORD.findall(raw[index]))
            else:
                tokens.append("explicit(" if token == "explicit" else "decltype")
            index += 1
        elif token not in _IGNORED:
            tokens.append(token)
            if token in stop_at:
                break
    return tokens, frozenset(attributes)


def _angle_end(raw: list[str], start: int) -> int | None:
    """Return the index after the `>` that closes the `<` just before `start`, or None if nothing closes it."""
    depth = 1
    for index in range(start, len(raw)):
        token = raw[index]
        if token == "<" and is_word(raw[index - 1]):
            depth += 1
        elif token == ">":
            depth -= 1
            if not depth:
                return index + 1
    return None


def template_length(raw: list[str]) -> int:
    """Return how many of a declaration's first tokens are `template <...>`, with its requires-clause."""
    index = 0
    while raw[index : index + 2] == ["template", "<"]:
        index = _angle_end(raw, index + 2) or index + 1
        while raw[index] in ("requires", "&&", "||", "::"):
            index += 2 if raw[index + 1] not in ("requires", "::") else 1
            if raw[index] == "<":
                index = _angle_end(raw, index + 1) or index
    return index


@functools.lru_cache(maxsize=1 << 16)  # A header that differs between two passes still has mostly the same heads.
def read_head(code: str, has_braces: bool) -> Head:
    """Read a head from masked code. `has_braces` says whether a brace follows the head, and not a semicolon."""
    found = fold_tokens(code)
    if not (found and _has_no_stray_angle(found[0])):
        readings = (fold_tokens(comparison.sub(" ? ", code)) for comparison in _LIKELY_COMPARISONS)
        found = next((item for item in readings if item and _has_no_stray_angle(item[0])), None)
    if found is None:
        return _UNKNOWN
    tokens, attributes = found
    templates = []
    while len(tokens) > 2 and tokens[0] == "template" and tokens[1][0] == "<":
        templates.append(tokens[1])
        tokens = tokens[_constraint_end(tokens, 3) if tokens[2] == "requires" else 2 :]
    head = _classify(tokens, has_braces) if tokens else _UNKNOWN
    return Head(*head[:4], tuple(templates), *head[5:8], attributes) if templates or attributes else head


def _has_no_stray_angle(tokens: list[str]) -> bool:
    return bool(tokens) and "<" not in tokens and ">" not in tokens


def _constraint_end(tokens: list[str], index: int) -> int:
    """Return the index after the terms of a requires-clause."""
    while index < len(tokens) - 1:
        token, following = tokens[index], tokens[index + 1]
        index += 1
        if (
            token not in ("::", "&&", "||", "requires")
            and following[0] not in "<("
            and following not in ("::", "&&", "||")
        ):
            return index
    return len(tokens)


def _classify(tokens: list[str], has_braces: bool) -> Head:
    """Read a head from the folded tokens that follow its `template <...>`."""
    first, last = tokens[0], tokens[-1]
    if first in ("static_assert", "_Static_assert"):
        return Head(Kind.ASSERTION)
    if first in ("using", "concept", "namespace"):
        return _read_alias(tokens)
    group = next((index for index, token in enumerate(tokens) if token[0] in "(["), None)
    if group is not None and tokens[group] != "[":
        return _read_function(tokens, group)
    key = next((index for index, token in enumerate(tokens) if token in CLASS_KEYS or token == "enum"), None)
    if key is not None and last != "=" and (head := _read_type(tokens, key, has_braces)):
        return head
    if "," in tokens:
        return _UNKNOWN
    if "[" in tokens:
        end = tokens.index("[")
    elif last in ("=", ":"):
        end = len(tokens) - 1
    else:
        end = len(tokens)
    head = _read_name(Kind.ALIAS if "typedef" in tokens else Kind.VARIABLE, tokens, end)
    return head._replace(after=tuple(tokens[end:])) if head.before else _UNKNOWN


def _read_alias(tokens: list[str]) -> Head:
    """Read a head that starts with `using`, `concept` or `namespace`."""
    if len(tokens) == 3 and tokens[2] == "=":
        return Head(Kind.NAMESPACE_ALIAS if tokens[0] == "namespace" else Kind.ALIAS, tokens[1], after=("=",))
    if tokens[0] != "using" or "," in tokens or "enum" in tokens:
        return _UNKNOWN
    head = _read_name(Kind.USING_NAMESPACE if "namespace" in tokens else Kind.USING, tokens, len(tokens))
    is_directive = head.kind == Kind.USING_NAMESPACE and head.before == ("using", "namespace")
    is_declaration = head.kind == Kind.USING and head.qualifier
    return head._replace(before=()) if is_directive or is_declaration else _UNKNOWN


def _read_type(tokens: list[str], key: int, has_braces: bool) -> Head | None:
    """Read the head of a class or an enumeration, whose keyword is at the index `key`.

    Return None if the class or enumeration is only the type of something else, as in `struct S* a`.
    """
    kind = Kind.ENUM if tokens[key] == "enum" else Kind.CLASS
    start = key + 2 if tokens[key + 1 : key + 2] in (["class"], ["struct"]) else key + 1
    end = len(tokens)
    while end > start and tokens[end - 1] in (":", "final"):
        end -= 1
    if end == start:
        return Head(kind, before=tuple(tokens[:start]), after=tuple(tokens[end:])) if has_braces else _UNKNOWN
    head = _read_name(kind, tokens, end)
    return head._replace(after=tuple(tokens[end:])) if len(head.before) == start else None


def _read_function(tokens: list[str], group: int) -> Head:
    """Read a head whose first parentheses are at the index `group`: a function, a pointer to one, or a `typedef`."""
    after = tokens[group + 1 :]
    if after and after[0][0] in "([":  # The name itself is in the parentheses.
        returning = _INNER_FUNCTION.fullmatch(tokens[group])
        if returning and {",", "=", "typedef"}.isdisjoint(tokens):
            return _read_function([*tokens[:group], *returning.groups()], group + 2)
        inner = _POINTER_NAME.fullmatch(tokens[group])
        if not inner or not group or "," in after:
            return _UNKNOWN
        if "typedef" in tokens:
            return Head(Kind.ALIAS, inner[1], before=tuple(tokens[: group + 1]))
        if tokens[group].strip("() ") != inner[1]:
            return Head(Kind.VARIABLE, inner[1], before=tuple(tokens[:group]), after=tuple(after))
        return _read_function([*tokens[:group], inner[1], *after], group + 1)
    if "," in after or (after and after[0] not in _AFTER_PARAMETERS):
        return _UNKNOWN
    if "typedef" in tokens:
        return _read_name(Kind.ALIAS, tokens, group)._replace(parameters=tokens[group])
    head = _read_name(Kind.FUNCTION, tokens, group)
    return Head(*head[:6], tokens[group], tuple(after)) if head.kind else head


def _read_name(kind: Kind, tokens: list[str], end: int) -> Head:
    """Read the qualified name that ends before `end`."""
    index, arguments = end - 1, ""
    if index > 0 and tokens[index][0] == "<":
        arguments = tokens[index]
        index -= 1
    name = tokens[index] if index >= 0 else ""
    if name in _NOT_A_NAME or not (is_word(name) or name.startswith(OPERATOR + " ")):
        return _UNKNOWN
    if index and tokens[index - 1] == "~":
        name = "~" + name
        index -= 1
    qualifier: list[str] = []
    while index and tokens[index - 1] == "::":
        scope = index - 3 if index > 2 and tokens[index - 2][0] == "<" else index - 2
        if scope < 0 or tokens[scope] in _NOT_A_NAME or tokens[scope] in ("using", "namespace"):
            scope = index - 1
        if not is_word(tokens[scope]):
            qualifier.insert(0, "")
            index -= 1
            break
        qualifier.insert(0, tokens[scope])
        index = scope
    return Head(kind, name, tuple(qualifier), arguments, (), tuple(tokens[:index]))
