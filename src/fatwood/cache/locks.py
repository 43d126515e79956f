"""Lets one process build while the others that want the same thing wait, but never for one that has stopped.

The system frees a dead holder's lock at once. It doesn't where the holder is suspended, where its node is cut off, or
on a file system without locks. So the holder also keeps changing a file beside the lock, and silence breaks the lock.
No clocks are compared, since those of a cluster differ. A lock that fails costs a second build, and nothing else.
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

PULSE_SUFFIX = ".pulse"
_PULSE_SECONDS = 1.0
_SILENCE_SECONDS = 20.0
_POLL_SECONDS = 0.1


class KeyLocks(defaultdict[str, threading.Lock]):
    """A lock for each cache key, so that the threads of one process make each result once."""

    def __init__(self) -> None:
        super().__init__(threading.Lock)


@contextlib.contextmanager
def holding(paths: Sequence[Path], name: str, cache: Path) -> Iterator[None]:
    """`paths` must come in the same order in every process."""
    pulses: list[Path] = []
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(_PULSE_SECONDS):
            for pulse in pulses:
                _beat(pulse)

    beating = threading.Thread(target=keep_beating, daemon=True)
    beating.start()
    with contextlib.ExitStack() as held:
        try:
            for path in paths:
                if lock := _acquire(path, name):
                    held.callback(_release, lock)
                    pulses.append(path.with_suffix(PULSE_SUFFIX))
                    _beat(pulses[-1])
                    for file in (path, pulses[-1]):
                        privacy.share(file, 0o644, cache)
            yield
        finally:
            done.set()
            beating.join()
            for pulse in pulses:
                with contextlib.suppress(OSError):
                    pulse.unlink()


def _beat(pulse: Path) -> None:
    with contextlib.suppress(OSError):
        pulse.write_bytes(os.urandom(8))


def _heard(pulse: Path) -> bytes:
    """By content, since NFS may answer for a file's date from memory."""
    with contextlib.suppress(OSError):
        return pulse.read_bytes()
    return b""


def _release(lock: filelock.BaseFileLock) -> None:
    with contextlib.suppress(OSError):
        lock.release()


def _acquire(path: Path, name: str) -> filelock.BaseFileLock | None:
    """None where no lock can be had, as in a read-only cache."""
    for kind, file in ((filelock.FileLock, path), (filelock.SoftFileLock, path.with_suffix(".soft"))):
        with contextlib.suppress(OSError, NotImplementedError):
            return _wait_for(kind(file), path.with_suffix(PULSE_SUFFIX), name)
    return None


def _wait_for(lock: filelock.BaseFileLock, pulse: Path, name: str) -> filelock.BaseFileLock:
    heard, silent_since = None, time.monotonic()
    while True:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0)
            return lock
        if heard is None:
            console.say(f"waiting for another process that is building {name}")
        if (now := _heard(pulse)) != heard:
            heard, silent_since = now, time.monotonic()
        elif time.monotonic() - silent_since > _SILENCE_SECONDS:
            console.say(f"the other process has been silent for {_SILENCE_SECONDS:.0f} s, so this one takes over")
            _beat(pulse)  # so that the other waiters don't break the next lock too
            Path(lock.lock_file).unlink(missing_ok=True)
            silent_since = time.monotonic()
        time.sleep(_POLL_SECONDS)
