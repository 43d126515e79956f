"""Private folders that show files of other places under the names that a build expects. Made whole or not at all."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from fatwood.toolchain import probe_cache

Entries = Mapping[str, str | bytes]  # a relative name, and the path that it shows or the content that it has


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def view(kind: str, entries: Entries, watch: probe_cache.FileWatch, copy: bool = False) -> str | None:
    """Named after what it holds, so that it never changes. None where the store can't be written."""
    stamps = [probe_cache.stamp(source) for source in entries.values() if copy and isinstance(source, str)]
    folder = probe_cache.root() / "views" / f"{kind}-{digest((sorted(entries.items()), stamps))}"

    def whole() -> bool:
        return all(os.path.lexists(folder / name) for name in entries)

    if not whole():
        try:
            _make(folder, entries, copy)
        except OSError:
            if not whole():  # else another process was first
                watch.expire(0)
                return None
    watch.note(*{str((folder / name).parent) for name in entries})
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
        for name in entries:  # mend in place, since a build may be reading the rest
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
