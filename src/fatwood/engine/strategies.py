"""Compiles a unit by the fastest strategy that is sure to mean the same: split, slim or plain."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import GIB, Object, Objects
from fatwood.engine.piece import Piece
from fatwood.engine.prepare import Prepared
from fatwood.engine.split import Split
from fatwood.engine.workshop import Workshop
from fatwood.execute.runner import ALL_MEMORY
from fatwood.flags.options import values
from fatwood.plan.debugging import with_less_debugging
from fatwood.plan.model import InDoubt, Staged
from fatwood.plan.slim import blame
from fatwood.plan.split import libraries
from fatwood.plan.split.spaces import Macros
from fatwood.plan.stage import copied, stage
from fatwood.repair import archs
from fatwood.repair.model import Unit
from fatwood.source.closure import Closure


class SourceCompiler:
    """Compiles one source, with whatever repairs the unit that it is given has."""

    def __init__(self, prepared: Prepared, closure: Closure, workshop: Workshop, pinned: bool) -> None:
        self.closure = closure
        self.plain_because = None if prepared.order.fast else "FATWOOD_FAST is 0"
        self.whole_because: str | None = None  # why a .cu file isn't split
        self._prepared = prepared
        self._workshop = workshop
        self._pinned = pinned

    def compile(self, unit: Unit, alone: bool = False) -> Object:
        """Raises StepFailed if the unit doesn't compile. With `alone`, no other step runs beside it."""
        self._objects = Objects(self._prepared, self._workshop, unit.source, self._pinned)
        self._trims = unit.language == "cuda"  # it may lose the includes of CUDA's libraries that it doesn't use
        whole_because, failed_key = self.whole_because, None
        if unit.language == "cuda" and not (self.plain_because or whole_because):
            split = None
            try:
                split = Split(self._objects, *self._stage(unit))
                return split.run()
            except InDoubt as doubt:
                whole_because, failed_key = str(doubt), split.failed_key if split else None
        made = self._whole(unit, alone)
        made = replace(made, reason=made.reason or whole_because or "")
        if failed_key:  # so that the half isn't tried again
            self._objects.store(failed_key, made)
        return made

    def preprocess(self, unit: Unit) -> list[str]:
        """Returns the preprocessor's text of each pass, the host's first. Raises StepFailed."""
        objects = Objects(self._prepared, self._workshop, unit.source, self._pinned)
        if unit.language == "cuda" and self._prepared.codes:
            unit = replace(unit, flags=archs.with_codes(unit.flags, self._prepared.codes[:1]))
        staged, closure = self._stage(unit)
        outcome = objects.run(self._prepared.dialect.preprocess(copied(staged, closure) if unit.edits else staged), GIB)
        if outcome.status != 0:
            raise StepFailed(unit.source, outcome)
        return [Path(outcome.step.output).read_text("utf-8", "surrogateescape")]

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

    def _whole(self, unit: Unit, alone: bool) -> Object:
        piece = self._plan(unit, self.plain_because)
        key = self._objects.key(piece)
        with self._workshop.object_locks[key]:
            found, why = self._objects.stored(key, piece)
            if found:
                return found
            made = replace(self._compile(unit, piece, alone), why=why)
            self._objects.store(key, made)
            return made

    def _compile(self, unit: Unit, piece: Piece, alone: bool) -> Object:
        """Each set of fuller headers is tried once, so this ends."""
        plain_because, seconds = self.plain_because, 0.0
        while True:
            try:
                outcome, made = self._objects.compile(piece, ALL_MEMORY if alone else None)
            except InDoubt as doubt:
                piece = self._plan(unit, plain_because := str(doubt))
                continue
            seconds += outcome.seconds
            if made:
                return replace(made, seconds=seconds)
            failure = StepFailed(unit.source, outcome)
            if piece.is_trimmed:
                self._trims = False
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
