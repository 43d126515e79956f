"""A source file with all of the project's headers that it may include.

This walk takes every branch of every condition, and only guides repairs and shortcuts. What a build depends on is
taken from the compiler's own list.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from fatwood.cxx.source_file import Include, SourceFile


@dataclass(frozen=True)
class IncludeClosure:
    files: dict[str, SourceFile]  # by real path; the source first
    resolved: dict[tuple[str, str, bool], str]  # (includer, name, quoted) to the real path of a file above
    spellings: dict[str, str]  # each path by which one of them is reached, `..` and links included, to its real path
    outside: tuple[str, ...]  # included names that are not the project's: "torch/extension.h", "vector"

    @property
    def source(self) -> SourceFile:
        return next(iter(self.files.values()))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(file.words for file in self.files.values()))

    @cached_property
    def macros(self) -> frozenset[str]:
        return frozenset(name for file in self.files.values() for name in file.macros)

    @property
    def has_computed_include(self) -> bool:
        return any(file.has_computed_include for file in self.files.values())

    @cached_property
    def macro_bodies(self) -> dict[str, str]:
        """With the definitions of all files and all branches joined."""
        bodies: dict[str, str] = {}
        for file in self.files.values():
            for name, body in file.macros.items():
                bodies[name] = bodies.get(name, "") + body
        return bodies

    def with_texts(self, texts: Mapping[str, str]) -> IncludeClosure:
        """The same files with other texts, which include nothing new."""
        files = {
            path: file if texts[path] == file.text else SourceFile(path, texts[path])
            for path, file in self.files.items()
        }
        included = {include.name for file in files.values() for include in file.includes}
        return IncludeClosure(
            files, self.resolved, self.spellings, tuple(name for name in self.outside if name in included)
        )

    def target_of(self, file: SourceFile, include: Include) -> str | None:
        return self.resolved.get((file.path, include.name, include.quoted))


class IncludeScanner:
    """Reads each file once, for all the sources of a build."""

    def __init__(
        self,
        foreign: Iterable[str],
        before_reading: Callable[[str], object] = str,
        implicit_folders: Sequence[str] = (),
    ) -> None:
        """Headers below the `foreign` folders (torch's, Python's, the toolchain's) are not the project's."""
        self._foreign = tuple(os.path.join(os.path.realpath(folder), "") for folder in foreign)
        self.implicit_folders = implicit_folders  # The compiler searches these, though no flag names them.
        self._before_reading = before_reading
        self._files: dict[str, SourceFile] = {}

    def is_system_header(self, real_path: str) -> bool:
        return real_path.startswith(self._foreign)

    def closure(
        self, source: str, folders: Sequence[str], forced: Sequence[str] = (), replaced: Mapping[str, SourceFile] = {}
    ) -> IncludeClosure:
        """`forced` are the names given to `-include`. `replaced` stand in for files, which need not exist."""
        files: dict[str, SourceFile] = {}
        resolved: dict[tuple[str, str, bool], str] = {}
        spellings: dict[str, str] = {}
        outside: dict[str, None] = {}
        waiting = [source]

        def locate(name: str, beside: Sequence[str]) -> str | None:
            for folder in (*beside, *folders, *[""] * os.path.isabs(name)):
                path = os.path.join(folder, name)
                if os.path.isfile(path) or os.path.normpath(path) in replaced:
                    if self.is_system_header(os.path.realpath(path)):
                        break
                    waiting.append(path)
                    return os.path.realpath(path)
            outside[name] = None
            return None

        for name in forced:
            locate(name, ())
        while waiting:
            path = waiting.pop(0)
            real_path = spellings[path] = os.path.realpath(path)
            if os.path.exists(path):
                self._before_reading(path)
            if real_path in files:
                continue
            file = files[real_path] = replaced.get(real_path) or self._read(real_path)
            for include in file.includes:
                found = locate(include.name, [os.path.dirname(path)] if include.quoted else [])
                if found:
                    resolved[real_path, include.name, include.quoted] = found
        return IncludeClosure(files, resolved, spellings, tuple(outside))

    def _read(self, real_path: str) -> SourceFile:
        if real_path not in self._files:
            try:
                self._files[real_path] = SourceFile.read(real_path)
            except OSError:  # the compiler will say so, if it needs the file
                self._files[real_path] = SourceFile(real_path, "")
        return self._files[real_path]
