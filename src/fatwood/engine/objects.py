"""One run of a compiler, planned, looked up in the cache, run, and stored with all that it read."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from fatwood.cache.fingerprint import whole_digest
from fatwood.cache.inputs import ChangedMeanwhile, Record, merged
from fatwood.cache.sealed import digest_of
from fatwood.cache.store import Entry
from fatwood.engine.definitions import used_part
from fatwood.engine.failure import StepFailed
from fatwood.engine.order import identity, machine_facts
from fatwood.engine.piece import Piece, check_foreseen, named_files, record_of
from fatwood.engine.prepare import Prepared
from fatwood.engine.wishes import Wish, is_for_gcc, wish_of
from fatwood.engine.workshop import Workshop
from fatwood.execute.runner import ALL_MEMORY, Outcome
from fatwood.faults.finding import Remedy
from fatwood.flags.options import values
from fatwood.plan.gnu import FEW_COLLECTIONS
from fatwood.plan.model import InDoubt, Read, Staged, Step
from fatwood.plan.slim.shadow import shadow_for
from fatwood.plan.stage import SHADOW, copied, with_emptied, with_shadow
from fatwood.source.closure import Closure

GIB = 1 << 30


@dataclass(frozen=True)
class Object:
    path: str
    way: str  # "split", "slim" or "plain"
    inputs: Record | None  # None if one of them changed while it was being read
    reason: str = ""  # for not taking a faster way
    remedies: tuple[Remedy, ...] = ()
    why: str | None = None  # it was compiled; None if it came from the cache
    seconds: float = 0
    precompiled: bool = False
    printed: str = ""


class Objects:
    """For one of an extension's sources."""

    def __init__(self, prepared: Prepared, workshop: Workshop, source: str, pinned: bool) -> None:
        self.prepared = prepared
        self.workshop = workshop
        self.source = source
        self._order = prepared.order
        self._root = None if pinned else prepared.order.root.path

    def plan(
        self,
        staged: Staged,
        closure: Closure,
        copy: bool,
        plain_because: str | None = None,
        unused_by_device: Callable[[str], bool] | None = None,
    ) -> Piece:
        full = copied(staged, closure) if copy else staged
        if plain_because is None:
            try:
                shadow = shadow_for(
                    self.workshop.index, closure, " ; ".join(values(full.flags, "-D")), unused_by_device
                )
                return Piece(
                    full,
                    with_shadow(full, shadow.files, self._order.target.torch.include_dir),
                    closure,
                    copy,
                    shadow,
                    "",
                )
            except InDoubt as doubt:
                plain_because = str(doubt)
        return Piece(full, full, closure, copy, None, plain_because)

    def key(self, piece: Piece, ignore_lines: bool = False) -> str:
        """Of the command and all that was generated for it. What else it reads is checked against each entry."""
        order, step = self._order, self.step(piece.staged)
        root, named = order.root.path or "\0", named_files(piece, self.prepared, self.workshop.scratch)
        folders = re.compile(re.escape(self.workshop.scratch) + r"[\\/]+\d+_")

        def placeless(text: str) -> str:
            text = (
                folders.sub("\1", text)
                .replace(f'#line 1 "{root}', "#line 1")
                .replace(f"-ffile-prefix-map={root}=", "-ffile-prefix-map=")
            )
            return (
                re.sub(r"(?<!\\)\n\s*\n", "\n", text)
                if ignore_lines and 'R"' not in text and "\\\r" not in text
                else text
            )

        return digest_of(
            [
                order.root.relative_flags(map(placeless, step.argv)),
                sorted((placeless(path), placeless(text)) for path, text in step.files.items()),
                [order.root.relative(path) for path in (*step.links.values(), *named)],
                [identity(self.prepared.toolchain), order.variables, machine_facts(piece.staged.flags, order.target)],
                [order.repair, self._root is None and root],
            ]
        )

    def stored(self, key: str, piece: Piece) -> tuple[Object | None, str]:
        """The object, or why there is none."""
        store, output, reasons = self.workshop.store, self.step(piece.staged).output, []
        for variant, entry in store.entries(key):
            reason = self.workshop.inputs.difference(entry["inputs"], self._order.root)
            if reason is None and store.copy_out(entry["digest"], Path(output)):
                store.mark_used(key, variant)
                remedies = tuple(Remedy(row[0], tuple(row[1]), tuple(row[2])) for row in entry.get("remedied", ()))
                return Object(output, entry["way"], entry["inputs"], entry["reason"], remedies), ""
            reasons.append(reason or "the stored object is gone or damaged")
        return None, reasons[0] if reasons else self._order.why

    def store(self, key: str, made: Object) -> None:
        if made.inputs:
            entry: Entry = {"digest": whole_digest(made.path), "inputs": made.inputs}
            entry |= {"way": made.way, "reason": made.reason, "remedied": list(map(astuple, made.remedies))}
            variant = digest_of([state[0] for state in made.inputs["files"].values()])[:16]
            self.workshop.store.put(key, variant, entry, made.path)

    def compile(self, piece: Piece, memory: int | None = None) -> tuple[Outcome, Object | None]:
        """No object if the compiler failed. Raises InDoubt if it read what the shortcuts didn't foresee."""
        wish, staged = self.wish(piece), piece.staged
        header = wish and self.workshop.headers.get(wish, piece.full.files)
        if header and piece.shadow:
            staged = with_emptied(staged, piece.shadow.abridged.intersection(header.names))  # it has those whole
            staged = replace(staged, flags=header.used_by(staged.flags, self._order.target.torch.include_dir))
        if piece.shadow and is_for_gcc(piece, self.prepared) and memory != ALL_MEMORY:
            staged = replace(staged, flags=(*FEW_COLLECTIONS, *staged.flags))
        threads = 1 if memory == ALL_MEMORY else self._threads(staged)
        if threads > 1:
            staged = replace(staged, flags=(*staged.flags, "--threads", str(threads)))
        expected = (1 if piece.shadow else 2) * (2 if staged.language == "cuda" else 1) * GIB
        outcome = self.run(self.step(staged), memory or expected * threads)
        if outcome.status != 0:
            return outcome, None
        read = self.prepared.dialect.compile_read(outcome.step, outcome.printed)
        if piece.way == "slim":
            check_foreseen(piece, read, self.prepared, self.workshop.scratch)
        if header and header.definitions:
            self._add_definitions(header.definitions, outcome.step.output)
        inputs = None
        with contextlib.suppress(ChangedMeanwhile):
            inputs = self.record(piece, read)
            if wish and header:
                rivals = itertools.product(wish.further_folders, header.names)
                inputs = merged([inputs, header.inputs, self.workshop.inputs.record((), (), rivals, self._order.root)])
        shutil.rmtree(os.path.join(staged.folder, SHADOW), ignore_errors=True)
        return outcome, Object(
            outcome.step.output,
            piece.way,
            inputs,
            piece.reason,
            seconds=outcome.seconds,
            precompiled=bool(header),
            printed=outcome.printed,
        )

    def _add_definitions(self, definitions: str, output: str) -> None:
        """They go first, so that their variables are initialised before the file's own registers an operator."""
        what = "the precompiled header's functions"
        if step := used_part(definitions, output, self.prepared.toolchain.host, output + ".definitions"):
            self._link(step, what)
            self.join([step.output, output], output, what)

    def join(self, objects: list[str], output: str, what: str) -> None:
        compiler, draft = self.prepared.toolchain.host, output + ".joined"
        self._link(Step((compiler.cxx, *compiler.flags, "-r", "-nostdlib", *objects, "-o", draft), draft), what)
        os.replace(draft, output)

    def _link(self, step: Step, what: str) -> None:
        outcome = self.run(step, GIB)
        if outcome.status != 0:
            raise InDoubt(f"joining {what}: {StepFailed(self.source, outcome).first_line}")

    def run(self, step: Step, memory: int) -> Outcome:
        def run(step: Step) -> Outcome:
            return self.workshop.runner.run(step, self._order.request.directories[0], memory)

        return self.workshop.launcher.run(step, self.prepared, run) if step.launcher else run(step)

    def _threads(self, staged: Staged) -> int:
        """For nvcc's architectures, out of the cores that the build's other files leave idle."""
        toolkit, workshop = self.prepared.toolchain.cuda, self.workshop
        if staged.language != "cuda" or toolkit is None or toolkit.version < (11, 2) or toolkit.launcher:
            return 1
        if values(staged.flags, "-t"):
            return 1
        architectures = {code.oldest for code in self.prepared.codes or ()}
        room = workshop.runner.memory // (4 * GIB)
        return max(1, min(len(architectures), min(workshop.runner.jobs, room) // len(workshop.unfinished)))

    def step(self, staged: Staged) -> Step:
        return self.prepared.dialect.compile(staged, self._root)

    def record(self, piece: Piece, read: Read) -> Record:
        return record_of(piece, read, self.prepared, self.workshop.inputs, self.workshop.scratch)

    def wish(self, piece: Piece) -> Wish | None:
        return wish_of(piece, self.prepared, self.workshop.index)
