"""The device half: the kernels, and only what they can reach."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fatwood.cxx.edits import Edit, edited
from fatwood.plan.model import InDoubt
from fatwood.plan.split.cuts import cut
from fatwood.plan.split.members import host_members
from fatwood.plan.split.spaces import VARIABLE_SPACES, Macros
from fatwood.source.closure import Closure
from fatwood.source.declarations import Declaration, declared_by
from fatwood.source.file import WORD, SourceFile
from fatwood.source.statements import Statement, Unbalanced, statements, without_directives

_TYPE_WORDS = frozenset({"struct", "class", "union", "enum", "using", "typedef", "constexpr"})
_HOST_BLOCK = re.compile(r"PYBIND11_\w+|(?:STABLE_)?TORCH_LIBRARY\w*|TORCH_MODULE\w*|REGISTER_\w+")
_LINE_WORDS = re.compile(r"__LINE__|__builtin_LINE|source_location|assert|(?!static_)\w*(?:ASSERT|CHECK)\w*")
_TENSOR_WORDS = frozenset({"Tensor", "pybind11", "py"})


class _Piece(NamedTuple):
    file: SourceFile
    start: int
    end: int
    words: frozenset[str]
    cuts: tuple[Edit, ...] = ()  # within it, if it is kept


class DeviceHalf(NamedTuple):
    texts: dict[str, str]
    uses_lines: bool  # its machine code may hold line numbers


def device_half(closure: Closure, macros: Macros, instances: Iterable[str]) -> DeviceHalf:
    """`instances` are expressions for the addresses of the kernels and variables that the host uses."""
    roots: list[_Piece] = []
    named: dict[str, list[_Piece]] = defaultdict(list)
    groups: dict[_Piece, list[Statement]] = {}
    for file in closure.files.values():
        try:
            for group, words in _declarations_in(file):
                groups[_Piece(file, group[0].start, group[-1].end, macros.expand(words))] = group
        except Unbalanced:  # the host half has made sure that it holds no device-only code
            roots.append(_Piece(file, 0, 0, macros.expand(file.words)))
    light = _without_host_members(groups, macros)
    pieces = [light.get(piece, piece) for piece in groups]
    for piece, group in zip(pieces, groups.values(), strict=True):
        names = _wanted_by(without_directives(piece.file), group, piece.words, macros)
        if names is None:
            roots.append(piece)
        for name in names or ():
            named[name].append(piece)

    table = ", ".join(instances)
    kept, seen = set(roots), set(WORD.findall(table)).union(*(piece.words for piece in roots))
    waiting = list(seen)
    while waiting:
        for piece in named.pop(waiting.pop(), ()):
            kept.add(piece)
            waiting += piece.words - seen
            seen |= piece.words
    cuts: dict[str, list[Edit]] = defaultdict(list)
    for piece in pieces:
        cuts[piece.file.path] += piece.cuts if piece in kept else [cut(piece.file, piece.start, piece.end)]
    texts = {path: edited(file.text, cuts[path]) for path, file in closure.files.items()}
    if table:  # taking a kernel's address instantiates it, as a launch would
        texts[closure.source.path] += f"\n\n__attribute__((used)) static void* const fatwood_kernels[] = {{{table}}};\n"
    return DeviceHalf(texts, any(map(_LINE_WORDS.fullmatch, seen)))


def _without_host_members(groups: dict[_Piece, list[Statement]], macros: Macros) -> dict[_Piece, _Piece]:
    """The classes whose host functions would bring tensors into the device half, each without those."""
    classes = {
        piece: declared.name
        for piece, (first, *_) in groups.items()
        if first.body is not None and _is_type(without_directives(piece.file), first)
        for declared in declared_by(without_directives(piece.file), first)
        if declared.kind == "type"
    }
    heavy = set(_TENSOR_WORDS)
    while more := {name for piece, name in classes.items() if piece.words & heavy} - heavy:
        heavy |= more
    light = {}
    for piece, name in classes.items():
        code, first = without_directives(piece.file), groups[piece][0]
        if name in heavy and first.body is not None:
            cuts = tuple(host_members(piece.file, code, (first.body, first.end), name, heavy, macros))
            ends = [piece.start, *(offset for edit in cuts for offset in (edit.start, edit.end)), piece.end]
            words = (
                word
                for start, end in zip(ends[::2], ends[1::2], strict=True)
                for word in WORD.findall(code, start, end)
            )
            light[piece] = piece._replace(words=macros.expand(words), cuts=cuts)
    return light


@functools.lru_cache(maxsize=1024)
def _declarations_in(file: SourceFile) -> list[tuple[list[Statement], frozenset[str]]]:
    code = without_directives(file)
    groups = _declarations(code, statements(code))
    return [(group, frozenset(WORD.findall(code, group[0].start, group[-1].end))) for group in groups]


def _declarations(code: str, found: list[Statement]) -> list[list[Statement]]:
    """Joins what `statements` cut at a brace or after a macro, where the declaration goes on."""
    groups: list[list[Statement]] = []
    for statement in found:
        last = groups[-1][-1] if groups else None
        text = code[statement.start : statement.end]
        goes_on = (
            last is not None
            and last.namespace == statement.namespace
            and code[last.end - 1] != ";"
            and not code[last.end : statement.start].strip()
            and (
                text[0] in "{,"
                or (
                    bool(last.macro)
                    and code[groups[-1][0].start : last.end].lstrip().startswith(("C10_LAUNCH", "C10_DEPRECATED"))
                )
                or (
                    last.body is not None
                    and re.fullmatch(r"[\w\s,*\[\]]+;|__attribute__.*;", text, re.DOTALL) is not None
                    and _is_type(code, last)
                )
            )
        )
        groups[-1].append(statement) if goes_on else groups.append([statement])
    return groups


def _is_type(code: str, statement: Statement) -> bool:
    head = code[statement.start : statement.body or statement.end]
    return bool(
        re.search(r"\b(?:struct|class|union|enum)\b[^()]*\Z", re.sub(r"\b(?:__align__|alignas)\s*\(\w+\)", "", head))
    )


def _wanted_by(code: str, group: list[Statement], words: frozenset[str], macros: Macros) -> set[str] | None:
    """The names that call for this declaration: none for host code, and None for what is always kept."""
    first = group[0]
    head = code[first.start : first.body or first.end]
    if first.macro and not first.macro.startswith("C10_LAUNCH"):
        return _macro_wanted_by(first.macro, words, macros)
    space = macros.space(head if not first.macro else code[first.start : group[-1].body or group[-1].end])
    declared = [item for statement in group for item in declared_by(code, statement)]
    if space == "kernel" or "namespace" in WORD.findall(head):
        return None
    if not declared:
        return set() if "static_assert" in head or _is_host_function(head, space, macros) else None
    if words & VARIABLE_SPACES:
        return None  # without it, the others would move within the constant bank
    if space == "device" and not re.search(r"\b(?:template|static|inline|__\w*inline__)\b", head):
        return None  # nvcc exports a stub of it
    names: set[str] = set()
    for item in declared:
        if (
            item.kind in ("function", "attached")
            and not item.origin
            and not _is_type(code, first)
            and _is_host_function(head, space, macros)
        ):
            continue
        if (
            item.kind == "value"
            and space == "host"
            and not _is_type(code, first)
            and words.isdisjoint(("const", "constexpr"))
        ):
            continue  # the host's variable, which must exist only once
        if item.kind == "attached":
            if words.isdisjoint(_TENSOR_WORDS) or space != "host":
                return (
                    None
                    if not item.name or item.namespace[:1] in (("std",), ("at",), ("c10",), ("cub",), ("thrust",))
                    else {item.name, *_foreign(item)}
                )
        else:
            names.add(item.name)
    if names and not _is_type(code, first) and "(" not in head:  # `const int a = 1, b = 2;`
        names.update(re.findall(r",\s*(\w+)\s*[=\[]", head))
    if len(group) > 1:  # `typedef struct {...} a, *b;`
        names.update(WORD.findall(code, first.end, group[-1].end) if _is_type(code, first) else ())
    return names


def _foreign(item: Declaration) -> list[str]:
    """A specialization of another library's template may be used by that library alone, under the library's name."""
    return list(item.namespace[:1])


def _is_host_function(head: str, space: str, macros: Macros) -> bool:
    return space == "host" and "(" in head and macros.expand(WORD.findall(head)).isdisjoint(("constexpr", "consteval"))


def _macro_wanted_by(macro: str, words: frozenset[str], macros: Macros) -> set[str] | None:
    if "__global__" in words or (
        "__device__" in words
        and "__host__" not in words
        and "template" not in words
        and words.isdisjoint(_TYPE_WORDS | {"inline", "__forceinline__"})
    ):
        raise InDoubt(f"the macro {macro} defines device code")
    if "__device__" in words or "NAMESPACE" in macro or "DIAGNOSTIC" in macro or macro == "_Pragma":
        return None
    if (
        any(map(_HOST_BLOCK.fullmatch, words))
        or words & _TENSOR_WORDS
        or (macro in macros and words.isdisjoint(_TYPE_WORDS))
    ):
        return set()
    if (macro in macros and "static" not in words - {"constexpr"}) or "constexpr" in words:
        return None
    raise InDoubt(f"fatwood can't tell whether the macro {macro} makes host or device code")
