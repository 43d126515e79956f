"""Lets one process build while the others that want the same thing wait, but never for one that has stopped.

The system frees a dead holder's lock at once. It doesn't where the holder is suspended, where its node is cut off, or
on a file system without locks. So the holder also rewrites a heartbeat file beside the lock, and a waiter breaks the
lock if that file stops changing. No clocks are compared, since those of a cluster differ. A lock that fails costs a
second build, and nothing else.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from fatwood.util import console, privacy

_HEARTBEAT_SUFFIX = ".pulse"
_HEARTBEAT_SECONDS = 1.0
_SILENCE_SECONDS = 20.0
_POLL_SECONDS = 0.1


class KeyLocks(defaultdict[str, threading.Lock]):
    """This holds a lock for each cache key, so that the threads of one process make each result once."""

    def __init__(self) -> None:
        super().__init__(threading.Lock)


@contextlib.contextmanager
def holding(paths: Sequence[Path], name: str, cache: Path) -> Iterator[None]:
    """Hold the locks at these paths, which must come in the same order in every process."""
    heartbeats: list[Path] = []
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            for heartbeat in heartbeats:
                _beat(heartbeat)

    beating = threading.Thread(target=keep_beating, daemon=True)
    beating.start()
    with contextlib.ExitStack() as held:
        try:
            for path in paths:
                if lock := _acquire(path, name):
                    held.callback(_release, lock)
                    heartbeats.append(path.with_suffix(_HEARTBEAT_SUFFIX))
                    _beat(heartbeats[-1])
                    for file in (path, heartbeats[-1]):
                        privacy.share(file, 0o644, cache)
            yield
        finally:
            done.set()
            beating.join()
            for heartbeat in heartbeats:
                with contextlib.suppress(OSError):
                    heartbeat.unlink()


def _beat(heartbeat: Path) -> None:
    with contextlib.suppress(OSError):
        heartbeat.write_bytes(os.urandom(8))


def _read_heartbeat(heartbeat: Path) -> bytes:
    """Return the file's content. Its date won't do, since NFS may serve that from a cache."""
    with contextlib.suppress(OSError):
        return heartbeat.read_bytes()
    return b""


def _release(lock: filelock.BaseFileLock) -> None:
    with contextlib.suppress(OSError):
        lock.release()


def _acquire(path: Path, name: str) -> filelock.BaseFileLock | None:
    """Wait for the lock and return it, or return None if no lock can be made, as in a read-only cache."""
    for kind, file in ((filelock.FileLock, path), (filelock.SoftFileLock, path.with_suffix(".soft"))):
        with contextlib.suppress(OSError, NotImplementedError):
            return _wait_for(kind(file), path.with_suffix(_HEARTBEAT_SUFFIX), name)
    return None


def _wait_for(lock: filelock.BaseFileLock, heartbeat: Path, name: str) -> filelock.BaseFileLock:
    last_beat, silent_since = None, time.monotonic()
    while True:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0)
            return lock
        if last_beat is None:
            console.say(f"waiting for another process that is building {name}")
        if (now := _read_heartbeat(heartbeat)) != last_beat:
            last_beat, silent_since = now, time.monotonic()
        elif time.monotonic() - silent_since > _SILENCE_SECONDS:
            console.say(f"the other process has been silent for {_SILENCE_SECONDS:.0f} s, so this one takes over")
            _beat(heartbeat)  # This keeps the other waiters from breaking the next lock too.
            Path(lock.lock_file).unlink(missing_ok=True)
            silent_since = time.monotonic()
        time.sleep(_POLL_SECONDS)
