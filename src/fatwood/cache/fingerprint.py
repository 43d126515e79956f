"""Tells whether a file still has the content that a build read."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import time
from pathlib import Path

if sys.platform == "win32":
    from fatwood.cache.windows import change_time_ns

# A file changed within this time could change again and keep its dates, on the coarsest file systems.
_SETTLING_NS = 2_000_000_000
_BLOCK = 1 << 20
_WITHOUT_CTIME = ("fuse", "vfat", "exfat", "msdos", "9p", "virtiofs", "vboxsf")


def stamp(path: str) -> str | None:
    """Return a file's size, dates and inode, or None if it is absent.

    This stamp changes whenever the content does, since no user can set a file's ctime.
    """
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed = status.st_ctime_ns
    if sys.platform == "win32":
        changed = change_time_ns(path)
    return f"{status.st_size}:{status.st_mtime_ns}:{changed}:{status.st_ino}"


def changed_at(file_stamp: str) -> int:
    """Return the time in nanoseconds at which the stamp's file last changed."""
    _, modified, changed, _ = map(int, file_stamp.split(":"))
    return changed or modified


def settled(file_stamp: str | None) -> str:
    """Return the stamp if it is old enough to stand for the content, and otherwise "", which matches no file."""
    if file_stamp is None or file_stamp.split(":")[2] == "0":  # The file is absent, or has no change time.
        return ""
    return file_stamp if time.time_ns() - changed_at(file_stamp) > _SETTLING_NS else ""


def fakes_ctime(path: str) -> bool:
    """Return whether the file's system may report its mtime as its ctime, so that an edit can leave the stamp alone."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    return status.st_ctime_ns == status.st_mtime_ns and _file_system(status.st_dev).startswith(_WITHOUT_CTIME)


@functools.cache
def _file_system(device: int) -> str:
    if sys.platform == "win32":
        return ""
    number = f"{os.major(device)}:{os.minor(device)}"
    with contextlib.suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        for fields in map(str.split, mounts):
            if fields[2] == number and "overlay" not in (kind := fields[fields.index("-") + 1]):
                return kind
    return ""


def file_digest(path: str | Path) -> str | None:
    """Return the SHA-256 digest of a file, or None if the file can't be read."""
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(_BLOCK):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


@functools.cache
def fatwood_digest(*parts: str) -> str:
    """Return the digest of fatwood's own files, or of those in the subfolder that `parts` names."""
    digest = hashlib.sha256()
    folders = [os.path.join(os.path.dirname(os.path.dirname(__file__)), *parts)]
    for folder in folders:
        for item in sorted(os.scandir(folder), key=lambda item: item.name):
            if item.name.startswith((".", "__pycache__")):
                continue
            if item.is_dir():
                folders.append(item.path)
            else:
                # This makes half as many system calls as `open`.
                file = os.open(item.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
                while block := os.read(file, 1 << 16):
                    digest.update(block)
                os.close(file)
    return digest.hexdigest()
