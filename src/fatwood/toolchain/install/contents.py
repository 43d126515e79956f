"""Records the checksums of a package's files when it is installed, and finds later damage with them."""

from __future__ import annotations

import os
from pathlib import Path

from fatwood.cache.checksums import read_checksummed, write_checksummed
from fatwood.cache.fingerprint import file_digest

_FORMAT = 1
_NAME = f".fatwood-contents-v{_FORMAT}"


def write_checksums(folder: Path) -> None:
    paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    files = {
        path.relative_to(folder).as_posix(): [path.stat().st_size, path.stat().st_mtime_ns, file_digest(path)]
        for path in paths
        if not path.is_symlink() and path.suffix != ".pyc"
    }
    write_checksummed(folder / _NAME, files)


def has_checksums(folder: Path) -> bool:
    return (folder / _NAME).exists()


def find_damage(folder: Path, thorough: bool) -> str | None:
    """Return what is wrong with a package, or None. A file that has kept its size and date is read only if `thorough`.

    A package that an earlier release installed has no checksums. It passes unless `thorough`, since nothing can vouch
    for it then.
    """
    files = read_checksummed(folder / _NAME)
    if files is None:
        return "it has no checksums to show that it is whole" if thorough else None
    for name, (size, modified, digest) in files.items():
        path = os.path.join(folder, name)
        try:
            status = os.stat(path)
        except OSError:
            return f"{name} is missing"
        if status.st_size != size or ((thorough or status.st_mtime_ns != modified) and file_digest(path) != digest):
            return f"{name} is damaged"
    return None
