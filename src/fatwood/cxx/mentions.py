"""The names that a piece of code mentions, sorted by how C++ looks them up."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

_CHAIN = r"(?:::\s*)?[A-Za-z_]\w*(?:\s*::\s*(?:template\s+|~\s*)?[A-Za-z_]\w*)*"
# An arrow after a space or a parenthesis may also lead to a return type.
_MENTION = re.compile(
    rf"(?=[\w:.-])(?:(?:(\.(?<!\.\.)|->)\s*(?:template\s+)?|\b|(?=:))({_CHAIN})\s*(\(|<(?:(?=[\w\s:]*(>)))?|)|\d[\w.']*)",
    re.ASCII,
)
_METHOD_IN_PARENTHESES = re.compile(r"(?:\.|->)\s*([A-Za-z_]\w*)\s*\)\s*\(")  # `(x.max)()` keeps a macro away.
_RETURN_TYPE = re.compile(rf"[\s)]->\s*({_CHAIN})")
_LITERAL_SUFFIX = re.compile(r"""["'\d](?:(?<=["'])|(?<!\w\d)[\d.']*(?:[eE][-+]?\d+)?)([A-Za-z_]\w*)""", re.ASCII)
_DECLARED = re.compile(r"(?:\w(?<!return)\s|[&*]\s|[\w>]\s[&*]|\w>\s)\s*([a-z]\w*)\s*(?=[,)=;{\[]|:\s)", re.ASCII)
_STRUCTURED_BINDING = re.compile(r"auto(?:[\s&]|const|volatile)*\[")
_USING_NAMESPACE = re.compile(rf"\busing\s+namespace\s+({_CHAIN})")
_NAMESPACE_ALIAS = re.compile(rf"\bnamespace\s+(\w+)\s*=\s*({_CHAIN})")
_SEPARATOR = re.compile(r"\s*::\s*(?:template\s+|~\s*)?")

Chain = tuple[str, ...]  # `::a::b` is ("", "a", "b").


class Mentions(NamedTuple):
    bare: frozenset[str] = frozenset()  # With no qualifier, and not called.
    called: frozenset[str] = frozenset()  # With no qualifier, and before a `(` or `<`.
    methods: frozenset[str] = frozenset()  # After a `.` or `->`, and before a `(` or `<`.
    qualified: frozenset[Chain] = frozenset()
    given_arguments: frozenset[str] = frozenset()  # Any of those that stands before a `<`.
    given_several: frozenset[str] = frozenset()  # Any of those that may have more than one template argument.
    nominated: tuple[Chain, ...] = ()  # The namespaces of its own using-directives.
    aliases: tuple[tuple[str, Chain], ...] = ()  # Its own aliases of namespaces.


@functools.lru_cache(maxsize=1 << 16)
def chain(qualified: str) -> Chain:
    return tuple(_SEPARATOR.split(qualified))


def literal_operator(suffix: str) -> str:
    """Return the name under which a literal's suffix and its operator meet."""
    return f'""{suffix}'


def local_names(code: str) -> set[str]:
    """Return the names that a function seems to declare as its parameters and variables."""
    return set(_DECLARED.findall(code))


@functools.lru_cache(maxsize=1 << 15)
def mentions(code: str) -> Mentions:
    bare = [literal_operator(suffix) for suffix in _LITERAL_SUFFIX.findall(code)]
    called, methods, qualified, given_arguments, given_several = [], [], [], [], []
    found = set(_MENTION.findall(code))
    if "->" in code:
        found.update(("", name, "", "") for name in _RETURN_TYPE.findall(code))
    for access, name, follows, closes_after_one in found:
        if ":" in name:
            qualified.append(chain(name))
            name = qualified[-1][-1]  # noqa: PLW2901
        elif not follows:
            if name and not access:
                bare.append(name)
        elif access:
            methods.append(name)
        else:
            called.append(name)
        if follows == "<":
            given_arguments.append(name)
            if not closes_after_one:
                given_several.append(name)
    methods += _METHOD_IN_PARENTHESES.findall(code)
    # The language calls these by itself.
    if "for" in called:
        called += ["begin", "end"]
    if "auto" in bare and _STRUCTURED_BINDING.search(code):
        called.append("get")
        given_arguments.append("get")
        qualified += [("std", "tuple_size"), ("std", "tuple_element")]
    names = Mentions(*map(frozenset, (bare, called, methods, qualified, given_arguments, given_several)))  # type: ignore[arg-type]
    if "namespace" not in code:
        return names
    aliases = tuple((alias, chain(target)) for alias, target in _NAMESPACE_ALIAS.findall(code))
    return names._replace(nominated=tuple(map(chain, _USING_NAMESPACE.findall(code))), aliases=aliases)
