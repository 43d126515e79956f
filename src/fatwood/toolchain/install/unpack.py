"""Unpacks one of NVIDIA's archives without its top folder, and writes nothing outside the destination.

tarfile's own filter is missing from early releases of Python 3.10 and 3.11, and zipfile has none.
"""

from __future__ import annotations

import itertools
import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO


class BadArchive(Exception):
    """An archive can't be read, or has a member that may not be unpacked."""


def unpack(archive: Path, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """Add the archive's files to the folder. `is_wanted` gets each file's path, such as "include/cuda.h"."""
    folder.mkdir(exist_ok=True)
    try:
        (_unpack_zip if archive.suffix == ".zip" else _unpack_tar)(archive, folder.resolve(), is_wanted)
    except (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise BadArchive(f"it can't be unpacked: {error}") from None


def _unpack_zip(archive: Path, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    with zipfile.ZipFile(archive) as members:
        for member in members.infolist():
            name = _inner_name(member.filename)
            if name and not member.filename.endswith(("/", "\\")) and is_wanted(name):
                with members.open(member) as content:
                    _write(content, folder / name, is_program=False)


def _unpack_tar(archive: Path, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    with tarfile.open(archive, "r:xz") as members:
        for member in members:
            name = _inner_name(member.name)
            if not name or member.isdir() or not is_wanted(name):
                continue
            if member.issym():
                _link(folder, name, member.linkname)
                continue
            try:
                content = members.extractfile(member)  # For a hard link, this is the content of the linked member.
            except KeyError:
                content = None
            if content is None:
                raise BadArchive(f"its member {name!r} is not a file")
            _write(content, folder / name, is_program=bool(member.mode & 0o100))


def _inner_name(name: str) -> str:
    """Return a member's path below the archive's top folder."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    # On Windows a colon names a drive, and the dots and spaces at the end of a name are dropped.
    if name.startswith(("/", "\\")) or ":" in name or any(not part.strip(". ") for part in parts):
        raise BadArchive(f"its member {name!r} lies outside its folder")
    return "/".join(parts[1:])


def _write(content: IO[bytes], path: Path, is_program: bool) -> None:
    _make_room(path)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o777 if is_program else 0o666)) as file:
        shutil.copyfileobj(content, file)


def _link(folder: Path, name: str, target: str) -> None:
    """Make a link that climbs no higher than the folder, and then only descends.

    If every link is of that kind, no chain of links leads out of the folder.
    """
    path = folder / name
    _make_room(path)
    parts = Path(target).parts
    descent = list(itertools.dropwhile("..".__eq__, parts))
    depth = len(path.parent.resolve().relative_to(folder).parts)
    if not parts or Path(target).anchor or ".." in descent or len(parts) - len(descent) > depth:
        raise BadArchive(f"its link {name!r} leads outside its folder")
    path.symlink_to(target)


def _make_room(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # Every archive has a LICENSE.
