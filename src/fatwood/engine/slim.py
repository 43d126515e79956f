"""Compiles a whole source from the slim text of each of its passes."""

from __future__ import annotations

from typing import Any

from fatwood.cxx import cuda
from fatwood.cxx.lookup import Namespace, SymbolTable
from fatwood.engine.host_text import HostStrategy, compile_host
from fatwood.engine.objects import GIB, Objects
from fatwood.engine.preprocess import Preprocessed
from fatwood.engine.texts import Compiled, compile_text, staged_passes
from fatwood.fastpath.pch.demand import Demand, meet
from fatwood.fastpath.slim.reach import Reach
from fatwood.fastpath.slim.text import Slim, check_supported, declaration_of_stub, host_roots, stub_unused
from fatwood.fastpath.unsupported import Unsupported
from fatwood.plan.model import Staged


def compile_slim(objects: Objects, staged: Staged, preprocessed: Preprocessed, is_generous: bool) -> Compiled:
    is_msvc = objects.prepared.toolchain.host.family == "msvc"
    if staged.language != "cuda":

        def cut(table: SymbolTable, demand: Demand) -> tuple[Slim, dict[str, Any]]:
            reach = Reach(table, is_generous=is_generous)
            meet(reach, demand)
            reach.add(host_roots(table))
            return Slim(reach, stub_unused(reach, not is_msvc), declaration_of_stub(is_msvc, False, False)), {}

        strategy = HostStrategy(None if is_generous else "c++", cut)
        return compile_host(objects, staged, staged.flags, preprocessed, None, strategy).compiled
    passes = preprocessed.passes
    if passes.has_lto:
        raise Unsupported("its device code is left for the link to compile")
    reaches = {}
    for which in preprocessed.started((passes.host, *passes.devices)):
        table = preprocessed.table(which)
        check_supported(table, is_msvc)
        # A body that is left out shows when its file is assembled, but a definition only at a device link.
        reaches[which] = Reach(table, is_generous=is_generous or not passes.is_whole_program).add(host_roots(table))
    _share_device_names(list(reaches.values()))
    texts = {}
    for which, reach in reaches.items():
        preprocessed.check_operators(reach)
        preface = declaration_of_stub(is_msvc, True, which is not passes.host)
        texts[which] = Slim(reach, stub_unused(reach, not is_msvc), preface).text()
    return compile_text(objects, objects.step(staged_passes(staged, passes, texts)), 2 * GIB)


def _share_device_names(reaches: list[Reach]) -> None:
    """nvcc registers each kernel and device variable of a device pass through its declaration in the host pass."""
    shared: set[tuple[str, Namespace]] = set()
    while True:
        kept = (
            item for reach in reaches for item in reach.kept if cuda.is_kernel(item) or cuda.is_device_variable(item)
        )
        new = {(item.head.name, item.namespace) for item in kept} - shared
        if not new:
            return
        shared |= new
        for reach in reaches:
            named = (item for name, home in sorted(new) for item in reach.table.homes(name).get(home, ()))
            reach.add([item for item in named if item not in reach.kept])
