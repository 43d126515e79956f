"""Decides when something shared is worth making: once an earlier build has missed it, or many files of this one will."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from fatwood.cache.checksums import digest_of
from fatwood.cache.fingerprint import file_digest
from fatwood.cache.manifests import FileEntry
from fatwood.cache.store import Store
from fatwood.util.files import publish

_FEWEST_USERS = 3
_FEWEST_WAITING = 8  # Making a precompiled header costs what it saves four files, and not all will use it.


class _MissEntry(FileEntry):
    demand: list[str] | None  # What the files that missed it asked for. It is None once it has been made.


class MissLog:
    """This log counts the cache misses of preambles and slices, within this build and across builds."""

    def __init__(self, store: Store, mark: str, waiting: Callable[[], int]) -> None:
        """`mark` is a path for an empty file. `waiting` counts the files of this build that have not started."""
        self._waiting = waiting
        self._store = store
        self._mark = mark
        self._lock = threading.Lock()
        self._users: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
        self._earlier: dict[str, list[str] | None] = {}

    def record(self, key: str, user: str, demand: Iterable[str] = ()) -> frozenset[str] | None:
        """Record that the source `user` missed a key, and return None if the result is not yet worth making.

        Otherwise return the joint demand of all the sources that missed it, and start counting anew.
        """
        mark = digest_of(["missed", key])
        with self._lock:
            if key not in self._earlier:
                self._earlier[key] = next((entry["demand"] for _, entry in self._store.entries(mark, _MissEntry)), None)
            users, earlier = self._users[key], self._earlier[key]
            users[user] = frozenset(demand)
            wanted = frozenset(earlier or ()).union(*users.values())
            is_time = earlier is not None or (len(users) >= _FEWEST_USERS and self._waiting() >= _FEWEST_WAITING)
            if is_time:
                users.clear()
                self._earlier[key] = None
            publish(Path(self._mark), b"")
            entry = _MissEntry(digest=file_digest(self._mark) or "", demand=None if is_time else sorted(wanted))
            self._store.put(mark, "missed", entry, self._mark)
            return wanted if is_time else None
