"""Compiles the text that the host compiler gets."""

from __future__ import annotations

from fatwood.engine.objects import GIB, Objects
from fatwood.engine.texts import Compiled, compile_text, staged_text
from fatwood.fastpath.slim.text import Slim
from fatwood.plan.gnu import FEW_COLLECTIONS
from fatwood.plan.model import Staged
from fatwood.request import Flags


def compile_host_text(objects: Objects, staged: Staged, flags: Flags, slim: Slim) -> Compiled:
    if objects.prepared.toolchain.host.family == "gcc":
        flags = (*FEW_COLLECTIONS, *flags)
    return compile_text(objects, objects.step(staged_text(staged, flags, slim.text())), GIB)
