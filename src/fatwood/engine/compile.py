"""Takes one source to its object, by the fastest way that is sure to mean the same: split, slim or plain."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import GIB, Object, Objects
from fatwood.engine.piece import Piece
from fatwood.engine.prepare import Prepared
from fatwood.engine.split import Split
from fatwood.engine.traits import uses_own_path
from fatwood.engine.twins import compiled_once
from fatwood.engine.wishes import Wish
from fatwood.engine.workshop import Workshop
from fatwood.execute.runner import ALL_MEMORY
from fatwood.faults.finding import Remedy
from fatwood.flags.options import values
from fatwood.plan.debugging import with_less_debugging
from fatwood.plan.model import InDoubt, Staged
from fatwood.plan.slim import blame
from fatwood.plan.split import libraries
from fatwood.plan.split.spaces import Macros
from fatwood.plan.stage import stage
from fatwood.repair.model import Unit
from fatwood.source.closure import Closure


def with_remedy(unit: Unit, remedy: Remedy) -> Unit:
    flags = unit.flags + remedy.nvcc_flags * (unit.language == "cuda")
    return replace(unit, flags=flags, prelude=(*unit.prelude, *(f"#include <{name}>" for name in remedy.includes)))


class Compilation:
    def __init__(self, prepared: Prepared, unit: Unit, closure: Closure, workshop: Workshop) -> None:
        self.unit = unit
        self.closure = closure
        self.plain_because = None if prepared.order.fast else "FATWOOD_FAST is 0"
        self.whole_because: str | None = None  # why a .cu file isn't split
        self.may_have_twin = False  # another extension may compile the same text
        self._planned: Split | Piece | None = None
        self._trims = unit.language == "cuda"  # it may lose the includes of CUDA's libraries that it doesn't use
        self._prepared = prepared
        self._workshop = workshop
        root = prepared.order.root.path
        self.pinned = bool(root and (not prepared.dialect.can_hide_root or uses_own_path(closure, unit.flags, root)))
        self._objects = Objects(prepared, workshop, unit.source, self.pinned)

    @property
    def weight(self) -> int:
        """A guess at its time, to start the longest first."""
        size = sum(len(file.text) for file in self.closure.files.values()) + 100_000
        passes = 2 + len(self._prepared.codes or "1") if self.unit.language == "cuda" else 1
        return size * passes + 400_000 * ("PYBIND11_MODULE" in self.closure.words)

    @property
    def likeness(self) -> tuple[str, ...]:
        """The source, and the macros on its command line that it names. Twins agree in those."""
        macros = values(self.unit.flags, "-D")
        return (self.unit.source, *(macro for macro in macros if macro.partition("=")[0] in self.closure.words))

    def foresee(self) -> Wish | None:
        """Plans ahead, for the precompiled header that it will ask for."""
        self._planned = self._fastest()
        piece = self._planned.host_piece if isinstance(self._planned, Split) else self._planned
        was_built = any(self._workshop.store.entries(self._objects.key(piece)))
        return None if was_built else self._objects.wish(piece)

    def _fastest(self) -> Split | Piece:
        if self.unit.language == "cuda" and not (self.plain_because or self.whole_because):
            try:
                return Split(self._objects, *self._stage(self.unit))
            except InDoubt as doubt:
                self.whole_because = str(doubt)
        return self._plan(self.unit, self.plain_because)

    def run(self) -> Object:
        planned, self._planned, failed_key = self._planned or self._fastest(), None, None
        if isinstance(planned, Split):
            try:
                return planned.run()
            except InDoubt as doubt:
                self.whole_because, failed_key = str(doubt), planned.failed_key
            planned = self._plan(self.unit, self.plain_because)
        made = self._whole(planned)
        made = replace(made, reason=made.reason or self.whole_because or "")
        if failed_key:  # so that the half isn't tried again
            self._objects.store(failed_key, made)
        return made

    def _stage(self, unit: Unit) -> tuple[Staged, Closure]:
        include_dir = self._prepared.order.target.torch.include_dir
        if self._prepared.order.fast and unit.language != "cuda":
            unit = replace(unit, flags=with_less_debugging(unit.flags, self._prepared.request))
        return stage(unit, self.closure, self._prepared.reader, include_dir, self._workshop.new_folder())

    def _plan(self, unit: Unit, plain_because: str | None) -> Piece:
        staged, whole = self._stage(unit)
        closure = whole
        if self._trims and plain_because is None and not whole.has_computed_include:
            with contextlib.suppress(InDoubt):
                macros = Macros(whole, values(staged.flags, "-D"))
                closure, _ = libraries.without_unused(whole, macros, staged.flags, libraries.unused_by_file)
        trimmed = closure.outside != whole.outside
        piece = self._objects.plan(staged, closure, copy=trimmed or bool(unit.edits), plain_because=plain_because)
        return replace(piece, is_trimmed=trimmed)

    def _whole(self, piece: Piece) -> Object:
        key = self._objects.key(piece)
        with self._workshop.object_locks[key]:
            found, why = self._objects.stored(key, piece)
            if found:
                return found
            made = compiled_once(self._objects, piece, self._compile) if self.may_have_twin else self._compile(piece)
            made = replace(made, why=why)
            self._objects.store(key, made)
            return made

    def _compile(self, piece: Piece) -> Object:
        """Each remedy is tried once, and each set of fuller headers once, so this ends."""
        unit, plain_because, seconds = self.unit, self.plain_because, 0.0
        remedies: list[Remedy] = []
        while True:
            try:
                outcome, made = self._objects.compile(
                    piece, ALL_MEMORY if any(item.alone for item in remedies) else None
                )
            except InDoubt as doubt:
                piece = self._plan(unit, plain_because := str(doubt))
                continue
            seconds += outcome.seconds
            if made:
                named = (replace(item, note=f"{os.path.basename(unit.source)}: {item.note}") for item in remedies)
                return replace(made, remedies=tuple(named), seconds=seconds)
            failure = StepFailed(unit.source, outcome)
            offered = (finding.remedy for finding in failure.findings if finding.remedy not in remedies)
            if piece.is_trimmed:
                self._trims = False
            elif remedy := next(
                (item for item in offered if item and (self._prepared.order.repair or item.alone)), None
            ):
                remedies.append(remedy)
                unit = with_remedy(unit, remedy)
            elif self._slim_may_be_at_fault(piece, failure):
                plain_because = f"with slim headers: {failure.first_line}"
            else:
                raise failure
            piece = self._plan(unit, plain_because)

    def _slim_may_be_at_fault(self, piece: Piece, failure: StepFailed) -> bool:
        if piece.shadow is None:
            return False
        names = blame.suspects(failure.log, piece.closure)
        if not names:
            return names is None
        texts = []
        for staged in (piece.staged, piece.full):
            step = self._prepared.dialect.preprocess(staged)
            if self._objects.run(step, GIB).status != 0:
                return True
            texts.append(Path(step.output).read_text("utf-8", "replace"))
        return blame.lost_any(names, piece.shadow.scope, *texts)
