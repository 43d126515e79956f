"""Takes one source to its object, with the remedies that its errors call for."""

from __future__ import annotations

import os
from dataclasses import replace

from fatwood.engine.failure import StepFailed
from fatwood.engine.objects import Object
from fatwood.engine.prepare import Prepared
from fatwood.engine.strategies import SourceCompiler
from fatwood.engine.traits import uses_own_path
from fatwood.engine.workshop import Workshop
from fatwood.faults.finding import Remedy
from fatwood.repair import warp
from fatwood.repair.model import Unit
from fatwood.source.closure import Closure


def with_remedy(unit: Unit, remedy: Remedy) -> Unit:
    flags = unit.flags + remedy.nvcc_flags * (unit.language == "cuda")
    prelude = (*unit.prelude, *(f"#include <{name}>" for name in remedy.includes))
    return replace(unit, flags=flags, prelude=prelude, headers={**unit.headers, **warp.supplied(remedy.includes)})


class Compilation:
    def __init__(self, prepared: Prepared, unit: Unit, closure: Closure, workshop: Workshop) -> None:
        self.unit = unit
        self.closure = closure
        self._prepared = prepared
        root = prepared.order.root.path
        self.pinned = bool(root and (not prepared.dialect.can_hide_root or uses_own_path(closure, unit.flags, root)))
        self.compiler = SourceCompiler(prepared, closure, workshop, self.pinned)

    @property
    def weight(self) -> int:
        """A guess at its time, to start the longest first."""
        size = sum(len(file.text) for file in self.closure.files.values()) + 100_000
        passes = 2 + len(self._prepared.codes or "1") if self.unit.language == "cuda" else 1
        return size * passes + 400_000 * ("PYBIND11_MODULE" in self.closure.words)

    def run(self) -> Object:
        """Each remedy is tried once, so this ends."""
        unit = self.unit
        remedies: list[Remedy] = []
        while True:
            try:
                made = self.compiler.compile(unit, alone=any(item.alone for item in remedies))
            except StepFailed as failure:
                offered = (finding.remedy for finding in failure.findings if finding.remedy not in remedies)
                remedy = next((item for item in offered if item and (self._prepared.order.repair or item.alone)), None)
                if remedy is None:
                    raise
                remedies.append(remedy)
                unit = with_remedy(unit, remedy)
            else:
                named = (replace(item, note=f"{os.path.basename(unit.source)}: {item.note}") for item in remedies)
                return replace(made, remedies=tuple(named))
