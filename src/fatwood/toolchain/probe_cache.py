"""Remembering answers together with the files that they were read from, so that a warm load starts no program."""

from __future__ import annotations

import binascii
import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from fatwood import __version__
from fatwood.cache.checksums import read_checksummed, write_checksummed
from fatwood.toolchain.model import Compiler, Toolchain, Toolkit
from fatwood.util import settings

T = TypeVar("T")
Stamp = list[int] | list[str] | None

_FORMAT = 3
_KEPT = 400  # pip gives each build a PATH of its own, so records pile up
_TYPES = {kind.__name__: kind for kind in (Compiler, Toolkit, Toolchain)}

# What changes a compiler's answer to a probe.
PROBE_VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
)
CHOICE_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDACXX", "PYTORCH_NVCC"),
    *("CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
    *("CONDA_PREFIX", "CONDA_EXE", "HOME", "INCLUDE", "LIB", "VSCMD_ARG_TGT_ARCH"),
    *(settings.OFFLINE.name, settings.TOOLCHAIN_SEARCH.name),
)


def root() -> Path:
    return settings.CACHE_DIR.get() / "toolchains"


def values_of(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def environment_key() -> object:
    """All that a choice depends on, other than its needs and the files that it looks at."""
    return values_of(PROBE_VARIABLES + CHOICE_VARIABLES), str(root()), sys.executable


def stamp(path: str) -> Stamp:
    """Changes when the file does, or when a folder gains or loses an entry. No inode: containers renumber them.

    For `folder/start*` it is the names that start so: a home folder changes too often to be watched whole.
    """
    try:
        if path.endswith("*"):
            folder, start = os.path.split(path[:-1])
            return sorted(name for name in os.listdir(folder) if name.startswith(start))
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_mtime_ns, status.st_size, status.st_mode]


class FileWatch:
    """Looks at the disk, and keeps what it saw: an answer holds until one of those paths changes."""

    def __init__(self, fresh: bool = False) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.expires = float("inf")
        self.fresh = fresh  # failures are tried again, not recalled

    def note(self, *paths: str) -> None:
        for path in paths:
            if path not in self.stamps:
                self.stamps[path] = stamp(path)

    def exists(self, path: str) -> bool:
        self.note(path)
        return self.stamps[path] is not None

    def names(self, folder: str) -> list[str]:
        self.note(folder)
        try:
            return sorted(os.listdir(folder))
        except (OSError, ValueError):
            return []

    def matching(self, folder: str, pattern: str) -> list[str]:
        """The pattern's only wildcard is `*`."""
        import fnmatch

        start = os.path.join(folder, pattern.partition("*")[0] + "*")
        self.note(start)
        return fnmatch.filter(map(str, self.stamps[start] or ()), pattern)

    def read(self, path: str) -> bytes:
        self.note(path)
        try:
            return Path(path).read_bytes()
        except OSError:
            return b""

    def expire(self, seconds: float) -> None:
        """For an answer that may change with no change to any file that we know of, such as a failure."""
        self.expires = min(self.expires, time.time() + seconds)


def remembered(question: object, answer: Callable[[FileWatch], T], outer: FileWatch | None = None) -> T:
    """`answer`'s result, from the store if it still holds. A store that is damaged or read-only only costs time."""
    key = ascii((_FORMAT, __version__, question))
    path = root() / "probes" / f"{binascii.crc32(key.encode()):08x}"
    watch = FileWatch(fresh=bool(outer and outer.fresh))
    record = _recall(path, key, watch)
    if record is None:
        record = {"value": answer(watch)}
        _keep(path, {**record, "key": key, "stamps": watch.stamps, "expires": watch.expires})
    if outer:
        outer.stamps.update(watch.stamps)
        outer.expires = min(outer.expires, watch.expires)
    return cast(T, record["value"])


def _recall(path: Path, key: str, watch: FileWatch) -> dict[str, Any] | None:
    try:
        record = read_checksummed(path)
        valid_at = sys.float_info.max if watch.fresh else time.time()
        if record["key"] != key or record["expires"] < valid_at:
            return None
        if any(stamp(watched) != seen for watched, seen in record["stamps"].items()):
            return None
        value = _decode(record["value"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    watch.stamps, watch.expires = record["stamps"], record["expires"]
    return {"value": value}


def _keep(path: Path, record: dict[str, Any]) -> None:
    with contextlib.suppress(OSError):
        write_checksummed(path, record, encode=lambda value: {"@": type(value).__name__, **vars(value)})
        records = list(path.parent.iterdir())
        if len(records) > _KEPT:
            for old in sorted(records, key=os.path.getmtime)[: _KEPT // 2]:
                old.unlink()


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode, value))
    if isinstance(value, dict):
        return _TYPES[value["@"]](**{name: _decode(field) for name, field in value.items() if name != "@"})
    return value
