"""Runs the compilers for one source, and looks up and stores what they make."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fatwood.cache.digests import input_digest
from fatwood.cache.fingerprint import whole_digest
from fatwood.cache.inputs import Record
from fatwood.cache.sealed import digest_of
from fatwood.cache.store import Entry
from fatwood.engine.failure import StepFailed
from fatwood.engine.order import identity, machine_facts
from fatwood.engine.prepare import Prepared
from fatwood.engine.search import header_folders
from fatwood.engine.side_files import compile_in_place, object_path
from fatwood.engine.unlisted import unlisted_inputs
from fatwood.engine.workshop import Workshop
from fatwood.engine.wrappers import commands_for, wrappers_digest
from fatwood.execute.runner import ALL_MEMORY, Outcome
from fatwood.fastpath.unsupported import Unsupported
from fatwood.flags.options import parse, values
from fatwood.flags.side_files import has_side_files
from fatwood.plan.model import Read, Staged, Step
from fatwood.request import Flags
from fatwood.source.closure import Closure

GIB = 1 << 30
_FORMAT = 2  # An entry of an earlier one may lack inputs.


@dataclass(frozen=True)
class Object:
    path: str
    way: str  # "split", "slim" or "plain"
    inputs: Record | None  # None if one of them changed while it was being read
    reason: str = ""  # for not taking a faster way
    why: str | None = None  # it was compiled; None if it came from the cache
    seconds: float = 0
    precompiled: bool = False
    printed: str = ""


class Objects:
    """For one of an extension's sources."""

    def __init__(self, prepared: Prepared, workshop: Workshop, source: str, pinned: bool, alone: bool = False) -> None:
        """With `alone`, no other step runs beside one of its compiles."""
        self.prepared = prepared
        self.workshop = workshop
        self.source = source
        self.root = None if pinned else prepared.order.root.path  # The folder to leave out of the object.
        self.seconds = 0.0  # Of all the steps so far.
        self._order = prepared.order
        self._alone = alone
        self._wrapped = commands_for(self._order, prepared.toolchain, source)
        self._side_files: list[str] = []
        self._folders = re.compile(re.escape(workshop.scratch).replace("\\\\", r"\\+") + r"[\\/]+\d+_")

    def step(self, staged: Staged) -> Step:
        return self.prepared.dialect.compile(staged, self.root)

    def hidden_options(self, staged: Staged) -> Flags:
        """Return the options that reach the compiler although the source's flags don't show them."""
        expansion = self._order.expand(staged.flags, with_variables=staged.language == "cuda" or os.name == "nt")
        given = {(item.name, item.value) for item in parse(expansion.words)}
        added = (word for item in parse(self._wrapped) if (item.name, item.value) not in given for word in item.words)
        return (*expansion.hidden, *added)

    def has_side_files(self, staged: Staged) -> bool:
        return self._order.has_side_files and has_side_files((*staged.flags, *self.hidden_options(staged)))

    def key(self, step: Step, *more: object) -> str:
        """Return the key of a command with all that was generated for it. Its other inputs are checked by each entry."""
        order, root = self._order, self._order.root.path or "\0"

        def placeless(text: str) -> str:
            text = self._folders.sub("\1", text).replace(f"-ffile-prefix-map={root}=", "-ffile-prefix-map=")
            return re.sub(rf'(#(?:line)? \d+ "){re.escape(root)}', r"\1", text) if root in text else text

        return digest_of(
            [
                order.root.relative_flags(map(placeless, step.argv)),
                sorted((placeless(path), placeless(text)) for path, text in step.files.items()),
                [order.root.relative(path) for path in (*step.links.values(), *self._named_files(step))],
                [
                    identity(self.prepared.toolchain),
                    order.variables,
                    machine_facts((*step.argv, *order.hidden), order.target),
                ],
                [order.root.relative(path) for path in order.hidden_paths],
                [
                    wrappers_digest(order, self.prepared.toolchain, self.source),
                    order.has_side_files and order.request.directories[-1],
                    _FORMAT,
                ],
                [self.root is None and root, *more],
            ]
        )

    def shared_key(self, step: Step, *more: object) -> str:
        """Return the key of a command that has nothing of the project in it, apart from its files."""
        order, argv = self._order, [self._folders.sub("\1", word) for word in step.argv]
        return digest_of(
            [argv, identity(self.prepared.toolchain), order.variables, machine_facts(step.argv, order.target), *more]
        )

    def _named_files(self, step: Step) -> list[str]:
        named = self._order.named_files(step.argv[1:])
        return [path for path in named if not path.startswith(self.workshop.scratch)]

    def stored(self, key: str, output: str) -> tuple[Entry | None, str]:
        """Copy out what is stored under the key and return its entry, or else return why there is none."""
        store, reasons = self.workshop.store, []
        for variant, entry in store.entries(key):
            reason = self._order.outdated(entry) or self.workshop.inputs.difference(entry["inputs"], self._order.root)
            if reason is None and store.copy_out(entry["digest"], Path(output)):
                store.mark_used(key, variant)
                return entry, ""
            reasons.append(reason or "the stored object is gone or damaged")
        return None, reasons[0] if reasons else self._order.why

    def store(self, key: str, path: str, inputs: Record, **facts: object) -> None:
        variant = digest_of([state[0] for state in inputs["files"].values()])[:16]
        self.workshop.store.put(key, variant, {"digest": whole_digest(path), "inputs": inputs, **facts}, path)

    def compile(self, step: Step, memory: int) -> Outcome:
        """Raise StepFailed if the compiler fails. `memory` is what it is expected to need for one architecture."""
        threads = self._threads(step)
        if threads > 1:
            at = step.argv.index("-ccbin")
            step = replace(step, argv=(*step.argv[:at], "--threads", str(threads), *step.argv[at:]))
        outcome = self.run(step, ALL_MEMORY if self._alone else memory * threads)
        if outcome.status != 0:
            raise StepFailed(self.source, outcome)
        return outcome

    def compile_plain(self, staged: Staged, memory: int) -> Outcome:
        """Compile the source as it is. Raise StepFailed."""
        if not self.has_side_files(staged):
            return self.compile(self.step(staged), memory)
        is_cuda, words = staged.language == "cuda", (*staged.flags, *self.hidden_options(staged))
        place = object_path(self._order.request, self.source, is_cuda)
        outcome, self._side_files = compile_in_place(
            self.step(staged), place, words, is_cuda, lambda step: self.compile(step, memory)
        )
        return outcome

    def run(self, step: Step, memory: int = GIB) -> Outcome:
        def run(step: Step) -> Outcome:
            return self.workshop.runner.run(step, self._order.request.directories[0], memory)

        is_launched = step.launcher and not (self._order.fresh or self._wrapped)  # Its key lacks what a wrapper adds.
        outcome = self.workshop.launcher.run(step, self.prepared, run) if is_launched else run(step)
        self.seconds += outcome.seconds
        return outcome

    def join(self, objects: list[str], output: str, *options: str, files: dict[str, str] | None = None) -> None:
        """Make one object of several, whose initializers then run in that order."""
        compiler, draft = self.prepared.toolchain.host, output + ".joined"
        argv = (compiler.cxx, *compiler.flags, "-r", "-nostdlib", *options, *objects, "-o", draft)
        outcome = self.run(Step(argv, draft, files or {}))
        if outcome.status != 0:
            raise Unsupported(f"joining its objects: {StepFailed(self.source, outcome).first_line}")
        os.replace(draft, output)

    def _threads(self, step: Step) -> int:
        """Return the threads for nvcc's architectures, out of the cores that the build's other files leave idle."""
        toolkit, workshop = self.prepared.toolchain.cuda, self.workshop
        if toolkit is None or toolkit.nvcc not in step.argv or toolkit.version < (11, 2) or toolkit.launcher:
            return 1
        if self._alone or values(step.argv, "-t"):
            return 1
        architectures = {code.oldest for code in self.prepared.codes or ()}
        room = workshop.runner.memory // (4 * GIB)
        return max(1, min(len(architectures), min(workshop.runner.jobs, room) // max(1, len(workshop.unfinished))))

    def tools_record(self, step: Step) -> Record:
        """Return the inputs of a step whose text is all in its key. Raise ChangedMeanwhile."""
        return self._record(step, (), (), ())

    def record(self, staged: Staged, read: Read, closure: Closure, is_copy: bool) -> Record:
        """Return all that a source's object depends on. Raise ChangedMeanwhile."""
        scratch = self.workshop.scratch
        files = [os.path.join(self._order.request.directories[0], path) for path in read.files]
        if is_copy and not closure.has_computed_include:
            # The copies' text is in the key. nvcc lists the originals too, only because `#line` names them.
            files = [path for path in files if path not in closure.spellings]
        words = (*staged.flags, *self.hidden_options(staged))
        search = [*read.search, *header_folders(self._order, words, self.prepared.toolchain.host)]
        search = [path for path in dict.fromkeys(search) if not path.startswith(scratch)]
        neighbours = [
            (place, include.name)
            for spelling, real in closure.spellings.items()
            for include in closure.files[real].includes
            for place in [os.path.dirname(spelling)] * (include.quoted and not spelling.startswith(scratch)) + search
            if not (is_copy and closure.target_of(closure.files[real], include))
        ]
        files, foreign = [path for path in files if not path.startswith(scratch)], tuple(self.prepared.foreign)
        own = [*(path for path in files if not path.startswith(foreign)), *(closure.spellings if is_copy else ())]
        unlisted = unlisted_inputs(own, words)
        neighbours += [(place, name) for name in unlisted.probed for place in {*search, *map(os.path.dirname, own)}]
        record = self._record(self.step(staged), files, search, neighbours)
        record["files"] |= {self._order.root.relative(path): [input_digest(path), ""] for path in self._side_files}
        return record | {"unlisted": {kind: [self._order.day] for kind in sorted(unlisted.kinds)}}

    def _record(
        self, step: Step, files: Iterable[str], search: Iterable[str], neighbours: Iterable[tuple[str, str]]
    ) -> Record:
        toolchain = self.prepared.toolchain
        for_nvcc = toolchain.cuda and toolchain.cuda.nvcc in step.argv
        tools = (toolchain.cuda, toolchain.cuda_host or toolchain.host) if for_nvcc else (toolchain.host,)
        programs = [path for tool in tools if tool for path in tool.programs]
        programs += [path for path in self._order.named_files(self._wrapped) if path != self.source]
        paths = [*files, *(path for path in self._named_files(step) if path not in step.argv), *programs]
        return self.workshop.inputs.record(paths, list(search), neighbours, self._order.root)
