"""Compiles a whole source from the slim text of each of its passes."""

from __future__ import annotations

from fatwood.cxx import cuda
from fatwood.engine.objects import GIB, Objects
from fatwood.engine.precompiled import compile_host_text
from fatwood.engine.preprocess import Preprocessed
from fatwood.engine.texts import Compiled, compile_text, staged_passes
from fatwood.fastpath.slim.reach import Reach
from fatwood.fastpath.slim.text import Slim, check_supported, declaration_of_stub, host_roots, stub_unused
from fatwood.fastpath.unsupported import Unsupported
from fatwood.plan.model import Staged


def compile_slim(objects: Objects, staged: Staged, preprocessed: Preprocessed, is_generous: bool) -> Compiled:
    is_msvc = objects.prepared.toolchain.host.family == "msvc"
    if staged.language != "cuda":
        table = preprocessed.table()
        check_supported(table, is_msvc)
        reach = Reach(table, is_generous=is_generous).add(host_roots(table))
        preprocessed.check_operators(reach)
        slim = Slim(reach, stub_unused(reach, not is_msvc), declaration_of_stub(is_msvc, False, False))
        return compile_host_text(objects, staged, staged.flags, slim)
    passes = preprocessed.passes
    if passes.has_lto:
        raise Unsupported("its device code is left for the link to compile")
    texts = {}
    shared: set[str] = set()  # The kernels and device variables that the host pass has, which the others must have too.
    for which in preprocessed.started((passes.host, *passes.devices)):
        table = preprocessed.table(which)
        check_supported(table, is_msvc)
        named = [item for name in shared for items in table.homes(name).values() for item in items]
        # A body that is left out shows when its file is assembled, but a definition only at a device link.
        reach = Reach(table, is_generous=is_generous or not passes.is_whole_program).add([*host_roots(table), *named])
        preprocessed.check_operators(reach)
        if which is passes.host:
            shared = {item.head.name for item in reach.kept if cuda.is_kernel(item) or cuda.is_device_variable(item)}
        preface = declaration_of_stub(is_msvc, True, which is not passes.host)
        texts[which] = Slim(reach, stub_unused(reach, not is_msvc), preface).text()
    return compile_text(objects, objects.step(staged_passes(staged, passes, texts)), 2 * GIB)
