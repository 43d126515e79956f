"""How far a declaration is needed."""

from __future__ import annotations

import enum
from typing import TypeVar

_Key = TypeVar("_Key")


class Level(enum.IntEnum):
    ABSENT = 0
    DECLARED = 1  # The compiler may look at it, but no code that runs is expected to call it or make one.
    USED = 2


# Reading a member of an enumeration is slow, and these are read a million times.
ABSENT, DECLARED, USED = Level


class Needs(dict[_Key, tuple[int, int]]):
    """For each key, the farthest horizon at which it is DECLARED, and the farthest at which it is USED."""

    def add(self, key: _Key, level: Level, horizon: int = 0) -> bool:
        """Return whether the need is more than the earlier ones were."""
        declared, used = self.get(key) or (-1, -1)
        if horizon <= (used if level is USED else declared):
            return False
        self[key] = horizon if horizon > declared else declared, horizon if level is USED else used
        return True

    def level(self, key: _Key) -> Level:
        horizons = self.get(key)
        return ABSENT if horizons is None else DECLARED if horizons[1] < 0 else USED

    def of(self, key: _Key) -> list[tuple[Level, int]]:
        declared, used = self.get(key) or (-1, -1)
        return [need for need in ((USED, used), (DECLARED, declared)) if need[1] >= 0]
