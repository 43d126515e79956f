"""Records the checksums of a package's files when it is installed, and finds later damage with them."""

from __future__ import annotations

import os
from collections.abc import Iterator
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
    for name in _changed(folder, files, thorough):
        return f"{name} is damaged" if (folder / name).exists() else f"{name} is missing"
    return None


def changed_files(folder: Path) -> list[str]:
    """Return the files whose content is not what was installed, as far as their sizes and dates show."""
    files = read_checksummed(folder / _NAME) or {}
    return [name for name in _changed(folder, files, thorough=False) if (folder / name).is_file()]


def _changed(folder: Path, files: dict[str, tuple[int, int, str]], thorough: bool) -> Iterator[str]:
    for name, (size, modified, digest) in files.items():
        path = os.path.join(folder, name)
        try:
            status = os.stat(path)
        except OSError:
            yield name
            continue
        if status.st_size != size or ((thorough or status.st_mtime_ns != modified) and file_digest(path) != digest):
            yield name
