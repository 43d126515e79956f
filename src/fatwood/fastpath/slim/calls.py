"""Calls whose target depends on a type: those of methods, and those that argument-dependent lookup resolves.

The front end knows no types. So a call by some name may mean each function of that name that its code could know of.
Ordinary code knows what was declared before its header ends. A template may be given anything.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from fatwood.cxx.lookup import Namespace
from fatwood.cxx.unit import EVERYTHING
from fatwood.fastpath.slim.needs import ABSENT, DECLARED, USED, Level

_TORCH = frozenset({"at", "c10", "torch", "caffe2"})
# What the standard library and pybind11 call on the classes that they are given.
FUNCTION_PROTOCOL = frozenset({"begin", "end", "get", "swap", "operator"})
METHOD_PROTOCOL = FUNCTION_PROTOCOL | {
    *("cbegin", "cend", "rbegin", "rend", "size", "data", "empty", "what", "base", "reserve", "clear", "push_back"),
    *("emplace_back", "insert", "emplace", "lock", "unlock", "value", "has_value", "allocate", "deallocate"),
}


def is_torch(namespace: Namespace) -> bool:
    return bool(namespace) and namespace[0] in _TORCH


class Caller(NamedTuple):
    level: Level
    horizon: int  # The position of the last declaration that it knows.
    knows_torch: bool
    is_template: bool


PROJECT = Caller(USED, EVERYTHING, knows_torch=True, is_template=True)
SYSTEM = Caller(USED, 0, knows_torch=False, is_template=True)


class Calls:
    def __init__(self, protocol: frozenset[str]) -> None:
        self.new: set[str] = set()  # The names that have been called in a new way since this was last emptied.
        self.by_project: set[str] = set()
        self._protocol = protocol
        # For each name, how far its callers see: those that know torch and the others, each DECLARED and USED.
        self._horizons: dict[str, list[int]] = {}
        self._known: dict[tuple[int, int], set[str]] = defaultdict(set)

    def add(self, names: AbstractSet[str], caller: Caller) -> None:
        slot = 2 * (not caller.knows_torch) + (caller.level is USED)
        horizon = EVERYTHING if caller.is_template else caller.horizon
        known = self._known[slot, horizon]
        for name in names - known:
            known.add(name)
            horizons = self._horizons.get(name) or self._horizons.setdefault(name, [-1, -1, -1, -1])
            if horizon > horizons[slot]:
                horizons[slot] = horizon
                self.new.add(name)
        if caller.horizon == EVERYTHING and not names <= self.by_project:
            self.new |= names - self.by_project
            self.by_project |= names

    @property
    def names(self) -> AbstractSet[str]:
        return self._horizons.keys()

    def level(self, name: str, position: int, namespace: Namespace) -> Level:
        """Return how far a function of that name is needed, given where it or its class is declared."""
        horizons = self._horizons.get(name)
        if horizons is None:
            return ABSENT
        declared, used, declared_elsewhere, used_elsewhere = horizons
        if is_torch(namespace):  # Only a template of another library can come upon it.
            declared_elsewhere = EVERYTHING if EVERYTHING in (declared_elsewhere, used_elsewhere) else -1
            used_elsewhere = used_elsewhere if used_elsewhere == EVERYTHING and name in self._protocol else -1
        if position <= used or position <= used_elsewhere:
            return USED
        return DECLARED if position <= declared or position <= declared_elsewhere else ABSENT
