"""FATWOOD_CHECK: a library is stored and delivered only after it has been compared with its plain build."""

from __future__ import annotations

import copy
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from fatwood import console
from fatwood.binary.fatbin import device_code
from fatwood.cache.sealed import digest_of
from fatwood.cache.store import Entry, Store
from fatwood.engine import fulfil
from fatwood.engine.delivery import deliver
from fatwood.engine.order import BuildFailure, Order, Result, blamed_on
from fatwood.fastpath.verify.compare import differences
from fatwood.fastpath.verify.programs import find_programs
from fatwood.request import Request

_SHOWN = 6
_ADVICE = "This is a fault of fatwood's: please report it, and build with {} until it is fixed."
# The notes of the repairs whose purpose is to change code that compiles: it would crash, throw or fail to load.
_RUN_TIME_REPAIR = re.compile(r"mask of bytes|no `return`|_GLIBCXX_USE_CXX11_ABI|`?\blong`? .*int64_t")


class _Quarantine(Store):
    """A store that holds back the entries of the libraries under check, and knows what else their build stored."""

    def __init__(self, orders: Sequence[Order]) -> None:
        super().__init__()
        self._keys = {order.key for order in orders}
        self._held: dict[str, tuple[str, Entry]] = {}
        self._stored: list[tuple[str, str]] = []

    def put(self, key: str, variant: str, entry: Entry, file: str | None = None) -> None:
        if key in self._keys:
            self._held[key] = variant, entry
        else:
            self._stored.append((key, variant))
            super().put(key, variant, entry, file)

    def repairs(self, key: str, digest: str) -> list[str]:
        """The notes of the repairs in a library, whether it was just built or came from the cache."""
        entries = [self._held[key]] if key in self._held else self.entries(key)
        return next((entry["repairs"] for _, entry in entries if entry["digest"] == digest), [])

    def release(self, key: str, file: str) -> None:
        if key in self._held:
            super().put(key, *self._held.pop(key), file)

    def reject(self, key: str, digest: str) -> None:
        """Removes the library, if an unchecked run stored it, and the objects that were just compiled."""
        libraries = [(key, variant) for variant, entry in self.entries(key) if entry["digest"] == digest]
        for stored in (*libraries, *self._stored):
            self.forget(*stored)


class PlainOrder(Order):
    """The same request without the fast path, with or without repairs."""

    def __init__(self, order: Order, folder: str, repair: bool) -> None:
        super().__init__(_redirected(order.request, folder), order.target, fast=False, started=order.started)
        self.cleared_at = order.cleared_at
        if repair != self.repair:
            self.repair = repair
            self.key = digest_of([self.key, repair])


def build_checked(orders: Sequence[Order]) -> list[Result]:
    store = _Quarantine(orders)
    with tempfile.TemporaryDirectory(prefix="fatwood-check-") as folder:
        trials = [copy.copy(order) for order in orders]
        for trial in trials:
            trial.request = _redirected(trial.request, folder)
        built = fulfil(trials, store)
        for order, result in zip(orders, built, strict=True):
            with blamed_on(order.request.name):
                if order.request.kind == "library":
                    _check(order, result, store, folder)
        return [_deliver(order, result, store) for order, result in zip(orders, built, strict=True)]


def _redirected(request: Request, folder: str) -> Request:
    """Returns the request with its output in a new folder within `folder`."""
    return replace(request, output=os.path.join(tempfile.mkdtemp(dir=folder), os.path.basename(request.output)))


def _check(order: Order, built: Result, store: _Quarantine, folder: str) -> None:
    name, repairs = order.request.name, store.repairs(order.key, built.digest)
    if not order.fast and not repairs:
        return
    plain = _build_unrepaired(order, built, repairs, folder) if repairs else None
    suspects = "FATWOOD_FAST=0 and FATWOOD_REPAIR=0" if plain else "FATWOOD_FAST=0"
    if plain is None:
        console.say(f"building {name} again with the full headers, to compare")
        (plain,) = fulfil([PlainOrder(order, folder, order.repair)], Store())
    programs = find_programs(order.target, order.request.with_cuda)
    if found := differences(built.load, plain.load, programs):
        store.reject(order.key, built.digest)
        lines = ["its fast and plain builds differ:", *found[:_SHOWN]]
        if len(found) > _SHOWN:
            lines.append(f"and {len(found) - _SHOWN} more")
        raise BuildFailure(name, "\n".join([*lines, _ADVICE.format(suspects)]))
    console.say(f"checked {name}: the fast and the plain build don't differ")


def _build_unrepaired(order: Order, built: Result, repairs: list[str], folder: str) -> Result | None:
    """Returns None, and says why, if the code as written can't be the reference."""
    name = order.request.name
    if any(map(_RUN_TIME_REPAIR.search, repairs)):
        console.say(f"the check of {name} keeps its repairs, since one of them changes what it does when it runs")
        return None
    console.say(f"building {name} again with the full headers and no repairs, to compare")
    try:
        (plain,) = fulfil([PlainOrder(order, folder, repair=False)], Store())
    except BuildFailure:
        console.say(f"the check of {name} keeps its repairs, since it doesn't build without them")
        return None
    if not set(device_code(plain.load)) <= set(device_code(built.load)):
        console.say(f"the check of {name} keeps its repairs, since they chose other architectures")
        return None
    return plain


def _deliver(order: Order, built: Result, store: _Quarantine) -> Result:
    with blamed_on(order.request.name):
        store.release(order.key, built.load)
        result = deliver(order.request, {"digest": built.digest, "registers": built.registers}, store, built.load)
    assert result is not None
    return result
