"""Makes views: private folders that show files from other places under the names that a build expects."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from fatwood.toolchain import probe_cache

Entries = Mapping[str, str | bytes]  # Each relative name maps to the path that it shows or to its content.


def digest(value: object) -> str:
    """Return a short hash of the value's `repr`, for use in a file name."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def view(kind: str, entries: Entries, tracker: probe_cache.FileWatch, copy: bool = False) -> str | None:
    """Return the folder of a view with these entries, or None if the store can't be written.

    The folder appears complete or not at all. Its name is a hash of its entries, so it never has to change. The entries
    are links unless `copy` is set.
    """
    stamps = [probe_cache.stamp(source) for source in entries.values() if copy and isinstance(source, str)]
    folder = probe_cache.root() / "views" / f"{kind}-{digest((sorted(entries.items()), stamps))}"

    def is_complete() -> bool:
        return all(os.path.lexists(folder / name) for name in entries)

    if not is_complete():
        try:
            _make(folder, entries, copy)
        except OSError:
            if not is_complete():  # If the view is complete, another process made it first.
                tracker.expire_after(0)
                return None
    tracker.track(*{str((folder / name).parent) for name in entries})
    return str(folder)


def _make(folder: Path, entries: Entries, copy: bool) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".", ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, "draft")
        for name, source in entries.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            _place(source, draft / name, copy)
        if not folder.exists():
            draft.rename(folder)
            return
        for name in entries:  # Restore the missing entries in place, since a build may be reading the others.
            if not os.path.lexists(folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).rename(folder / name)


def _place(source: str | bytes, destination: Path, copy: bool) -> None:
    if isinstance(source, bytes):
        destination.write_bytes(source)
        destination.chmod(0o755 if source.startswith(b"#!") else 0o644)
    elif not copy:
        destination.symlink_to(source)
    elif os.path.isdir(source):
        shutil.copytree(source, destination)
    else:
        shutil.copy2(source, destination)
