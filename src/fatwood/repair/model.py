"""What a rule looks at, and what it may change."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fatwood.cxx.edits import Edit
from fatwood.flags.options import include_folders, values
from fatwood.repair import predefined
from fatwood.repair.library import Library, read_header
from fatwood.repair.scan import Hit, Scan
from fatwood.request import Flags, Language
from fatwood.source.closure import Closure
from fatwood.source.file import WORD, SourceFile
from fatwood.target import Target
from fatwood.toolchain.model import Toolchain

TORCH_FOLDERS = ("torch/", "ATen/", "c10/", "caffe2/", "TH/", "THC/")


@dataclass(frozen=True)
class Unit:
    """One source as it is to be compiled."""

    source: str
    language: Language
    flags: Flags
    prelude: tuple[str, ...] = ()  # pieces of text that are read before the source
    headers: Mapping[str, str] = field(default_factory=dict)  # by include name; found before torch's and CUDA's
    edits: tuple[Edit, ...] = ()


class Place(NamedTuple):
    path: str
    offset: int


@dataclass(frozen=True)
class Repair:
    note: str  # shown after the files' names, and before the count of places
    places: tuple[Place, ...] = ()
    flags: Flags | None = None  # in place of the unit's
    prelude: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    edits: tuple[Edit, ...] = ()


def places_of(hits: Iterable[Hit]) -> tuple[Place, ...]:
    return tuple(Place(hit.file.path, hit.match.start()) for hit in hits)


def editing(note: str, edits: Iterable[Edit], prelude: str = "") -> list[Repair]:
    """One repair with a place for each edit, or none if there are no edits."""
    made = tuple(edits)
    places = tuple(Place(edit.path, edit.start) for edit in made)
    return [Repair(note, places, prelude=prelude, edits=made)] if made else []


@dataclass(frozen=True)
class Site:
    unit: Unit  # with the repairs of earlier rules
    closure: Closure  # the source and its headers, as the user has them
    siblings: tuple[Closure, ...]  # those of all the extension's sources, this one's included
    target: Target
    toolchain: Toolchain
    _scans: dict[bool, Scan] = field(default_factory=dict, compare=False)  # kept from one rule to the next

    @property
    def library(self) -> Library:
        torch, toolkit, host = self.target.torch.include_dir, self.toolchain.cuda, self.toolchain.host
        cuda = [*toolkit.include_dirs, os.path.join(toolkit.home, "include")] if toolkit else []
        own = [torch, os.path.join(torch, "torch", "csrc", "api", "include"), *include_folders(self.unit.flags), *cuda]
        cccl = [os.path.join(folder, "cccl") for folder in cuda]
        return Library([*own, *cccl, self.target.python.include_dir, *host.include_dirs, *self.toolchain.include_dirs])

    @property
    def scan(self) -> Scan:
        """All that may be compiled."""
        return self._scan(in_doubt=True)

    @property
    def certain(self) -> Scan:
        """Only what is sure to be compiled. A rule that stops the build goes by this."""
        return self._scan(in_doubt=False)

    def _scan(self, in_doubt: bool) -> Scan:
        if in_doubt not in self._scans:
            unit, closure = self.unit, self.closure
            passes = predefined.passes(unit.language, unit.flags, self.target, self.toolchain, self.library, closure)
            self._scans[in_doubt] = Scan(closure, passes, in_doubt)
        return self._scans[in_doubt]

    def reaches(self, *headers: str) -> bool:
        """Whether one of them may be included, through the libraries' headers or by an earlier repair."""
        generated = "\n".join((*self.unit.prelude, *self.unit.headers.values()))
        roots = [*self.closure.outside, *re.findall(r"#include <(.+)>", generated)]
        return self.library.reaches(roots + ["cuda_runtime.h"] * (self.unit.language == "cuda"), headers)

    @property
    def files(self) -> Iterable[SourceFile]:
        return self.closure.files.values()

    @property
    def uses_torch(self) -> bool:
        return self.closure.has_computed_include or any(name.startswith(TORCH_FOLDERS) for name in self.closure.outside)

    def project_defines(self, macro: str) -> bool:
        """In a file or on the command line."""
        given = (WORD.match(value) for value in values(self.unit.flags, "-D"))
        return macro in self.closure.macros or any(name and name[0] == macro for name in given)

    def torch_header(self, name: str) -> SourceFile:
        """An empty file where this torch has no such header."""
        return read_header(os.path.join(self.target.torch.include_dir, name))


class Rule(NamedTuple):
    title: str
    description: str  # for the manual: what it finds, and what it does
    find: Callable[[Site], Iterable[Repair]]
