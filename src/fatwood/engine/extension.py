"""Takes one extension from its objects to a stored, delivered library."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from fatwood import console
from fatwood.cache.fingerprint import whole_digest
from fatwood.cache.inputs import ChangedMeanwhile, Record, merged
from fatwood.cache.sealed import digest_of
from fatwood.engine.compile import Compilation
from fatwood.engine.delivery import deliver
from fatwood.engine.editors import write_compile_commands
from fatwood.engine.failure import StepFailed
from fatwood.engine.lookup import gpu_circumstances
from fatwood.engine.objects import Object
from fatwood.engine.order import DATE, Result, identity
from fatwood.engine.prepare import Prepared
from fatwood.engine.search import library_folders
from fatwood.engine.traits import places_looked_in, registered_operators
from fatwood.engine.undefined import FOUND_AT_IMPORT, own_symbols, warn
from fatwood.engine.workshop import Workshop
from fatwood.engine.wrappers import commands_for, wrappers_digest
from fatwood.execute.runner import Outcome
from fatwood.flags.options import values
from fatwood.patch import ledger
from fatwood.plan.model import Step
from fatwood.repair.rules import of_remedy, summary

_LINK_MEMORY = 1 << 30
_TORCH_SYMBOL = re.compile(
    r"_Z(?:T[VIS])?(?:Z?N[KRO]*)?(?:2at|3c10|5torch|6caffe2|8pybind11|St)|pybind11_|\?.*@(?:at|c10|torch|pybind11)@@"
)


class Extension:
    def __init__(self, prepared: Prepared, workshop: Workshop) -> None:
        self.prepared = prepared
        self.name = prepared.request.name
        pairs = zip(prepared.units, prepared.closures, strict=True)
        self.compilations = [Compilation(prepared, unit, closure, workshop) for unit, closure in pairs]
        self._order = prepared.order
        self._workshop = workshop
        self._repairs = summary(prepared.repairs)
        self._shown: list[str] = []  # the lines of the sources' repairs
        self._started = time.monotonic()
        self._wrappers = wrappers_digest(self._order, prepared.toolchain)  # asked before any step runs

    def heading(self) -> list[tuple[str, str]]:
        """The labelled lines that announce the build; the first has no label."""
        toolchain, codes = self.prepared.toolchain, self.prepared.codes or ()
        shown = [code for code in codes if code.kind != "compute"] or codes
        parts = [*filter(None, [toolchain.cuda]), toolchain.host, " ".join(dict.fromkeys(map(str, shown)))]
        lines = [("", f"building {self.name} ({', '.join(filter(None, map(str, parts)))})")]
        lines += [("because", self._order.why)] * self._order.verbose
        lines += [("note", text) for text in (*toolchain.passed_over, *toolchain.warnings) if text not in self._repairs]
        return lines + [("repaired" if self._order.repair else "left", text) for text in self._repairs]

    def show_repairs(self) -> list[str]:
        """Print a line for each repair of the sources that has none yet, and return all their lines."""
        for line in summary(repair for compilation in self.compilations for repair in compilation.repairs):
            if line not in self._shown:
                self._shown.append(line)
                console.detail("repaired" if self._order.repair else "left", line)
        return self._shown

    def finish(self, objects: list[Object], compile_again: Callable[[Sequence[Compilation]], list[Object]]) -> Result:
        """Each repair is made once, and the full headers are tried once, so this ends."""
        links: list[Outcome] = []
        if self._share_repairs():
            objects = compile_again(self.compilations)
        self.show_repairs()
        while self.prepared.request.kind != "object":
            try:
                links = self._link([item.path for item in objects])
            except StepFailed as failure:
                printed = failure.outcome.printed
                if not (
                    self._share_repairs(printed) or self._remedy(failure) or self._leave_fast_way(objects, printed)
                ):
                    raise
            else:
                if not (self._share_repairs(links[-1].printed) or self._leave_fast_way(objects, links[-1].printed)):
                    break
            objects = compile_again(self.compilations)
        undefined = own_symbols(self.prepared.dialect.undefined(links[-1].printed)) if links else []
        warn(self.name, undefined)
        notes = [*self._repairs, *self.show_repairs()]
        result = self._store(objects, links, notes, undefined)
        units = tuple(compilation.unit for compilation in self.compilations)
        if units != self.prepared.units:
            write_compile_commands(replace(self.prepared, units=units))
        if self._order.repair:
            ledger.keep(self.prepared, units, self._workshop.store)
        console.say(f"built {self.name} in {time.monotonic() - self._started:.0f} s")
        return result

    def _share_repairs(self, link_log: str = "") -> bool:
        """Give every source the repairs that all must agree on, and return whether any source changed."""
        titles = {title for compilation in self.compilations for title in compilation.asked_of_all(link_log)}
        changed = [compilation.follow(titles) for compilation in self.compilations]
        return any(changed)

    def _remedy(self, failure: StepFailed) -> bool:
        """Apply what the fault catalogue offers for a failed link, and return whether any source changed."""
        remedies = filter(None, (finding.remedy for finding in failure.findings))
        changed = [item.apply(of_remedy(item.unit, remedy)) for remedy in remedies for item in self.compilations]
        return any(changed)

    def _link(self, objects: list[str]) -> list[Outcome]:
        steps = self.prepared.dialect.link(self.prepared.request, objects, self._workshop.new_folder())
        return [self._run(step) for step in steps]

    def _run(self, step: Step) -> Outcome:
        outcome = self._workshop.runner.run(step, self.prepared.request.directories[0], _LINK_MEMORY)
        if outcome.status != 0:
            raise StepFailed(os.path.basename(step.output), outcome)
        return outcome

    def _leave_fast_way(self, objects: list[Object], printed: str) -> bool:
        """Takes each file one way down whose shortcut may have left a symbol undefined, as only the import would show.

        Slim headers may declare an inline function and lack its definition. A host half may call device code.
        """
        undefined = [name for name in self.prepared.dialect.undefined(printed) if not FOUND_AT_IMPORT.match(name)]
        changed = False
        for compilation, item in zip(self.compilations, objects, strict=True):
            suspects = [
                name for name in undefined if item.way == "split" or (item.way == "slim" and _TORCH_SYMBOL.match(name))
            ]
            content = Path(item.path).read_bytes() if suspects else b""
            if found := next((name for name in suspects if name.encode() + b"\0" in content), None):
                if item.way == "split":
                    compilation.compiler.whole_because = f"split, it left {found} undefined"
                else:
                    compilation.compiler.plain_because = f"slim headers left {found} undefined"
                changed = True
        return changed

    def _store(self, objects: list[Object], links: list[Outcome], notes: list[str], undefined: list[str]) -> Result:
        order, prepared = self._order, self.prepared
        built = links[-1].step.output if links else objects[0].path
        entry = {
            "name": self.name,
            "digest": whole_digest(built),
            "toolchain": identity(prepared.toolchain),
            "wrappers": self._wrappers,
            "needs": {
                name: value for name, value in asdict(prepared.needs).items() if name not in ("target", "cuda_home")
            },
            "variables": order.variables,
            "foreign": prepared.foreign,
            "codes": None if prepared.codes is None else [str(code) for code in prepared.codes],
            "circumstances": gpu_circumstances(order),
            "pinned_to": order.root.path if any(item.pinned for item in self.compilations) else None,
            "registers": registered_operators(prepared.closures),
            "repairs": notes if order.repair else [],
            "undefined": undefined,
        }
        try:
            inputs = self._inputs(objects, links)
        except ChangedMeanwhile:
            console.detail("note", "an input changed during the build, so the result is not cached")
        else:
            for kind in inputs["unlisted"]:
                console.detail(
                    "note", f"it uses {kind}, so it is built again {'each day' if kind == DATE else 'each time'}"
                )
            variant = digest_of([entry, [state[0] for state in inputs["files"].values()]])[:16]
            self._workshop.store.put(order.key, variant, {**entry, "inputs": inputs}, built)
        result = deliver(prepared.request, entry, self._workshop.store, built)
        assert result is not None
        return result

    def _inputs(self, objects: list[Object], links: list[Outcome]) -> Record:
        order, request, inputs = self._order, self.prepared.request, self._workshop.inputs
        records = [item.inputs for item in objects if item.inputs]
        if len(records) < len(objects):
            raise ChangedMeanwhile
        # The repairs went by all of the project's headers, also those that no compiler read.
        scanned = [path for closure in self.prepared.closures for path in closure.spellings]
        records.append(inputs.record(scanned, (), (), order.root))
        # A compile of edited copies looks none of them up, so its record can't show that a new file is found first.
        for unit, closure in zip(self.prepared.units, self.prepared.closures, strict=True):
            records.append(inputs.record((), (), places_looked_in(closure, unit.flags), order.root))
        wrapped = commands_for(order, self.prepared.toolchain, None)
        linked: set[str] = set()
        for outcome in links:
            read = self.prepared.dialect.link_read(outcome.step, outcome.printed)
            words = order.expand((*outcome.step.argv[1:], *wrapped)).words
            search = [*read.search, *library_folders(order, words, self.prepared.toolchain.host)]
            paths = (os.path.join(request.directories[0], path) for path in read.files)
            files = [path for path in paths if not path.startswith(self._workshop.scratch) and os.path.isfile(path)]
            names = [f"lib{name}{suffix}" for name in values(words, "-l") for suffix in (".so", ".a")]
            looked_for = [(place, name) for place in search for name in names]
            records.append(inputs.record(files, search, looked_for, order.root, linked=True))
            linked.update(map(order.root.absolute, records[-1]["files"]))
        named = order.named_files((*request.dlink_flags, *request.link_flags, *wrapped))
        records.append(inputs.record([path for path in named if path not in linked], (), (), order.root))
        return merged(records)
