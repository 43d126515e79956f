"""Tracks the calls whose target depends on a type: calls of methods, and those that argument-dependent lookup resolves.

The front end knows no types. So a call by some name may mean each function of that name that the calling code could
know of. Ordinary code knows what was declared before its header ends. A template may be given any type at all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from fatwood.cxx.lookup import Namespace
from fatwood.cxx.unit import END_OF_UNIT
from fatwood.fastpath.slim.needs import ABSENT, DECLARED, USED, Level

_TORCH = frozenset({"at", "c10", "torch", "caffe2"})
# The standard library and pybind11 call these names on the classes that they are given.
FUNCTION_PROTOCOL = frozenset({"begin", "end", "get", "swap", "operator"})
METHOD_PROTOCOL = FUNCTION_PROTOCOL | {
    *("cbegin", "cend", "rbegin", "rend", "size", "data", "empty", "what", "base", "reserve", "clear", "push_back"),
    *("emplace_back", "insert", "emplace", "lock", "unlock", "value", "has_value", "allocate", "deallocate"),
}


def is_torch(namespace: Namespace) -> bool:
    return bool(namespace) and namespace[0] in _TORCH


class Caller(NamedTuple):
    """A caller describes the code in which a name is mentioned."""

    level: Level
    horizon: int  # The code knows no declaration beyond this position.
    # Whether the code is torch's or the project's, and so may name torch's classes.
    knows_torch: bool
    is_template: bool


PROJECT_CALLER = Caller(USED, END_OF_UNIT, knows_torch=True, is_template=True)
SYSTEM_CALLER = Caller(USED, 0, knows_torch=False, is_template=True)


class CallTable:
    """This table records which names kept code calls, and how far the callers of each name can see."""

    def __init__(self, protocol: frozenset[str]) -> None:
        """`protocol` holds the names that another library's templates are expected to call on torch's classes."""
        self.new: set[str] = set()  # These have been called in a new way since the set was last emptied.
        self.by_project: set[str] = set()
        self._protocol = protocol
        # Each name has four horizons, or -1 where it has no such caller: those of the DECLARED and the USED callers
        # that know torch, and then those of the DECLARED and the USED callers that don't.
        self._horizons: dict[str, list[int]] = {}
        self._known: dict[tuple[int, int], set[str]] = defaultdict(set)

    def add(self, names: AbstractSet[str], caller: Caller) -> None:
        """Record that the caller calls each of the names."""
        slot = (0 if caller.knows_torch else 2) + (1 if caller.level is USED else 0)
        horizon = END_OF_UNIT if caller.is_template else caller.horizon
        known = self._known[slot, horizon]
        for name in names - known:
            known.add(name)
            horizons = self._horizons.get(name) or self._horizons.setdefault(name, [-1, -1, -1, -1])
            if horizon > horizons[slot]:
                horizons[slot] = horizon
                self.new.add(name)
        if caller.horizon == END_OF_UNIT and not names <= self.by_project:
            self.new |= names - self.by_project
            self.by_project |= names

    @property
    def names(self) -> AbstractSet[str]:
        return self._horizons.keys()

    def level(self, name: str, position: int, namespace: Namespace) -> Level:
        """Return the level that the calls give a function of that name, given where it or its class is declared."""
        horizons = self._horizons.get(name)
        if horizons is None:
            return ABSENT
        declared, used, declared_elsewhere, used_elsewhere = horizons
        if is_torch(namespace):  # Of another library's code, only a template can call one of torch's functions.
            declared_elsewhere = END_OF_UNIT if END_OF_UNIT in (declared_elsewhere, used_elsewhere) else -1
            used_elsewhere = used_elsewhere if used_elsewhere == END_OF_UNIT and name in self._protocol else -1
        if position <= used or position <= used_elsewhere:
            return USED
        return DECLARED if position <= declared or position <= declared_elsewhere else ABSENT
