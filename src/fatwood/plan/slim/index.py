"""What each of torch's headers includes and declares. Read once for each torch, and remembered."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fatwood.cache.fingerprint import own_digest, stamp
from fatwood.cache.sealed import digest_of, read_sealed, write_sealed
from fatwood.plan.slim.tables import API, BEHIND_OPERATORS, LISTS, OPERATORS, OWN_FOLDERS
from fatwood.source.declarations import Declaration, declared_by
from fatwood.source.file import SourceFile
from fatwood.source.statements import Statement, Unbalanced, readings

# Each branch opens with a plain character, which lets `re` skip the text between.
_MEMBER = re.compile(r"(?:\.|->|::(?:(?<=\bTensor::)|(?<=\bVariable::)))\s*(?:template\s+)?([A-Za-z_]\w*)")
_OPENS_NAMESPACES = re.compile(r"\(\w+\)((?:[\s\\]*namespace\s+\w+\s*\{)+)")
_KEPT_PRAGMA = re.compile(r"\s*(?:once|push_macro|pop_macro|GCC\s+system_header)\b")


class Header(NamedTuple):
    stamp: str | None
    lines: list[str]  # its preprocessor lines; an include is `<name`, or `@name` for one of torch's own
    macros: dict[str, str]
    declarations: list[Declaration]
    parts: list[str]  # what it includes after a declaration of its own, and so may be unable to stand alone
    readable: bool
    includes: list[str]  # those of torch's own
    members: str  # what it names of any object or of Tensor, with spaces between

    @property
    def foreign_includes(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] == "<"]


def is_signature(name: str) -> bool:
    """An operator's bare signature. There are thousands, all alike, so they aren't read."""
    return name.startswith(OPERATORS) and name.endswith("_ops.h")


def members_in(code: str) -> set[str]:
    return set(_MEMBER.findall(code))


def _in_own_namespaces(statement: Statement, file: SourceFile) -> list[Statement]:
    """What a macro declares stands in the namespaces that it begins by opening."""
    opening = _OPENS_NAMESPACES.match(file.macros.get(statement.macro, ""))
    names = re.findall(r"namespace\s+(\w+)", opening[1]) if opening else []
    inner = [(*statement.namespace, *names[: depth + 1]) for depth in range(len(names))]
    return [statement._replace(namespace=namespace) for namespace in inner] or [statement]


class Index:
    """Headers go by their path within torch's include folder."""

    def __init__(self, include_dir: str, folder: Path) -> None:
        self.include_dir = include_dir
        self.lock = threading.Lock()
        version = [include_dir, own_digest("source"), own_digest("plan", "slim")]
        self._file = folder / digest_of(version)[:32]
        self._headers: dict[str, Header] = {}
        self._sources: dict[str, SourceFile] = {}
        self._reached: dict[tuple[str, ...], dict[str, Header]] = {}
        self._unsaved = False

    @cached_property
    def _stored(self) -> dict[str, list[Any]]:
        return read_sealed(self._file) or {}

    def path(self, name: str) -> str:
        return os.path.join(self.include_dir, *name.split("/"))

    def resolve(self, name: str, beside: str | None = None) -> str | None:
        """Which of torch's own headers an include means, if any."""
        if name.startswith(OPERATORS) and beside:
            return name
        candidates = [posixpath.normpath(posixpath.join(posixpath.dirname(beside), name))] if beside else []
        for candidate in (*candidates, posixpath.normpath(name), API + name):
            if (
                candidate.startswith(OWN_FOLDERS)
                and name.endswith((".h", ".cuh", ".hpp"))
                and os.path.isfile(self.path(candidate))
            ):
                return candidate
        return None

    def source(self, name: str) -> SourceFile:
        if name not in self._sources:
            self._sources[name] = SourceFile.read(self.path(name))
        return self._sources[name]

    def __getitem__(self, name: str) -> Header:
        if name not in self._headers:
            current, stored = stamp(self.path(name)), self._stored.get(name)
            if stored and stored[0] == current:
                declarations = [Declaration(tuple(item[0]), *item[1:]) for item in stored[3]]
                self._headers[name] = Header(*stored)._replace(declarations=declarations)
            else:
                self._headers[name] = self._read(name, current)
                self._stored[name] = list(self._headers[name])
                self._unsaved = True
        return self._headers[name]

    def reachable(self, roots: Iterable[str]) -> Mapping[str, Header]:
        """Through any branch. The operators that the lists name are left for when they are needed."""
        roots = tuple(roots)
        if roots not in self._reached:
            self._reached[roots] = self._walk(list(roots))
        return self._reached[roots]

    def _walk(self, waiting: list[str]) -> dict[str, Header]:
        found: dict[str, Header] = {}
        while waiting:
            name = waiting.pop()
            if name not in found and not is_signature(name):
                found[name] = self[name]
                includes = found[name].includes
                is_list = name in LISTS or len(includes) > 200
                waiting += [other for other in includes if not (is_list and other.startswith(OPERATORS))]
        return found

    def save(self) -> None:
        with self.lock, contextlib.suppress(OSError):
            if self._unsaved:
                self._unsaved = False
                write_sealed(self._file, self._stored)

    def _read(self, name: str, current: str | None) -> Header:
        if current is None:
            return Header(None, [], {}, [], [], readable=False, includes=[], members="")
        file = SourceFile.read(self.path(name))
        try:
            found = [(code, statement) for code, parts in readings(file) for statement in parts]
            readable = not file.has_computed_include
        except Unbalanced:
            found, readable = [], False
        placed = ((code, inner) for code, statement in found for inner in _in_own_namespaces(statement, file))
        declarations = list(dict.fromkeys(item for code, statement in placed for item in declared_by(code, statement)))
        first = next((statement.start for _, statement in found if not statement.macro), len(file.code))
        includes = iter(include for include in file.includes if not include.probe)
        lines, parts = [], []
        for directive in file.directives:
            if directive.name == "include" and not file.has_computed_include:
                include = next(includes)
                own = self.resolve(include.name, name if include.quoted or include.name.startswith(OPERATORS) else None)
                lines.append(f"@{own}" if own else f"<{include.name}")
                if own and directive.start > first:
                    parts.append(own)
            elif directive.name != "pragma" or _KEPT_PRAGMA.match(file.code, directive.body_start):
                length = len(file.code[directive.body_start : directive.end].rstrip(" \t\r\n\\"))
                lines.append(f"#{directive.name}{file.text[directive.body_start : directive.body_start + length]}")
        if name in BEHIND_OPERATORS and any(line.startswith("@" + OPERATORS) for line in lines):
            lines.append("@" + BEHIND_OPERATORS[name])
        own_includes = [line[1:] for line in lines if line[0] == "@"]
        members = " ".join(sorted(members_in(file.code)))
        return Header(current, lines, file.macros, declarations, parts, readable, own_includes, members)
