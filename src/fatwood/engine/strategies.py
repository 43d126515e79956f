"""Compiles a unit by the fastest strategy that is sure to mean the same: split, slim or plain."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from fatwood.cache.fingerprint import own_digest
from fatwood.cache.inputs import ChangedMeanwhile, merged
from fatwood.cxx.tokens import Unreadable, words_in
from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import GIB, Object, Objects
from fatwood.engine.prepare import Prepared
from fatwood.engine.preprocess import MoreOperators, Preprocessed
from fatwood.engine.slim import compile_slim
from fatwood.engine.split import Split
from fatwood.engine.texts import Compiled, MissingBody
from fatwood.engine.twins import compiled_once
from fatwood.engine.workshop import Workshop
from fatwood.fastpath.slim import blame
from fatwood.fastpath.slim.text import MISSING_BODY
from fatwood.fastpath.unsupported import Unsupported
from fatwood.fastpath.worth import NO_LARGE_HEADERS, why_plain
from fatwood.plan.debugging import with_less_debugging
from fatwood.plan.model import Read, Staged
from fatwood.plan.stage import copied, stage
from fatwood.repair.model import Unit
from fatwood.source.closure import Closure

_Result = TypeVar("_Result")
_TWIN = "compiled for another extension"


class _Source:
    """One unit with its generated files, and what has been preprocessed of it."""

    def __init__(self, unit: Unit, staged: Staged, closure: Closure) -> None:
        self.unit = unit
        self.staged = staged
        self.closure = closure
        self.preprocessed: Preprocessed | None = None


class _Made(NamedTuple):
    way: str
    compiled: Compiled
    read: Read
    reason: str


class SourceCompiler:
    """Compiles one source, with whatever repairs the unit that it is given has."""

    def __init__(self, prepared: Prepared, closure: Closure, workshop: Workshop, pinned: bool) -> None:
        self.closure = closure
        self.plain_because = None if prepared.order.fast else "FATWOOD_FAST is 0"
        self.whole_because: str | None = None  # why a .cu file isn't split
        self._prepared = prepared
        self._workshop = workshop
        self._pinned = pinned
        self._source: _Source | None = None
        self._operators: frozenset[str] = frozenset()  # Those that earlier tries turned out to need.
        workshop.users[closure.source.path] += 1

    def compile(self, unit: Unit, alone: bool = False) -> Object:
        """Raise StepFailed if the unit doesn't compile. With `alone`, no other step runs beside its compiler."""
        objects, source = Objects(self._prepared, self._workshop, unit.source, self._pinned, alone), self._stage(unit)
        step = objects.step(source.staged)
        is_plain = bool(self.plain_because)
        key = objects.key(step, is_plain, bool(self.whole_because), is_plain or own_digest())
        with self._workshop.object_locks[key]:
            entry, why = objects.stored(key, step.output)
            if entry:
                self._source = None
                return Object(step.output, entry["way"], entry["inputs"], entry["reason"])
            way, compiled, read, reason = self._fastest(objects, source)
            self._source, inputs = None, None
            with contextlib.suppress(ChangedMeanwhile):
                shared = source.preprocessed.preamble_records() if source.preprocessed and way != "plain" else []
                inputs = merged([objects.record(source.staged, read, source.closure, bool(unit.edits)), *shared])
                objects.store(key, compiled.path, inputs, way=way, reason=reason)
        printed = (source.preprocessed.printed if source.preprocessed and way != "plain" else "") + compiled.printed
        is_precompiled = bool(compiled.facts.get("precompiled"))
        return Object(compiled.path, way, inputs, reason, why, objects.seconds, is_precompiled, printed)

    def preprocess(self, unit: Unit) -> list[str]:
        """Return the preprocessor's text of the host's pass, and of the first and last architecture. Raise StepFailed."""
        preprocessed = self._preprocessed(
            Objects(self._prepared, self._workshop, unit.source, self._pinned), self._stage(unit)
        )
        try:
            if unit.language != "cuda":
                return ["".join(text for _, text in preprocessed.files())]
            passes = preprocessed.passes
            wanted = preprocessed.started(tuple(dict.fromkeys((passes.host, passes.devices[0], passes.devices[-1]))))
            return ["".join(text for _, text in preprocessed.files(which)) for which in wanted]
        except Unsupported:
            return []

    def _stage(self, unit: Unit) -> _Source:
        if self._source is None or self._source.unit != unit:
            prepared, flags = self._prepared, unit.flags
            if prepared.order.fast and unit.language != "cuda":
                flags = with_less_debugging(flags, prepared.request)
            include_dir, folder = prepared.order.target.torch.include_dir, self._workshop.new_folder()
            staged, closure = stage(replace(unit, flags=flags), self.closure, prepared.reader, include_dir, folder)
            self._source = _Source(unit, copied(staged, closure) if unit.edits else staged, closure)
        return self._source

    def _preprocessed(self, objects: Objects, source: _Source) -> Preprocessed:
        if source.preprocessed is None:
            words = source.closure.words | words_in(" ".join(source.staged.flags))
            likely = self._workshop.operators.likely(words | self._operators)
            source.preprocessed = Preprocessed(objects, source.staged, source.closure, likely)
        source.preprocessed.count_on(objects)
        return source.preprocessed

    def _fastest(self, objects: Objects, source: _Source) -> _Made:
        staged = source.staged
        plain_because = self.plain_because or why_plain(staged, source.closure, objects.hidden_options(staged))
        if objects.has_side_files(staged):
            plain_because = self.plain_because or "its options make files beside the object"
        whole_because = self.whole_because
        if staged.language == "cuda" and not (plain_because or whole_because):
            try:
                compiled, note = self._patiently(objects, source, lambda *given: Split(objects, staged, *given).run())
                return _Made("split", compiled, self._preprocessed(objects, source).read(), note)
            except Unsupported as reason:
                whole_because = str(reason)
        if not plain_because:
            try:
                compiled = self._slim(objects, source)
                note = "" if compiled.is_new else "its text was compiled before"
                return _Made("slim", compiled, self._preprocessed(objects, source).read(), whole_because or note)
            except Unsupported as reason:
                plain_because = str(reason)
        if plain_because == NO_LARGE_HEADERS and self._may_have_twin(staged):
            with contextlib.suppress(Unsupported):
                preprocessed = self._preprocessed(objects, source)
                compiled = compiled_once(objects, staged, preprocessed, lambda: self._plain(objects, staged)[0])
                return _Made("plain", compiled, preprocessed.read(), plain_because if compiled.is_new else _TWIN)
        return _Made("plain", *self._plain(objects, staged), plain_because)

    def _may_have_twin(self, staged: Staged) -> bool:
        is_gnu = self._prepared.toolchain.host.family != "msvc"
        return is_gnu and staged.language != "cuda" and self._workshop.users[self.closure.source.path] > 1

    def _plain(self, objects: Objects, staged: Staged) -> tuple[Compiled, Read]:
        outcome = objects.compile_plain(staged, (4 if staged.language == "cuda" else 2) * GIB)
        read = self._prepared.dialect.compile_read(outcome.step, outcome.printed)
        return Compiled(outcome.step.output, {}, outcome.printed, is_new=True), read

    def _slim(self, objects: Objects, source: _Source) -> Compiled:
        try:
            return self._patiently(objects, source, lambda *given: compile_slim(objects, source.staged, *given))
        except StepFailed as failure:
            preprocessed = self._preprocessed(objects, source)

            def is_project(path: str) -> bool:
                return os.path.realpath(path) in self.closure.files

            if (
                failure.is_killed
                or preprocessed.has_failed
                or not blame.may_be_at_fault(failure.printed, preprocessed.tables, is_project)
            ):
                raise
            raise Unsupported(f"its slim text: {failure.first_line}") from None

    def _patiently(
        self, objects: Objects, source: _Source, strategy: Callable[[Preprocessed, bool], _Result]
    ) -> _Result:
        """Run a strategy again with more operators as long as it asks for them, and once with all bodies."""
        is_generous = False
        while True:
            try:
                return strategy(self._preprocessed(objects, source), is_generous)
            except MoreOperators as more:
                self._operators |= more.args[0]
                source.preprocessed = None
            except Unreadable as error:
                raise Unsupported(f"fatwood can't read it: {error}") from None
            except (MissingBody, StepFailed) as error:
                if isinstance(error, StepFailed) and MISSING_BODY not in error.printed:
                    raise
                if is_generous:
                    raise Unsupported("it calls a function that its text has no body for") from None
                is_generous = True
