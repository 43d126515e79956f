"""Records how much of a declaration is needed. A need consists of a level and a horizon.

The level says whether the declaration must only be there, or whether code that runs may lead to it.

The horizon is the last position in the unit that matters to the need (see `cxx/unit.py`). A header is complete by
itself, so its code sees no further than its own end, whereas the project's code sees everything. An alias or the head
of a function acts where it is used, and so takes over the horizon of the code that uses it.
"""

from __future__ import annotations

import enum
from typing import TypeVar

_Key = TypeVar("_Key")


class Level(enum.IntEnum):
    """The level says how much of a declaration the slim text keeps."""

    # The declaration is left out.
    ABSENT = 0
    DECLARED = 1  # The compiler may look at it, but no code that runs is expected to call or construct it.
    # Code that runs may lead to it, so a function keeps its body.
    USED = 2


# Reading a member of an enumeration is slow, and these are read a million times.
ABSENT, DECLARED, USED = Level


class Needs(dict[_Key, tuple[int, int]]):
    """This maps each key to the farthest horizon at which it is DECLARED, and the farthest at which it is USED.

    A key that is USED is DECLARED too. The second horizon is -1 for a key that is not USED.
    """

    def add(self, key: _Key, level: Level, horizon: int = 0) -> bool:
        """Record a need, and return whether it goes beyond the key's earlier needs."""
        declared, used = self.get(key) or (-1, -1)
        if horizon <= (used if level is USED else declared):
            return False
        self[key] = horizon if horizon > declared else declared, horizon if level is USED else used
        return True

    def level(self, key: _Key) -> Level:
        horizons = self.get(key)
        if horizons is None:
            return ABSENT
        return DECLARED if horizons[1] < 0 else USED

    def of(self, key: _Key) -> list[tuple[Level, int]]:
        """Return the key's needs as (level, horizon), the higher level first."""
        declared, used = self.get(key) or (-1, -1)
        return [need for need in ((USED, used), (DECLARED, declared)) if need[1] >= 0]
