"""Telling whether a file still has the content that a build read."""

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
    """Changes whenever the content does, since no user can set a file's ctime. None if the file is absent."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed = status.st_ctime_ns
    if sys.platform == "win32":
        changed = change_time_ns(path)
    return f"{status.st_size}:{status.st_mtime_ns}:{changed}:{status.st_ino}"


def changed_at(file_stamp: str) -> int:
    _, modified, changed, _ = map(int, file_stamp.split(":"))
    return changed or modified


def settled(file_stamp: str | None) -> str:
    """The stamp if it may stand for the content from now on, else one that matches nothing."""
    if file_stamp is None or file_stamp.split(":")[2] == "0":  # a file system that keeps no time of change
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
    """None if the file can't be read."""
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
    """Of fatwood's own files, or of one of its folders."""
    digest = hashlib.sha256()
    folders = [os.path.join(os.path.dirname(os.path.dirname(__file__)), *parts)]
    for folder in folders:
        for item in sorted(os.scandir(folder), key=lambda item: item.name):
            if item.name.startswith((".", "__pycache__")):
                continue
            if item.is_dir():
                folders.append(item.path)
            else:
                file = os.open(item.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))  # half the calls of `open`
                while block := os.read(file, 1 << 16):
                    digest.update(block)
                os.close(file)
    return digest.hexdigest()
