"""Runs the preprocessor for each pass of a source, and reads its output."""

from __future__ import annotations

import os
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from fatwood.compilers.nvcc_passes import Pass, Passes, read_passes
from fatwood.cxx.lookup import SymbolTable
from fatwood.cxx.markers import MARKER, by_file, escaped
from fatwood.cxx.unit import TranslationUnit, pieces_of
from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import Objects
from fatwood.engine.origins import Origins, for_nvcc
from fatwood.fastpath.slim.reach import Reach
from fatwood.fastpath.unsupported import Unsupported
from fatwood.plan.model import Read, Staged, Step
from fatwood.plan.stage import ahead_of
from fatwood.source.closure import Closure

_OVERLAY = "operators"
_Which = TypeVar("_Which", bound=Pass | None)


class MoreOperators(Exception):
    """The code may mean operators whose headers were left out. They are the exception's argument."""


class Preprocessed:
    """The passes of one staged source. Each runs when it is first asked for. A C++ source has only the pass None."""

    def __init__(self, objects: Objects, staged: Staged, closure: Closure, operators: frozenset[str] | None) -> None:
        """`operators` are those of torch's whose headers are included, or None for all."""
        self.operators = operators
        self.printed = ""
        self.has_failed = False
        self.tables: list[SymbolTable] = []  # Those that have been made.
        self._objects = objects
        self._closure = closure
        self._folder = objects.workshop.new_folder()
        self._lists: dict[str, str] = {}
        self._staged = staged if operators is None else self._with_overlay(staged, operators)
        self._step = objects.prepared.dialect.preprocess(self._staged, objects.root)
        self._passes: Passes | None = None
        self._files: dict[Pass | None, Future[list[tuple[str, str]]]] = {}

    def count_on(self, objects: Objects) -> None:
        """Run the steps from now on through these objects, which add up their time."""
        self._objects = objects

    def _with_overlay(self, staged: Staged, operators: frozenset[str]) -> Staged:
        include_dir, folder = (
            self._objects.prepared.order.target.torch.include_dir,
            os.path.join(self._folder, _OVERLAY),
        )
        self._lists = self._objects.workshop.operators.lists(operators)
        files = {folder + path[len(include_dir) :]: text for path, text in self._lists.items()}
        return replace(staged, flags=ahead_of(include_dir, [folder], staged.flags), files={**staged.files, **files})

    @property
    def passes(self) -> Passes:
        """Ask nvcc for its passes. Raise Unsupported if it doesn't tell them."""
        if self._passes is None:
            outcome = self._objects.run(self._step)
            is_windows = self._objects.prepared.order.target.python.windows
            self._passes = read_passes(outcome.printed, is_windows) if outcome.status == 0 else None
        if self._passes is None:
            raise Unsupported("nvcc's dry run doesn't show its passes")
        return self._passes

    def started(self, passes: tuple[_Which, ...]) -> tuple[_Which, ...]:
        """Start the passes side by side, and return them."""
        for which in passes:
            if which not in self._files:
                self._files[which] = self._objects.workshop.beside.submit(self._run, which)
        return passes

    def files(self, which: Pass | None = None) -> list[tuple[str, str]]:
        """Return the pieces of a pass's text, each after its file's path. Raise StepFailed."""
        self.started((which,))
        try:
            return self._files[which].result()
        except StepFailed:
            self.has_failed = True
            raise

    def _run(self, which: Pass | None) -> list[tuple[str, str]]:
        step = self._step
        if which is not None:  # The dry run has written the step's files and made its links.
            output = os.path.join(self._folder, f"pass{(self.passes.host, *self.passes.devices).index(which)}.ii")
            argv = self._objects.prepared.dialect.pass_command(which.argv, which.source, output)
            step = Step(argv, output, environment=step.environment)
        outcome = self._objects.run(step)
        if outcome.status != 0:
            raise StepFailed(self._objects.source, outcome._replace(step=replace(step, links=self._step.links)))
        self.printed = self.printed or outcome.printed
        text = Path(step.output).read_text("utf-8-sig", "surrogateescape")
        os.unlink(step.output)
        if not MARKER.match("\n" + text[:5000].lstrip()):
            raise Unsupported("the preprocessor writes no line markers")
        for link, target in self._step.links.items():
            text = text.replace(link, escaped(target))
        return list(by_file(text))

    def table(self, which: Pass | None = None, reads_system_headers: bool = False) -> SymbolTable:
        workshop = self._objects.workshop
        pieces = pieces_of(self.files(which), self.origins.of)
        if which is not None:
            pieces = for_nvcc(pieces, reads_system_headers)
        self.tables.append(SymbolTable(TranslationUnit(pieces, workshop.parser, workshop.operators)))
        return self.tables[-1]

    @cached_property
    def origins(self) -> Origins:
        return Origins(self._objects.prepared, self._objects.workshop.scratch, _OVERLAY)

    def check_operators(self, reach: Reach) -> None:
        """Raise MoreOperators if a lookup could have found one whose headers were left out."""
        if self.operators is None or not self._has_lists:
            return
        if missing := self._objects.workshop.operators.declaring(reach.names.sought_in_at()) - self.operators:
            raise MoreOperators(frozenset(missing))

    @property
    def _paths(self) -> dict[str, None]:
        done = (files.result() for files in self._files.values() if files.done() and not files.exception())
        return dict.fromkeys(path for files in done for path, _ in files if not path.startswith("<"))

    @property
    def _has_lists(self) -> bool:
        return any(path.startswith(self._folder) for path in self._paths)

    def read(self) -> Read:
        """Return what the passes depend on."""
        lists = self._lists if self._has_lists else ()
        return Read([*self._paths, *lists], self._objects.prepared.dialect.search_path(self._step))
