"""Makes a build's temporary folder. The next build removes any folder that a killed build left behind."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

_PREFIX = "fatwood-build-"
_LOCK = "lock"
_CLAIMED = "claimed"  # This file is made once the lock is held. After that, a free lock means a dead owner.
_UNCLAIMED_SECONDS = 3600
_PLAIN_PATH = re.compile(r"[\w/.+@-]+")


class Scratch:
    """This is a build's temporary folder, in which each step gets a folder of its own."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._numbers = itertools.count()

    def new_folder(self) -> str:
        """Return the path of a folder that is made when a step first needs it."""
        return os.path.join(self.path, f"{next(self._numbers)}_")


def temporary_root() -> Path:
    """Return the folder for temporary files, or the system's if nvcc would trip over a space or the like in its path."""
    usual = os.path.realpath(tempfile.gettempdir())
    candidates = [usual, *map(os.path.realpath, ("/var/tmp", "/tmp"))] if os.name != "nt" else []
    return Path(next((path for path in candidates if _PLAIN_PATH.fullmatch(path) and os.access(path, os.W_OK)), usual))


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Yield a new temporary folder, and remove it afterwards."""
    parent = temporary_root()
    sweep(parent)
    with _owned(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))) as folder:
        yield folder


@contextlib.contextmanager
def named_folder(parent: Path, name: str) -> Iterator[str | None]:
    """Yield a temporary folder with a fixed name, or None if another build or another user has that name."""
    sweep(parent)
    folder = parent / (_PREFIX + name)
    try:
        folder.mkdir(0o700)
    except OSError:
        yield None
        return
    with _owned(folder) as path:
        yield path


@contextlib.contextmanager
def _owned(folder: Path) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(filelock.FileLock(folder / _LOCK).acquire(timeout=1))
            (folder / _CLAIMED).touch()
        stack.callback(_empty, folder)
        yield str(folder)


def _empty(folder: Path) -> None:
    """Remove the subfolders. The lock and its mark stay, so that `sweep` still knows the folder after a kill."""
    with contextlib.suppress(OSError):
        for part in folder.iterdir():
            shutil.rmtree(part, ignore_errors=True)


def sweep(parent: Path | None = None) -> None:
    """Remove the temporary folders of this user's builds that have died."""
    for folder in (parent or temporary_root()).glob(_PREFIX + "*"):
        with contextlib.suppress(OSError, NotImplementedError):  # filelock's Timeout is an OSError.
            status = folder.lstat()
            if folder.is_symlink() or (sys.platform != "win32" and status.st_uid != os.geteuid()):
                continue
            if (folder / _CLAIMED).exists() or time.time() - status.st_mtime > _UNCLAIMED_SECONDS:
                with filelock.FileLock(folder / _LOCK).acquire(timeout=0):
                    _empty(folder)
                shutil.rmtree(folder, ignore_errors=True)
