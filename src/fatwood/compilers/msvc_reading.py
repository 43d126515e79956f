"""What a step on Windows has read, and what its link left unresolved, in any display language."""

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

# Some words, then an absolute path to the line's end. A diagnostic starts with its file instead.
_INCLUDE_NOTE = re.compile(r"^[^\\/(\n]+? ((?:[A-Za-z]:[\\/]|\\\\)[^\r\n]*)", re.MULTILINE)
_GARBLED = re.compile(r"(?:[^\0-\x7f].?|\?)+")
_PRAGMA_LIBRARY = re.compile(r'#\s*pragma\s+comment\s*\(\s*lib\s*,\s*"([^"]+)"')
_UNRESOLVED = re.compile(r"\bLNK20(?:01|19)\b[^\n]*?\((?:__imp_)?(\?[^\s()]+)\)")


def headers(step: Step, printed: str) -> list[str]:
    if "/sourceDependencies" in step.argv:
        return source_dependencies(Path(step.output + ".json").read_bytes())
    if "/showIncludes" in step.argv:
        return shown_includes(printed)
    return prerequisites(Path(step.output + ".d").read_text("utf-8", "replace"))


def source_dependencies(report: bytes) -> list[str]:
    return list(json.loads(report)["Data"]["Includes"])


def shown_includes(printed: str) -> list[str]:
    return _INCLUDE_NOTE.findall(printed)


def respelled(paths: Iterable[str], folders: Sequence[str]) -> Iterator[str]:
    """Each path under the spelling that fatwood has for its folder. cl gives lower case, and nvcc short names."""
    spellings = {
        _folded(spelling) + os.sep: folder for folder in folders for spelling in (folder, windows.ascii_path(folder))
    }
    prefixes = sorted(spellings, key=len, reverse=True)
    for path in dict.fromkeys(paths):
        folded = _folded(path)
        prefix = next(filter(folded.startswith, prefixes), None)
        rest = os.path.normpath(path)[len(prefix or "") :]
        yield from _present(os.path.join(spellings[prefix], rest) if prefix else rest)


def _folded(path: str) -> str:
    return os.path.normpath(path).lower()


def _present(path: str) -> list[str]:
    """A name that came through the wrong code page stands for all the files that it could be, so none is missed."""
    if os.path.exists(path) or not _GARBLED.search(path):
        return [path]
    parts = (re.sub(r"(?:[^\0-\x7f]|\?).*", "*", part.replace("[", "[[]")) for part in path.split(os.sep))
    return glob.glob(os.sep.join(parts)) or [path]


def pragma_libraries(closures: Iterable[IncludeClosure]) -> list[str]:
    names = (
        name for closure in closures for file in closure.files.values() for name in _PRAGMA_LIBRARY.findall(file.text)
    )
    return [name if os.path.splitext(name)[1] else f"{name}.lib" for name in dict.fromkeys(names)]


def libraries(step: Step, implied: Iterable[str]) -> Dependencies:
    """Every file that a link names, in each folder where it may look. link's own list is prose, and localized."""
    search = [word.removeprefix("/LIBPATH:") for word in step.argv if word.startswith("/LIBPATH:")]
    search += [*step.arguments.values("-L"), *windows.folders_on(step.environment["LIB"])]
    named = [word.partition(":")[2] if word.startswith("/") else word for word in step.argv[1:]]
    names = dict.fromkeys([*filter(None, named), *(f"{name}.lib" for name in step.arguments.values("-l")), *implied])
    paths = (os.path.join(folder, name) for name in names for folder in search)
    return Dependencies([*names, *dict.fromkeys(filter(os.path.isfile, paths))], search)


def unresolved(printed: str) -> list[str]:
    """Decorated names, which every language gives in parentheses after the readable one."""
    return list(dict.fromkeys(_UNRESOLVED.findall(printed)))
