"""Measures the store, and evicts the files that were used longest ago.

Any file may go at any moment without harm to a running build: a reader checks its own copy or link, and takes what is
missing for a miss. So files are evicted one by one, with no lock and without reading any entry.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fatwood.util import privacy
from fatwood.util.files import publishing

# This file has a line for the time of the last measurement, one for the size then, and one for each addition.
_LEDGER = "usage"
_UNCOUNTED = ("logs", "repairs")  # These are not in the ledger, and are few enough to measure each time.
_MEASURED_EVERY = 24 * 3600
_ABANDONED_AFTER = 600
_LOW_WATER = 0.9  # Eviction goes down to this share of the limit, so that not every build has to measure a full cache.
_TRANSIENT = ("drafts", "locks", "loans")


class Item(NamedTuple):
    used: float
    path: str
    size: int
    kind: str  # This is the store's folder that holds the file, or "drafts".


class Removal(NamedTuple):
    removed: list[Item]
    refused: list[Item]  # This user may not remove these.
    size: int  # The bytes that are left.


def items(folder: Path) -> list[Item]:
    """Return the files of a store, and of the stores of other releases beside it. Toolchains are not included."""
    found: list[Item] = []
    with contextlib.suppress(OSError):
        for store in folder.parent.glob("builds-v[0-9]*"):
            for part in _listing(store):
                if part.name != _LEDGER:
                    found += _walk([part], part.name)
    return found


def _listing(folder: str | Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        return list(listing)
    return []


def _walk(parts: Iterable[os.DirEntry[str]], kind: str) -> Iterator[Item]:
    for part in parts:
        with contextlib.suppress(OSError):
            if part.is_dir(follow_symlinks=False):
                yield from _walk(_listing(part.path), kind)
            else:
                status = part.stat(follow_symlinks=False)
                yield Item(
                    status.st_mtime, part.path, status.st_size, "drafts" if part.name.endswith(".draft") else kind
                )


def count(folder: Path, size: int) -> None:
    """Add a size to the ledger. If there is no ledger, the next `keep_within` measures the store."""
    with contextlib.suppress(OSError), open(os.open(folder / _LEDGER, os.O_WRONLY | os.O_APPEND), "wb") as ledger:
        ledger.write(b"%d\n" % size)


def keep_within(folder: Path, limit: int) -> None:
    """Enforce the size limit.

    This costs only a few reads, unless the ledger is over the limit, a day old or damaged.
    """
    with contextlib.suppress(OSError, ValueError):
        measured, *sizes = map(int, (folder / _LEDGER).read_bytes().split())
        sizes += [item.size for kind in _UNCOUNTED for item in _walk(_listing(folder / kind), kind)]
        if sum(sizes) <= limit and 0 <= time.time() - measured < _MEASURED_EVERY:
            return
    if os.access(folder, os.W_OK):
        prune(folder, limit, int(limit * _LOW_WATER))


def free(folder: Path, size: int) -> None:
    """Evict that many bytes to make room on a full disk. Evict nothing if the store holds less."""
    stored = sum(item.size for item in items(folder))
    if stored >= size:
        prune(folder, stored - size)


def prune(folder: Path, limit: int, down_to: int | None = None, unused_for: float | None = None) -> Removal:
    """Remove dead processes' leftovers and what was `unused_for` that many seconds, then evict down to the limit."""
    found, now = sorted(items(folder)), time.time()
    removed, refused = [], []
    size = sum(item.size for item in found)
    alive = {os.path.splitext(item.path)[0] for item in found if _is_in_use(item, now, clearing=unused_for == 0)}
    candidates = [item for item in found if os.path.splitext(item.path)[0] not in alive]
    candidates.sort(key=lambda item: item.kind not in _TRANSIENT)
    wanted = limit if down_to is None else down_to
    evicting = size - sum(item.size for item in candidates if item.kind in _TRANSIENT) > limit
    for item in candidates:
        expired = unused_for is not None and (not unused_for or now - item.used > unused_for)
        if item.kind in _TRANSIENT or expired or (evicting and size > wanted):
            if _remove(item):
                removed.append(item)
                size -= item.size
            else:
                refused.append(item)
    if folder.is_dir():
        with contextlib.suppress(OSError), publishing(folder / _LEDGER) as draft:
            gone = set(removed)
            counted = sum(item.size for item in found if item.kind not in _UNCOUNTED and item not in gone)
            draft.write_bytes(b"%d\n%d\n" % (now, counted))
            privacy.share(draft, 0o644, folder.parent)
    return Removal(removed, refused, size)


def _is_in_use(item: Item, now: float, clearing: bool) -> bool:
    """Return whether a running process may still need the file."""
    if now - item.used >= _ABANDONED_AFTER:
        return False
    if item.kind == "locks":
        return item.size > 0  # The lock itself is empty, and lives as long as the heartbeat file beside it.
    if item.kind == "drafts":
        return not clearing  # A writer whose draft is removed loses only its cache entry.
    return item.kind == "loans"


def _remove(item: Item) -> bool:
    try:
        Path(item.path).unlink(missing_ok=True)
    except OSError:
        return False
    if item.kind in ("entries", "loans"):  # Each key and each loan has a folder of its own.
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(item.path))
    return True
