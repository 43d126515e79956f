"""Steps, and what a compiler's dialect must be able to say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from fatwood.model.flags.options import Flags, Words
from fatwood.model.request import Language, Request


@dataclass(frozen=True)
class Step:
    argv: Words
    output: str
    files: Mapping[str, str] = field(default_factory=dict)  # to write first, by path
    links: Mapping[str, str] = field(default_factory=dict)  # symbolic links to make first, each with its target
    environment: Mapping[str, str] = field(default_factory=dict)  # beyond the inherited one
    launcher: Words = ()  # a compiler cache to try first; the command then ends with `-c` and the outputs' options

    @cached_property
    def arguments(self) -> Flags:
        """The words after the program's name, parsed when they are first asked for."""
        return Flags(self.argv[1:])


@dataclass(frozen=True)
class StagedSource:
    """A source with all that fatwood generated for it. The flags that fatwood added are in gcc's spelling."""

    source: str
    language: Language
    flags: Flags
    folder: str  # its own, for generated files and outputs
    files: Mapping[str, str] = field(default_factory=dict)
    embeds: bool = False  # it may have the assembler read files, which no compiler lists


class Dependencies(NamedTuple):
    """What a step that has run depends on."""

    files: list[str]
    search: list[str]  # the folders in which it looked for them


class Dialect(Protocol):
    def compile(self, staged: StagedSource, root: str | None) -> Step:
        """`root` is the folder to leave out of the paths in the object, so that a moved project gives the same one."""

    def preprocess(self, staged: StagedSource, root: str | None) -> Step:
        """For a `.cu` file it is nvcc's dry run, which prints the command of each pass."""

    def pass_command(self, command: Words, source: str, output: str) -> Words:
        """Complete such a command."""

    def fat_binary(self, staged: StagedSource, kept: str) -> Step:
        """Compile the device code alone, and leave its PTX in the folder `kept`."""

    def search_path(self, step: Step) -> list[str]:
        """The folders in which a compile looks for headers."""

    def compile_dependencies(self, step: Step, printed: str) -> Dependencies: ...

    def link(self, request: Request, objects: Sequence[str], folder: str) -> list[Step]:
        """A device link, if there is to be one, and then the link."""

    def link_dependencies(self, step: Step, printed: str) -> Dependencies: ...

    def undefined(self, printed: str) -> list[str]:
        """The symbols that a link which succeeded left undefined, as they are spelled in the objects."""

    @property
    def can_hide_root(self) -> bool: ...
