"""Finds a finished library in the cache, with no need of a compiler."""

from __future__ import annotations

import os
import re
from typing import Any

from fatwood import console, toolchain
from fatwood.cache.inputs import Inputs
from fatwood.cache.store import Entry, Store
from fatwood.engine.delivery import deliver
from fatwood.engine.order import Order, Result, blamed_on, identity
from fatwood.engine.undefined import warn
from fatwood.engine.wrappers import wrappers_digest
from fatwood.flags import archs
from fatwood.toolchain.model import Needs

_REREADS_WORTH_SAVING = 20
# Installing a compiler often updates these, so an image without one has other releases of them. None is linked in.
_SYSTEM_RUNTIME = r"(?:lib(?:c|m|mvec|dl|rt|pthread|gcc_s|gomp|stdc\+\+)|ld-linux[\w-]*)\.so[.\d]*"


def look_up(order: Order, store: Store) -> Result | None:
    inputs = Inputs()
    reasons = []
    with blamed_on(order.request.name):
        for variant, entry in store.entries(order.key):
            reason = _difference(order, entry, inputs)
            if reason is None and (result := deliver(order.request, entry, store)):
                if inputs.rereads > _REREADS_WORTH_SAVING:
                    store.put(order.key, variant, entry)
                store.mark_used(order.key, variant)
                if order.verbose or not order.request.jit:
                    console.say(f"{order.request.name} comes from the cache")
                    for note in entry["repairs"]:
                        console.detail("repaired", note)
                    warn(order.request.name, entry.get("undefined", ()))
                return result
            reasons.append(reason or "the stored library is gone or damaged")
    order.why = reasons[0] if reasons else order.why
    return None


def gpu_circumstances(order: Order) -> dict[str, Any]:
    """What the choice of architectures went by, apart from the flags and the toolkit."""
    return {"list": os.environ.get(archs.LIST_VARIABLE, "").strip(), "gpus": [list(gpu) for gpu in order.target.gpus]}


def _difference(order: Order, entry: Entry, inputs: Inputs) -> str | None:
    if entry["pinned_to"] not in (None, order.root.path):
        return "it has moved, and its code may use its own path"
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in entry["needs"].items()
    }
    installed = toolchain.find(Needs(order.target, cuda_home=order.request.cuda_home, **fields))
    if entry["codes"] is not None and not _serves_gpus(order, entry, can_build=installed is not None):
        return "the architectures changed"
    if (installed or order.fresh) and (reason := order.outdated(entry)):
        return reason
    if installed is None:
        # As in an image that was built with a toolchain and ships without: what is still there must match.
        if not order.variables.items() <= entry["variables"].items():
            return "a variable that the compilers read changed"
        foreign = tuple(entry["foreign"])
        return inputs.difference(entry["inputs"], order.root, lambda path: _left_with_toolchain(path, foreign))
    if identity(installed) != entry["toolchain"]:
        return "the toolchain changed"
    if wrappers_digest(order, installed) != entry["wrappers"]:
        return "the compiler's wrapper now runs another command"
    if order.variables != entry["variables"]:
        return "a variable that the compilers read changed"
    return inputs.difference(entry["inputs"], order.root)


def _left_with_toolchain(path: str, foreign: tuple[str, ...]) -> bool:
    is_runtime = ".so" in path and re.fullmatch(_SYSTEM_RUNTIME, os.path.basename(path))
    return path.startswith(foreign) and bool(is_runtime or not os.access(path, os.R_OK))


def _serves_gpus(order: Order, entry: Entry, can_build: bool) -> bool:
    """A build that was made with no GPU in sight was made for those to come. So is any, where no other can be made."""
    now, then = gpu_circumstances(order), entry["circumstances"]
    if now == then:
        return True
    if now["list"] not in ("", then["list"]) or (can_build and (then["gpus"] or not now["gpus"])):
        return False
    return not archs.uncovered(archs.named(" ".join(entry["codes"])), order.target.gpus)
