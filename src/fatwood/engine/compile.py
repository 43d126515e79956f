"""Takes one source to its object: as it is written if that compiles, or else with the repairs that its errors ask for."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from fatwood.cxx.edits import Edit
from fatwood.engine.attempts import Attempt, failure_as_written
from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import Object
from fatwood.engine.prepare import Prepared
from fatwood.engine.strategies import SourceCompiler
from fatwood.engine.traits import uses_own_path
from fatwood.engine.verdicts import Verdicts
from fatwood.engine.workshop import Workshop
from fatwood.errors import FatwoodError
from fatwood.repair import copies, rules
from fatwood.repair.diagnostics import Diagnostic, errors_in
from fatwood.repair.model import Repair, Site, Unit
from fatwood.repair.program import Opening, Program
from fatwood.repair.standard import asked_standard
from fatwood.source.closure import Closure


class Compilation:
    def __init__(self, prepared: Prepared, unit: Unit, closure: Closure, workshop: Workshop) -> None:
        self.unit = unit  # with the repairs so far
        self.closure = closure
        self.repairs: list[Repair] = []  # under FATWOOD_REPAIR=0, those that would have been made
        self._prepared = prepared
        self._scratch = os.path.join(os.path.realpath(workshop.scratch), "")
        root = prepared.order.root.path
        self.pinned = bool(
            root and (not prepared.dialect.can_hide_root or uses_own_path(closure, unit.flags, prepared.order, root))
        )
        self.compiler = SourceCompiler(prepared, closure, workshop, self.pinned)
        self._verdicts: Verdicts | None = Verdicts(prepared, unit, closure, workshop)
        self._attempts: list[Attempt] = []
        self._alone = False
        self._written = unit
        self._written_openings: list[Opening] | None = None
        self._checked: set[str] = set()  # the edited files whose copies are known to be read in their place
        self._can_copy = True
        self._program: tuple[Unit, Program] | None = None
        self._paths = {os.path.normcase(path): path for path in closure.files}
        self._spellings: dict[str, str] = {}

    @property
    def weight(self) -> int:
        """A guess at its time, to start the longest first."""
        size = sum(len(file.text) for file in self.closure.files.values()) + 100_000
        passes = 2 + len(self._prepared.codes or "1") if self.unit.language == "cuda" else 1
        return size * passes + 400_000 * ("PYBIND11_MODULE" in self.closure.words)

    def run(self) -> Object:
        """Only the first run has a verdict. A later one has repairs that the whole extension asked for."""
        verdicts, self._verdicts = self._verdicts, None
        if verdicts is None or not self._prepared.order.repair:
            return self._compile_with_repairs(is_examined=verdicts is None)
        remembered = verdicts.look_up()
        self.apply(remembered or ())
        self._checked = self._edited_paths
        made = self._compile_with_repairs(is_examined=remembered is not None)
        if made.inputs and (self._attempts or self._program):
            repairs = [repair for repair in self.repairs if rules.applied(verdicts.unit, repair) != verdicts.unit]
            verdicts.store(repairs, made.inputs)
        self._program = None  # it holds all of torch's text
        return made

    def apply(self, repairs: Iterable[Repair]) -> bool:
        """Return whether the unit changed."""
        before = self.unit
        for repair in repairs:
            self.repairs.append(repair)
            if self._prepared.order.repair:
                self.unit = rules.applied(self.unit, repair)
        return self.unit != before

    def asked_of_all(self, link_log: str) -> set[str]:
        """Return the titles of the rules that this source, or the link, asks every source to follow."""
        own = {repair.shared for repair in self.repairs if repair.shared}
        return own | rules.asked_of_all(self._site(log=link_log)) if link_log else own

    def follow(self, titles: Collection[str]) -> bool:
        """Apply those shared rules, and return whether the source must be compiled again."""
        return bool(titles) and self.apply(rules.shared(self._site(), titles))

    def _compile_with_repairs(self, is_examined: bool) -> Object:
        """Each round must change the unit, and the rules have only so many changes to offer, so this ends."""
        while True:
            if not is_examined:
                self._repair_preprocessing()
                repairs = rules.before_compiling(self._site(), has_failed=bool(self._attempts))
                self.apply(repair for repair in repairs if self._can_copy or not repair.is_optional)
            self._check_copies()
            try:
                return self.compiler.compile(self.unit, self._alone)
            except StepFailed as failure:
                if self._repair(failure) or self._remedy(failure):
                    continue
                if not is_examined and (made := self._compile_as_written()):
                    return made
                raise failure_as_written(self._attempts, self.closure, self._scratch) from None

    def _compile_as_written(self) -> Object | None:
        """Try the source without the repairs that no compile has asked for, if they may be why it fails."""
        if len(self._attempts) > 1 or self.unit == self._written or not self._may_fail_by_repairs():
            return None
        try:
            made = self.compiler.compile(self._written, self._alone)
        except StepFailed as failure:
            self._attempts.insert(0, Attempt(self._written, failure, errors_in(failure.printed, self._real_path)))
            return None
        self.unit, self.repairs = self._written, []
        return made

    def _may_fail_by_repairs(self) -> bool:
        if any(repair.shared for repair in self.repairs):  # the other sources have it too
            return False
        files, places = self.closure.files, (place for repair in self.repairs for place in repair.places)
        lines = {(path, files[path].line_of(offset)) for path, offset in places}
        errors = (place for error in self._attempts[-1].errors for place in error.locations)
        return bool(self.unit.edits) or not lines.isdisjoint(errors)

    @property
    def _edited_paths(self) -> set[str]:
        return {edit.path for edit in self.unit.edits}

    def _check_copies(self) -> None:
        """Where copies would be another program, withdraw the edits if the source builds without them, or else stop."""
        if self.unit.edits and (lost := copies.lost_edit(self.repairs, self.closure)):
            raise self._refusal("another repair moves the text that needs this one", *lost)
        if self._edited_paths <= self._checked:
            return
        if self._written_openings is None:
            self._written_openings = self._preprocess(replace(self.unit, edits=())).openings
        if copies.asks_about_files(self.closure) and not self._has_same_text_in_copies():
            reason: str | None = "`__has_include` would give another answer there"
        else:
            copied = self._preprocess().openings
            reason = copies.misreading(self._written_openings, copied, self.unit.edits, self.closure, self._is_copy)
        needed = [repair for repair in self.repairs if not repair.is_optional]
        asking = next((repair for repair in needed if repair.edits), None)
        if reason and not asking:
            self.unit, self.repairs, self._can_copy = replace(self.unit, edits=()), needed, False
        elif reason and asking:
            raise self._refusal(reason, asking, asking.edits[0])
        self._checked = self._edited_paths

    def _has_same_text_in_copies(self) -> bool:
        written = self._preprocess(replace(self.unit, edits=())).tokens
        no_change = Edit(self.closure.source.path, 0, 0, "")
        return not written or written == self._preprocess(replace(self.unit, edits=(no_change,))).tokens

    def _refusal(self, reason: str, repair: Repair, edit: Edit) -> FatwoodError:
        place = f"{edit.path}:{self.closure.files[edit.path].line_of(edit.start)}"
        return FatwoodError(
            f"{self.unit.source} can't be repaired in a copy, since {reason}.\n"
            f"fix: make the repair yourself, at {place}: {repair.note}."
        )

    def _is_copy(self, spelled: str) -> bool:
        return os.path.normcase(self._real_path(spelled)).startswith(os.path.normcase(self._scratch))

    def _repair_preprocessing(self) -> None:
        while self._prepared.order.repair and rules.may_fail_early(self._site()):
            try:
                self._program = self.unit, Program(self.compiler.preprocess(self.unit), self._own_path)
            except StepFailed as failure:
                if self._repair(failure):
                    continue
                self._attempts.pop()  # the compile decides whether it is a failure
            return

    def _repair(self, failure: StepFailed) -> bool:
        errors = errors_in(failure.printed, self._real_path)
        self._attempts.append(Attempt(self.unit, failure, errors))
        return self.apply(rules.after_failure(self._site(errors, failure.log)))

    def _remedy(self, failure: StepFailed) -> bool:
        """Try what the fault catalogue offers."""
        for found in filter(None, (finding.remedy for finding in failure.findings)):
            remedy = replace(found, note=f"{os.path.basename(self.unit.source)}: {found.note}")
            if remedy.alone and not self._alone:
                self._alone = True
                self.repairs.append(Repair(remedy.note))
                return True
            if self.apply(rules.of_remedy(self.unit, remedy)):
                return True
        return False

    def _site(self, errors: Sequence[Diagnostic] = (), log: str = "") -> Site:
        prepared = self._prepared
        target, toolchain = prepared.order.target, prepared.toolchain
        site = Site(self.unit, self.closure, prepared.closures, target, toolchain, self._preprocess, errors, log)
        return replace(site, written_standard=asked_standard(self._written.flags))

    def _preprocess(self, unit: Unit | None = None) -> Program:
        unit = unit or self.unit
        if self._program is None or self._program[0] != unit:
            try:
                passes = self.compiler.preprocess(unit)
            except StepFailed:
                passes = []
            self._program = unit, Program(passes, self._own_path)
            if passes and not unit.edits:
                self._written_openings = self._program[1].openings
        return self._program[1]

    def _real_path(self, spelled: str) -> str:
        """Return a path that a compiler printed, as the closure spells it."""
        if spelled not in self._spellings:
            path = os.path.realpath(os.path.join(self._prepared.request.directories[0], spelled))
            self._spellings[spelled] = self._paths.get(os.path.normcase(path), path)
        return self._spellings[spelled]

    @cached_property
    def _foreign(self) -> tuple[str, ...]:
        return (*self._prepared.foreign, self._scratch)

    def _own_path(self, spelled: str) -> str | None:
        path = self._real_path(spelled)
        if path in self.closure.files:
            return path
        if not self.closure.has_computed_include or spelled.startswith("<"):
            return None
        return None if path.startswith(self._foreign) or self._prepared.reader.is_foreign(path) else path
