"""Reads which files a step on Windows used, and which symbols its link left unresolved, in any display language."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fatwood.compilers.depfile import prerequisites
from fatwood.cxx.includes import IncludeClosure
from fatwood.model.steps import Dependencies, Step
from fatwood.toolchain import windows

# An include's note has some words and then an absolute path. A diagnostic starts with its file instead.
_INCLUDE_NOTE = re.compile(r"^[^\\/(\n]+? ((?:[A-Za-z]:[\\/]|\\\\)[^\r\n]*)", re.MULTILINE)
_GARBLED = re.compile(r"(?:[^\0-\x7f].?|\?)+")
_PRAGMA_LIBRARY = re.compile(r'#\s*pragma\s+comment\s*\(\s*lib\s*,\s*"([^"]+)"')
_UNRESOLVED = re.compile(r"\bLNK20(?:01|19)\b[^\n]*?\((?:__imp_)?(\?[^\s()]+)\)")


def headers(step: Step, output: str) -> list[str]:
    """Return the headers that a finished compile read."""
    if "/sourceDependencies" in step.argv:
        return source_dependencies(Path(step.output + ".json").read_bytes())
    if "/showIncludes" in step.argv:
        return shown_includes(output)
    return prerequisites(Path(step.output + ".d").read_text("utf-8", "replace"))


def source_dependencies(report: bytes) -> list[str]:
    return list(json.loads(report)["Data"]["Includes"])


def shown_includes(output: str) -> list[str]:
    return _INCLUDE_NOTE.findall(output)


def respelled(paths: Iterable[str], folders: Sequence[str]) -> Iterator[str]:
    """Yield each path with fatwood's spelling of its folder. cl reports lower case, and nvcc reports short names."""
    spellings = {
        _folded(spelling) + os.sep: folder for folder in folders for spelling in (folder, windows.ascii_path(folder))
    }
    prefixes = sorted(spellings, key=len, reverse=True)
    for path in dict.fromkeys(paths):
        folded = _folded(path)
        prefix = next(filter(folded.startswith, prefixes), None)
        rest = os.path.normpath(path)[len(prefix or "") :]
        yield from ungarbled(os.path.join(spellings[prefix], rest) if prefix else rest)


def _folded(path: str) -> str:
    return os.path.normpath(path).lower()


def ungarbled(path: str) -> list[str]:
    """Return the path or, if a wrong code page garbled it, every file that it could name, so that none is missed."""
    if os.path.exists(path) or not _GARBLED.search(path):
        return [path]
    parts = (re.sub(r"(?:[^\0-\x7f]|\?).*", "*", part.replace("[", "[[]")) for part in path.split(os.sep))
    return glob.glob(os.sep.join(parts)) or [path]


def pragma_libraries(closures: Iterable[IncludeClosure]) -> list[str]:
    """Return the libraries that the project's files name in `#pragma comment(lib, ...)`."""
    names = (
        name for closure in closures for file in closure.files.values() for name in _PRAGMA_LIBRARY.findall(file.text)
    )
    return [name if os.path.splitext(name)[1] else f"{name}.lib" for name in dict.fromkeys(names)]


def libraries(step: Step, implied: Iterable[str]) -> Dependencies:
    """Return every file that a link names, in each folder that it searches. link's own list is translated prose."""
    search = [word.removeprefix("/LIBPATH:") for word in step.argv if word.startswith("/LIBPATH:")]
    search += [*step.arguments.values("-L"), *windows.folders_on(step.environment["LIB"])]
    named = [word.partition(":")[2] if word.startswith("/") else word for word in step.argv[1:]]
    names = dict.fromkeys([*filter(None, named), *(f"{name}.lib" for name in step.arguments.values("-l")), *implied])
    paths = (os.path.join(folder, name) for name in names for folder in search)
    return Dependencies([*names, *dict.fromkeys(filter(os.path.isfile, paths))], search)


def unresolved(output: str) -> list[str]:
    """Return the decorated names of the unresolved symbols, which every language prints in parentheses."""
    return list(dict.fromkeys(_UNRESOLVED.findall(output)))
