"""Notices that a build folder has been deleted, which is how people ask any build system to start afresh."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from fatwood.cache.checksums import digest_of
from fatwood.cache.manifests import Entry
from fatwood.cache.store import Store
from fatwood.model.environment import Environment
from fatwood.util.files import publish

_FORMAT = 1
_STAMP = f"fatwood-v{_FORMAT}.stamp"  # It isn't hidden, so that `rm build/*` takes it too.
_SESSION_VARIABLES = ("COMPUTERNAME", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")


def cleared_at(folder: str, store: Store, environment: Environment) -> int:
    """Return the time in nanoseconds at which the folder was found deleted, or 0 if it never was.

    The cache knows the folders that have had a stamp. A new stamp holds that time, so that the next try agrees.
    """
    key, stamp = digest_of(["build folder", _FORMAT, folder, _session(environment)]), Path(folder, _STAMP)
    is_known = any(store.entries(key, Entry))  # This is read first, because another process writes it last.
    try:
        cleared = int(stamp.read_bytes())
    except (OSError, ValueError):
        cleared = time.time_ns() if is_known else 0
        try:
            publish(stamp, b"%d\n" % cleared)
        except OSError:
            return 0
    if is_known:
        store.mark_used(key, "folder")
    else:
        store.put(key, "folder", Entry())
    return cleared if cleared <= time.time_ns() else 0


def _session(environment: Environment) -> list[str]:
    """Name the machine, its boot, the container and the job. A new one of those lacks folders that nobody deleted."""
    parts = [environment.variables.get(name, "") for name in _SESSION_VARIABLES]
    with contextlib.suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts += Path("/proc/1/stat").read_text(errors="replace").rpartition(")")[2].split()[19:20]  # Its start.
    return parts
